"""What the compiler knows about a device."""

from dataclasses import dataclass

WIDE_ATOMICS_EXTENSION = "cl_khr_int64_base_atomics"


@dataclass(frozen=True)
class DeviceSpec:
    """A device as plain data. The defaults are the floor that every device meets."""

    name: str
    kind: str = "gpu"
    """`cpu` or `gpu`: the schedule that suits it."""
    family: str = "generic"
    generation: int = 0
    """In the vendor's own numbering, where its driver tells."""
    vendor: str = ""
    driver: str = ""
    platform: str = ""
    compute_units: int = 1
    max_group_size: int = 256
    local_bytes: int = 32 << 10
    max_allocation: int = 1 << 30
    vector_width: int = 4
    """Floats in a native vector; the `cpu` schedule uses it."""
    stack_bytes: int = 1 << 20
    """What the `cpu` schedule's private arrays may take of a driver thread's stack."""
    sub_group_sizes: tuple[int, ...] = ()
    extensions: frozenset[str] = frozenset()
    c_standard: str = "CL1.2"
    """The newest OpenCL C that it builds. A kernel asks for 1.2 unless it needs more."""
    device_fences: bool = False
    """Whether that OpenCL C has atomics and acquire-release fences of device scope."""
    exact_division: bool = False
    """Whether float32 division and square root can be correctly rounded."""
    timer_tick_ns: float = 1.0
    watchdog: bool = False
    """Whether the system may reset the device when one launch runs for long."""
    untrusted: frozenset[str] = frozenset()
    """The target's intrinsics that have not passed their self-test, which no kernel uses."""

    @property
    def tick_seconds(self) -> float:
        return self.timer_tick_ns * 1e-9

    @property
    def has_float64(self) -> bool:
        return "cl_khr_fp64" in self.extensions

    @property
    def has_float16(self) -> bool:
        return "cl_khr_fp16" in self.extensions
