"""What vendors' compilers make of the default kernels, and what each must come to."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

import backend_bridge  # noqa: F401
from benchmarks.targets.absent import standing_in
from benchmarks.targets.compilers import Assembly
from examples.matmul import matmul
from ocl_dsl.codegen.program import KernelProgram

_MATRIX_INSTRUCTIONS = {
    **dict.fromkeys(("arc-a770", "arc-b580", "lunar-lake"), "dpas"),
    **dict.fromkeys(("gfx1103", "gfx1151", "gfx1201"), "v_wmma"),
    "h100": "mma.sync",
}
_INSTRUCTIONS = {
    "float16": _MATRIX_INSTRUCTIONS | {"gfx90c": "v_mad_mix_f32", "gfx1035": "v_dot2"},
    "bfloat16": _MATRIX_INSTRUCTIONS,
    "int8": _MATRIX_INSTRUCTIONS | {"gfx1035": "v_dot4", "meteor-lake": "dp4a", "iris-xe": "dp4a"},
}
_LEAST_MULTIPLY_ADDS, _LEAST_WAVES = 0.8, 2
Maker = Callable[[str], list[KernelProgram]]


def _op(function: Callable[..., Any], dtype: torch.dtype, *shapes: tuple[int, ...]) -> Maker:
    """The products among the kernels of a torch function."""

    def programs(profile: str) -> list[KernelProgram]:
        with standing_in(profile) as launches:
            function(*(torch.empty(x, dtype=dtype, device="ocl") for x in shapes))
        found = (x.program for x in launches)
        return [x for x in found if any(op.opcode == "dot" for op in x.function.body.walk())]

    return programs


def _example(dtype: type) -> Maker:
    arguments = *np.zeros((3, 16), dtype), *[1024] * 3, *[1024, 1] * 3, 128, 128, 32
    return lambda profile: [matmul.compile(*arguments, target=profile).program]


def _trained(function: Callable[..., torch.Tensor]) -> Callable[..., Any]:
    def step(*inputs: torch.Tensor) -> Any:
        result = function(*(x.requires_grad_() for x in inputs))
        return torch.autograd.grad(result, inputs, torch.empty_like(result))

    return step


def _convolution(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return F.conv2d(x, weight, padding=1)


def _attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def _by_4_bits(x: torch.Tensor, scales: torch.Tensor) -> Any:
    weights = torch.empty(256, 16, 32, 4, dtype=torch.int32, device="ocl")
    return torch.ops.aten._weight_int4pack_mm(x, weights, 32, scales)


_SQUARE, _IMAGES, _FILTERS = (2048, 2048), (8, 128, 28, 28), (128, 128, 3, 3)
KERNELS: dict[tuple[str, str], Maker] = {
    ("gemm", "bfloat16"): _op(torch.mm, torch.bfloat16, _SQUARE, _SQUARE),
    ("4-bit weights", "float16"): _op(_by_4_bits, torch.half, (512, 2048), (64, 2048, 2)),
    ("gemm", "int8"): _op(torch.mm, torch.int8, _SQUARE, _SQUARE),
}
for _name, _dtype, _numpy in (
    ("float32", torch.float, np.single),
    ("float16", torch.half, np.half),
):
    KERNELS |= {
        ("gemm", _name): _op(torch.mm, _dtype, _SQUARE, _SQUARE),
        ("linear", _name): _op(F.linear, _dtype, (1024, 768), (3072, 768)),
        ("examples/matmul.py", _name): _example(_numpy),
        ("conv2d", _name): _op(_convolution, _dtype, _IMAGES, _FILTERS),
        ("attention", _name): _op(_attention, _dtype, *[(8, 12, 512, 64)] * 3),
        ("conv2d, trained", _name): _op(_trained(_convolution), _dtype, _IMAGES, _FILTERS),
        **{
            (f"attention {n}, trained", _name): _op(
                _trained(_attention), _dtype, *[(2, 16, 512, n)] * 3
            )
            for n in (64, 128, 256)
        },
    }


def faults(
    kernel: str, dtype: str, target: str, program: KernelProgram, built: Assembly
) -> Iterator[str]:
    if built.spills:
        yield "spills"
    if program.resources.scratch_bytes:
        yield "uses scratch"
    if (needed := _INSTRUCTIONS.get(dtype, {}).get(target, "")) not in built.text:
        yield f"no {needed}"
    if (kernel, dtype) == ("gemm", "float32") and built.multiply_add_share < _LEAST_MULTIPLY_ADDS:
        yield "few multiply-adds"
    if kernel == "attention" and built.waves < _LEAST_WAVES:
        yield "one wave"
