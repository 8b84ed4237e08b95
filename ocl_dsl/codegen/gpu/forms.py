"""Where each element of a staged operand lies, so that no access meets a bank conflict.

An operand's axes are its depth, which is K, and its outer one.
"""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from ocl_dsl.codegen.gpu.banks import conflict_ways
from ocl_dsl.codegen.gpu.layout import VECTOR_BYTES, AxisLayout
from ocl_dsl.codegen.opencl import arithmetic
from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.opencl.terms import Sum
from ocl_dsl.integers import cdiv

SAMPLED_ITEMS = 32
_LEAST_OUTER_PERIOD = 8


class Pattern(NamedTuple):
    """One access: the outer and depth coordinates of each work-item, and the elements it takes."""

    starts: tuple[tuple[int, int], ...]
    width: int


@dataclass(frozen=True)
class Form:
    """Packs of neighbours along the depth, side by side along the outer axis.

    After every so many steps along each axis there is padding.
    """

    outer: int
    depth: int
    pack: int
    outer_period: int = 1
    outer_padding: int = 0
    depth_period: int = 1
    depth_padding: int = 0

    @property
    def _pitch(self) -> int:
        return self.outer * self.pack + cdiv(self.outer, self.outer_period) * self.outer_padding

    @property
    def size(self) -> int:
        return self.offset(self.outer - 1, self.depth - 1) + 1

    def offset(self, outer: int, depth: int) -> int:
        return (
            depth // self.pack * self._pitch
            + outer * self.pack
            + depth % self.pack
            + outer // self.outer_period * self.outer_padding
            + depth // self.depth_period * self.depth_padding
        )

    def index(self, out: Emitter, outer: Sum, depth: Sum) -> Sum:
        """`offset` in generated code."""
        packs, within = arithmetic.split(out, depth, self.pack)
        index = packs * self._pitch + outer * self.pack + within
        for position, period, padding in (
            (outer, self.outer_period, self.outer_padding),
            (depth, self.depth_period, self.depth_padding),
        ):
            if padding:
                index += arithmetic.split(out, position, period)[0] * padding
        return index

    def piece(self, outer_run: int, depth_run: int, itemsize: int) -> tuple[int, int]:
        """The largest part of a block that lies together, and that one instruction can move."""
        widest = max(VECTOR_BYTES // itemsize, 1)
        deep = min(depth_run, self.pack, widest)
        return min(outer_run, widest // deep) if deep == self.pack else 1, deep


@functools.lru_cache(maxsize=512)
def padded(
    form: Form, outer: AxisLayout, depth: AxisLayout, read: Pattern, itemsize: int, banks: int
) -> Form:
    """The least padding with the fewest conflicts, for a writer with this layout."""
    starts = tuple((outer.start(i), depth.start(i)) for i in range(SAMPLED_ITEMS))
    wide, deep = form.piece(outer.run, depth.run, itemsize)

    def cost(candidate: Form) -> tuple[int, ...]:
        reading, writing = (
            conflict_ways([candidate.offset(*x) * itemsize for x in places], n * itemsize, banks)
            for places, n in (read, (starts, wide * deep))
        )
        return max(reading, writing, 2), reading, writing, candidate.size

    # Padding keeps vectors aligned.
    step = max(read.width, wide * deep, min(form.pack, VECTOR_BYTES // itemsize))
    paddings = range(0, banks * 4 // itemsize, step)
    return min(_padded_forms(form, outer.run, depth.run, paddings), key=cost)


def _padded_forms(form: Form, outer_run: int, depth_run: int, paddings: range) -> Iterator[Form]:
    along_outer = paddings[:3] if form.pack > 1 else (0,)
    periods = sorted({form.pack, max(depth_run, form.pack)})
    for across, period, down in itertools.product(along_outer, periods, paddings or (0,)):
        yield replace(
            form,
            outer_period=max(outer_run, _LEAST_OUTER_PERIOD),
            outer_padding=across,
            depth_period=period,
            depth_padding=down,
        )
