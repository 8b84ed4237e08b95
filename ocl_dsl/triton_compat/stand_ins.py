"""Triton's host-side objects that have no counterpart of ours."""

import importlib
import sys
from dataclasses import dataclass
from importlib import metadata
from types import SimpleNamespace
from typing import Any

from ocl_dsl import settings, testing
from ocl_dsl.autotune.decorator import autotune
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.errors import ArgumentError, OclDslError
from ocl_dsl.ir.types import ARRAY_TYPES, DType
from ocl_dsl.runtime.arrays import adapters
from ocl_dsl.runtime.arrays.array import Array, dtype_of
from ocl_dsl.runtime.arrays.host import HostArray
from ocl_dsl.runtime.driver.device import get_device

_WARP_SIZE = 32
_NOMINAL_REGISTERS, _NOMINAL_REGISTER_FILE = 32, 1 << 16
"""OpenCL does not tell. Kernels divide by these to size a grid, so they must be plausible."""


@dataclass(frozen=True)
class GPUTarget:
    backend: str
    arch: Any
    warp_size: int


def _register_torch_device() -> None:
    """The bridge lies above this package, so it announces itself as a plug-in."""
    if not hasattr(sys.modules["torch"], "ocl"):
        for plugin in metadata.entry_points(group="ocl_dsl.frameworks", name="torch"):
            plugin.load()


class Driver:
    """`triton.runtime.driver.active`."""

    @property
    def utils(self) -> "Driver":
        return self

    def get_current_device(self) -> int:
        return settings.default_device()

    def get_current_stream(self, device: Any = None) -> int:
        return 0

    def get_benchmarker(self) -> Any:
        return testing.do_bench

    def get_current_target(self) -> GPUTarget:
        """Libraries take the backend's name for that of a torch device, and of torch's module."""
        if settings.interpret():
            return GPUTarget("cpu", "cpu", _WARP_SIZE)
        if "torch" in sys.modules:
            _register_torch_device()
        return GPUTarget("ocl", get_device().spec.family, _WARP_SIZE)

    def get_active_torch_device(self) -> Any:
        torch = importlib.import_module("torch")
        if settings.interpret():
            return torch.device("cpu")
        _register_torch_device()
        return torch.device("ocl", self.get_current_device())

    def get_device_properties(self, device: int | None) -> dict[str, int]:
        spec = DeviceSpec("the interpreter") if settings.interpret() else get_device(device).spec
        return {
            "multiprocessor_count": spec.compute_units,
            "max_shared_mem": spec.local_bytes,
            "max_threads_per_sm": spec.max_group_size,
            "max_num_regs": _NOMINAL_REGISTER_FILE,
            "warpSize": _WARP_SIZE,
        }


class CacheManager:
    """For libraries to subclass. It is never used, as we have a cache of our own."""


class TritonAutotuner(Autotuner):
    """With Triton's constructor, for libraries that subclass it. A launch does not call `run`."""

    def __init__(
        self,
        fn: Any,
        arg_names: Any,
        configs: Any,
        key: Any,
        reset_to_zero: Any = None,
        restore_value: Any = None,
        **options: Any,
    ) -> None:
        vars(self).update(vars(autotune(configs, key, reset_to_zero=reset_to_zero, **options)(fn)))
        self.base_fn, self.keys, self.cache = self.kernel.fn, key, dict[Any, Any]()
        self.reset_to_zero, self.restore_value = reset_to_zero or [], restore_value or []
        self.user_defined_pre_hook = self.user_defined_post_hook = False


def _metadata(kernel: Any) -> SimpleNamespace:
    local_bytes = kernel.resources.local_bytes if hasattr(kernel, "resources") else 0
    return SimpleNamespace(name=kernel.function.name, shared=max(local_bytes, 1))


COMPILED_KERNEL_ATTRIBUTES = {
    "_init_handles": lambda kernel: None,
    "n_regs": _NOMINAL_REGISTERS,
    "n_spills": 0,
    "metadata": property(_metadata),
}


@dataclass
class TensorWrapper:
    """A tensor whose elements a kernel sees as another type of the same size."""

    base: Any
    dtype: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "base"), name)

    def to(self, device: Any) -> "TensorWrapper":
        return TensorWrapper(self.base.to(device), self.dtype)

    def cpu(self) -> "TensorWrapper":
        return self.to("cpu")


def reinterpret(tensor: Any, dtype: Any) -> TensorWrapper:
    return TensorWrapper(tensor.base if isinstance(tensor, TensorWrapper) else tensor, dtype)


def _adapt_wrapper(wrapper: TensorWrapper) -> Array | HostArray:
    array, dtype = adapters.adapt(wrapper.base), _element(wrapper.dtype)
    if array is None or array.dtype.itemsize != dtype.itemsize:
        raise ArgumentError(f"only an array of {dtype.itemsize}-byte elements can pass as {dtype}")
    if isinstance(array, Array):
        return array.reinterpreted(dtype)
    return HostArray(array.data.view(dtype.numpy), dtype)


def _element(dtype: Any) -> DType:
    name = str(dtype).removeprefix("torch.")
    return ARRAY_TYPES[name] if name in ARRAY_TYPES else dtype_of(dtype)


@dataclass
class MockTensor:
    """Stands for a tensor of some type in `warmup`."""

    dtype: Any


adapters.register_adapter(TensorWrapper, _adapt_wrapper)
adapters.register_adapter(MockTensor, lambda mock: Array.empty((0,), _element(mock.dtype)))


def compile(*args: Any, **kwargs: Any) -> None:
    raise OclDslError("triton.compile builds NVIDIA's and AMD's binaries; use kernel.compile")
