"""How a stored tile is laid out in a work-item's memory."""

import math
from dataclasses import dataclass

from ocl_dsl.codegen.evaluator import Coordinates, flat_index
from ocl_dsl.codegen.opencl import arithmetic
from ocl_dsl.codegen.opencl.emitter import Emitter
from ocl_dsl.codegen.opencl.terms import Sum
from ocl_dsl.integers import round_up, row_major_strides
from ocl_dsl.ir.types import Shape


@dataclass(frozen=True)
class RowMajor:
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def index(self, out: Emitter, at: Coordinates) -> Sum:
        return flat_index(at, row_major_strides(self.shape))


@dataclass(frozen=True)
class Panels:
    """A matrix cut along `axis` into panels, each of which is one contiguous stream."""

    shape: Shape
    axis: int
    width: int

    @property
    def size(self) -> int:
        return self.shape[1 - self.axis] * round_up(self.shape[self.axis], self.width)

    def index(self, out: Emitter, at: Coordinates) -> Sum:
        panel, within = arithmetic.divide(out, at[self.axis].position, self.width)
        depth = self.shape[1 - self.axis]
        return (panel * depth + at[1 - self.axis].position) * self.width + within
