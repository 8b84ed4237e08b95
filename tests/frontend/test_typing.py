import numpy as np
import pytest

import ocl_dsl.language as tl
from tests.support import kernel_from, lowered


@pytest.mark.parametrize(
    ("left", "expression", "right", "expected"),
    [
        (tl.float16, "x + y", tl.float32, tl.float32),
        (tl.bfloat16, "x + y", tl.float16, tl.float16),
        (tl.bfloat16, "x + y", tl.int8, tl.float32),
        (tl.bfloat16, "x * y", tl.bfloat16, tl.bfloat16),
        (tl.float16, "x + y", tl.int64, tl.float16),
        (tl.int8, "x + y", tl.int8, tl.int8),
        (tl.int32, "x + y", tl.uint32, tl.uint32),
        (tl.int64, "x + y", tl.uint32, tl.int64),
        (tl.int1, "x + y", tl.int1, tl.int1),
        (tl.int64, "x / y", tl.int64, tl.float32),
        (tl.float16, "x / y", tl.float16, tl.float32),
        (tl.float16, "x * 2.0", tl.int8, tl.float16),
        (tl.float16, "x * assigned", tl.int8, tl.float32),
        (tl.float16, "x * weak", tl.int8, tl.float16),
        (tl.int8, "x + 1", tl.int8, tl.int8),
        (tl.int8, "x + 1.5", tl.int8, tl.float32),
        (tl.int1, "x + 1", tl.int8, tl.int32),
        (tl.float16, "tl.maximum(x, 0.0)", tl.int8, tl.float16),
        (tl.int8, "tl.sum(x)", tl.int8, tl.int32),
        (tl.int1, "tl.sum(x)", tl.int8, tl.uint32),
        (tl.float16, "tl.sum(x)", tl.int8, tl.float16),
        (tl.float16, "tl.max(x)", tl.int8, tl.float32),
        (tl.float16, "tl.dot(x, y)", tl.float16, tl.float32),
        (tl.int8, "tl.dot(x, y)", tl.int8, tl.int32),
        (tl.int8, "x.to(out.dtype.element_ty)", tl.int8, tl.float32),
    ],
    ids=str,
)
def test_promotion_follows_triton(capsys, left, expression, right, expected):
    kernel = kernel_from(f"""
        @kernel
        def typed(out):
            x, y = tl.zeros((4, 4), tl.{left}), tl.zeros((4, 4), tl.{right})
            assigned = 2.0
            weak: tl.constexpr = 2.0
            tl.static_print(({expression}).dtype)
    """)
    lowered(kernel, np.zeros(1, np.float32))
    assert capsys.readouterr().out.strip() == str(expected)


def test_constants_divide_as_python_and_typed_scalars_as_c():
    kernel = kernel_from("""
        @kernel
        def divide():
            seven = -7
            tl.static_assert(-7 // 2 == -4)
            tl.static_assert(seven // 2 == -3 and seven % 2 == -1)
            tl.static_assert(seven // 2 == -4, "reached")
    """)
    with pytest.raises(Exception, match="failed: reached"):
        lowered(kernel)
