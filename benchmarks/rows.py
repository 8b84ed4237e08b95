"""The ops that are timed: everyday models' shapes, and odd sizes near them."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.harness import TOLERANCE, Contender
from ocl_dsl.ir.types import Shape

Step = Callable[[], Tensor | Sequence[Tensor]]


class Row(NamedTuple):
    group: str
    name: str
    prepare: Callable[[torch.device], Step]
    """It gives the same data on every device."""
    shapes: Sequence[Shape] = ()
    in_tinygrad: Callable[..., Any] | None = None
    layout: str = ""
    """A product's: whether A and B are stored as they are (N) or transposed (T)."""
    tolerance: float = TOLERANCE


def data(
    shapes: Sequence[Shape], device: torch.device | str = "cpu", seed: int = 0
) -> list[Tensor]:
    seeded = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=seeded).to(device) for shape in shapes]


def contender(step: Step, wait: Callable[[], Any]) -> Contender:
    """Its result is that of the first step, since a training step changes the next."""
    first = step()
    parts = [first] if isinstance(first, Tensor) else first
    result = [x.detach().cpu().float().numpy().copy() for x in parts]
    return Contender(step, wait, lambda: result)


def _forward(group: str, name: str, function: Any, shapes: list[Shape], peer: Any = None) -> Row:
    def prepare(device: torch.device) -> Step:
        return functools.partial(function, *data(shapes, device))

    return Row(group, name, prepare, shapes, peer)


def _backward(group: str, name: str, function: Any, shapes: list[Shape]) -> Row:
    def prepare(device: torch.device) -> Step:
        inputs = [x.requires_grad_() for x in data(shapes, device)]
        result = function(*inputs)
        slopes = data([result.shape], device, seed=1)
        return lambda: torch.autograd.grad(result, inputs, slopes, retain_graph=True)

    return Row(group, f"{name}, backward", prepare)


def _text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def _product(m: int, n: int, k: int, layout: str, *batch: int) -> Row:
    def multiply(*stored: Any) -> Any:
        a, b = (x.transpose(-1, -2) if t == "T" else x for x, t in zip(stored, layout, strict=True))
        return a @ b

    stored = (m, k) if layout[0] == "N" else (k, m), (k, n) if layout[1] == "N" else (n, k)
    shapes, name = [(*batch, *x) for x in stored], f"{_text((*batch, m, n, k))} {layout}"
    return _forward("gemm", name, multiply, shapes, multiply)._replace(layout=layout)


def _convolution(image: Shape, filters: int, size: int, stride: int, groups: int = 1) -> list[Row]:
    options: dict[str, Any] = {"stride": stride, "padding": size // 2, "groups": groups}
    shapes = [image, (filters, image[1] // groups, size, size)]
    name = f"{_text(image)}, {filters} of {size}x{size}" + f", stride {stride}" * (stride > 1)
    name += ", depthwise" * (groups > 1)
    ours = functools.partial(F.conv2d, **options)
    return [
        _forward("convolution", name, ours, shapes, lambda x, w: x.conv2d(w, **options)),
        _backward("convolution", name, ours, shapes),
    ]


def _memory_bound() -> Iterator[Row]:
    wide, tall, image = (4096, 1024), (4001, 765), (8, 64, 56, 56)
    methods: list[tuple[str, Any, list[Shape]]] = [
        ("add", lambda x, y: x + y, [(1 << 24,)] * 2),
        ("add a row", lambda x, y: x + y, [tall, tall[1:]]),
        ("relu", lambda x: x.relu(), [image]),
        ("exp", lambda x: x.exp(), [wide]),
        ("tanh", lambda x: x.tanh(), [wide]),
        ("transpose", lambda x: x.T.contiguous(), [wide]),
        ("sum of all", lambda x: x.sum() / 2048 + 10, [wide]),
        ("sum along rows", lambda x: x.sum(1), [tall]),
        ("sum down columns", lambda x: x.sum(0), [tall]),
        ("softmax", lambda x: x.softmax(1), [wide]),
        ("softmax of short rows", lambda x: x.softmax(-1), [(96, 128, 129)]),
    ]
    for name, function, shapes in methods:
        yield _forward("memory", f"{name} {_text(shapes[0])}", function, shapes, function)
    layers: list[tuple[str, Any, list[Shape]]] = [
        ("gelu", F.gelu, [(1024, 3072)]),
        ("log-softmax", lambda x: x.log_softmax(1), [(128, 50257)]),
        ("layer norm", lambda x, *rest: F.layer_norm(x, [765], *rest), [tall, (765,), (765,)]),
        (
            "batch norm",
            lambda x, a, b: F.batch_norm(x, None, None, a, b, True),
            [image, (64,), (64,)],
        ),
    ]
    for name, function, shapes in layers:
        for make in (_forward, _backward):
            yield make("memory", f"{name} {_text(shapes[0])}", function, shapes)


def _attention(shape: Shape, causal: bool) -> list[Row]:
    ours = functools.partial(F.scaled_dot_product_attention, is_causal=causal)
    name, shapes = _text(shape) + ", causal" * causal, [shape] * 3

    def peer(q: Any, k: Any, v: Any) -> Any:
        return q.scaled_dot_product_attention(k, v, is_causal=causal)

    return [
        _forward("attention", name, ours, shapes, peer),
        _backward("attention", name, ours, shapes),
    ]


def _few_rows(rows: int, dtype: torch.dtype) -> Row:
    def prepare(device: torch.device) -> Step:
        return functools.partial(F.linear, *(x.to(dtype) for x in data(shapes, device)))

    shapes, name = [(rows, 4096), (4096, 4096)], str(dtype).removeprefix("torch.")
    title, tolerance = f"{rows}x4096x4096 NT {name}", max(TOLERANCE, 2 * torch.finfo(dtype).eps)
    return Row("decoding", title, prepare, tolerance=tolerance)


def _decoding() -> Iterator[Row]:
    for rows, dtype in (
        (1, torch.half),
        (1, torch.bfloat16),
        (4, torch.bfloat16),
        (4, torch.float),
    ):
        yield _few_rows(rows, dtype)
    attend = functools.partial(F.scaled_dot_product_attention, enable_gqa=True)
    for heads, cache in ((32, (1, 8, 2048, 128)), (12, (1, 12, 1001, 64))):
        name, query = f"attention, {heads} heads by {_text(cache)}", (1, heads, 1, cache[-1])
        yield _forward("decoding", name, attend, [query, cache, cache])
    yield _forward("decoding", "top 50 of 150000", lambda x: x.topk(50), [(1, 150_000)])
    yield _forward("decoding", "sort 1000000", lambda x: x.sort()[0], [(1_000_000,)])
    joins: list[tuple[int, list[Shape]]] = [
        (2, [(1, 8, 2047, 128), (1, 8, 1, 128)]),
        (1, [(8, 64, 56, 56), (8, 32, 56, 56)]),
        (-1, [(8, 512, 12, 32)] * 2),
    ]
    for axis, shapes in joins:
        name = f"cat {' and '.join(map(_text, shapes))}"
        yield _forward("decoding", name, lambda *x, axis=axis: torch.cat(x, axis), shapes)


def _convolution_1d(signal: Shape, filters: int, size: int, stride: int) -> Row:
    name = f"{_text(signal)}, {filters} of {size}" + f", stride {stride}" * (stride > 1)
    ours = functools.partial(F.conv1d, stride=stride, padding=size // 2)
    return _forward("convolution", name, ours, [signal, (filters, signal[1], size)])


OPS = [
    *(_product(1024, 1024, 1024, layout) for layout in ("NN", "TN", "TT")),
    _product(1024, 3072, 768, "NT"),
    _product(1000, 390, 1531, "NT"),
    _product(128, 3072, 768, "NN"),
    _product(128, 128, 64, "NT", 96),
    _product(1, 50257, 768, "NT"),
    _product(1, 3072, 768, "NN"),
    *_convolution((8, 64, 56, 56), 64, 3, 1),
    *_convolution((8, 256, 14, 14), 256, 3, 1),
    *_convolution((8, 512, 7, 7), 512, 3, 1),
    *_convolution((7, 120, 29, 27), 250, 3, 2),
    *_convolution((8, 3, 224, 224), 64, 7, 2),
    *_convolution((8, 256, 14, 14), 1024, 1, 1),
    *_convolution((8, 144, 56, 56), 144, 3, 1, 144),
    *_convolution((8, 96, 56, 56), 96, 3, 2, 96),
    *_convolution((8, 384, 14, 14), 384, 7, 1, 384),
    _convolution_1d((1, 384, 3000), 384, 3, 2),
    _convolution_1d((8, 128, 1000), 128, 5, 1),
    *_memory_bound(),
    *_attention((8, 12, 128, 64), False),
    *_attention((1, 12, 1001, 64), True),
    *_decoding(),
]


def _factorisation(name: str, function: Any, shape: Shape) -> Row:
    """Of well-conditioned matrices, which are positive definite if they are square."""

    def prepare(device: torch.device) -> Step:
        (a,), size = data([shape]), shape[-1]
        a = a @ a.mT / size + torch.eye(size) if shape[-2] == size else a
        return functools.partial(function, a.to(device))

    return Row("linalg", f"{name} {_text(shape)}", prepare)


def _transform(name: str, function: Any, shape: Shape, *, of_reals: bool = False) -> Row:
    def transformed(x: Tensor) -> Tensor:
        out: Tensor = function(x if of_reals else torch.view_as_complex(x))
        return torch.view_as_real(out) if out.is_complex() else out

    return _forward("fft", f"{name} {_text(shape)}", transformed, [shape + (2,) * (not of_reals)])


def _spectrogram(x: Tensor) -> Tensor:
    return torch.stft(x, 400, 160, window=x[0, :400], return_complex=True)


def _solve_triangular(a: Tensor) -> Any:
    return torch.linalg.solve_triangular(a, a, upper=False)


NUMERICAL = [
    *(_transform("fft", torch.fft.fft, x) for x in [(512, 1024), (1 << 20,), (256, 1000)]),
    _transform("fft", torch.fft.fft, (64, 1021)),
    _transform("rfft", torch.fft.rfft, (1024, 512), of_reals=True),
    _transform("irfft", torch.fft.irfft, (1024, 257)),
    _transform("fft2", torch.fft.fft2, (8, 256, 256)),
    _transform("rfft2", torch.fft.rfft2, (32, 64, 64), of_reals=True),
    _transform("stft, 400 by 160,", _spectrogram, (1, 480_000), of_reals=True),
    *(
        _factorisation(name, function, shape)
        for name, function in {
            "cholesky": torch.linalg.cholesky,
            "lu": lambda a: torch.linalg.lu_factor(a)[0],
            "qr": torch.linalg.qr,
            "triangular solve": _solve_triangular,
            "inverse": torch.linalg.inv,
        }.items()
        for shape in [(1024, 1024), (256, 256), (64, 64, 64), (4096, 4, 4)]
    ),
]
