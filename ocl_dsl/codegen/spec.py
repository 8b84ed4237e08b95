"""What the compiler knows about a device."""

from dataclasses import dataclass

MATRIX_EXTENSION = "cl_intel_subgroup_matrix_multiply_accumulate"
WIDE_ATOMICS_EXTENSION = "cl_khr_int64_base_atomics"
FLOAT_ATOMICS_EXTENSION = "cl_ext_float_atomics"


@dataclass(frozen=True)
class DeviceSpec:
    """A device as plain data. The defaults are the floor that every device meets."""

    name: str
    kind: str = "gpu"
    """`cpu` or `gpu`: the schedule that suits it."""
    family: str = "generic"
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

    @property
    def is_pocl(self) -> bool:
        return self.platform.startswith("Portable Computing Language")

    @property
    def takes_ptx(self) -> bool:
        return self.platform.startswith("NVIDIA CUDA")

    @property
    def has_forward_progress(self) -> bool:
        """Whether a program that has started keeps running while others spin. OpenCL does not
        say; it holds on CPUs and on these vendors' GPUs, and is known to fail on Apple's."""
        return self.kind == "cpu" or self.family.startswith(("intel", "amd", "nvidia"))

    @property
    def resident_programs(self) -> int:
        """How many programs of any size run at once. Up to 16 of Intel's units share a group."""
        return max(self.compute_units // (16 if self.family.startswith("intel") else 1), 1)

    @property
    def tick_seconds(self) -> float:
        return self.timer_tick_ns * 1e-9

    @property
    def has_float64(self) -> bool:
        return "cl_khr_fp64" in self.extensions

    @property
    def has_float16(self) -> bool:
        return "cl_khr_fp16" in self.extensions

    @property
    def has_matrix_unit(self) -> bool:
        return MATRIX_EXTENSION in self.extensions and min(self.sub_group_sizes, default=0) in (
            8,
            16,
        )

    @property
    def shuffle_width(self) -> int | None:
        """The sub-group size to ask for when work-items exchange values directly."""
        needed = {"cl_intel_subgroups", "cl_intel_required_subgroup_size"}
        return 16 if needed <= self.extensions and 16 in self.sub_group_sizes else None
