"""torch's private names. Only `patches/` and `compile/internals.py` have others."""

import ctypes
import functools
import operator
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, cast

import torch
from torch import Tensor

from ocl_dsl.errors import OclDslError

_NEEDED = (
    "_C._acc.DeviceGuard",
    "_C._construct_storage_from_data_pointer",
    "_C._should_allow_numbers_as_tensors",
    "_C._current_autograd_node",
    "_C._to_dlpack",
    "_C._from_dlpack",
    "_C._ImperativeEngine",
    "_C._ExcludeDispatchKeyGuard",
    "_C._DispatchOperatorHandle.redispatch_boxed",
    "_decomp.decomposition_table",
    "nn.parameter.UninitializedTensorMixin._allowed_methods",
    "utils._pytree.tree_map",
    "utils.backend_registration._setup_privateuseone_for_python_backend",
)


def _is_missing(path: str) -> bool:
    try:
        operator.attrgetter(path)(torch)
    except AttributeError:
        return True
    return False


if _missing := ", ".join(f"torch.{path}" for path in _NEEDED if _is_missing(path)):
    raise OclDslError(
        f"the ocl device needs {_missing}, which torch {torch.__version__} lacks. "
        "It is known to work with torch 2.11 to 2.16"
    )

_C: Any = torch._C
_AUTOCAST_KEYS = _C.DispatchKeySet(_C.DispatchKey.AutocastPrivateUse1)
_DLPACK_PRIVATE_USE = 12

BYTESWAP = "_byteswap"
SPARE_KEY = "TESTING_ONLY_GenericMode"
DEVICE_KIND = _C._autograd.DeviceType.PrivateUse1
DEVICE_NUMBER = int(DEVICE_KIND)

current_node = _C._current_autograd_node
is_deterministic = _C._get_deterministic_algorithms
storage_at = _C._construct_storage_from_data_pointer
dispatch_mode_count = _C._len_torch_dispatch_stack
map_leaves = torch.utils._pytree.tree_map
leaves = torch.utils._pytree.tree_leaves


def require_private_use_free() -> None:
    holder = _C._get_privateuse1_backend_name()
    if holder != "privateuseone" or hasattr(torch, holder):
        raise OclDslError(f"torch has one slot for an outside device, and {holder!r} holds it")


def claim_private_use(name: str, module: ModuleType, type_query: Callable[[], Any]) -> None:
    """A guard and hooks that were registered from C++ before this are kept."""
    guard = type("Guard", (_C._acc.DeviceGuard,), {"type_": staticmethod(type_query)})()
    registration = torch.utils.backend_registration
    # As in guard.h, autograd is to find no streams to order at the end of a pass.
    members = {"has_primary_context": lambda self, index: False}
    hooks = type("Hooks", (registration._DummyPrivateUse1Hook,), members)()
    registration._setup_privateuseone_for_python_backend(name, module, hooks, guard)
    registration.generate_methods_for_privateuse1_backend(False, False, False, True)


def generator_address(generator: torch.Generator) -> int:
    return int(generator._cdata)  # type: ignore[attr-defined]


@functools.cache
def dtype_number(dtype: torch.dtype) -> int:
    """Its `ScalarType`."""
    return int(torch.ops.prim.dtype(empty_template(0, dtype)))


def numpy_type(dtype: torch.dtype) -> Any:
    return torch.empty(0, dtype=dtype, device="cpu").numpy().dtype


def version(tensor: Tensor) -> int:
    return tensor._version


def is_fake(tensor: Tensor) -> bool:
    return torch._subclasses.fake_tensor.is_fake(tensor)


def as_subclass(tensor: Tensor, kind: type[Any]) -> Any:
    return Tensor._make_subclass(kind, tensor)


def cxx11_abi() -> int:
    return int(_C._GLIBCXX_USE_CXX11_ABI)


@functools.cache
def _library(name: str) -> ctypes.CDLL:
    """Outside Windows, a library also gives the names of those that it needs."""
    return ctypes.CDLL(f"{name}.dll" if sys.platform == "win32" else _C.__file__)


def outside_device_query() -> Any:
    """c10's function that tells libtorch whether an outside device has been named."""
    itanium = "_ZN3c1033is_privateuse1_backend_registeredEv"
    microsoft = "?is_privateuse1_backend_registered@c10@@YA_NXZ"
    return getattr(_library("c10"), microsoft if sys.platform == "win32" else itanium, None)


def constant_function(value: bool) -> Any:
    """A C function of libtorch's that takes nothing, and returns this."""
    return getattr(_library("torch_cpu"), f"aoti_torch_device_type_{'cuda' if value else 'cpu'}")


def gradient_devices(node: Any) -> list[torch.device]:
    return [metadata.device for metadata in node._input_metadata]


def without_autocast() -> AbstractContextManager[None]:
    context: AbstractContextManager[None] = _C._ExcludeDispatchKeyGuard(_AUTOCAST_KEYS)
    return context


def below_autograd() -> AbstractContextManager[None]:
    context: AbstractContextManager[None] = _C._AutoDispatchBelowAutograd()
    return context


def with_spare_key(is_on: bool) -> AbstractContextManager[None]:
    """Send this thread's ops through the kernels of `SPARE_KEY`, or round them."""
    key = _C._parse_dispatch_key(SPARE_KEY)
    context: AbstractContextManager[None] = (
        _C._IncludeDispatchKeyGuard(key)
        if is_on
        else _C._ExcludeDispatchKeyGuard(_C.DispatchKeySet(key))
    )
    return context


def without_subclasses() -> AbstractContextManager[None]:
    context: AbstractContextManager[None] = _C.DisableTorchFunctionSubclass()
    return context


@functools.cache
def aten_op(name: str) -> Any:
    """Or another library's op, as in `library::name`."""
    library, _, name = name.rpartition("::")
    packet, _, overload = name.partition(".")
    return getattr(getattr(getattr(torch.ops, library or "aten"), packet), overload or "default")


def run_composite(op: Any, *args: Any, **kwargs: Any) -> Any:
    """torch's own implementation of an op in terms of others."""
    return op._op_dk(_C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def swap_memory(a: Any, b: Any) -> None:
    if hasattr(a, "_swap_data_ptr_"):
        a._swap_data_ptr_(b)
        return
    # torch 2.11 lacks that method. Of a StorageImpl's words, these are the address and the size.
    first, second = ((ctypes.c_size_t * 7).from_address(x._cdata) for x in (a, b))
    for word in (2, 6):
        first[word], second[word] = second[word], first[word]


def empty_template(index: int, dtype: torch.dtype) -> Tensor:
    """A tensor on a chosen device. Only DLPack can name one without an allocator."""
    carrier = torch.empty(1, dtype=torch.uint8 if dtype.itemsize == 1 else dtype, device="cpu")
    capsule = _C._to_dlpack(carrier)
    contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )(capsule, b"dltensor")
    device = (ctypes.c_int32 * 2).from_address(contents + ctypes.sizeof(ctypes.c_void_p))
    device[:] = [_DLPACK_PRIVATE_USE, index]
    template: Tensor = _C._from_dlpack(capsule)
    return template if template.dtype == dtype else template.view(dtype)


def cpu_kernel(op: Any, key: str = "CPU") -> Callable[..., Any]:
    """An op's CPU kernel, for ops that touch only a tensor's metadata."""
    return functools.partial(
        op._handle.redispatch_boxed, _C.DispatchKeySet(_C._parse_dispatch_key(key))
    )


def wrap_kernel(library: Any, name: str, key: str, wrapper: Callable[..., Any]) -> None:
    """Replace a kernel with `wrapper(kernel, keys, ...)`. `impl` would not parse every key."""
    kernel: Any = torch.library.get_kernel(aten_op(name), key)
    wrapped = functools.partial(wrapper, kernel.call_boxed)
    library.m.impl(name, getattr(_C.DispatchKey, key), wrapped, True)


def ops_with_kernels(key: str) -> set[str]:
    names = _C._dispatch_get_registrations_for_dispatch_key(key)
    return {name.removeprefix("aten::") for name in names if name.startswith("aten::")}


def has_kernel(name: str, key: str) -> bool:
    return bool(_C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", key))


def overloads_of(packet: str) -> list[str]:
    schemas = _C._jit_get_schemas_for_operator(f"aten::{packet}")
    names = (f"{packet}.{x.overload_name}".rstrip(".") for x in schemas)
    return [name for name in names if _C._dispatch_has_kernel(f"aten::{name}")]


def decomposition(name: str) -> Callable[..., Any]:
    """torch's own Python implementation of an op in terms of others."""
    function: Callable[..., Any] = torch._decomp.decomposition_table[aten_op(name)]
    return function


def coo_parts(tensor: Tensor) -> tuple[Tensor, Tensor]:
    """The indices and values of a COO tensor, coalesced or not."""
    return tensor._indices(), tensor._values()


def map_sparse(function: Callable[[Tensor], Tensor], tensor: Tensor) -> Tensor:
    """A sparse tensor like this one, over a function of its indices and of its values."""
    # torch 2.11's public constructors warn of invariants, even when told not to check them.
    aten = torch.ops.aten
    options: dict[str, Any]
    if tensor.is_sparse:
        indices, values = map(function, coo_parts(tensor))
        parts = tensor.sparse_dim(), tensor.dense_dim(), tensor.shape, indices, values
        options = {"dtype": values.dtype, "layout": tensor.layout, "device": values.device}
        options["is_coalesced"] = tensor.is_coalesced()
        return cast(Tensor, aten._sparse_coo_tensor_with_dims_and_tensors(*parts, **options))
    by_rows = tensor.layout in (torch.sparse_csr, torch.sparse_bsr)
    starts = function(tensor.crow_indices() if by_rows else tensor.ccol_indices())
    indices = function(tensor.col_indices() if by_rows else tensor.row_indices())
    values = function(tensor.values())
    options = {"dtype": values.dtype, "layout": tensor.layout, "device": values.device}
    make = aten._sparse_compressed_tensor_unsafe
    return cast(Tensor, make(starts, indices, values, tensor.shape, **options))


def schema(op: Any) -> Any:
    return op._schema


def takes_numbers_as_tensors(op: Any) -> bool:
    return bool(_C._should_allow_numbers_as_tensors(op._schema.name.partition("::")[2]))


def with_lazy_bits(host: Tensor, like: Tensor) -> Tensor:
    """Give raw host data the pending conjugation and negation of a device tensor."""
    host = torch._conj(host) if like.is_conj() else host
    return torch._neg_view(host) if like.is_neg() else host


def without_lazy_bits(tensor: Tensor) -> Tensor:
    """A view of what is really in memory. Each of the two views undoes itself."""
    return with_lazy_bits(tensor, tensor)


def attach_gloo(group: Any, gloo: Any, *device_types: str) -> None:
    """Make a gloo backend the one that a process group has for these devices."""
    group._set_default_backend(group.BackendType.GLOO)
    for name in device_types:
        group._register_backend(torch.device(name), group.BackendType.GLOO, gloo)


def source_rank(work: Any) -> int:
    return int(work._source_rank())
