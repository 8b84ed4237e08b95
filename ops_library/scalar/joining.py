"""A concatenation, read where its pieces lie."""

import ocl_dsl.language as tl
from ocl_dsl import kernel
from ocl_dsl.language import tensor
from ops_library.core.iterator import read
from ops_library.core.operands import Group


@kernel
def piece(
    source: Group, position: tensor, shift: tensor, along: tensor, start: tensor, end: tensor
) -> tensor:
    return read(source, position - shift, (along >= start) & (along < end))


@kernel
def either(along: tensor, end: tensor, first: tensor, second: tensor) -> tensor:
    return tl.where(along < end, first, second)
