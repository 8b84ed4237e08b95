"""Kernels that load tensors' addresses from a table."""

import pytest
import torch
from torch.testing import assert_close

import ocl_dsl
import ocl_dsl.language as tl


@ocl_dsl.kernel
def scale_each(sources, targets, lengths, factor, BLOCK: tl.constexpr):
    which, i = tl.program_id(0), tl.arange(0, BLOCK)
    source = tl.load(sources + which).to(tl.pointer_type(tl.float16))
    target = tl.load(targets + which).to(tl.pointer_type(tl.float32))
    inside = i < tl.load(lengths + which)
    tl.store(target + i, tl.load(source + i, inside) * tl.load(factor), inside)


@ocl_dsl.kernel
def bump_then_gather(x, table, out):
    i = tl.arange(0, 2)
    tl.store(x, 5.0)
    tl.store(out + i, tl.load(tl.load(table + i).to(tl.pointer_type(tl.float32))))


def table_of(tensors):
    return torch.tensor([x.data_ptr() for x in tensors]).ocl()


@pytest.mark.parametrize("is_tuned", [False, True])
def test_each_program_follows_its_own_addresses(one_schedule, is_tuned):
    tuned = ocl_dsl.autotune(space={"BLOCK": [32, 64]})(scale_each)
    kernel, options = (tuned, {}) if is_tuned else (scale_each, {"BLOCK": 32})
    for lengths in ([5, 31, 1], [7, 2]):
        sources = [torch.randn(n + 3).half().ocl()[3:] for n in lengths]
        whole = torch.full((70,), torch.nan, device="ocl")
        targets, factor = whole[: sum(lengths)].split(lengths), torch.tensor([2.0]).ocl()
        tables = table_of(sources), table_of(targets), torch.tensor(lengths).ocl()
        kernel[(len(lengths),)](*tables, factor, **options)
        assert_close(torch.cat(targets), torch.cat(sources).float() * 2)
        assert whole[sum(lengths) :].isnan().all()


def test_an_argument_shares_memory_with_an_address(one_schedule):
    x, other, out = (torch.ones(2, device="ocl") for _ in range(3))
    product = (other.clone().requires_grad_() * x).sum()
    bump_then_gather[lambda meta: (meta["x"].numel(),)](x[1:], table_of([other, x[1]]), out)
    assert (x.tolist(), out.tolist()) == ([1, 5], [1, 5])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_an_address_that_leads_nowhere_is_refused():
    x, host, kernel = (
        torch.ones(2, device="ocl"),
        torch.ones(2),
        ocl_dsl.kernel(bump_then_gather.fn),
    )
    kernel.warmup(x, table_of([x, x]), x)
    kernel[(0,)](x, table_of([x])[:0], x)
    for targets in ([host, host], [x, host]):
        with pytest.raises(ocl_dsl.ArgumentError, match="of a living ocl tensor"):
            kernel[(1,)](x, table_of(targets), x.clone())
    assert x.tolist() == [1, 1]
