import copy
import io

import pytest
import torch
from torch.testing import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

LAYOUTS = {
    "coo": lambda x: x.to_sparse(),
    "csr": lambda x: x.to_sparse_csr(),
    "csc": lambda x: x.to_sparse_csc(),
    "bsr": lambda x: x.to_sparse_bsr(2),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_sparse_tensors_move_compute_and_are_saved(layout, fallback):
    def program(dense):
        sparse = LAYOUTS[layout](dense)
        moved = LAYOUTS[layout](dense.cpu()).to(dense.device)
        assert sparse.values().device == moved.values().device == dense.device
        torch.save(sparse, file := io.BytesIO())
        loaded = torch.load(io.BytesIO(file.getvalue()))
        changed = sparse.clone().neg_()
        changed.values().mul_(3)
        return [x.cpu() for x in (moved, loaded, changed, sparse * 2, sparse.double().to_dense())]

    dense = torch.randn(4, 6).relu()
    assert_close(program(dense.ocl()), program(dense))


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_sparse_sums_products_and_gradients(layout, fallback):
    def program(a, b, weight):
        a, b, weight = LAYOUTS[layout](a), LAYOUTS[layout](b), copy.deepcopy(weight)
        product = torch.sparse.mm(a.add_(b), weight.requires_grad_())
        product.square().sum().backward()
        return [x.cpu().to_dense() for x in (a, product, weight.grad)]

    inputs = torch.randn(4, 5).relu(), torch.randn(4, 5).relu(), torch.randn(5, 2)
    assert_close(program(*(x.ocl() for x in inputs)), program(*inputs))


def test_a_product_that_reduces_by_maximum_has_gradients(fallback):
    def gradient(a, b):
        b = b.clone().requires_grad_()
        torch.sparse.mm(a.to_sparse_csr(), b, reduce="amax").sum().backward()
        return b.grad.cpu()

    a, b = torch.randn(4, 5).relu(), torch.randn(5, 2)
    assert_close(gradient(a.ocl(), b.ocl()), gradient(a, b))


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_an_op_in_place_reaches_aliases(layout, fallback):
    dense = torch.randn(4, 5).relu()
    sparse = LAYOUTS[layout](dense).ocl()
    values = sparse.values()
    sparse.detach().neg_()
    assert_close(sparse.to_dense().cpu(), -dense)
    assert_close(values.cpu(), -dense[dense != 0])
