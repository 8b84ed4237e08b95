"""Sorts a launch's arguments into what specialises the kernel and what is passed at run time."""

import math
from collections.abc import Container, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, is_dataclass
from typing import Any, NamedTuple

import numpy as np

from ocl_dsl.errors import ArgumentError
from ocl_dsl.frontend.lowering import ARENA, PointerArgument, ScalarArgument
from ocl_dsl.frontend.semantic.constants import constexpr
from ocl_dsl.frontend.semantic.values import PointerType, from_python, tuple_like
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.ir import numerics, types
from ocl_dsl.ir.types import DType, Kind
from ocl_dsl.language.pointers.descriptors import Form
from ocl_dsl.runtime.arrays import adapters, host
from ocl_dsl.runtime.arrays.array import Array, reach
from ocl_dsl.runtime.arrays.descriptors import TensorDescriptor
from ocl_dsl.runtime.arrays.host import HostArray
from ocl_dsl.runtime.commands.symbols import as_float, as_int, specialised
from ocl_dsl.runtime.driver.device import Device, get_device
from ocl_dsl.runtime.jit.address_tables import Arena

ALIGNED_ELEMENTS = 4
_DIVISORS = (16, ALIGNED_ELEMENTS)
"""The `gpu` schedule specialises on offsets and integers that these divide."""
WIDE_ELEMENTS = 1 << 30
"""A buffer this long needs 64-bit offsets."""
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103
_ARGUMENT_TYPES = (PointerArgument, ScalarArgument)
_PLAIN = (int, float, bool, str, type(None))


@dataclass(eq=False)
class Scalar:
    """A run-time scalar of a chosen type, on whose value the kernel is never specialised."""

    value: Any
    dtype: DType

    @staticmethod
    def of(number: Any, dtype: DType) -> "Scalar":
        """Convert as a cast in a kernel would."""
        if dtype.is_floating():
            number = as_float(number)
            return Scalar(_narrowed(number) if dtype.itemsize < 8 else number, dtype)
        return Scalar(bool(number) if dtype is types.int1 else dtype.wrap(as_int(number)), dtype)


def number_of(value: Any) -> Any:
    return value.value if isinstance(value, Scalar) else value


def _narrowed(number: float) -> float:
    """Packing a number that is too large for float32 would raise."""
    return number * math.inf if not -_FLOAT32_OVERFLOW < number < _FLOAT32_OVERFLOW else number


class _Pointer(NamedTuple):
    name: str
    given: Any
    array: Array | HostArray


class Arguments:
    """A launch's arguments with every array on one device, or on none when only compiling."""

    def __init__(
        self,
        named: Mapping[str, Any],
        constants: Set[str],
        *,
        offline: bool = False,
        interpreted: bool = False,
        follows_addresses: bool = False,
    ) -> None:
        """If `interpreted`, host arrays stay on the host, and no driver is needed."""
        self.pyopencl_arrays: list[Any] = []
        self._arrays: list[_Pointer] = []
        adapted = {
            name: value if name in constants or type(value) in _PLAIN else self._adapt(name, value)
            for name, value in named.items()
        }
        self.device: Device | None = None if offline else self._common_device(interpreted)
        hosts = [x.array for x in self._arrays if isinstance(x.array, HostArray)]
        place = host.HostMemory() if interpreted else self.device
        self.mirrors = host.mirror(hosts, place) if hosts else {}
        self.arena: Arena | None = None
        self.values = {name: self._placed(x) for name, x in adapted.items()} if hosts else adapted
        if follows_addresses:
            self.arena = Arena(self.values.values(), self.device or get_device())
            self.values = {name: self._placed(x) for name, x in adapted.items()}
            self.values[ARENA] = self.arena.argument

    def arrays_in(self, names: Container[str]) -> list[Array]:
        """The arrays in these arguments, be they alone, in tuples or in descriptors."""
        return [self._placed(x.array) for x in self._arrays if x.name in names]

    def given_for(self, written: Sequence[Array]) -> list[Any]:
        """The caller's own objects that start where one of these arrays does."""
        addresses = list(map(_address, written))
        return [x.given for x in self._arrays if _address(self._placed(x.array)) in addresses]

    def host_outputs(self, written: Sequence[Array]) -> dict[HostArray, Array]:
        """The host arrays that take results. A read-only one needs a writable twin."""
        outputs = {}
        for target in written:
            views = [
                (name, source)
                for name, _, source in self._arrays
                if isinstance(source, HostArray) and self.mirrors[source].has_address_of(target)
            ]
            writable = [source for _, source in views if source.data.flags.writeable]
            if views and not writable:
                raise ArgumentError(f"the kernel writes to {views[0][0]}, which is read-only")
            outputs.update({source: self.mirrors[source] for source in writable})
        return outputs

    def _adapt(self, name: str, value: Any) -> Any:
        try:
            array = adapters.adapt(value)
        except ArgumentError as error:
            raise ArgumentError(f"argument {name}: {error}") from None
        if array is not None:
            self._arrays.append(_Pointer(name, value, array))
            self.pyopencl_arrays += [value] * adapters.is_pyopencl_array(value)
            return array
        if isinstance(value, constexpr):
            return value
        if isinstance(value, TensorDescriptor):
            value = value.as_tuple()
        if isinstance(value, tuple):
            return tuple_like(value, (self._adapt(name, item) for item in value))
        if isinstance(value, list):
            raise ArgumentError(
                f"argument {name} is a list; pass an array, or a tuple of arguments"
            )
        value = from_python(value)
        if not isinstance(value, (*_PLAIN, Scalar, DType, PointerType, Form, DslFunction)):
            raise ArgumentError(
                f"argument {name} is a {type(value).__name__}; "
                "pass an array, a number, or a constant for a tl.constexpr parameter"
            )
        return value

    def _placed(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple_like(value, map(self._placed, value))
        if self.arena and isinstance(value, Array):
            return self.arena.moved(value)
        return self.mirrors[value] if isinstance(value, HostArray) else value

    def _common_device(self, optional: bool) -> Device | None:
        placed = [(name, x.device) for name, _, x in self._arrays if isinstance(x, Array)]
        for name, device in placed:
            if device is not placed[0][1]:
                raise ArgumentError(
                    f"arguments {placed[0][0]} and {name} are on different devices or queues "
                    f"({placed[0][1]!r} and {device!r})"
                )
        return placed[0][1] if placed else None if optional else get_device()


class Signature:
    """`types` and `wide` decide the code. `runtime` holds the IR function's arguments in order."""

    def __init__(
        self, kernel: DslFunction, values: Mapping[str, Any], unspecialised: Set[str], aligns: bool
    ) -> None:
        constants = kernel.constant_parameters
        if kernel.scalar_types:
            values = {
                name: _as_annotated(name, x, kernel.scalar_types.get(name))
                for name, x in values.items()
            }
        self._views: list[Array] = []
        self.runtime: list[Any] = []
        self.wide = False
        self._aligns = aligns
        self._pointers: dict[Hashable, list[tuple[Array, PointerArgument]]] = {}
        self._pointer_count = 0
        self._buffers: dict[Hashable, int] = {}
        self.types = {
            name: specialised(from_python(x))
            if name in constants
            else self._type(name, x, name not in unspecialised)
            for name, x in values.items()
        }
        self.key = (self.wide, *map(constant_key, self.types.values()))

    def byte_span(self, position: int) -> tuple[int, int]:
        """What the arguments that start at a run-time argument's address reach, from there."""
        first = self.runtime[position]
        ends = [reach(x.shape, x.strides) for x in self._views if _address(x) == _address(first)]
        size = first.dtype.itemsize
        return min(low for low, _ in ends) * size, max(high for _, high in ends) * size

    def _type(self, name: str, value: Any, specialise: bool) -> Any:
        if isinstance(value, Array):
            return self._pointer(value)
        if isinstance(value, tuple):
            return tuple_like(value, (self._type(name, item, specialise) for item in value))
        if isinstance(value, Scalar):
            scalar = ScalarArgument(value.dtype)
        elif isinstance(value, bool | float):
            scalar = ScalarArgument(types.int1 if isinstance(value, bool) else types.float32)
        elif not isinstance(value, int):
            return specialised(from_python(value))
        elif specialise and value in (0, 1):
            return ScalarArgument(types.int32, fixed=int(value))
        else:
            divisor = self._divisor(value) if specialise else 1
            scalar = ScalarArgument(_integer_type(name, value), divisor)
        self.runtime.append(_narrowed(value) if isinstance(value, float) else value)
        return scalar

    def _divisor(self, number: int) -> int:
        return next((n for n in _DIVISORS if self._aligns and number % n == 0), 1)

    def _pointer(self, array: Array) -> PointerArgument:
        memory = _address(array)[0]
        self._views.append(array)
        # Offsets are compared, as hashing one would specialise a trace on it.
        for other, pointer in self._pointers.setdefault(memory, []):
            if other.dtype is array.dtype and other.offset == array.offset:
                return pointer
        buffer = self._buffers.setdefault(memory, len(self._buffers))
        pointer = PointerArgument(
            array.dtype, self._pointer_count, buffer, self._divisor(array.offset)
        )
        self._pointers[memory].append((array, pointer))
        self._pointer_count += 1
        self.wide |= array.buffer.nbytes >= WIDE_ELEMENTS * array.dtype.itemsize
        self.runtime.append(array)
        return pointer


def _address(array: Array) -> tuple[Hashable, int, DType]:
    return getattr(array.buffer.memory, "int_ptr", array.buffer), array.offset, array.dtype


def _as_annotated(name: str, value: Any, dtype: DType | None) -> Any:
    if dtype is None or not isinstance(value, int | float):
        return value
    if dtype.kind is Kind.INT and not (isinstance(value, int) and dtype.holds(value)):
        raise ArgumentError(f"argument {name} is {value}, which its annotation {dtype} cannot hold")
    return Scalar.of(numerics.convert(value, dtype) if dtype.is_half() else value, dtype)


def _integer_type(name: str, value: int) -> DType:
    if -(1 << 31) <= value < 1 << 31:
        return types.int32
    for dtype in (types.int64, types.uint64):
        if dtype.holds(value):
            return dtype
    raise ArgumentError(f"argument {name} is {value}, which does not fit in 64 bits")


def constant_key(value: Any) -> Hashable:
    """Python takes 1, 1.0 and True for equal, and 0.0 and -0.0; a kernel does not."""
    kind = type(value)
    if isinstance(value, _ARGUMENT_TYPES):
        return value
    if isinstance(value, tuple):
        return (kind, *map(constant_key, value))
    if kind is float or kind is bool:
        return kind.__name__, repr(value)
    if not isinstance(value, Hashable) or isinstance(value, np.ndarray):
        raise ArgumentError(f"a {kind.__name__} cannot be a tl.constexpr, as it is not hashable")
    return (value, repr(value)) if is_dataclass(kind) else value
