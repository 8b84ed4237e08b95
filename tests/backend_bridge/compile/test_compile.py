"""Compiled functions beside eager ones. Each runs again, from the launch cache."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import ocl_dsl
import ocl_dsl.language as tl
from tests.backend_bridge.models import MODELS, Agent
from tests.cli.test_cli import invoke
from tests.support import run_python

TURNS = range(3)


@pytest.fixture(autouse=True)
def nothing_compiled():
    torch.compiler.reset()


def outcome(function, inputs):
    """The results, then the gradients, and the inputs as the function left them."""
    leaves = [x.detach().clone().requires_grad_(x.is_floating_point()) for x in inputs]
    given = [x.clone() for x in leaves]
    torch.manual_seed(1)
    results = function(*given)
    results = [results] if isinstance(results, torch.Tensor) else list(results)
    smooth = [x for x in results if x.requires_grad]
    slopes = [torch.randn(x.shape).to(x) for x in smooth]
    torch.autograd.backward(smooth, slopes)
    return results, [x.grad for x in leaves], given


def agree(function, *batches, tolerance=1e-4, rival="cpu", **options):
    compiled = torch.compile(function, backend="ocl", **options)
    for shapes in batches:
        for turn in TURNS:
            torch.manual_seed(10 + turn)
            inputs = [torch.randn(x) if isinstance(x, tuple) else x for x in shapes]
            got = outcome(compiled, [x.ocl() for x in inputs])
            want = outcome(function, [x.to(rival) for x in inputs])
            assert_close(
                got, want, rtol=tolerance, atol=tolerance, check_device=False, equal_nan=True
            )


def kernels_run(function, *shapes):
    inputs, compiled = [torch.randn(x).ocl() for x in shapes], torch.compile(function)
    compiled(*inputs)
    with torch.ocl.profile() as profile:
        compiled(*inputs)
    return int(profile.table().split()[-1])


def gated_norm(x, gate, weight):
    return F.rms_norm(x * F.silu(gate), x.shape[-1:], weight)


def dense(x, weight, bias, skip):
    return F.gelu(F.linear(x, weight / 4, bias)) + skip


def residual(x, weight, scale, skip):
    y = F.conv2d(x, weight / 8, padding=1)
    fixed = scale.detach()
    return (F.batch_norm(y, fixed, fixed * fixed + 1, scale, scale) + skip).tanh()


def by_hand(x, bias):
    y = x + bias[:, None]
    y = (y - y.amax(0, keepdim=True)).exp()
    return y / y.sum(0, keepdim=True), y.var(0), x.mean(), (x > 0).float().sum(-1)


FUSIONS = {
    "gated_norm": (gated_norm, [(2, 9, 70), (2, 9, 70), (70,)]),
    "dense": (dense, [(2, 9, 20), (35, 20), (35,), (2, 9, 35)]),
    "residual": (residual, [(2, 3, 9, 7), (5, 3, 3, 3), (5,), (2, 5, 9, 7)]),
    "by_hand": (by_hand, [(37, 41), (37,)]),
}


@pytest.mark.parametrize("name", FUSIONS)
def test_fused_kernels_and_their_gradients(one_schedule, name):
    agree(*FUSIONS[name])


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (gated_norm, FUSIONS["gated_norm"][1]),
        (lambda x, w, b, skip: F.linear(x, w, b).relu() + skip, FUSIONS["dense"][1]),
        (
            lambda x, w, v, skip: (F.batch_norm(F.conv2d(x, w, v, 1, 1), v, v) + skip).relu(),
            FUSIONS["residual"][1],
        ),
    ],
)
def test_plain_compile_makes_one_kernel(function, shapes):
    assert kernels_run(function, *shapes) == 1


BATCHED = {
    "bmm": (lambda a, b, c: torch.bmm(a, b).relu() + c, [(3, 17, 5), (3, 5, 19), (17, 1)]),
    "baddbmm": (
        lambda a, b, c: torch.baddbmm(c, a, b, beta=0.5, alpha=-2).relu(),
        [(3, 17, 5), (3, 5, 19), (3, 1, 19)],
    ),
    "ignored_addend": (
        lambda a, b, c: torch.baddbmm(c, a, b, beta=0).relu(),
        [(3, 1, 5), (3, 5, 19), torch.full([19], torch.nan)],
    ),
    "masked_heads": (
        lambda q, k, mask: (q @ k.mT / 3 + mask).tanh(),
        [(2, 3, 17, 5), (2, 3, 19, 5), (2, 1, 1, 19)],
    ),
    "flattened": (lambda a, b, c: a.bmm(b).view(51, 19) * c, [(3, 17, 5), (3, 5, 19), (19,)]),
}


@pytest.mark.large
@pytest.mark.parametrize("name", BATCHED)
def test_a_batched_product_takes_an_epilogue(name):
    function, shapes = BATCHED[name]
    inputs = [torch.randn(x) if isinstance(x, tuple) else x for x in shapes]
    got = torch.compile(function)(*(x.ocl() for x in inputs))
    assert_close(got.cpu(), function(*inputs))
    assert kernels_run(function, *(x.shape for x in inputs)) == 1


@pytest.mark.large
@pytest.mark.thorough
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_batched_product_that_is_saved_for_the_gradient(one_schedule, dynamic):
    def function(q, k):
        return (q @ k).sin()

    agree(function, [(2, 3, 17, 5), (2, 3, 5, 19)], dynamic=dynamic)
    q, k = (torch.ones(x).ocl().requires_grad_() for x in [(2, 3, 17, 5), (2, 3, 5, 19)])
    with torch.ocl.profile() as profile:
        torch.compile(function, backend="ocl", dynamic=dynamic)(q, k)
    assert profile.table().split()[-1] == "1"


@pytest.mark.filterwarnings("error:.*custom operator")
def test_a_graph_may_return_a_view_of_its_input():
    function, x = torch.compile(lambda x: (x.T, x + 1), backend="ocl"), torch.randn(2, 3)
    for _ in range(3):
        assert [y.tolist() for y in function(x.ocl())] == [x.T.tolist(), (x + 1).tolist()]


@pytest.mark.large
def test_sizes_may_change(one_schedule):
    def function(x, weight):
        y = (x @ weight).tanh() * len(x)
        return (y / x.shape[0]).softmax(1).view(-1), (y - 1).mean(0) + x.shape[0]

    agree(function, *([(rows, 6), (6, 5)] for rows in (4, 7, 300, 0)))


@pytest.mark.large
def test_graph_breaks_and_changed_inputs(one_schedule):
    def function(x, y):
        x[1:].mul_(y[1:]).add_(1)
        z = x.sin() * 2
        return z.cos() + x if z.sum().item() > 0 else z.T @ y

    agree(function, [(5, 4), (5, 4)])


@pytest.mark.large
def test_dropout_draws_what_eager_mode_draws(one_schedule):
    def function(x):
        return F.dropout(x.sin() + 1, 0.3) * x + torch.rand_like(x)

    agree(function, [(40, 9)], rival="ocl")
    compiled, x = torch.compile(function), torch.ones(99).ocl()
    assert len({compiled(x).sum().item() for _ in range(4)}) == 4


@pytest.mark.large
def test_a_users_op_runs_every_time():
    calls = []

    @torch.library.custom_op("tests::doubled", mutates_args=())
    def doubled(x: torch.Tensor) -> torch.Tensor:
        calls.append(x.device.type)
        return elementwise_double(x)

    doubled.register_fake(torch.empty_like)
    doubled.register_autograd(lambda _, slope: slope * 2)
    agree(lambda x: doubled(x.sin() + 1).cos() * x, [(30,)], fullgraph=True)
    assert calls.count("ocl") == len(TURNS)


@pytest.mark.large
def test_a_users_kernel_gets_the_layout_that_was_asked_for():
    def function(x, weight):
        y = F.conv2d(x, weight).contiguous()
        return elementwise_double(y.view(-1)).view(y.shape)

    x, weight = (
        torch.randn(2, 4, 3, 3).to(memory_format=torch.channels_last),
        torch.randn(4, 4, 1, 1),
    )
    assert_close(torch.compile(function)(x.ocl(), weight.ocl()).cpu(), 2 * F.conv2d(x, weight))


@pytest.mark.large
@pytest.mark.thorough
def test_a_checkpoint_draws_the_same_numbers_twice():
    def function(x):
        return checkpoint(lambda y: F.dropout(y.sin(), 0.5) * y, x, use_reentrant=False)

    agree(function, [(9, 8)], rival="ocl")


@ocl_dsl.kernel
def double_kernel(x, out):
    tl.store(out + tl.program_id(0), 2 * tl.load(x + tl.program_id(0)))


def elementwise_double(x):
    if x.is_cpu:
        return 2 * x
    double_kernel[(len(x),)](x, out := torch.empty_like(x))
    return out


@pytest.mark.parametrize("device", ["cpu", "ocl"])
def test_an_attention_layer_is_traced_whole(device):
    graphs = []

    def note(graph, inputs):
        graphs.append(graph)
        return lambda *_: [None]

    layer = torch.nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).to(device)
    torch.compile(layer, backend=note, fullgraph=True)(torch.empty(2, 3, 8, device=device))
    assert len(graphs) == 1


def test_source_is_printed_and_other_options_are_refused(capsys):
    def compiled(**options):
        return torch.compile(lambda x: x.sin() * x, backend="ocl", options=options)

    compiled(print_source=True)(torch.ones(3).ocl())
    assert "@ocl_dsl.kernel\ndef fused_sin_mul(" in capsys.readouterr().out
    with pytest.raises(Exception, match="only option is print_source, not speed"):
        compiled(speed=11)(torch.ones(3).ocl())


def strided(x, y):
    z = (x.T * 2 + y).exp()
    return z.view(-1) if z.is_contiguous() else z.T.view(-1), z.as_strided((3,), (2,), 1)


def with_autocast(x, weight):
    with torch.autocast("ocl", torch.bfloat16):
        return F.layer_norm(F.linear(x, weight).relu() + 1, [8]).sum(0), (x @ weight.T).sigmoid()


IMAGES = torch.randn(2, 64, 14, 15)
RARER = {
    "winograd": (residual, [IMAGES / 4, (64, 64, 3, 3), (64,), (2, 64, 14, 15)]),
    "channels_last": (
        residual,
        [IMAGES[:, :6].to(memory_format=torch.channels_last), (5, 6, 3, 3), (5,), (15,)],
    ),
    "depthwise": (
        lambda x, w, b: F.hardswish(F.conv2d(x, w, b, 2, 1, 1, 6)) * x[..., ::2, ::2],
        [(2, 6, 20, 21), (6, 1, 3, 3), (6,)],
    ),
    "pointwise": (lambda x, w: F.conv1d(x, w).sin() + x, [(3, 8, 50), (8, 8, 1)]),
    "vector": (dense, [(1, 300), (70, 300), (70,), (1, 70)]),
    "split_depth": (lambda a, b: (a @ b / 100).sin(), [(6, 9000), (9000, 5)]),
    "long_rows": (lambda x: ((x * 2).softmax(1) * 1e3, (x + 1).std(1)), [(2, 70001)]),
    "batch_norm": (
        lambda x, w: (
            F.batch_norm(x + 1, *(stats := [w.detach() + n for n in (0, 9)]), w, w, True)
            .relu()
            .add(stats[0][:, None] + stats[1][:, None])
        ),
        [(4, 5, 30), (5,)],
    ),
    "attention": (
        lambda q, k: F.scaled_dot_product_attention(q * 2, k, k.sin(), is_causal=True) + q,
        [(1, 2, 33, 16)] * 2,
    ),
    "integers": (
        lambda i, x: (
            (i * 3 + 1) // 2 - (i > 2).long(),
            torch.where(i % 2 == 0, x, i / 3),
            i + 0.5,
        ),
        [torch.arange(-6, 6), (12,)],
    ),
    "strides": (strided, [(5, 4), (4, 5)]),
    "viewed_channels_last": (
        lambda x, w: (
            (y := F.conv2d(x, w)),
            y.flatten(1),
            y.relu().permute(0, 2, 3, 1).view(-1, 4),
        ),
        [IMAGES[:, :4].to(memory_format=torch.channels_last), (4, 4, 1, 1)],
    ),
    "scalars": (lambda x, y: (x * y + y.exp()).sum() * y, [(7,), ()]),
    "not_numbers": (
        lambda x: ((x * 2).amax(1), (x + 1).softmax(1), x.relu().clamp(max=3)),
        [torch.tensor([[1, torch.nan, 2], [-torch.inf] * 3, [0, torch.inf, 1], [1, 2, 4]])],
    ),
}


@pytest.mark.large
@pytest.mark.thorough
@pytest.mark.parametrize("name", RARER)
def test_rarer_fusions(one_schedule, name):
    agree(*RARER[name], tolerance=1e-3)


@pytest.mark.large
@pytest.mark.thorough
def test_low_precision_rounds_as_in_eager_mode(one_schedule):
    agree(with_autocast, [(9, 6), (8, 6)], rival="ocl", tolerance=2e-2)
    halves = [torch.randn(x).half() for x in FUSIONS["gated_norm"][1]]
    agree(gated_norm, halves, rival="ocl", tolerance=2e-3)


@pytest.mark.large
@pytest.mark.parametrize(
    "kind", [x if x is Agent else pytest.param(x, marks=pytest.mark.thorough) for x in MODELS]
)
def test_a_model_is_the_same_compiled(one_schedule, kind):
    model = kind()
    batches = [[x.ocl() for x in model.batch()] for _ in TURNS]

    def trained(wrap):
        net, record = copy.deepcopy(model).ocl(), []
        call = wrap(net)
        for batch in batches:
            net.zero_grad()
            (loss := call(*batch)).backward()
            record += loss.detach(), [x.grad for x in net.parameters()]
        with torch.no_grad():
            return record, net.eval().state_dict(), call(*batches[0])

    assert_close(trained(torch.compile), trained(lambda net: net), rtol=1e-3, atol=2e-5)


@pytest.mark.thorough
def test_ocl_tune_tunes_a_fused_kernel(empty_cache, tmp_path):
    source = """
        import torch, backend_bridge
        x = torch.randn(200, 300)
        got = torch.compile(lambda x: (x.sin() * x).softmax(1))(x.ocl())
        torch.testing.assert_close(got.cpu(), (x.sin() * x).softmax(1))
    """
    run_python(tmp_path, source)
    results = invoke("--op", "reduction", "--budget", "8", "--json")["results"]
    (result,) = (x for x in results if x["was_missed"])
    assert "fused_sin_mul_softmax" in result["shape"]
    assert "stored winner" in run_python(tmp_path, source, OCL_DSL_DEBUG="1").stderr
