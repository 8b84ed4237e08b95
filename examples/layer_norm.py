"""Layer normalisation and its gradients. Rows add to the parameters' gradients with atomics."""

import torch

import ocl_dsl
import ocl_dsl.language as tl


@ocl_dsl.kernel
def normalised(row, inside, n):
    centred = tl.where(inside, row - tl.sum(row) / n, 0.0)
    scale = tl.rsqrt(tl.sum(centred * centred) / n + 1e-5)
    return centred * scale, scale


@ocl_dsl.heuristics({"BLOCK": lambda arguments: ocl_dsl.next_power_of_2(arguments["n"])})
@ocl_dsl.kernel
def forward(x, weight, bias, y, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * n + i, i < n
    unit, _ = normalised(tl.load(x + places, inside), inside, n)
    tl.store(y + places, unit * tl.load(weight + i, inside) + tl.load(bias + i, inside), inside)


@ocl_dsl.heuristics({"BLOCK": lambda arguments: ocl_dsl.next_power_of_2(arguments["n"])})
@ocl_dsl.kernel
def backward(x, weight, dy, dx, dweight, dbias, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * n + i, i < n
    unit, scale = normalised(tl.load(x + places, inside), inside, n)
    upstream = tl.load(dy + places, inside)
    weighted = upstream * tl.load(weight + i, inside)
    correction = (unit * tl.sum(unit * weighted) + tl.sum(weighted)) / n
    tl.store(dx + places, (weighted - correction) * scale, inside)
    tl.atomic_add(dweight + i, upstream * unit, inside, sem="relaxed")
    tl.atomic_add(dbias + i, upstream, inside, sem="relaxed")


def main():
    torch.manual_seed(0)
    x, dy, weight, bias = *torch.randn(2, 50, 300), *torch.randn(2, 300)
    y, dx, dweight, dbias = *torch.full((2, 50, 300), torch.nan), *torch.zeros(2, 300)
    forward[(50,)](x, weight, bias, y, 300)
    backward[(50,)](x, weight, dy, dx, dweight, dbias, 300)

    expected, pull_back = torch.func.vjp(
        lambda x, w, b: torch.layer_norm(x, [300], w, b), x, weight, bias
    )
    torch.testing.assert_close(
        (y, dx, dweight, dbias), (expected, *pull_back(dy)), rtol=1e-4, atol=1e-4
    )
    print("Agrees with torch")


if __name__ == "__main__":
    main()
