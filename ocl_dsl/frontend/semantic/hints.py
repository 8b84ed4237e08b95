"""What to write in place of a name that does not exist. Each hint is the end of a message."""

import difflib
import inspect
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from ocl_dsl.frontend.semantic.context import METHODS

ONLY_A_POINTER = (
    "an array arrives as a pointer to its first element, so pass its sizes and strides as arguments"
)
_OF_ARRAYS = ("size", "sizes", "stride", "strides", "ndim", "dim", "nbytes", "data_ptr")
_RECIPES = {
    "mean average": "tl.sum(x, axis) / count",
    "var": "tl.sum(d * d, axis) / count, where d is x less its mean",
    "std": "tl.sqrt(tl.sum(d * d, axis) / count), where d is x less its mean",
    "norm": "tl.sqrt(tl.sum(x * x, axis))",
    "prod": "tl.reduce(x, axis, multiply), with a kernel that multiplies two numbers",
    "any": "tl.max(x != 0, axis) != 0",
    "all": "tl.min(x != 0, axis) != 0",
    "amax": "tl.max(x, axis)",
    "amin": "tl.min(x, axis)",
    "logsumexp": "m + tl.log(tl.sum(tl.exp(x - m))), where m is tl.max(x)",
    "relu": "tl.maximum(x, 0)",
    "square": "x * x",
    "sign": "tl.where(x > 0, 1, tl.where(x < 0, -1, 0))",
    "clip": "tl.clamp(x, low, high)",
    "ones": "tl.full(shape, 1, dtype)",
    "ones_like full_like": "tl.full(x.shape, value, x.dtype)",
    "empty empty_like": "tl.zeros(shape, dtype)",
    "matmul mm bmm": "tl.dot(a, b)",
    "transpose t": "tl.trans(x)",
    "flatten": "tl.ravel(x)",
    "concat concatenate": "tl.cat(a, b)",
    "stack": "tl.join(a, b)",
    "masked_fill": "tl.where(mask, value, x)",
    "astype float double half long int": "x.to(dtype), with a type such as tl.float32",
    "bool": "tl.int1 for the type, or x != 0",
    "size ndim dim": "x.shape, x.numel or len(x.shape)",
    "inf nan": 'float("inf") or float("nan")',
    "pi e": "math.pi or math.e",
    "barrier syncthreads": "tl.debug_barrier()",
    "atomic_sub": "tl.atomic_add(pointer, -x)",
}
_BY_NAME = {name: recipe for names, recipe in _RECIPES.items() for name in names.split()}
_KEYWORDS = {"dim": "axis", "axis": "dim", "keepdim": "keep_dims", "keepdims": "keep_dims"}


def for_name(name: str, choices: Iterable[str]) -> str:
    return f"; did you mean tl.{name}?" if name in METHODS else _closest(name, choices)


def for_tile(name: str, choices: Iterable[str], *, is_pointer: bool) -> str:
    if is_pointer and name in _OF_ARRAYS:
        return f"; {ONLY_A_POINTER}"
    return _recipe(name) or _closest(name, choices) or "; try the functions of tl and tl.math"


def for_member(name: str, owner: Any, described: str) -> str:
    if not (isinstance(owner, ModuleType) and owner.__name__.startswith("ocl_dsl.language")):
        return _closest(name, dir(owner))
    if hasattr(getattr(owner, "math", None), name):
        return f"; did you mean {described}.math.{name}?"
    return _recipe(name) or _closest(name, dir(owner)) or "; docs/language.md lists the names"


def for_keywords(given: Iterable[str], signature: inspect.Signature) -> str:
    parameters = signature.parameters
    for name in given:
        if name not in parameters:
            meant = _KEYWORDS[name] if _KEYWORDS.get(name) in parameters else name
            close = _closest(meant, parameters).replace("?", f" for {name}?")
            return close or f"; it takes {', '.join(parameters)}, and no {name}"
    return ""


def _recipe(name: str) -> str:
    return f"; write {_BY_NAME[name]}" if name in _BY_NAME else ""


def _closest(name: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, [x for x in choices if x[:2] != "__"], 1, 0.75)
    return f"; did you mean {close[0]}?" if close else ""
