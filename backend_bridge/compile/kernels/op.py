"""The op that stands for a launch in a graph. It returns new values for what the kernel writes.

Its tensors are the bases of the kernel's arguments, because a kernel may reach beyond a view, and
must see through one view what it wrote through another. Its `plan` has all that is constant.
"""

import functools
import json
from collections.abc import Container, Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.compile import internals
from backend_bridge.compile.kernels import forms, layers, writes
from backend_bridge.core import stand_ins
from backend_bridge.core.current import device_of
from ocl_dsl.errors import OclDslError

_parsed = functools.lru_cache(maxsize=1024)(json.loads)
_CURE = "launch it in a function that has torch.compiler.disable"


def outside_graph(kernel: Any, grid: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Dynamo traces a substitute, so this runs only where the graph breaks."""
    return kernel.start(grid, *args, **kwargs)


def _has_strides(x: Tensor, strides: Sequence[int]) -> bool:
    return all(a == b or n == 1 for n, a, b in zip(x.shape, x.stride(), strides, strict=True))


def _copy(x: Tensor, strides: Sequence[int]) -> Tensor:
    return x.new_empty_strided(x.shape, strides).copy_(x)


def run(
    plan: str, written: list[int], bases: list[Tensor], sizes: list[int], spare: Container[int] = ()
) -> list[Tensor]:
    """The `spare` bases may be overwritten. An eager op's strides may not be as traced."""
    number, grids, given, layouts = _parsed(plan)
    kernel, bases = forms.objects[number], list(bases)
    for i, strides in enumerate(forms.built(layouts, sizes)):
        if (i in written and i not in spare) or not _has_strides(bases[i], strides):
            bases[i] = _copy(bases[i], strides)
        if i not in written and bases[i].is_inference() and not bases[i].is_cpu:
            bases[i] = stand_ins.with_a_version(bases[i])
    named = {name: forms.built(x, sizes, bases) for name, x in given.items()}

    def grid(meta: Any) -> Any:
        for case, names, extents in grids:
            if layers.agree(meta, layers.configurations(kernel)[case], names):
                return forms.built(extents, sizes)
        raise OclDslError(f"{kernel.__name__} has a configuration that it did not list; {_CURE}")

    results = [bases[i] for i in written]
    changing = {id(x.untyped_storage()) for x in results}
    arguments = forms.tensors_in(tuple(named.values()))
    read = [x for x in arguments if id(x.untyped_storage()) not in changing]
    versions = list(map(internals.version, read))
    kernel[forms.built(grids[0][2], sizes) if grids[0][1] is None else grid](**named)
    if versions != list(map(internals.version, read)):
        _written.cache_clear()
        raise OclDslError(f"{kernel.__name__} wrote a tensor that it did not when traced; {_CURE}")
    return results


@torch.library.custom_op("ocl::launch", mutates_args=())
def _launch(plan: str, written: list[int], bases: list[Tensor], sizes: list[int]) -> list[Tensor]:
    return run(plan, written, bases, sizes)


@_launch.register_fake
def _(plan: str, written: list[int], bases: list[Tensor], sizes: list[int]) -> list[Tensor]:
    layouts = forms.built(_parsed(plan)[3], sizes)
    return [bases[i].new_empty_strided(bases[i].shape, layouts[i]) for i in written]


@torch.library.custom_op("ocl::launch_for_effect", mutates_args=())
def _launch_for_effect(plan: str, bases: list[Tensor], sizes: list[int]) -> None:
    """A kernel that writes nothing may still print or assert."""
    run(plan, [], bases, sizes)


_launch_for_effect.register_fake(lambda *_: None)
internals.never_drop(_launch_for_effect)
LAUNCH = torch.ops.ocl.launch.default


class _Operands:
    """Takes the tensors and the changing sizes out of forms."""

    def __init__(self) -> None:
        self.bases: list[Tensor] = []
        self.sizes: list[Any] = []
        self.originals: dict[int, Tensor] = {}

    def taken(self, form: Any, is_constant: bool = False) -> Any:
        if isinstance(form, tuple | list) and form[0] == "tensor":
            return self._tensor(*form[1:])
        if isinstance(form, tuple | list):
            return [self.taken(x, is_constant or form[0] == "constexpr") for x in form]
        if isinstance(form, torch.SymInt) and not is_constant:
            self.sizes.append(form)
            return "size", len(self.sizes) - 1
        if isinstance(form, torch.SymFloat) and not is_constant:
            # torch compiles again for each value of a float, except in arithmetic on tensors.
            one: Any = torch.ones((), dtype=torch.float64, device="cpu")
            return "float", self._tensor(one * form, ())
        fix = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}.get(type(form))
        return fix(form) if fix else form

    def _tensor(self, x: Tensor, strides: Sequence[int]) -> Any:
        if not _has_strides(x, strides):  # Dynamo could only guess those of a gradient.
            self.originals[len(self.bases)], x = x, _copy(x, strides)
        base = internals.base_of(x)
        place = next((i for i, y in enumerate(self.bases) if y is base), len(self.bases))
        self.bases[place : place + 1] = [base]
        if base is x:
            return "base", place
        offset = x.storage_offset() - base.storage_offset()
        return self.taken(
            ("view", ("base", place), ("tuple", *x.shape), ("tuple", *strides), offset)
        )


def _example(size: Any) -> int:
    value = internals.example(size)
    return 2 if value is None else value


@functools.lru_cache(maxsize=1024)
def _written(
    plan: str, bases: Any, sizes: tuple[int, ...], device: torch.device, varies: bool
) -> list[int]:
    number, _, given, layouts = _parsed(plan)
    with internals.outside_tracing():
        empties = [
            torch.empty_strided(shape, strides, dtype=dtype, device="meta")
            for (shape, dtype), strides in zip(bases, forms.built(layouts, sizes), strict=True)
        ]
        # A kernel is specialised for 0 and 1, which could hide a store that other sizes make.
        usual = [2 if x in (0, 1) else x for x in sizes]
        named = {
            name: forms.built(
                x, usual if isinstance(x, list) and x[0] == "size" else sizes, empties
            )
            for name, x in given.items()
        }
        found = writes.written(forms.objects[number], named, device_of(device), varies)
    roots = {id(internals.base_of(x)) for x in found}
    return [i for i, x in enumerate(empties) if id(x) in roots]


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def add_to_graph(number: int, grids: Sequence[Any], given: dict[str, Any]) -> None:
    """Dynamo does not look inside, and AOTAutograd runs it on tensors without data."""
    constants = layers.layers_of(forms.objects[number])[-1].constant_parameters
    operands = _Operands()
    bases, sizes = operands.bases, operands.sizes
    with torch.no_grad():
        given = {name: operands.taken(x, name in constants) for name, x in given.items()}
        grids = [(case, names, operands.taken(extents)) for case, names, extents in grids]
        layouts = operands.taken(("tuple", *(("tuple", *x.stride()) for x in bases)))
        plan = json.dumps([number, grids, given, layouts])
        kinds = tuple((tuple(map(_example, x.shape)), x.dtype) for x in bases)
        device = next(x.device for x in bases if not x.is_cpu)
        varies = bool(sizes) or any(x.is_cpu for x in bases)
        written = _written(plan, kinds, tuple(map(_example, sizes)), device, varies)
        if not written:
            _launch_for_effect(plan, bases, sizes)
            return
        for i, result in zip(written, LAUNCH(plan, written, bases, sizes), strict=True):
            operands.originals.get(i, bases[i]).copy_(result)
