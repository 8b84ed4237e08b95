"""The kernels of `examples/`, which are written as a user would, beside the library's."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import bitsandbytes as bnb
import click
import torch
import torch.nn.functional as F
from torch import Tensor

import backend_bridge  # noqa: F401
import ocl_dsl
from benchmarks.harness import race
from benchmarks.rows import contender, data
from examples import dequantising, flash_attention, matmul, softmax

_Pair = tuple[Callable[[], Tensor], Callable[[], Tensor]]


def _matmul(m: int, n: int, k: int) -> _Pair:
    a, b = data([(m, k), (k, n)], "ocl")
    sizes = [64, 128, 256]
    space = {"BLOCK_M": sizes, "BLOCK_N": sizes, "BLOCK_K": [32, *sizes]}
    launch = ocl_dsl.autotune(space=space, key=["M", "N", "K"])(matmul.matmul)[matmul.grid]

    def by_a_user() -> Tensor:
        launch(a, b, out := a.new_empty(m, n), m, n, k, k, 1, n, 1, n, 1)
        return out

    return by_a_user, functools.partial(torch.mm, a, b)


def _softmax(rows: int, n: int) -> _Pair:
    (x,), block = data([(rows, n)], "ocl"), ocl_dsl.next_power_of_2(n)

    def by_a_user() -> Tensor:
        softmax.softmax[(rows,)](x, out := torch.empty_like(x), n, 1.0, BLOCK=block)
        return out

    return by_a_user, functools.partial(x.softmax, 1)


def _attention(length: int, features: int) -> _Pair:
    q, k, v = data([(1, 1, length, features)] * 3, "ocl")
    q, space = q / features**0.5, {"BM": [32, 64, 128], "BN": [32, 64, 128]}
    tuned = ocl_dsl.autotune(space=space, key=["length"])(flash_attention.attention)

    def grid(meta: Mapping[str, Any]) -> tuple[int]:
        return (ocl_dsl.cdiv(length, meta["BM"]),)

    def by_a_user() -> Tensor:
        tuned[grid](q, k, v, out := torch.empty_like(q), length, D=features)
        return out

    return by_a_user, functools.partial(F.scaled_dot_product_attention, q, k, v, scale=1)


def _dequantising(n: int, k: int) -> _Pair:
    x, weight = data([(1, k), (n, k)], "ocl")
    packed, state = bnb.functional.quantize_4bit(weight, quant_type="nf4")
    tuned = ocl_dsl.autotune(space=dequantising.SPACE, key=["N", "K"])(dequantising.matvec)
    launch, table = tuned[dequantising.grid], state.code.to("ocl")

    def by_a_user() -> Tensor:
        launch(x, packed, state.absmax, table, out := x.new_empty(1, n), n, k)
        return out

    return by_a_user, functools.partial(bnb.matmul_4bit, x, packed, state)


_CASES: list[tuple[Callable[..., _Pair], tuple[int, ...]]] = [
    (_matmul, (1024, 1024, 1024)),
    (_matmul, (1000, 1100, 900)),
    (_softmax, (4096, 1024)),
    (_softmax, (4001, 765)),
    (_attention, (2001, 64)),
    (_dequantising, (4096, 4096)),
]


@click.command(help=__doc__)
def main() -> None:
    for make, sizes in _CASES:
        example, library = (contender(x, torch.accelerator.synchronize) for x in make(*sizes))
        own, other = race({"example": example, "library": library}, library.result()).values()
        name = f"{make.__name__[1:]} {'x'.join(map(str, sizes))}"
        click.echo(f"{name:24}{own * 1e3:8.2f} ms, {other / own:.2f}x the library's speed")


if __name__ == "__main__":
    main()
