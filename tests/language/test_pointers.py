"""Block pointers, tensor descriptors and casts of pointers."""

import numpy as np
import pytest

import ocl_dsl
import ocl_dsl.language as tl
from tests.support import assert_close, element_strides, kernel_from, poisoned


@ocl_dsl.kernel
def block_matmul(a, b, c, M, N, K, a_strides, b_strides, BLOCK: tl.constexpr):
    row, column = tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK
    left = tl.make_block_ptr(a, (M, K), a_strides, (row, 0), (BLOCK, BLOCK), order=(1, 0))
    top = tl.make_block_ptr(b, (K, N), b_strides, (0, column), (BLOCK, BLOCK), order=(1, 0))
    total = tl.zeros((BLOCK, BLOCK), left.dtype.element_ty)
    for _ in range(0, K, BLOCK):
        x, y = [tl.load(p, boundary_check=(0, 1), padding_option="zero") for p in (left, top)]
        total += tl.dot(x, y)
        left, top = tl.advance(left, (0, BLOCK)), top.advance((BLOCK, 0))
    out = tl.make_block_ptr(c, (M, N), (N, 1), (row, column), (BLOCK, BLOCK), (1, 0))
    tl.store(out, total, boundary_check=(0, 1))


def test_block_pointers_advance_and_guard_their_edges(everywhere, rng):
    a, b, c = rng.random((19, 21), "f4"), rng.random((10, 21), "f4").T, poisoned((19, 10))
    block_matmul[(3, 2)](a, b, c, 19, 10, 21, element_strides(a), element_strides(b), 8)
    assert_close(c, a @ b)


@ocl_dsl.kernel
def shift(source, out, M, N):
    target = tl.make_tensor_descriptor(out, [M, N], [N, 1], source.block_shape)
    tl.static_assert(isinstance(source, tl.tensor_descriptor) and source.dtype == tl.float32)
    target.store([0, 0], source.load([-1, 2]))
    target.atomic_add([2, -1], tl.full(source.block_shape, 100, tl.float32))


def test_descriptors_from_the_host_and_from_a_kernel_stay_in_bounds(everywhere):
    x, out = np.arange(15, dtype="f4").reshape(3, 5), poisoned((3, 5))
    shift[(1,)](ocl_dsl.TensorDescriptor(x, x.shape, [5, 1], [4, 8], "nan"), out, 3, 5)
    expected = np.pad(x, ((1, 0), (0, 2)), constant_values=np.nan)[:3, 2:]
    expected[2] += 100
    np.testing.assert_array_equal(out, expected)


@ocl_dsl.kernel
def through_other_types(x, out):
    i = tl.arange(0, 4)
    tl.store((x + 1).to(tl.pointer_type(tl.uint8)) + i, i + 1)
    tl.store(x + 2, tl.load(x + 1) + 1)
    tl.store(out, tl.load(x.to(tl.pointer_type(tl.int16)) + 4))
    address = (x + 3).to(tl.int64) - 4 * i
    tl.store(out + 1 + i, tl.load(address.to(tl.pi32_t)))


def test_a_pointer_can_change_type_and_pass_through_an_integer(everywhere):
    x, out = np.int32([7, 0, 0, 9]), poisoned(5, np.int32)
    through_other_types[(1,)](x, out)
    assert x.tolist() == [7, 0x04030201, 0x04030202, 9]
    assert out.tolist() == [0x0202, *x[::-1]]


def test_a_cast_that_the_argument_is_not_aligned_for_is_refused():
    widen = kernel_from("@kernel\ndef widen(all, part):\n    tl.store(part.to(tl.pi32_t), 1)")
    data = np.zeros(9, np.uint8)
    with pytest.raises(ocl_dsl.OclDslError, match="part is not aligned"):
        widen[(1,)](data, data[1:])


@ocl_dsl.kernel
def walk(x, out, n):
    end, total = x + n, 0
    while x < end:
        total, x = total * 10 + tl.load(x), x + 1
    tl.store(out, total)


def test_pointers_into_one_argument_compare(everywhere):
    out = poisoned(1, np.int32)
    walk[(1,)](np.int32([1, 2, 3, 4]), out, 3)
    assert out[0] == 123
