"""Unmasked reads and writes of an array in any address space."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace

from ocl_dsl.codegen.opencl import conversions
from ocl_dsl.codegen.opencl.conversions import converted, suffix
from ocl_dsl.codegen.opencl.emitter import Emitter, plain_sum
from ocl_dsl.codegen.opencl.terms import Atom, Sum, Term, c_type, held_bytes, lanes
from ocl_dsl.codegen.syntax import statements
from ocl_dsl.codegen.syntax.expressions import (
    Access,
    Cast,
    Expression,
    Name,
    Swizzle,
    binary,
    call,
    pointee,
    reinterpreted,
    vector,
)
from ocl_dsl.ir import types
from ocl_dsl.ir.types import DType, bfloat16, float16, int1

ALIGNED_BYTES = 64
_SHORT_RUN, _TABLE = 4, 16


@dataclass(eq=False)
class Memory:
    out: Emitter
    name: str
    dtype: DType
    space: str = "__private"
    compact: bool = False
    """Whether booleans and half floats take their own size, as they do in users' arrays."""
    vectors: str = "unaligned"
    """`unaligned` where alignment is free, `aligned` where it pays, `never` for registers."""
    divisor: int = 16
    resource: Hashable | None = None
    """What the barrier pass tracks this array as, if work-items share it."""
    start: Expression | None = None
    """Its first element's address, if that is not its name."""
    length: int | None = None

    @property
    def element(self) -> str:
        special = {int1: "uchar", float16: "half", bfloat16: "ushort"} if self.compact else {}
        return special.get(self.dtype) or c_type(self.dtype)

    def as_bits(self) -> "Memory":
        """An array of half floats, seen as their bits."""
        start = Cast(f"{self.space} ushort*", Name(self.name))
        return replace(self, dtype=types.uint16, start=start)

    @property
    def _start(self) -> Expression:
        return self.start or Name(self.name)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize if self.compact else held_bytes(self.dtype)

    def read(self, index: Sum, hint: str = "") -> Atom:
        return self.out.temp(self.dtype, index.width, self.reading(index), [index], hint)

    def reading(self, index: Sum) -> Expression:
        """The expression that reads. For one element of a private array, it is an lvalue."""
        self.touch(writes=False)
        width = index.width
        if width > 1 and not self._is_run(index):
            if (found := self._from_whole_vectors(index)) is not None:
                return found
            return self.assembled([self.reading(index.lane(i)) for i in range(width)])
        if halves := self._aligned_halves(index):
            return vector(c_type(self.dtype, width), map(self.reading, halves))
        place, n = self.place(index.uniform), suffix(width)
        if self.element == "half" and not self._moves_bits(width):
            load = "vloada_half" if self._is_aligned(index) else "vload_half"
            return self.access(call(load + n, 0, self.address(place)), place, width)
        raw = self._lvalue(index, place) or call(f"vload{n}", 0, self.address(place))
        return self._decoded(self.access(raw, place, width), width)

    def _from_whole_vectors(self, index: Sum) -> Expression | None:
        """On a CPU: every other element, or those of a table that fits a register."""
        if self.vectors != "unaligned" or self.dtype is int1:
            return None
        if index.step == 2 and index.width > 2:
            if self.compact and self.dtype.is_half():
                return self._decoded(self.as_bits().reading(index), index.width)
            # The second vector starts early, so as not to pass the last element.
            run = index.uniform + lanes(index.width, index.dtype)
            halves = (
                Swizzle(self.reading(run), "even"),
                Swizzle(self.reading(run + (index.width - 1)), "odd"),
            )
            return vector(c_type(self.dtype, index.width), halves)
        if self.length == _TABLE and self.element == "float" and index.step is None:
            table = self.reading(lanes(_TABLE))
            return self.out.call(self.out.target.lookup(index.width), table, self.out.atom(index))
        return None

    def masks_lanes(self, width: int) -> bool:
        """Whether the processor can leave out some lanes of a run."""
        return self.dtype is not int1 and bool(self.out.target.masked_moves(self.itemsize, width))

    def _masked_move(self, run: Sum, mask: Atom, *bits: Expression) -> Expression:
        moves, place = (
            self.out.target.masked_moves(self.itemsize, run.width),
            self.place(run.uniform),
        )
        assert moves
        self.touch(writes=bool(bits))
        return self.out.call(moves[len(bits)], self.address(place), mask, *bits)

    def reading_masked(self, run: Sum, mask: Atom) -> Expression:
        """The lanes that are off give zero."""
        element = "ushort" if self.element == "half" else self.element
        raw = reinterpreted(f"{element}{run.width}", self._masked_move(run, mask))
        return self._decoded(raw, run.width)

    def write_masked(self, run: Sum, mask: Atom, value: Atom) -> None:
        kind = c_type(types.integer_type(8 * self.itemsize, False), run.width)
        bits = reinterpreted(kind, self._encoded(value.widened(run.width), run.width))
        self.out.line(statements.Evaluate(self._masked_move(run, mask, bits)))

    def reading_volatile(self, index: Sum) -> Expression:
        """A scalar read that no compiler or cache may answer from an earlier one."""
        self.touch(writes=False)
        element, place = "ushort" if self.dtype.is_half() else self.element, self.place(index)
        raw = Cast(f"const volatile __global {element}*", Name(self.name)).at(place)
        return self._decoded(self.access(raw, place, 1), 1)

    def _decoded(self, raw: Expression, width: int) -> Expression:
        if self.element == "half":
            return conversions.float16_value(self.out, raw, width)
        if self.compact and self.dtype is bfloat16:
            return conversions.bfloat16_value(raw, width)
        if self.dtype is int1 and (self.compact or width == 1):
            return binary("!=", converted(raw, int1, width), 0)
        return raw

    def assembled(self, scalars: list[Expression]) -> Expression:
        whole = vector(c_type(self.dtype, len(scalars)), scalars)
        return -whole if self.dtype is int1 else whole

    def write(self, index: Sum, term: Term) -> None:
        self.touch(writes=True)
        value, width = self.out.atom(term), index.width
        if width > 1 and not self._is_run(index):
            for i in range(width):
                self.write(index.lane(i), value.lane(i))
            return
        if (halves := self._aligned_halves(index)) and value.width > 1:
            for half, part in zip(halves, ("lo", "hi"), strict=True):
                self.write(half, replace(value, form=Swizzle(value, part), width=width // 2))
            return
        place, form, store = self.place(index.uniform), value.widened(width), "vstore"
        target = None
        if self.element == "half" and not self._moves_bits(width):
            store = "vstorea_half" if self._is_aligned(index) else "vstore_half"
        else:
            form, target = self._encoded(form, width), self._lvalue(index, place)
        if target:
            self.out.assign(self.access(target, place, width, writes=True), form)
        else:
            stored = call(store + suffix(width), form, 0, self.address(place))
            self.out.line(statements.Evaluate(self.access(stored, place, width, writes=True)))

    def _encoded(self, x: Expression, width: int) -> Expression:
        if self.element == "half":
            return conversions.float16_bits(self.out, x, width)
        if self.compact and self.dtype is bfloat16:
            bits = conversions.bfloat16_bits(self.out, x, width)
            return converted(bits >> 16, types.uint16, width)
        if self.compact and self.dtype is int1:
            return converted(x & 1, types.uint8, width)
        return -x if self.dtype is int1 and width == 1 else x

    def words(self, index: Sum, *, writes: bool = False) -> list[Expression]:
        """An aligned run of narrow elements, as the lvalues of its fewest vectors of uints."""
        width = math.gcd(index.uniform.divisor, self.divisor, index.width)
        if index.step != 1 or width * self.itemsize < 4:
            return []
        self.touch(writes=writes)
        kind = f"{self.space} {c_type(types.uint32, width * self.itemsize // 4)}*"
        places = (self.place(index.uniform + first) for first in range(0, index.width, width))
        return [
            self.access(pointee(kind, self.address(x)), x, width, writes=writes) for x in places
        ]

    def address(self, place: Expression) -> Expression:
        return self._start + place

    def access(
        self, form: Expression, place: Expression, width: int, *, writes: bool = False
    ) -> Expression:
        if self.space == "__private":
            return form
        is_local = self.space == "__local"
        return Access(form, self.name, is_local, place, self.itemsize, width, writes)

    def touch(self, *, writes: bool) -> None:
        if self.resource is not None:
            self.out.touch(self.resource, writes=writes)

    def place(self, index: Sum) -> Expression:
        """A scalar index as C. Loop counters stay outside the wrapping part, where a driver
        can fold them into addressing modes; buffers are small enough for that to be exact."""
        if index.bounds:
            return plain_sum(index.terms, index.offset)
        counters = tuple(term for term in index.terms if term[0].role == "counter")
        steady = Sum(index.dtype, counters, index.offset)
        if not steady.bounds or steady == Sum(index.dtype):
            return self.out.atom(index)
        return Cast("long", self.out.atom(index - steady)) + plain_sum(counters, index.offset)

    def _moves_bits(self, width: int) -> bool:
        """On a CPU, vload_halfN and vstore_halfN can fault unless the whole vector is aligned."""
        return width > 1 and self.out.spec.kind == "cpu"

    def _is_run(self, index: Sum) -> bool:
        return index.step == 1 and self.vectors != "never"

    def _is_aligned(self, index: Sum) -> bool:
        width = index.width
        return width > 1 and not (index.uniform.divisor % width or self.divisor % width)

    def _aligned_halves(self, index: Sum) -> list[Sum]:
        """A long run that is only partly aligned is better cut than taken element by element."""
        if self.vectors != "aligned" or index.width <= _SHORT_RUN or self._is_aligned(index):
            return []
        half = lanes(index.width // 2, index.dtype) + index.uniform
        return [half, half + index.width // 2]

    def _lvalue(self, index: Sum, place: Expression) -> Expression | None:
        width = index.width
        if width == 1:
            return self._start.at(place)
        is_half = self.element == "half"
        kind = f"{'ushort' if is_half else self.element}{width}"
        if self.vectors == "unaligned" or is_half:
            # Some CPU drivers call a library for vloadN.
            attribute = f"__attribute__((aligned({self.itemsize})))"
            self.out.require(f"typedef {kind} {attribute} unaligned_{kind};")
            kind = f"unaligned_{kind}"
        elif not self._is_aligned(index):
            return None
        return pointee(f"{self.space} {kind}*", self.address(place))
