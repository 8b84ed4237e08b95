"""Names from inside Triton that published kernels use all the same."""

from typing import Any

from ocl_dsl.frontend.semantic.constants import ConstexprFunction, constexpr
from ocl_dsl.frontend.semantic.values import from_python
from ocl_dsl.ir.types import DType, int1, integer_type


def _get_int_dtype(bitwidth: int, signed: bool) -> DType:
    return int1 if bitwidth == 1 else integer_type(bitwidth, signed)


NAMES: dict[str, Any] = {
    "CONSTEXPR_0": constexpr(0),
    "get_int_dtype": ConstexprFunction(_get_int_dtype),
    "_log2": ConstexprFunction(lambda n: max(int(n).bit_length() - 1, 0)),
    "_unwrap_if_constexpr": ConstexprFunction(from_python),
}
