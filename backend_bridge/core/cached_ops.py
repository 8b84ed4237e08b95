"""Sends ops through the launch cache, and has the native executor take over what it keeps."""

import functools
import itertools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.core import current, internals, stand_ins
from backend_bridge.core.native import blocks, encoding
from backend_bridge.core.native.library import PYTHON_KEY, native
from ocl_dsl.errors import OutOfResources
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.commands.lists import CommandList
from ocl_dsl.runtime.driver import backlog
from ocl_dsl.runtime.jit import calls, launch_cache

Kernel = Callable[..., Any]

_ours = torch.library.Library(current.DEVICE_TYPE, "FRAGMENT")
_functions: weakref.WeakValueDictionary[str, Kernel] = weakref.WeakValueDictionary()
_PASSABLE = {Tensor, torch.nn.Parameter, int, float}
registered: set[str] = set()
"""The names of the ops that have a kernel of ours."""
_names = map(str, itertools.count())


class Cached:
    """An op's kernel, which depends on its arguments, the default type and the settings alone."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.schema: Any = None
        """It is set once the native executor stands before this."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        index = current.index() if "device" in kwargs else None
        context = self, torch.get_default_dtype(), internals.is_deterministic(), index
        try:
            offer = self.schema and self._offer
            return launch_cache.call(self._plan, args, kwargs, context, offer, runs_ahead=True)
        except OutOfResources as error:
            raise torch.OutOfMemoryError(str(error)) from None

    def _plan(self, *args: Any, **kwargs: Any) -> Any:
        with internals.without_autocast():
            return self._kernel(*args, **kwargs)

    def _offer(self, found: CommandList, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        names = [x.name for x in self.schema.arguments]
        placed = [*enumerate(args), *((names.index(name), x) for name, x in kwargs.items())]
        encoding.offer(found, placed, len(self.schema.returns))


def register(library: Any, kernels: Mapping[str, Kernel]) -> None:
    """As the device's kernels of a library's ops."""
    taken = internals.ops_with_kernels("PrivateUse1") if library.ns == "aten" else ()
    registered.update(f"{library.ns}::{name}" for name in kernels)
    for name, kernel in kernels.items():
        if native and isinstance(kernel, Cached):
            kernel.schema = internals.schema(internals.aten_op(f"{library.ns}::{name}"))
            native.take_op(library.ns.encode(), name.encode(), b"PrivateUse1")
        is_native = name in taken or (native and isinstance(kernel, Cached))
        library.impl(name, kernel, PYTHON_KEY if is_native else "PrivateUse1")


@functools.cache
def _admit(kind: type) -> bool:
    """Below `__torch_function__`, a parameter's subclass, such as a quantised one, is plain."""
    is_plain = getattr(kind, "__torch_dispatch__", None) is Tensor.__torch_dispatch__
    if is_plain and issubclass(kind, torch.nn.Parameter):
        calls.array_types[kind] = stand_ins.TENSORS
        return True
    return kind in _PASSABLE


def as_op(function: Kernel, direct: Kernel) -> Kernel:
    """A function of tensors and sizes, with the native executor before it if there is one.

    When that has no list for a call, `function` gets a name and the arguments, and may offer one.
    """
    if not native:
        return direct
    _functions[name := next(_names)] = function
    op = torch.ops.ocl._call.default

    def call(*args: Any, _alive: Any = function) -> Any:
        kinds = set(map(type, args))
        # torch.compile's first run has a mode that refuses a custom op whose results alias.
        if internals.dispatch_mode_count() or not all(map(_admit, kinds)):
            return direct(*args)
        if kinds <= _PASSABLE:
            return op(name, args)
        with internals.without_subclasses():
            return op(name, args)

    return call


def cached(function: Kernel) -> Kernel:
    """For a function of tensors and sizes that returns several of them, such as a graph's."""

    def run(name: str, args: Sequence[Any]) -> Any:
        results = function(*args)
        return results if results is None else tuple(results)

    kernel = Cached(run)
    kernel.schema = internals.schema(torch.ops.ocl._call.default) if native else None
    direct = Cached(function)
    return as_op(kernel, lambda *args: direct(*args))  # FX wants a function.


def _grow(pool: int, nbytes: int) -> int:
    try:
        return blocks.grow(pool, nbytes)
    except OutOfResources as error:
        raise torch.OutOfMemoryError(str(error)) from None


def install() -> None:
    calls.array_types |= dict.fromkeys([Tensor, torch.nn.Parameter], stand_ins.TENSORS)
    calls.constants |= {torch.dtype, torch.layout, torch.memory_format, torch.device}
    if not native:
        return
    tracing.observers.append(native.set_tracing)
    backlog.observers.append(native.pause)
    launch_cache.on_forgetting.append(encoding.drop)
    for schema, kernel in {
        "_grow(int pool, int nbytes) -> int": _grow,
        "_fail(int device, int status, str title) -> ()": blocks.fail,
        "_call(str name, Any arguments) -> Any": lambda name, args: _functions[name](name, args),
    }.items():
        _ours.impl(_ours.define(schema), kernel, PYTHON_KEY)
    native.take_op(b"ocl", b"_call", b"CompositeExplicitAutograd")
