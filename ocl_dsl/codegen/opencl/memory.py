"""Unmasked reads and writes of an array in any address space."""

from collections.abc import Hashable
from dataclasses import dataclass

from ocl_dsl.codegen.opencl import conversions
from ocl_dsl.codegen.opencl.conversions import converted, suffix
from ocl_dsl.codegen.opencl.emitter import Emitter, plain_sum
from ocl_dsl.codegen.opencl.terms import Atom, Sum, Term, c_type, held_bytes
from ocl_dsl.ir import types
from ocl_dsl.ir.types import DType, bfloat16, float16, int1

ALIGNED_BYTES = 64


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

    @property
    def element(self) -> str:
        special = {int1: "uchar", float16: "half", bfloat16: "ushort"} if self.compact else {}
        return special.get(self.dtype) or c_type(self.dtype)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize if self.compact else held_bytes(self.dtype)

    def read(self, index: Sum, hint: str = "") -> Atom:
        return self.out.temp(self.dtype, index.width, self.read_text(index), [index], hint)

    def read_text(self, index: Sum) -> str:
        self.touch(writes=False)
        width = index.width
        if width > 1 and not self._is_run(index):
            return self.assembled([self.read_text(index.lane(i)) for i in range(width)])
        place, n = self.place(index.uniform), suffix(width)
        if self.element == "half" and not self._moves_bits(width):
            return f"vload_half{n}(0, {self.name} + ({place}))"
        raw = self._lvalue(index, place) or f"vload{n}(0, {self.name} + ({place}))"
        return self._decoded(raw, width)

    def read_volatile_text(self, index: Sum) -> str:
        """A scalar read that no compiler or cache may answer from an earlier one."""
        self.touch(writes=False)
        element = "ushort" if self.dtype.is_half() else self.element
        raw = f"((const volatile __global {element}*){self.name})[{self.place(index)}]"
        return self._decoded(raw, 1)

    def _decoded(self, raw: str, width: int) -> str:
        if self.element == "half":
            return conversions.float16_value(self.out, raw, width)
        if self.compact and self.dtype is bfloat16:
            return f"as_float{suffix(width)}({converted(raw, types.uint32, width)} << 16)"
        if self.dtype is int1 and (self.compact or width == 1):
            return f"({converted(raw, int1, width)} != 0)"
        return raw

    def assembled(self, scalars: list[str]) -> str:
        sign = "-" * (self.dtype is int1)
        return f"{sign}({c_type(self.dtype, len(scalars))})({', '.join(scalars)})"

    def write(self, index: Sum, term: Term) -> None:
        self.touch(writes=True)
        value, width = self.out.atom(term), index.width
        if width > 1 and not self._is_run(index):
            for i in range(width):
                self.write(index.lane(i), value.lane(i))
            return
        place, n, text = self.place(index.uniform), suffix(width), value.widened(width)
        if self.element == "half" and not self._moves_bits(width):
            self.out.line(f"vstore_half{n}({text}, 0, {self.name} + ({place}));")
            return
        if self.element == "half":
            text = conversions.float16_bits(self.out, text, width)
        elif self.compact and self.dtype is bfloat16:
            bits = conversions.bfloat16_bits(self.out, text, width)
            text = converted(f"{bits} >> 16", types.uint16, width)
        elif self.compact and self.dtype is int1:
            text = converted(f"{text} & 1", types.uint8, width)
        elif self.dtype is int1 and width == 1:
            text = f"-{text}"
        if target := self._lvalue(index, place):
            self.out.line(f"{target} = {text};")
        else:
            self.out.line(f"vstore{n}({text}, 0, {self.name} + ({place}));")

    def touch(self, *, writes: bool) -> None:
        if self.resource is not None:
            self.out.touch(self.resource, writes=writes)

    def place(self, index: Sum) -> str:
        """A scalar index as C. Loop counters stay outside the wrapping part, where a driver
        can fold them into addressing modes; buffers are small enough for that to be exact."""
        if index.bounds:
            return plain_sum(index.terms, index.offset)
        counters = tuple(term for term in index.terms if term[0].role == "counter")
        steady = Sum(index.dtype, counters, index.offset)
        if not steady.bounds or steady == Sum(index.dtype):
            return self.out.atom(index).text
        return f"(long){self.out.atom(index - steady)} + ({plain_sum(counters, index.offset)})"

    def _moves_bits(self, width: int) -> bool:
        """PoCL's vload_halfN and vstore_halfN can fault unless the whole vector is aligned."""
        return width > 1 and self.out.spec.kind == "cpu"

    def _is_run(self, index: Sum) -> bool:
        return index.step == 1 and self.vectors != "never"

    def _lvalue(self, index: Sum, place: str) -> str | None:
        width = index.width
        if width == 1:
            return f"{self.name}[{place}]"
        is_half = self.element == "half"
        vector = f"{'ushort' if is_half else self.element}{width}"
        if self.vectors == "unaligned" or is_half:
            # Some CPU drivers call a library for vloadN.
            attribute = f"__attribute__((aligned({self.itemsize})))"
            self.out.require(f"typedef {vector} {attribute} unaligned_{vector};")
            vector = f"unaligned_{vector}"
        elif index.uniform.divisor % width or self.divisor % width:
            return None
        return f"*({self.space} {vector}*)({self.name} + ({place}))"
