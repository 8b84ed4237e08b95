"""Numbers that note what is done with them, so that one trace can serve other sizes.

A symbol has the value of the traced call. Arithmetic gives another symbol, and a comparison gives
its outcome and makes that a guard. Any other use *specialises* the trace on the symbol's value.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "floordiv")},
    **{name: getattr(operator, name) for name in ("mod", "lt", "le", "eq")},
    "same": lambda a, b: repr(a) == repr(b),
}
"""`same` tells 0.0 from -0.0. The native executor numbers them in this order."""
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "floordiv": 1}


class Step(NamedTuple):
    """It gives one value: a call's number at a position, a constant, or a result of two others."""

    operation: str
    left: Any
    right: int = 0
    outcome: bool | None = None
    """What a guard must give."""


class Value(NamedTuple):
    """In a command, it stands for what the step with this index gives."""

    step: int


def evaluate(steps: Sequence[Step], numbers: Sequence[Any]) -> list[Any] | None:
    """The steps' values for a call's numbers, or None if a guard fails."""
    values: list[Any] = []
    for operation, left, right, outcome in steps:
        if operation in OPERATIONS:
            try:
                value = OPERATIONS[operation](values[left], values[right])
            except ArithmeticError:
                return None
            if outcome is not None and value != outcome:
                return None
        else:
            value = numbers[left] if operation == "input" else left
        values.append(value)
    return values


class Steps:
    """Those of one trace."""

    def __init__(self) -> None:
        self.listed: list[Step] = []
        self.known: set[int] = set()
        """The steps that a guard holds to one value."""
        self.specialised: set[int] = set()
        """The positions of the numbers behind a value that was used otherwise."""
        self.is_open = True
        self._indices: dict[Any, int] = {}

    def symbol(self, position: int, value: Any) -> Any:
        return Symbol(self, self.add(Step("input", position)), value)

    def add(self, step: Step) -> int:
        index = self._indices.setdefault((step, repr(step.left)), len(self.listed))
        if index == len(self.listed):
            self.listed.append(step)
        return index

    def index_of(self, number: Any) -> int:
        if is_symbolic(number):
            return int(number._index)
        return self.add(Step("constant", example(number)))

    def specialise(self, symbol: "Symbol") -> None:
        self.add(Step("same", symbol._index, self.index_of(symbol._value), True))
        self.known.add(symbol._index)
        behind = {symbol._index}
        for index in range(symbol._index, -1, -1):
            operation, left, right, _ = self.listed[index]
            if index in behind and operation == "input":
                self.specialised.add(left)
            elif index in behind and operation in OPERATIONS:
                behind |= {left, right}


def is_symbolic(x: Any) -> bool:
    return type(x) is Symbol and x._steps.is_open and x._index not in x._steps.known


def example(x: Any) -> Any:
    """The value in the traced call. It must decide nothing that a later call would repeat."""
    return x._value if type(x) is Symbol else x


def specialised(x: Any) -> Any:
    """A plain value, which later calls must then have too."""
    if type(x) is tuple:
        return tuple(map(specialised, x))
    if is_symbolic(x):
        x._steps.specialise(x)
    return example(x)


def as_float(x: Any) -> Any:
    """`float`, which keeps a symbol one."""
    return _apply("mul", x, 1.0) if type(x) is Symbol else float(x)


def as_int(x: Any) -> Any:
    return x if type(x) is Symbol and isinstance(x, int) else int(x)


def _apply(name: str, a: Any, b: Any) -> Any:
    if not all(isinstance(x, int | float) for x in (a, b)):
        return NotImplemented
    left, right = example(a), example(b)
    value, is_whole = OPERATIONS[name](left, right), type(left) is type(right) is int
    if not is_symbolic(a):
        if not is_symbolic(b):
            return value
        if name in ("add", "mul"):
            return _apply(name, b, a)
    steps = (a if is_symbolic(a) else b)._steps
    is_guard, is_wide = name in ("lt", "le", "eq"), is_whole and max(abs(left), abs(right)) >> 63
    if not is_guard and (is_wide or (name in ("floordiv", "mod") and not is_whole)):
        return OPERATIONS[name](*specialised((a, b)))
    if is_whole and not is_symbolic(b):
        if _NEUTRAL.get(name) == right:
            return a
        if (name, right) == ("mul", 0):
            return 0
    index = steps.add(Step(name, steps.index_of(a), steps.index_of(b), value if is_guard else None))
    if is_whole and name == "eq" and value and not (is_symbolic(a) and is_symbolic(b)):
        steps.known.add((a if is_symbolic(a) else b)._index)
    return value if is_guard else Symbol(steps, index, value)


def _binary(name: str, *, swapped: bool = False) -> Callable[[Any, Any], Any]:
    return (lambda a, b: _apply(name, b, a)) if swapped else lambda a, b: _apply(name, a, b)


def _specialising(function: Callable[..., Any], *, swapped: bool = False) -> Callable[..., Any]:
    return lambda *given: function(*specialised(given[::-1] if swapped else given))


class Symbol:
    """It is no subclass of `int` or `float`, whose value C code would read unnoticed."""

    __slots__ = ("_index", "_steps", "_value")

    def __init__(self, steps: Steps, index: int, value: Any) -> None:
        self._steps, self._index, self._value = steps, index, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    def __getattr__(self, name: str) -> Any:
        getattr(self._value, name)
        return getattr(specialised(self), name)

    def __repr__(self) -> str:
        """Text names a launch, and decides nothing."""
        return repr(self._value)

    def __format__(self, form: str) -> str:
        return format(self._value, form)

    def __bool__(self) -> bool:
        return not _apply("eq", self, 0)

    def __neg__(self) -> Any:
        return _apply("mul", self, -1)

    def __abs__(self) -> Any:
        if _apply("lt", 0, self):
            return self
        return -self if self else abs(self._value)

    def __divmod__(self, other: Any) -> Any:
        return _apply("floordiv", self, other), _apply("mod", self, other)

    def bit_length(self) -> int:
        """The trace then holds between two powers of two."""
        bits, size = int(self._value.bit_length()), abs(self)
        _apply("le", (1 << bits) // 2, size)
        _apply("lt", size, 1 << bits)
        return bits

    __lt__, __gt__ = _binary("lt"), _binary("lt", swapped=True)
    __le__, __ge__ = _binary("le"), _binary("le", swapped=True)
    __eq__, __hash__ = _binary("eq"), _specialising(hash)


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod"):
    setattr(Symbol, f"__{_name}__", _binary(_name))
    setattr(Symbol, f"__r{_name}__", _binary(_name, swapped=True))
for _name in ("pow", "lshift", "rshift", "and", "or", "xor"):
    _function = getattr(operator, f"__{_name}__")
    setattr(Symbol, f"__{_name}__", _specialising(_function))
    setattr(Symbol, f"__r{_name}__", _specialising(_function, swapped=True))
for _function in (int, float, round, operator.index, math.trunc, math.floor, math.ceil):
    setattr(Symbol, f"__{_function.__name__}__", _specialising(_function))
