"""What each of two ranks does under torchrun. It writes every check's outcome to a file."""

import json
import os
import sys
import time
import traceback
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.nn.parallel import DistributedDataParallel

import backend_bridge  # noqa: F401

RANK = int(os.environ.get("RANK", 0))
OTHER = 1 - RANK
TIMEOUT = timedelta(seconds=60)
CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def single(module, name, older_suffix):
    return getattr(module, f"{name}_single", None) or getattr(module, f"{name}_{older_suffix}")


def part(rank):
    return torch.arange(8.0).reshape(4, 2) + 10 * rank


PARTS = [part(0), part(1)]
TOTAL = part(0) + part(1)


def same(got, want):
    if isinstance(want, list):
        got, want = (torch.stack([x.cpu() for x in each]) for each in (got, want))
    torch.testing.assert_close(got.cpu(), want.to(got.dtype), rtol=0, atol=0)


def with_gaps(x, device):
    return x.new_zeros(*x.shape, 2).to(device)[..., 1].copy_(x)


def collectives(put, async_op):
    def run(collective, *args, **kwargs):
        work = collective(*args, **kwargs, async_op=async_op)
        if async_op:
            work.wait()

    def mine():
        return put(part(RANK))

    def blank(*shape):
        return put(torch.full(shape or (4, 2), -1.0))

    for op, want in [("SUM", TOTAL), ("AVG", TOTAL / 2), ("MIN", part(0))]:
        run(dist.all_reduce, x := mine(), getattr(dist.ReduceOp, op))
        same(x, want)
    run(dist.all_reduce_coalesced, xs := [mine(), put(part(0))], dist.ReduceOp.AVG)
    same(xs, [TOTAL / 2, part(0)])
    run(dist.reduce, x := mine(), 1)
    if RANK == 1:
        same(x, TOTAL)
    run(dist.broadcast, x := mine(), 1)
    same(x, part(1))

    run(dist.all_gather, xs := [blank(), blank()], mine())
    same(xs, PARTS)
    for join in (torch.cat, torch.stack):
        run(single(dist, "all_gather", "into_tensor"), x := blank(*join(PARTS).shape), mine())
        same(x, join(PARTS))
        parts = put(join([part(RANK), -part(RANK)]))
        run(single(dist, "reduce_scatter", "tensor"), x := blank(), parts)
        same(x, [TOTAL, -TOTAL][RANK])
    run(dist.reduce_scatter, x := blank(), [mine(), put(-part(RANK))], dist.ReduceOp.AVG)
    same(x, [TOTAL, -TOTAL][RANK] / 2)
    run(dist.gather, mine(), xs := [blank(), blank()] if RANK else None, 1)
    if RANK == 1:
        same(xs, PARTS)
    if hasattr(dist, "gather_single"):
        run(dist.gather_single, mine(), x := blank(8, 2) if RANK else None, 1)
        if RANK == 1:
            same(x, torch.cat(PARTS))
    run(dist.scatter, x := blank(), list(map(put, PARTS)) if RANK else None, 1)
    same(x, part(RANK))

    run(dist.all_to_all, xs := [blank(), blank()], [mine(), put(-part(RANK))])
    same(xs, [-x if RANK else x for x in PARTS])
    rows = [1, 3][RANK]
    run(dist.all_to_all_single, x := blank(2 * rows, 2), mine(), [rows, rows], [1, 3])
    same(x, torch.cat([whole.split([1, 3])[RANK] for whole in PARTS]))
    run(dist.barrier)

    x = blank()
    if async_op:
        for work in [dist.irecv(x, OTHER), dist.isend(mine(), OTHER)] * 2:
            work.wait()
    elif RANK:
        assert dist.recv(x) == 0
        dist.send(mine(), 0)
    else:
        dist.send(mine(), 1)
        dist.recv(x, 1)
    same(x, part(OTHER))


for kind, put in {
    "float32": lambda x: x.to("ocl"),
    "float16": lambda x: x.half().to("ocl"),
    "bfloat16": lambda x: x.bfloat16().to("ocl"),
    "transposed": lambda x: x.mT.contiguous().to("ocl").mT,
    "gaps": lambda x: with_gaps(x, "ocl"),
    "cpu": torch.clone,
    "cpu_with_gaps": lambda x: with_gaps(x, "cpu"),
}.items():
    CHECKS[f"collectives_{kind}"] = partial(collectives, put, False)
    CHECKS[f"collectives_{kind}_async"] = partial(collectives, put, True)


@check
def objects():
    dist.all_gather_object(found := [None, None], {"rank": RANK})
    assert found == [{"rank": 0}, {"rank": 1}]
    dist.broadcast_object_list(found := [part(RANK).ocl()], 1, device=torch.device("ocl"))
    assert found[0].is_ocl
    same(found[0], part(1))


@check
def work_is_pending_until_the_other_rank_joins():
    x, signal = part(RANK).ocl(), torch.zeros(1)
    if RANK:
        dist.recv(signal, 0)
    work = dist.all_reduce(x, async_op=True)
    if not RANK:
        pending = not work.is_completed()
        dist.send(signal, 1)
        assert pending
    deadline = time.monotonic() + 60
    while not work.is_completed() and time.monotonic() < deadline:
        time.sleep(0.01)
    same(x, TOTAL)


@check
def futures_and_batches():
    work = dist.all_reduce(x := part(RANK).ocl(), async_op=True)
    assert work.get_future().wait()[0] is x
    same(x, TOTAL)
    pair = [dist.P2POp(dist.irecv, x, OTHER), dist.P2POp(dist.isend, part(RANK).ocl(), OTHER)]
    for work in dist.batch_isend_irecv(pair):
        work.wait()
    same(x, part(OTHER))


@check
def functional_collectives():
    x, world = part(RANK).ocl(), dist.group.WORLD
    same(functional.all_reduce(x, "sum", world).wait(), TOTAL)
    same(single(functional, "all_gather", "tensor")(x, 0, world).wait(), torch.cat(PARTS))
    scatter = single(functional, "reduce_scatter", "tensor")
    same(scatter(x, "sum", 0, world).wait(), TOTAL.chunk(2)[RANK])


@check
def parameters_and_inference_tensors():
    dist.broadcast(x := nn.Parameter(part(RANK).ocl()), 0)
    same(x.detach(), part(0))
    with torch.inference_mode():
        work = dist.all_reduce(x := part(RANK).ocl(), async_op=True)
    work.wait()
    same(x, TOTAL)


@check
def sparse_tensors():
    dist.all_reduce(x := part(RANK).to_sparse(1).ocl())
    same(x.cpu().to_dense(), TOTAL)


@check
def subgroups():
    alone, both = dist.new_group([1]), dist.new_group([0, 1])
    assert dist.get_backend(both) == "ocl"
    x = part(RANK).ocl()
    if RANK:
        dist.all_reduce(x, group=alone)
    dist.all_reduce(x, group=both)
    same(x, TOTAL)
    dist.destroy_process_group(both)


class Network(nn.Module):
    def __init__(self, spare):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
        self.spare = nn.Linear(4, 2) if spare else None
        self.register_buffer("shift", torch.randn(2))

    def forward(self, x):
        return self.layers(x) + self.shift


def data_parallel(accumulate=False, **options):
    def seeded(seed):
        torch.manual_seed(seed)
        return Network(spare="find_unused_parameters" in options)

    whole, model = seeded(0), DistributedDataParallel(seeded(RANK).ocl(), **options)
    optimizers = [torch.optim.SGD(x.parameters(), lr=0.1) for x in (whole, model)]
    # The buckets are built again after the first step.
    for batches in torch.randn(3, 2, 6, 4, generator=torch.Generator().manual_seed(2)):
        if accumulate:
            whole(batches[1]).square().mean().backward()
            with model.no_sync():
                model(batches[1].chunk(2)[RANK].ocl()).square().mean().backward()
        whole(batches[0]).square().mean().backward()
        model(batches[0].chunk(2)[RANK].ocl()).square().mean().backward()
        got = [x.grad if x.grad is None else x.grad.cpu() for x in model.parameters()]
        torch.testing.assert_close(got, [x.grad for x in whole.parameters()])
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()


for kind, options in {
    "plain": {},
    "device_ids": {"device_ids": [0]},
    "small_buckets": {"bucket_cap_mb": 1e-5},
    "bucket_views": {"gradient_as_bucket_view": True},
    "no_sync": {"accumulate": True},
    "unused_parameters": {"find_unused_parameters": True},
    "static_graph": {"static_graph": True},
}.items():
    CHECKS[f"data_parallel_{kind}"] = partial(data_parallel, **options)


@check
def communication_hook():
    model = DistributedDataParallel(nn.Linear(2, 1, bias=False).ocl())
    model.register_comm_hook(None, fp16_compress_hook)
    model(part(RANK).ocl()).sum().backward()
    same(model.module.weight.grad, TOTAL.sum(0, keepdim=True) / 2)


def start_again(name, backend, **options):
    dist.barrier()
    dist.destroy_process_group()
    store = dist.FileStore(str(Path(sys.argv[1], name)), 2)
    dist.init_process_group(backend, None, TIMEOUT, 2, RANK, store, **options)


@check
def other_ways_to_start():
    for number, (backend, options, devices) in enumerate(
        [
            ("gloo", {}, ["cpu"]),
            (None, {}, ["cpu", "ocl"]),
            ("cpu:gloo,ocl:ocl", {}, ["cpu", "ocl"]),
            ("ocl", {"device_id": torch.device("ocl", 0)}, ["cpu", "ocl"]),
        ]
    ):
        start_again(f"store-{number}", backend, **options)
        for device in devices:
            dist.all_reduce(x := part(RANK).to(device), group=dist.new_group())
            same(x, TOTAL)
            model = DistributedDataParallel(nn.Linear(2, 1).to(device))
            model(part(RANK).to(device)).sum().backward()
            same(model.module.weight.grad, TOTAL.sum(0, keepdim=True) / 2)


@check
def a_silent_rank_times_out():
    group = dist.new_group(timeout=timedelta(seconds=3))
    if not RANK:
        with pytest.raises(RuntimeError, match=r"(?i)timed out"):
            dist.all_reduce(part(0).ocl(), group=group)
    dist.barrier()


@check
def a_dead_rank_raises():
    """This is the last check."""
    model = DistributedDataParallel(nn.Linear(2, 1).ocl())
    loss = model(part(RANK).ocl()).sum()
    dist.barrier()
    if RANK:
        os._exit(0)  # With another status, torchrun would end the survivor.
    started = time.monotonic()
    for use in (loss.backward, partial(dist.all_reduce, part(0).ocl())):
        with pytest.raises(RuntimeError, match=r"(?i)by peer|broken pipe|closed"):
            use()
    assert time.monotonic() - started < TIMEOUT.total_seconds()


def main():
    dist.init_process_group("ocl", timeout=TIMEOUT)
    outcomes = {}
    for name, function in CHECKS.items():
        try:
            function()
            outcomes[name] = ""
        except (Exception, pytest.fail.Exception):
            outcomes[name] = traceback.format_exc()
        Path(sys.argv[1], f"{RANK}.json").write_text(json.dumps(outcomes))


if __name__ == "__main__":
    main()
