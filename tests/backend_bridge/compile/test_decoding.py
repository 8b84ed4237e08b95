"""What a decoder's graph needs: caches changed in place, shared heads, and fused concatenation."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from tests.backend_bridge.compile.test_compile import agree, kernels_run


@pytest.fixture(autouse=True)
def nothing_compiled():
    torch.compiler.reset()


def rotated(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def attend(q, k, v, keys, values, place):
    keys.index_copy_(2, place, k)
    values[:, :, place] = v
    seen = torch.arange(keys.shape[2], device=q.device) <= place
    place.add_(1)
    spread = (x[:, :, None].expand(-1, -1, 3, -1, -1).flatten(1, 2) for x in (keys, values))
    return F.scaled_dot_product_attention(q, *spread, seen[None])


def steps_agree(function, inputs):
    """The results and the inputs, over several calls that each see what the last one left."""
    compiled, ours = torch.compile(function, backend="ocl"), [x.ocl() for x in inputs]
    for _ in range(4):
        with torch.ocl.profile() as profile:
            got = compiled(*ours)
        assert_close((got, ours), (function(*inputs), inputs), check_device=False)
    return profile.table()


def test_a_cache_is_neither_copied_nor_repeated(one_schedule):
    shapes = (2, 6, 1, 16), *[(2, 2, 1, 16)] * 2, *[(2, 2, 9, 16)] * 2
    table = steps_agree(attend, [*map(torch.randn, shapes), torch.tensor([2])])
    assert "identity" not in table.replace("identity 1 ", "")


def reads_the_old_value_later(x, y):
    old = x.T.sin()
    new = x + y
    result = new @ x.T
    x.copy_(new)
    return result, old


def swaps(x, y):
    old = x.clone()
    x.copy_(y)
    y.copy_(old + 1)
    return x * 2


def adds_its_own_transpose(x, y):
    x.copy_(x + x.T)
    return y + 1


def returns_a_snapshot(x, y):
    new = x + y
    x.copy_(new)
    return new.T


def writes_slices(x, y):
    x[1:3] = y[:2]
    y[:, 1] = 5
    return x.sum(0)


@pytest.mark.parametrize(
    "function",
    [reads_the_old_value_later, swaps, adds_its_own_transpose, returns_a_snapshot, writes_slices],
)
def test_inputs_change_as_in_eager_mode(function):
    steps_agree(function, [torch.randn(4, 4), torch.randn(4, 4)])


def test_results_share_no_memory_that_they_do_not_in_eager_mode():
    def function(x, y):
        new = x + y
        x.copy_(new)
        return new, y.cumsum(0), y.cumsum(0), y.max(0)[0], y.max(0)[0]

    x, y = torch.randn(2, 4, 4).ocl()
    x, compiled = x.clone(), torch.compile(function)
    for _ in range(3):
        assert len({z.untyped_storage().data_ptr() for z in (x, *compiled(x, y))}) == 6


def test_a_rotary_embedding_is_one_kernel():
    assert kernels_run(rotated, (2, 3, 5, 16), (5, 16), (5, 16)) == 1


@pytest.mark.parametrize(
    ("function", "batches"),
    [
        (rotated, [[(2, 3, n, 70), (n, 70), (n, 70)] for n in (5, 1, 41)]),
        (
            lambda a, b, c: torch.cat([a, b.T.exp(), c], 0).tanh() + 1,
            [[(n, 37), (37, 3), (1, 37)] for n in (2, 50, 0)],
        ),
    ],
)
@pytest.mark.large
def test_a_concatenation_is_read_where_it_lies(one_schedule, function, batches):
    agree(function, *batches)
