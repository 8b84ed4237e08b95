"""CTC: the recursion of connectionist temporal classification (Graves et al., 2006)."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.integers import next_power_of_2
from ocl_dsl.ir.types import int1
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.dispatch import plans
from ops_library.scalar.special import log_add_exp
from tuning_db.records import Label


@ocl_dsl.kernel(do_not_specialize=["frames", "states"])
def ctc_kernel(
    out: tensor, emissions: tensor, labels: tensor, lengths: tensor, backward: tensor,
    frames: tensor, states: tensor, INDEX: tl.constexpr, STATES: tl.constexpr,
) -> None:  # fmt: skip
    """A path stays in a state, moves to the next, or skips a blank between unequal labels."""
    sample, i = tl.program_id(0).to(INDEX), tl.arange(0, STATES)
    own_frames, own_states = tl.load(lengths + 2 * sample), tl.load(lengths + 2 * sample + 1)
    state, step = tl.where(backward, own_states - 1 - i, i), tl.where(backward, -1, 1)
    inside, labels = i < own_states, labels + sample * states + state
    may_skip = inside & (i >= 2) & (i % 2 == 1)
    may_skip &= tl.load(labels, may_skip) != tl.load(labels - 2 * step, may_skip)
    paths = tl.where(i == 0, 0, -math.inf).to(out.dtype.element_ty)
    for turn in range(own_frames):
        moved = tl.where(i >= 1, tl.gather(paths, tl.maximum(i - 1, 0), 0), -math.inf)
        skipped = tl.where(may_skip, tl.gather(paths, tl.maximum(i - 2, 0), 0), -math.inf)
        frame = tl.where(backward, own_frames - 1 - turn, turn)
        places = (sample * frames + frame) * states + state
        paths = log_add_exp(log_add_exp(paths, moved), skipped) + tl.load(
            emissions + places, inside
        )
        tl.store(out + places, paths, inside)


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    return SearchSpace({"num_warps": [2, 4, 8]} if schedule == "gpu" else {}, [{"num_warps": 2}])


_tuned = Autotuner(ctc_kernel, _space, ["frames"], library=True)


def plan_ctc(operands: Sequence[Any]) -> plans.Call:
    samples, frames, states = operands[0].shape
    arguments = dict(zip(_tuned.arg_names, [*operands, frames, states], strict=False))
    arguments |= {"INDEX": plans.index_type(operands), "STATES": max(next_power_of_2(states), 64)}
    label = Label("ctc", f"{samples}x{frames}x{states}", plans.bytes_moved(operands), "GB/s")
    return plans.Call(_tuned, lambda meta: (samples,), arguments, label)


def sum_paths(arrays: Sequence[Array], *, backward: bool) -> None:
    """The log-probability of all paths up to, or from, each frame and state that a sample has.

    The arrays are row-major: the result and the emissions as sample x frame x state, the labels as
    sample x state, and each sample's numbers of frames and states.
    """
    plans.run(plan_ctc, (*arrays, Scalar(backward, int1)))
