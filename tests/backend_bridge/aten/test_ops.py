import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from tests.backend_bridge.agreement import agree

aten = torch.ops.aten


POINTWISE = [
    *("x + y", "x - y", "x.add(y, alpha=3)", "x.sub(y, alpha=0.5)", "2 - x", "x * y", "x / y"),
    *("-x", "(1 / -x)", "x.abs()", "x ** 2", "x ** 3", "x ** 0.5", "x ** -1", "x ** 1.7"),
    *("x.exp()", "x.log()", "x.rsqrt()", "x.sin()", "x.cos()", "x.erf()", "x.tanh()"),
    *("x.sigmoid()", "x.relu()", "F.silu(x)", "F.gelu(y)", "F.gelu(y, approximate='tanh')"),
    *("x.maximum(y)", "x.minimum(y)", "x.clamp(-1, 0.5)", "x.clamp(max=0)", "F.relu6(x)"),
    *(
        "x == y",
        "x != y",
        "x < y",
        "x <= 0",
        "x > 0.25",
        "x >= y",
        "~(x > 0) ^ (y > 0) | (x < y) & (y < 1)",
    ),
    *("torch.where(x > 0, x, y)", "y.lerp(y * 2, 0.3)", "y.lerp(y * 2, y)"),
    *("x.addcmul(y, y, value=2)", "x.addcdiv(y, y, value=-0.5)", "x.mul_(y).add_(1).relu_()"),
    *(
        "aten.threshold_backward(y, x, 0)",
        "aten.sigmoid_backward(y, x)",
        "aten.tanh_backward(y, x)",
    ),
]


@pytest.mark.parametrize("expression", POINTWISE)
def test_elementwise_ops_with_special_values(expression):
    x, y = torch.randn(2, 101) * 2
    x[:6] = torch.tensor([torch.nan, torch.inf, 0.0, -0.0, 0.1, y[5]])
    agree(eval(f"lambda x, y: {expression}", {"F": F, "torch": torch, "aten": aten}), x, y)


@pytest.mark.parametrize(
    "expression",
    [
        "i + h",
        "i / 2",
        "i * 2.5",
        "i + (i > 0)",
        "i.sqrt()",
        "h == 0.1",
        "h * i[0].float()",
        "i * torch.tensor(2.0)",
    ],
)
def test_type_promotion(expression):
    integers, halves = torch.arange(-3, 6), torch.full((9,), 0.1).half()
    agree(eval(f"lambda i, h: {expression}", {"torch": torch}), integers, halves)


def test_broadcast_results_are_laid_out_as_torchs():
    x = torch.randn(2, 5, 3, 4).contiguous(memory_format=torch.channels_last)
    got, want = agree(lambda x, y: x[:, 1:] * y, x, torch.randn(4, 1, 1))
    assert got.stride() == want.stride()
    agree(lambda x: x[:0] + 1, x)
    agree(lambda x: torch.add(x, x, out=x.new_empty(0)), x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x + x[:, :2], "broadcast"),
        (lambda x: x[0].add_(x), "doesn't match the broadcast shape"),
        (lambda x: x.long().mul_(0.5), "can't be cast"),
        (lambda x: x[:1].expand(2, 3).add_(1), "more than one element"),
        (lambda x: x & x, "not implemented"),
        (lambda x: x @ x, "cannot be multiplied"),
        (lambda x: x @ x.T.long(), "same dtype"),
        (lambda x: F.conv2d(x[None, None], x[None, None].long()), "type"),
    ],
)
def test_bad_arguments_raise_runtime_errors(function, message):
    with pytest.raises(RuntimeError, match=message):
        function(torch.ones(2, 3).to("ocl"))


@pytest.mark.parametrize("sizes", [(33, 17, 29), (0, 4, 3), (5, 4, 0)], ids=str)
def test_products(sizes):
    m, n, k = sizes
    a, b, c = torch.randn(m, k), torch.randn(n, k), torch.randn(m, n)
    agree(lambda a, b: a @ b.T, a, b)
    agree(F.linear, a, b, torch.randn(n))
    agree(lambda c, a, b: c.addmm_(a, b.T, beta=0.5, alpha=2), c, a, b)
    agree(lambda c, a, b: c.addmm(a, b.T, alpha=0), c, a * torch.nan, b)
    agree(lambda a, b: torch.mm(a, b.T, out=a.new_empty(0)), a, b)
    agree(lambda a, b: torch.bmm(a[::2], b), torch.randn(5, m, k), torch.randn(3, k, n))
    agree(lambda c, a, b: torch.baddbmm(c, a, b), c, torch.randn(3, m, k), torch.randn(3, k, n))


def test_convolutions():
    x, weight = torch.randn(2, 4, 9, 11), torch.randn(6, 2, 3, 3)
    agree(
        lambda *operands: F.conv2d(*operands, (2, 1), (1, 2), (1, 2), 2), x, weight, torch.randn(6)
    )
    agree(lambda x, w: F.conv1d(x[:, :2, 0], w[:, :, 0], padding=1), x, weight)
    by_pixel = x.contiguous(memory_format=torch.channels_last)
    got, want = agree(lambda x, w: F.conv2d(x, w, groups=2), by_pixel, weight)
    assert got.stride() == want.stride()


def test_training_agrees_with_the_cpu():
    layers = [nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.ConvTranspose2d(4, 2, 2), nn.Flatten(), nn.Linear(32, 3))
    x, labels = torch.randn(5, 2, 8, 8), torch.randint(3, (5,))

    def trained(device):
        net = copy.deepcopy(model).to(device)
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)
        for _ in range(3):
            optimizer.zero_grad()
            F.cross_entropy(net(x.to(device)), labels.to(device)).backward()
            optimizer.step()
        return net.state_dict()

    assert_close(trained("ocl"), trained("cpu"), check_device=False)


@pytest.mark.parametrize("expression", ["i & 1", "6 | i", "(i > 0) ^ True", "i.bitwise_and_(3)"])
def test_bitwise_ops_take_numbers(expression):
    for integers in (torch.arange(-3, 6, dtype=torch.int32), torch.tensor(5, dtype=torch.int32)):
        agree(eval(f"lambda i: {expression}"), integers)


def test_a_scale_beyond_the_range_of_half_floats():
    scale = torch.tensor(65536.0)
    agree(torch.mul, torch.randn(9).half() / 100, scale)
    agree(torch.div, torch.randn(9).half() * 1000, scale)


def test_a_running_extreme_may_overwrite_its_input():
    x = torch.randn(41, 40)
    ours = x.ocl()
    torch.cummax(ours[:-1], 0, out=(ours[1:], ours.new_empty(0).long()))
    assert torch.equal(ours[1:].cpu(), x[:-1].cummax(0).values)


def test_casts_to_complex_numbers():
    agree(lambda x: x.T.to(torch.complex64), torch.randn(3, 5))
    agree(lambda x: x[::2].to(torch.complex128), torch.randn(5, dtype=torch.complex64))
