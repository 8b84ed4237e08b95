"""Factorisations of several panels, which torch's own samples are too small for."""

import pytest
import torch
from torch import linalg
from torch.testing import assert_close

pytestmark = pytest.mark.large
CLOSE = {"rtol": 0, "atol": 1e-4, "check_device": False}
SHAPES = [
    (2, 71, 71),
    *(pytest.param(x, marks=pytest.mark.thorough) for x in [(301, 167), (1, 40, 200), (256, 256)]),
]


@pytest.mark.parametrize("shape", SHAPES)
def test_lu_and_qr_give_the_matrix_back(shape):
    a = torch.randn(shape)
    p, lower, upper = (x.cpu() for x in linalg.lu(a.ocl()))
    assert_close(p @ lower.tril() @ upper.triu(), a, **CLOSE)
    assert lower.abs().max() <= 1
    assert_close(
        tuple(linalg.qr(a.ocl())), tuple(linalg.qr(a.double())), check_dtype=False, **CLOSE
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_solvers(shape):
    size, b = shape[-1], torch.randn(shape[-1], 3)
    a = torch.randn(*shape[:-2], size, 2 * size)
    a = a @ a.mT / size
    factor = linalg.cholesky(a.ocl())
    assert_close(factor, linalg.cholesky(a), **CLOSE)
    assert_close(b.ocl().cholesky_solve(factor), linalg.solve(a, b), **CLOSE)
    shuffled = a[..., torch.randperm(size), :]
    assert_close(linalg.solve(shuffled.ocl(), b.ocl()), linalg.solve(shuffled, b), **CLOSE)


def test_a_failure_is_reported_as_on_the_cpu():
    a = torch.eye(71).repeat(2, 1, 1)
    a[1, 40, 40] = 0
    for checked, unchecked in ((linalg.cholesky, linalg.cholesky_ex), (linalg.inv, linalg.inv_ex)):
        assert unchecked(a.ocl()).info.tolist() == [0, 41]
        with pytest.raises(linalg.LinAlgError, match=r"Batch element 1.* 41 "):
            checked(a.ocl())


def test_grouped_products_and_their_gradients():
    ends = torch.tensor([9, 9, 50, 77], dtype=torch.int32)
    a, b = torch.randn(77, 24, requires_grad=True), torch.randn(4, 24, 40, requires_grad=True)
    want = torch.cat([x @ y for x, y in zip(a.tensor_split(ends[:-1].long()), b, strict=True)])
    got, slopes = torch._grouped_mm(a.ocl(), b.ocl(), ends.ocl()), torch.randn(77, 40)
    assert_close(got, want, **CLOSE)
    ours, theirs = (torch.autograd.grad(x, (a, b), slopes.to(x)) for x in (got, want))
    assert_close(ours, theirs, **CLOSE)
