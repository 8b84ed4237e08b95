"""Steers how PoCL 7 turns a work-group into loops, since its usual way gives wrong results.

It adds barriers of its own to each loop that all work-items reach. For a loop inside a branch it
then copies the rest of the kernel, which grows exponentially, and runs the first work-item twice if
that is the only one. It also miscompiles some loops that hold barriers of ours.
"""

import re

from ocl_dsl.codegen.opencl.syntax import Compound, Statement, render
from ocl_dsl.codegen.spec import DeviceSpec

_COLLECTIVE = re.compile(r"barrier\(|sub_group_")
_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


def prologue(spec: DeviceSpec, body: list[Statement]) -> list[Statement]:
    """Code that never has an effect, to go before a kernel's body."""
    if not spec.is_pocl or re.match(r"[0-6]\.", spec.driver):
        return []
    if not any(map(_COLLECTIVE.search, render(body))):
        # After this, it cannot prove that all work-items reach any loop.
        return ["if (get_local_id(0) >= get_local_size(0)) return;"]
    # For a loop with barriers and two exits, it changes to its general method, CBS.
    turn = [_BARRIER, "if (never == grid1) break;", _BARRIER]
    return [Compound("for (int never = grid0; never < 0; never += grid2)", [*turn])]
