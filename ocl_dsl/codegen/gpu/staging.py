"""Moves an operand of `dot` through registers into local memory, a block at a time.

A block is a work-item's run along both axes. It is read as lines along one of them, and written in
whatever pieces lie together, which transposes it if need be. Half floats travel as their bits.
"""

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ocl_dsl.codegen.evaluator import Coordinates
from ocl_dsl.codegen.gpu.forms import Form
from ocl_dsl.codegen.gpu.group import MAX_UNROLLED_SLOTS, Group, advanced
from ocl_dsl.codegen.gpu.layout import (
    VECTOR_BYTES,
    Layout,
    axis_layout,
    bits_of,
    longest_run,
    slots,
)
from ocl_dsl.codegen.opencl import arithmetic, conversions
from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.opencl.memory import Memory
from ocl_dsl.codegen.opencl.terms import TRUE, ZERO, Atom, Sum, as_sum, c_type, constant, lanes
from ocl_dsl.codegen.syntax.expressions import Cast, Expression, Name, vector
from ocl_dsl.codegen.syntax.statements import Declare
from ocl_dsl.integers import cdiv, next_power_of_2
from ocl_dsl.ir.types import DType, Shape, uint16, uint32

_WORD, _LEAST_LOAD, _CACHE_LINE = 4, 8, 64


def carried_as(dtype: DType) -> DType:
    return uint16 if dtype.is_half() else dtype


def loader_layout(
    shape: Shape, group_size: int, along: int, longest: int, itemsize: int, partners: int
) -> Layout:
    """For an operand that is read in runs along an axis, of at most `longest` elements.

    If local memory has it the other way round, up to `partners` lines are written together.
    """
    other, share = 1 - along, shape[0] * shape[1] // group_size
    least_lines = longest_run(shape[other], min(partners, max(_WORD // itemsize, 1)))
    run = longest_run(
        shape[along], min(longest, max(share // least_lines, _LEAST_LOAD // itemsize))
    )
    lines = longest_run(shape[other], min(partners, max(share // run, least_lines)))
    needed = [next_power_of_2(n) for n in (shape[along] // run, shape[other] // lines)]
    first = min(needed[0], group_size)
    if partners > 1:
        # One cache line is enough to coalesce, and further runs would fall on the same banks.
        first = min(first, max(_CACHE_LINE // (run * itemsize), 1))
    second = min(needed[1], group_size // first)
    third = min(needed[0] // first, group_size // (first * second))
    axes = {
        along: axis_layout(shape[along], run, bits_of(first, 1) | bits_of(third, first * second)),
        other: axis_layout(shape[other], lines, bits_of(second, first)),
    }
    return axes[0], axes[1]


@dataclass(frozen=True)
class Blocks:
    """A layout, with lines of `width` elements along one axis."""

    layout: Layout
    along: int
    width: int

    def firsts(self, group: Group) -> Iterator[Coordinates]:
        unroll = slots(self.layout) <= MAX_UNROLLED_SLOTS
        for row in group.runs(self.layout[0], unroll=unroll):
            for column in group.runs(self.layout[1], unroll=unroll):
                yield row, column

    @property
    def line_starts(self) -> list[tuple[int, ...]]:
        steps = (self.width if axis == self.along else 1 for axis in (0, 1))
        ranges = (range(0, x.run, step) for x, step in zip(self.layout, steps, strict=True))
        return list(itertools.product(*ranges))

    def lines(self, first: Coordinates) -> Iterator[Coordinates]:
        for start in self.line_starts:
            yield tuple(
                advanced(c, lanes(self.width if axis == self.along else 1) + n)
                for axis, (c, n) in enumerate(zip(first, start, strict=True))
            )

    def find(self, place: Sequence[int]) -> tuple[int, int]:
        """Which of a block's lines an element is in, and where."""
        start = list(place)
        lane = start[self.along] % self.width
        start[self.along] -= lane
        return self.line_starts.index(tuple(start)), lane


class HeldLines:
    """A tile in registers, as whole lines that `conversions.packed` has made."""

    def __init__(self, out: Emitter, hint: str, dtype: DType, blocks: Blocks) -> None:
        self._out, self.blocks, self._name = out, blocks, Name(out.names.fresh(hint))
        self.nbytes = slots(blocks.layout) * dtype.itemsize
        words = blocks.width * dtype.itemsize // _WORD
        self._type = (uint32, words) if dtype.itemsize < _WORD and words else (dtype, blocks.width)
        count = slots(blocks.layout) // blocks.width
        out.line(Declare(c_type(*self._type), self._name.text, length=count))

    def _cell(self, at: Coordinates) -> Expression:
        along, layout = self.blocks.along, self.blocks.layout
        line = arithmetic.split(self._out, at[along].slot.uniform, self.blocks.width)[0]
        index = at[1 - along].slot * (layout[along].slots // self.blocks.width) + line
        return self._name.at(self._out.atom(index))

    def write(self, at: Coordinates, line: Atom) -> None:
        self._out.assign(self._cell(at), line)

    def read(self, at: Coordinates) -> Atom:
        return self._out.snapshot(*self._type, self._cell(at), "line")


@dataclass(frozen=True)
class Staged:
    """An operand in shared memory, or its slice from `start` along the depth."""

    memory: Memory
    form: Form
    side: int
    start: Sum = ZERO
    window: int = 0
    """If there is one, the depth outside it is not written."""

    def meets(self, depth: Sum, count: int) -> Atom:
        """Whether any of so many steps along the depth lie in the window."""
        if not self.window:
            return TRUE
        out, first = self.memory.out, depth + self.start
        ends = ("gt", -count), ("lt", self.window)
        return arithmetic.both(out, *(arithmetic.compare(out, x, first, end) for x, end in ends))

    def index(self, outer: Sum, depth: Sum) -> Sum:
        return self.form.index(self.memory.out, outer, depth + self.start)

    def words(self, outer: Sum, depth: Sum, count: int) -> list[Atom]:
        """Narrow elements that lie together, packed."""
        out, memory = self.memory.out, self.memory
        width = min(count, max(outer.width * self.form.pack, 1), VECTOR_BYTES // memory.itemsize)
        parts: list[Atom] = []
        for first in range(0, count, width):
            index = self.index(outer.uniform, depth + first) + lanes(width)
            if found := memory.words(index):
                words = width * memory.itemsize // _WORD // len(found)
                parts += (out.snapshot(uint32, words, x, "words") for x in found)
            else:
                parts.append(memory.read(index, "part"))
        return parts

    def write(self, blocks: Blocks, first: Coordinates, lines: Sequence[Atom]) -> None:
        order, memory = slice(None, None, -1 if self.side else 1), self.memory
        (outer, depth), runs = first[order], [axis.run for axis in blocks.layout[order]]
        wide, deep = self.form.piece(runs[0], runs[1], memory.itemsize)
        for i, k in itertools.product(range(0, runs[0], wide), range(0, runs[1], deep)):
            places = ((x, y) for x in range(i, i + wide) for y in range(k, k + deep))
            sources = [blocks.find(place[::-1] if self.side else place) for place in places]
            is_inside = self.window % runs[1] == 0
            with memory.out.when(TRUE if is_inside else self.meets(depth.position + k, deep)):
                index = self.index(outer.position + i, depth.position + k) + lanes(wide * deep)
                self._write_piece(index, [(lines[line], lane) for line, lane in sources])

    def _write_piece(self, index: Sum, sources: list[tuple[Atom, int]]) -> None:
        out, memory = self.memory.out, self.memory
        per_word = _WORD // memory.itemsize
        is_packed = sources[0][0].dtype is not memory.dtype
        targets = memory.words(index, writes=True) if is_packed else []
        if len(targets) == 1:
            words = [_word(sources[i : i + per_word]) for i in range(0, len(sources), per_word)]
            out.assign(targets[0], vector(c_type(uint32, len(words)), words))
            return
        elements: list[Expression] = [
            Cast(memory.element, _field(line, lane, per_word)) if is_packed else line.lane(lane)
            for line, lane in sources
        ]
        form = memory.assembled(elements) if len(elements) > 1 else elements[0]
        memory.write(index, out.snapshot(memory.dtype, len(elements), form, "piece"))

    def clear_from(self, group: Group, depth: int) -> None:
        """A matrix unit takes whole blocks, so zeros follow the last real step."""
        out, count = group.out, (self.form.depth - depth) * self.form.outer
        if count:
            with out.loop(cdiv(count, group.size), "edge") as turn:
                number = turn * group.size + as_sum(group.local_id)
                with out.when(arithmetic.compare(out, "lt", number, count)):
                    beyond, outer = arithmetic.divide(out, number, self.form.outer)
                    zero = constant(0, self.memory.dtype)
                    self.memory.write(self.index(outer, beyond + depth), zero)


def _field(line: Atom, lane: int, per_word: int) -> Expression:
    """A word that starts with one element of a packed line."""
    word, shift = line.lane(lane // per_word), lane % per_word * 32 // per_word
    return word >> shift if shift else word


def _word(sources: list[tuple[Atom, int]]) -> Expression:
    """The word of these elements of packed lines."""
    (line, first), count = sources[0], len(sources)
    if sources == [(line, first // count * count + i) for i in range(count)]:
        return line.lane(first // count)
    bits = 32 // count
    fields = (_field(*x, count) & (1 << bits) - 1 for x in sources)
    return functools.reduce(operator.or_, (x << i * bits for i, x in enumerate(fields)))


def joined(out: Emitter, parts: Sequence[Atom]) -> Atom:
    """One vector of all the parts' lanes."""
    if len(parts) == 1:
        return parts[0]
    dtype, width = parts[0].dtype, sum(part.width for part in parts)
    return out.snapshot(dtype, width, vector(c_type(dtype, width), parts), "joined")


def as_words(out: Emitter, parts: Sequence[Atom]) -> Atom:
    """One vector of uints, from parts that are packed already or too narrow for that."""
    if parts[0].dtype is uint32:
        return joined(out, parts)
    at_once = VECTOR_BYTES // (parts[0].width * parts[0].dtype.itemsize)
    wholes = (joined(out, parts[i : i + at_once]) for i in range(0, len(parts), at_once))
    return joined(out, [conversions.packed(out, x, x.width) for x in wholes])
