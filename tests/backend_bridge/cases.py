"""Expressions that reach each of the library's kernels, at sizes past those of the generic builds.

`r` makes random floats that want a gradient, and `i` random integers below its first argument.
"""

import pytest
import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_leaves

_USUAL = """
    r(37, 131).sum(1), r(2301, 5).detach().amax(0)
    torch.var_mean(r(67, 3, 70).detach(), (0, 2))
    r(41, 93).detach().max(1)
    r(41, 131).log_softmax(1)
    F.layer_norm(r(33, 101), [101], r(101), r(101))
    F.batch_norm(r(3, 5, 9, 11), *(s := r(2, 5).detach().abs()), r(5), r(5), True), s
    F.nll_loss(r(1101, 3), i(3, 1101), r(3).detach().abs(), ignore_index=1)
    r(3, 501).detach().cumsum(1), r(41, 35).detach().cummax(0)
    r(3, 401).detach().sort(1, descending=True), r(2, 701).detach().topk(5)
    r(30, 41)[i(30, 101)]
    (r(31, 41) > 1).nonzero()
    r(40, 33).detach().index_reduce(0, i(40, 50), r(50, 33).detach(), "amax")
    r(1, 301).detach() @ r(301, 50).detach(), r(5, 2101).detach() @ r(2101, 7).detach()
    F.conv2d(r(2, 3, 9, 11), r(5, 3, 3, 2), r(5), padding=1)
    F.conv2d(r(2, 3, 9, 21), r(3, 1, 3, 2), r(3), padding=1, groups=3)
    F.linear(r(3, 101).detach(), r(11, 101).detach(), r(11).detach())
    F.max_pool2d(r(2, 5, 21, 23), 3, 2, 1)
    F.interpolate(r(2, 3, 9, 31), (41, 7), mode="bilinear")
    F.scaled_dot_product_attention(r(1, 2, 70, 8), r(1, 1, 75, 8), r(1, 1, 75, 8), is_causal=True, enable_gqa=True)
    torch.lstm_cell(r(3, 4), (r(3, 5), r(3, 5)), r(20, 4), r(20, 5), r(20), r(20))
    torch._foreach_add([r(n).detach() for n in (5, 1, 1100, 0, 33)], 2.5)
    F.ctc_loss(r(9, 2, 4).log_softmax(2), i(3, 2, 3) + 1, [9, 7], [3, 2])
    torch.view_as_real(torch.fft.rfft(r(3, 48).detach()))
    torch.linalg.solve(r(2, 5, 5).detach() + 5 * torch.eye(5, device=device), r(2, 5, 3).detach())
    torch.linalg.cholesky((a := r(2, 5, 20).detach()) @ a.mT), torch.geqrf(r(2, 7, 5).detach())
    torch._grouped_mm(r(21, 8).detach(), r(3, 8, 12).detach(), torch.tensor([5, 5, 21], dtype=torch.int32, device=device))
"""
_THOROUGH = """
    r(70001).var(), r(2, 70001).logsumexp(1), r(3, 70001).softmax(1), r(70001).argmin()
    r(2301, 5).softmax(0), r(2301, 70).std(0), r(3, 2301, 5).min(1), r(5, 30, 7, 9).mean((1, 3))
    r(50, 90).norm(1.5, 1), r(50, 90).norm(dim=0), (r(50, 90) > 2).any(1), r(50, 90).nansum(0)
    (r(2, 9001) / 10).cumsum(1), (r(8200, 3) / 10).logcumsumexp(0), (r(40, 90) / 9 + 1).cumprod(0)
    r(2, 9001).topk(40)
    r(3, 3001).sort(1), r(401, 5).topk(37, 0), r(5, 301).median(1), r(5, 301).kthvalue(7)
    i(50, 1500).unique(return_inverse=True, return_counts=True), i(9, 1500).bincount()
    torch.searchsorted(r(3, 50).sort()[0], r(3, 500)), torch.isin(i(300, 1100), i(300, 90))
    F.rms_norm(r(33, 101), [101], r(101)), F.group_norm(r(2, 6, 11, 13), 3, r(6), r(6))
    F.batch_norm(r(30, 5, 11, 13).contiguous(memory_format=torch.channels_last), *(s := r(2, 5).detach().abs()), r(5), r(5), True), s
    F.batch_norm(r(3, 5, 9, 11), *r(2, 5).detach().abs(), r(5), r(5)), F.instance_norm(r(3, 5, 90))
    F.cross_entropy(r(2, 5, 23, 29), i(5, 2, 23, 29), reduction="none"), F.huber_loss(r(3001), r(3001))
    F.mse_loss(r(41, 50), r(41, 50)), F.binary_cross_entropy(r(1500).sigmoid(), r(1500).sigmoid())
    r(30, 401).gather(1, i(401, 30, 100)), r(7, 9, 50)[i(7, 30), :, i(50, 30) - 25], r(50, 60)[r(50, 60) > 0]
    r(30, 40).scatter_reduce(0, i(30, 50, 40), r(50, 40), "prod"), F.embedding(i(20, 7, 9), r(20, 50), 3)
    F.embedding_bag(i(20, 7, 9), r(20, 50), mode="max"), F.embedding_bag(i(20, 7, 9), r(20, 50))
    torch.cat([r(30, 41), r(30, 50)], 1), r(40, 50).flip(0, 1), r(40, 50).tril(3), r(40, 50).roll(7, 1)
    F.pad(r(2, 3, 20, 21), (3, 4, 5, -2), "reflect"), F.unfold(r(2, 3, 20, 21), 3, 2, 1, 2)
    F.avg_pool2d(r(2, 5, 21, 23), 3, 2, 1, True, False), F.adaptive_avg_pool2d(r(2, 30, 21, 23), (4, 5))
    F.adaptive_max_pool2d(r(2, 30, 21, 23), (4, 5)), F.max_pool3d(r(2, 5, 9, 21, 23), 3, 2, 1)
    F.interpolate(r(2, 3, 19, 31), (9, 50), mode="bicubic", antialias=True), F.interpolate(r(2, 3, 19, 31), None, 2)
    F.conv2d(r(2, 4, 19, 21), r(8, 2, 3, 3), r(8), (2, 3), 1, (1, 2), 2)
    F.conv2d(r(2, 4, 19, 21), r(8, 1, 3, 3), r(8), 2, 1, 1, 4), F.conv2d(r(3, 9, 7, 7), r(6, 9, 1, 1))
    F.conv2d(r(2, 6, 9, 11).contiguous(memory_format=torch.channels_last), r(5, 6, 3, 3), padding=1)
    F.conv1d(r(2, 4, 150), r(4, 1, 5), padding=2, groups=4), F.conv1d(r(2, 4, 150), r(4, 1, 5), dilation=2, groups=4)
    F.conv2d(r(2, 3, 117, 37), r(3, 1, 3, 3), r(3), 2, 1, groups=3)
    F.conv2d(r(2, 21, 9, 7).contiguous(memory_format=torch.channels_last), r(21, 1, 7, 7), r(21), padding=3, groups=21)
    F.conv_transpose2d(r(2, 5, 7, 19), r(5, 1, 4, 4), r(5), 2, 1, groups=5)
    F.linear(r(2, 1, 70), r(37, 70)), F.linear(r(7, 300), r(9, 300), r(9)), r(3, 2, 65) @ r(3, 10, 65).mT
    F.scaled_dot_product_attention(r(2, 6, 1, 24), r(2, 2, 301, 24), r(2, 2, 301, 40), enable_gqa=True)
    F.conv3d(r(2, 3, 5, 6, 7), r(4, 3, 2, 3, 2), r(4), padding=(0, 1, 1))
    F.conv_transpose2d(r(2, 4, 7, 9), r(4, 5, 4, 4), r(5), 2, 1, 1), F.conv1d(r(1, 2, 2501), r(4, 2, 7))
    F.scaled_dot_product_attention(r(2, 2, 70, 64), r(2, 2, 75, 64), r(2, 2, 75, 24), r(2, 1, 1, 75) > 0)
    F.scaled_dot_product_attention(r(2, 1, 32), r(2, 150, 32), r(2, 150, 32), r(1, 150).detach())
    torch.gru_cell(r(30, 4), r(30, 50), r(150, 4), r(150, 50), r(150), r(150))
    F.glu(r(30, 80)), F.prelu(r(3, 5, 90), r(5)), torch.cdist(r(20, 9), r(21, 9), 1.5)
    [f(r(1100)) for f in (F.elu, F.gelu, F.mish, F.hardswish, F.softplus, F.logsigmoid, torch.sinc)]
    [f(r(1100).sigmoid()) for f in (torch.erfinv, torch.lgamma, torch.i0, torch.logit)]
    [f(i(90, 1100) - 45, i(9, 1100) + 1) for f in (torch.gcd, torch.pow, torch.floor_divide, torch.remainder)]
    torch.fft.irfft2(torch.fft.rfft2(r(2, 35, 64), norm="ortho") ** 2, norm="ortho"), torch.fft.fft(r(3, 37)).abs()
    torch.stft(r(2, 900), 100, 40, window=r(100), return_complex=True).abs()
    torch.linalg.inv(r(2, 45, 45) / 9 + 3 * torch.eye(45, device=device)), torch.linalg.qr(r(70, 37))
    torch.linalg.cholesky((a := r(37, 100) / 10) @ a.mT + torch.eye(37, device=device))
    torch.arange(1100, device=device), torch.linspace(-1, 7, 1100, device=device), torch.eye(40, device=device)
"""
CASES = [
    *(line.strip() for line in _USUAL.strip().splitlines()),
    *(pytest.param(x.strip(), marks=pytest.mark.thorough) for x in _THOROUGH.strip().splitlines()),
]


def evaluate(expression, device, dtype=torch.float32, seed=0):
    """Its results, and the gradients of a random sum of them."""
    seeded, inputs = torch.Generator().manual_seed(seed), []

    def floats(*shape):
        inputs.append(torch.randn(shape, generator=seeded).to(device, dtype).requires_grad_())
        return inputs[-1]

    def integers(bound, *shape):
        return torch.randint(bound, shape, generator=seeded).to(device)

    names = {"r": floats, "i": integers, "F": F, "torch": torch, "device": device}
    results = tree_leaves(eval(expression, names))
    smooth = [x for x in results if x.requires_grad]
    weights = [torch.randn(x.shape, generator=seeded).to(x) for x in smooth]
    return results, smooth and torch.autograd.grad(smooth, inputs, weights, allow_unused=True)
