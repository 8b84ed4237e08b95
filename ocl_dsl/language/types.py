"""Types as kernels name them."""

from typing import Any, ClassVar

from ocl_dsl.frontend.semantic.context import Mistake, builtin
from ocl_dsl.frontend.semantic.values import BlockType, PointerType
from ocl_dsl.ir.types import BY_SHORT_NAME, DType, dtype_named, int32, void

pi32_t = PointerType(int32)


class _AnyType(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, DType | PointerType | BlockType)


@builtin
class dtype(metaclass=_AnyType):
    """`dtype("fp32")` is `tl.float32`."""

    SINT_TYPES: ClassVar = [f"int{bits}" for bits in (8, 16, 32, 64)]
    UINT_TYPES: ClassVar = ["int1", *(f"u{name}" for name in SINT_TYPES)]
    STANDARD_FP_TYPES: ClassVar = ["fp16", "bf16", "fp32", "fp64"]
    FP_TYPES: ClassVar = [name for name, x in BY_SHORT_NAME.items() if x.is_floating()]

    def __new__(cls, name: str) -> Any:
        return dtype_named(name)


class const:
    """Annotates a pointer parameter that the kernel may not write through."""


def element_type(named: Any) -> DType:
    scalar = named.scalar if isinstance(named, BlockType) else named
    if isinstance(scalar, PointerType):
        raise Mistake("expected a dtype, got a pointer's; for its elements use .dtype.element_ty")
    if not isinstance(scalar, DType) or scalar is void:
        raise Mistake(f"expected a dtype such as tl.float32, got {named!r}")
    return scalar
