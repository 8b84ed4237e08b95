"""The schedules' own knobs. A launch or a `Config` sets them by name, beside constants."""

from dataclasses import dataclass, fields

from ocl_dsl.errors import ArgumentError

STAGING = ("both", "a", "b", "none")
_POWERS_OF_TWO = ("num_warps", "group_size", "vector_width")


@dataclass(frozen=True)
class ScheduleOptions:
    """None leaves a choice to the schedule. No knob changes what a kernel computes."""

    num_warps: int | None = None
    """gpu: a hint of 32 work-items each, cut to the device's limit."""
    group_size: int | None = None
    """gpu: the exact work-group size."""
    vector_width: int | None = None
    """Elements in one vector access."""
    dot_rows: int | None = None
    """Rows of the register tile of `dot`."""
    dot_vectors: int | None = None
    """cpu: vectors across the register tile of `dot`."""
    dot_unroll: int | None = None
    """Steps along K in one turn of the inner loop of `dot`."""
    dot_staging: str = "both"
    """gpu: the operands of `dot` that go through local memory."""
    local_padding: bool = True
    """gpu: pad staged operands against bank conflicts."""
    matrix_unit: bool = True
    """gpu: use the device's instructions for float16, bfloat16 and int8 `dot`."""
    num_stages: int | None = None
    """gpu: from 2, a loop loads the next operands of `dot` before it multiplies these."""

    def __post_init__(self) -> None:
        if self.dot_staging not in STAGING:
            raise ArgumentError(f"dot_staging must be one of {STAGING}, not {self.dot_staging!r}")
        for name in (*_POWERS_OF_TWO, "dot_rows", "dot_vectors", "dot_unroll"):
            value = getattr(self, name)
            if value is not None and (not isinstance(value, int) or value < 1):
                raise ArgumentError(f"{name} must be a positive integer, not {value!r}")
            if value and name in _POWERS_OF_TWO and value & (value - 1):
                raise ArgumentError(f"{name} must be a power of two, not {value}")
        if not isinstance(self.num_stages, int | None):
            raise ArgumentError(f"num_stages must be an integer, not {self.num_stages!r}")
        if (self.vector_width or 1) > 16:
            raise ArgumentError(f"vector_width may be 16 at the most, not {self.vector_width}")


OPTION_NAMES = frozenset(field.name for field in fields(ScheduleOptions))
IGNORED_HINTS = frozenset(
    {
        *("num_ctas", "maxnreg", "launch_cooperative_grid", "launch_pdl"),
        *("enable_fp_fusion", "sanitize_overflow", "allow_flush_denorm", "extern_libs"),
        *("waves_per_eu", "matrix_instr_nonkdim", "kpack", "grf_mode", "threads_per_warp"),
    }
)
"""Triton's launch options for its own backends."""
