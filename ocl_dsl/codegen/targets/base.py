"""The target that assumes nothing, and so the questions that every other one may answer."""

import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.syntax.expressions import Expression
from ocl_dsl.codegen.syntax.statements import Body
from ocl_dsl.codegen.targets.builtin import Builtin, inline
from ocl_dsl.codegen.targets.machine import Machine
from ocl_dsl.codegen.targets.matrix import MatrixUnit
from ocl_dsl.ir.types import DType, bfloat16, float16, int8

Query = Callable[[int, Any], tuple[int, ...]]
"""`clGetDeviceInfo`, given the query's number and the ctypes type of its answer's elements."""
SHUFFLES = "shuffles"
MATRIX_TYPES = {f"{dtype} products": dtype for dtype in (float16, bfloat16, int8)}


class Target:
    FAMILIES: ClassVar[Mapping[str, str]] = {}
    """Each family of GPUs, and a pattern in their names or their vendor's. The first one wins."""
    PROFILES: ClassVar[Mapping[str, DeviceSpec]] = {}
    """Devices that code can be generated for in their absence."""

    has_clang_builtins = False
    caches_binaries = False
    """Whether the driver has a cache of its own, and must compile again to give us a binary."""
    copies_kernels = False
    """Whether it compiles a kernel's body once for each of several launchers."""
    shares_grids_unevenly = False
    """Whether a small grid's programs are better drawn one at a time from a counter."""
    fence: Builtin | None = None
    """A fence of device scope that needs no OpenCL C 2.0."""
    float_add: Builtin | None = None
    """A float32 atomic add in hardware, from bits to bits."""

    def __init__(self, spec: DeviceSpec) -> None:
        self.spec = spec

    @classmethod
    def claims(cls, spec: DeviceSpec) -> bool:
        return spec.family in cls.FAMILIES

    @classmethod
    def family_named(cls, text: str) -> str | None:
        return next((x for x, pattern in cls.FAMILIES.items() if re.search(pattern, text)), None)

    @classmethod
    def completed(cls, spec: DeviceSpec, query: Query) -> DeviceSpec:
        """Add what only this vendor's queries and strings tell. Every target is asked."""
        return spec

    @property
    def machine(self) -> Machine:
        if self.spec.kind == "cpu":
            width = self.spec.vector_width
            sizes = self.spec.compute_units, 2 * width, width
            return Machine(*sizes, registers=32, barrier=200, staging=width, gigahertz=3)
        return Machine(self.spec.compute_units, lanes=32)

    @property
    def has_forward_progress(self) -> bool:
        """Whether a program that has started keeps running while others spin."""
        return self.spec.kind == "cpu"

    @property
    def operations_per_launch(self) -> float:
        """About a tenth of a second on a small integrated GPU; watchdogs allow 0.6 s and up."""
        return 2e10

    @property
    def vector_width(self) -> int | None:
        """The elements in an access of the `gpu` schedule, if not as many as fit 16 bytes."""
        return None

    @property
    def stages(self) -> int:
        """The default `num_stages`. A CPU's caches fetch ahead by themselves."""
        return 1 if self.spec.kind == "cpu" else 2

    def math(self, function: str, type: str, width: int) -> Builtin | None:
        """What to call in place of one of OpenCL's functions of a vector."""
        return None

    def quotient(self, type: str, width: int) -> Builtin | None:
        """What to call in place of `/` on vectors of integers."""
        return None

    def scaling(self, width: int) -> tuple[str, str] | None:
        """A macro, and what computes `{x} * 2 ** {power}` for float vectors if it is defined."""
        return None

    def lookup(self, width: int) -> Builtin:
        """From a float16 and a vector of ints below 16, to the floats at those places."""
        picked = f"return shuffle(table, as_uint{width}(i));"
        return inline(f"float{width}", f"lookup_x{width}", f"float16 table, int{width} i", picked)

    def masked_moves(self, itemsize: int, width: int) -> tuple[Builtin, Builtin] | None:
        """A load and a store of some lanes of a run, as unsigned bits. The others load zeros."""
        return None

    def single_item_attributes(self) -> list[Expression]:
        """For a kernel of the `cpu` schedule."""
        return []

    def loop_start(self, start: Expression, local_id: Expression) -> Expression:
        """The first value of a variable that a loop with barriers may change."""
        return start

    def mend_barriers(self, body: Body) -> None:
        """Add any that the driver needs, beyond those that OpenCL does."""

    def prologue(self, body: Body) -> Body:
        return []

    def offered_shuffle_widths(self) -> tuple[int, ...]:
        """The sizes of sub-group within which `shuffle` works, the preferred one first."""
        return ()

    def shuffle(self, distance: int) -> Builtin:
        """From a uint to that of the lane whose number differs in the bit `distance`."""
        raise NotImplementedError

    def sub_group_attributes(self, size: int) -> list[Expression]:
        return []

    def offered_matrix_unit(self, dtype: DType) -> MatrixUnit | None:
        return None

    def register_options(self, registers: int) -> tuple[str, ...]:
        """Build options for a kernel whose work-items hold this many."""
        return ()

    @property
    def shuffle_widths(self) -> tuple[int, ...]:
        return () if SHUFFLES in self.spec.untrusted else self.offered_shuffle_widths()

    def matrix_unit(self, dtype: DType) -> MatrixUnit | None:
        is_trusted = f"{dtype} products" not in self.spec.untrusted
        return self.offered_matrix_unit(dtype) if is_trusted else None

    def intrinsics(self) -> list[str]:
        """What the self-test must try before kernels use it."""
        units = [name for name, dtype in MATRIX_TYPES.items() if self.offered_matrix_unit(dtype)]
        return [SHUFFLES] * bool(self.offered_shuffle_widths()) + units
