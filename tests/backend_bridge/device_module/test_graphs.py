import copy
import gc
import threading
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import ocl_dsl
import ocl_dsl.language as tl
from examples.vector_add import add
from ocl_dsl.runtime.commands import tracing
from ocl_dsl.runtime.driver.device import get_device


@ocl_dsl.kernel
def count_to(counts, out):
    i, total = tl.program_id(0), 0
    while total < tl.load(counts + i):
        total += 1
    tl.store(out + i, total)


def captured(function):
    graph = torch.ocl.OCLGraph()
    with torch.ocl.graph(graph):
        assert torch.ocl.is_current_stream_capturing()
        result = function()
    return graph, result


def test_a_capture_runs_nothing_and_a_replay_sees_new_inputs():
    x, total = torch.zeros(5, 7).ocl(), torch.zeros(7, 5).ocl()
    graph, y = captured(lambda: total.add_(x.T + 1).softmax(0)[1:])
    assert not total.any()
    expected = torch.zeros(7, 5)
    for _ in range(3):
        x.copy_(new := torch.randn(5, 7))
        graph.replay()
        assert_close((y * 1).cpu(), expected.add_(new.T + 1).softmax(0)[1:])


def test_a_dsl_kernel_is_captured():
    x, out = torch.arange(9.0).ocl(), torch.full((9,), torch.nan).ocl()
    graph, _ = captured(lambda: add[(2,)](x * 2, x, out, 9, BLOCK=8))
    for factor in (6, 12):
        x.mul_(2)
        graph.replay()
        assert out.tolist() == [factor * i for i in range(9)]


def test_each_replay_draws_what_eager_mode_would():
    q, own = torch.randn(1, 2, 9, 8).ocl().requires_grad_(), torch.Generator("ocl")

    def draw():
        attended = F.scaled_dot_product_attention(q, q, q, dropout_p=0.5)
        noise = torch.randn(9, device="ocl", generator=own)
        return F.dropout(q.detach(), 0.5), noise, *torch.autograd.grad(attended.sum(), q)

    graph, results = captured(draw)
    runs = []
    for function in (draw, lambda: graph.replay() or results):
        torch.manual_seed(1), own.manual_seed(2)
        runs.append([[x.cpu() for x in function()] for _ in range(3)])
    assert_close(*runs, rtol=0, atol=0)
    assert not any(map(torch.equal, *runs[1][1:]))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (torch.optim.SGD, {"momentum": 0.9}),
        (torch.optim.AdamW, {"capturable": True}),
        (torch.optim.Adam, {"fused": True, "capturable": True}),
    ],
)
def test_training_matches_the_cpu(kind, options):
    def stepper(model, x, **options):
        optimizer = kind(model.parameters(), lr=0.01, **options)

        def step():
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()

        return step

    host, x = nn.Sequential(nn.Linear(6, 9), nn.Tanh(), nn.Linear(9, 3)), torch.randn(5, 6)
    model, static = copy.deepcopy(host).ocl(), x.ocl()
    on_cpu = stepper(host, x, **{k: v for k, v in options.items() if k != "capturable"})
    on_ocl = stepper(model, static, **options)
    on_cpu(), on_ocl()
    graph, _ = captured(on_ocl)
    for _ in range(5):
        static.copy_(x.normal_())
        on_cpu(), graph.replay()
    assert_close(model.state_dict(), host.state_dict(), check_device=False)


@pytest.mark.parametrize(("steps", "message"), [(1, "capturable"), (0, "take one step")])
def test_an_optimizer_that_a_replay_would_get_wrong_is_refused(steps, message):
    weight = torch.ones(3, device="ocl", requires_grad=True)
    weight.grad, optimizer = (
        torch.ones(3).ocl(),
        torch.optim.Adam([weight], 0.25, capturable=not steps),
    )
    for _ in range(steps):
        optimizer.step()
    with pytest.raises(RuntimeError, match=message):
        captured(optimizer.step)
    optimizer.step()
    assert_close(weight.cpu(), torch.full((3,), 0.75 - steps / 4))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sum().item(),
        lambda x: x.nonzero(),
        lambda x: x.copy_(torch.ones(3)),
        lambda x: torch.special.airy_ai(x),
        lambda x: torch.ocl.synchronize(),
        lambda x: torch.manual_seed(0),
        lambda x: captured(x.neg),
    ],
)
def test_what_needs_the_host_is_refused_and_the_device_goes_on(function, fallback):
    x = torch.ones(3).ocl()
    with pytest.raises(RuntimeError, match="while a graph is being captured"):
        captured(lambda: function(x.mul_(2)))
    assert (x + 1).tolist() == [2, 2, 2]


def test_a_graph_holds_its_own_tensors_and_nothing_else():
    gc.collect()
    before = torch.ocl.memory_allocated()
    inputs = [torch.ones(1 << 18).ocl()]
    graph, y = captured(lambda: inputs.pop().neg().neg().neg().sum())
    torch.zeros(1 << 18).ocl()
    graph.replay(), graph.replay()
    torch.set_default_dtype(torch.float16)
    graph.replay()
    torch.set_default_dtype(torch.float32)
    assert y.item() == -(1 << 18)
    assert 1 << 20 <= torch.ocl.memory_allocated() - before < 1.2 * (1 << 20)
    del graph, y
    assert torch.ocl.memory_allocated() == before


def test_a_count_in_python_is_refused_and_kept():
    class Counting(torch.optim.Optimizer):
        def step(self):
            self.state[weight]["step"] = self.state[weight].get("step", 0) + 1

    weight = torch.ones(3, device="ocl")
    optimizer = Counting([weight], {})
    optimizer.step()
    with pytest.raises(RuntimeError, match="replaces its state 'step'"):
        captured(optimizer.step)
    assert optimizer.state[weight] == {"step": 1}


def test_launches_that_are_timed_for_a_watchdog_are_captured(monkeypatch):
    device = get_device()
    monkeypatch.setattr(device, "spec", replace(device.spec, watchdog=True))
    counts, out = torch.zeros(99, dtype=torch.int32).ocl(), torch.full((99,), -1).ocl()
    graph, _ = captured(lambda: count_to[(99,)](counts + 1, out))
    for count in (1, 5):
        counts.fill_(count - 1)
        graph.replay()
        assert out.tolist() == [count] * 99


def test_a_capture_that_its_thread_abandons_stops_nobody():
    x, graph = torch.zeros(2).ocl(), torch.ocl.OCLGraph()
    for work in (lambda: tracing.switch_to(tracing.Trace()), lambda: x.add_(3)):
        thread = threading.Thread(target=work)
        thread.start(), thread.join()
    graph.capture_begin()
    graph.reset()
    assert (x + 1).tolist() == [4, 4]


def test_a_graph_must_be_captured_exactly_once():
    graph = torch.ocl.OCLGraph()
    with pytest.raises(RuntimeError, match="not been captured"):
        graph.replay()
    with torch.ocl.graph(graph):
        pass
    with pytest.raises(RuntimeError, match="reset"):
        graph.capture_begin()


@pytest.mark.skipif(not hasattr(torch.accelerator, "Graph"), reason="torch 2.11 lacks it")
def test_the_accelerators_graph():
    x, graph = torch.zeros(4, device=0), torch.accelerator.Graph()
    with torch.Stream(), graph:
        x += 1
    graph.replay(), graph.replay()
    assert x.tolist() == [2] * 4
