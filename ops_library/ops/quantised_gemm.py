"""`x @ weights.T + bias` for weights of 4 or 8 bits, which are unpacked only in registers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.codegen.targets.registry import target_of
from ocl_dsl.integers import cdiv, next_power_of_2
from ocl_dsl.ir.types import int8, integer_type
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core.iterator import widened
from ops_library.core.operands import Group
from ops_library.dispatch import plans
from ops_library.scalar.quantised import codes_of, halves, levels, scale_and_zero
from ops_library.templates.gemm_configs import gemm_space
from ops_library.templates.pointwise import copy
from tuning_db.records import Label

_FEW_ROWS, _ROWS_AT_ONCE = 8, 4
_LONGEST_CHUNK = 64


class Weights(NamedTuple):
    data: Array
    """A row for each output: of int8, or of uint8 that each hold two 4-bit codes."""
    scales: Array
    """One for each `block` weights, in one of two shapes: flat, with blocks that may run from one
    row into the next; or rows x blocks x 1, or x 2 with a number to add after scaling."""
    block: int | None = None
    """A power of two, or None for a whole row."""
    table: Array | None = None
    """The float32 that each code stands for. By default it stands for its own number, less 8."""
    nested: tuple[Array, Array, Array] | None = None
    """If the scales are 8-bit codes: their table, their own scales, and a number to add."""


@ocl_dsl.kernel
def _unpacked(
    weights: Group, codes: tensor | None, rows: tensor, units: tensor, N: tensor, U: tensor,
    CHUNK: tl.constexpr,
) -> Any:  # fmt: skip
    """The levels in some bytes of some rows, and their scales and zeros."""
    data, row_stride, scaling = weights
    inside = (rows[:, None] < N) & (units[None, :] < U)
    found = levels(tl.load(data + rows[:, None] * row_stride + units[None, :], inside), codes)
    if CHUNK is None:
        return found, *scale_and_zero(scaling, rows[:, None], 0, rows[:, None] < N)
    chunks = units[None, :] >> CHUNK.bit_length() - 1
    return found, *scale_and_zero(scaling, rows[:, None], chunks, inside)


@ocl_dsl.kernel(do_not_specialize=["M", "N"])
def quantised_matvec_kernel(
    out: tensor, x: tensor, x_stride: tensor, weights: Group, table: tensor | None,
    bias: tensor | None, M: tensor, N: tensor, U: tensor,
    CHUNK: tl.constexpr, INDEX: tl.constexpr, X: tl.constexpr, AT_ONCE: tl.constexpr,
    ROWS: tl.constexpr, BYTES: tl.constexpr,
) -> None:  # fmt: skip
    """Rows of U bytes stream past `AT_ONCE` rows of x. A chunk of so many bytes shares a scale."""
    rows = tl.program_id(0).to(INDEX) * ROWS + tl.arange(0, ROWS)
    own = [tl.program_id(1).to(INDEX) * AT_ONCE + i for i in range(AT_ONCE)]
    codes, totals = codes_of(table), [tl.zeros((ROWS, BYTES), tl.float32) for _ in own]
    for start in range(0, U.to(INDEX), BYTES):
        units = start + tl.arange(0, BYTES)
        found, scale, zero = _unpacked(weights, codes, rows, units, N, U, CHUNK)
        # Rows beyond the last repeat it, which is cheaper than a mask.
        starts = [x + min(m, M - 1) * x_stride + units for m in own]
        totals = [
            _added(
                total, halves(tl.load(first, units < U)[None, :], X, len(found)), found, scale, zero
            )
            for total, first in zip(totals, starts)  # noqa: B905
        ]
    for total, m in zip(totals, own):  # noqa: B905
        sums = tl.sum(total, 1)
        if bias is not None:
            sums += widened(tl.load(bias + rows, rows < N))
        tl.store(out + m * N + rows, sums, (rows < N) & (m < M))


@ocl_dsl.kernel
def _added(total: tensor, given: Group, found: Group, scale: tensor, zero: tensor | None) -> tensor:
    inputs = [widened(x) for x in given]
    term, plain = found[0] * inputs[0], inputs[0]
    if len(found) > 1:
        term, plain = tl.fma(found[1], inputs[1], term), plain + inputs[1]
    total = tl.fma(term, scale, total)
    return total if zero is None else tl.fma(plain, zero, total)


@ocl_dsl.kernel(do_not_specialize=["M"])
def quantised_gemm_kernel(
    out: tensor, x: tensor, x_stride: tensor, weights: Group, table: tensor | None,
    bias: tensor | None, M: tensor, N: tensor, U: tensor,
    CHUNK: tl.constexpr, INDEX: tl.constexpr, X: tl.constexpr, NARROW: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    """The order along K is free, so the high and the low halves of bytes are a product each."""
    lines = tl.program_id(1).to(INDEX) * BLOCK_M + tl.arange(0, BLOCK_M)
    rows = tl.program_id(0).to(INDEX) * BLOCK_N + tl.arange(0, BLOCK_N)
    codes, total = codes_of(table), tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for start in range(0, U.to(INDEX), BLOCK_K):
        units = start + tl.arange(0, BLOCK_K)
        found, scale, zero = _unpacked(weights, codes, rows, units, N, U, CHUNK)
        places = x + lines[:, None] * x_stride + units[None, :]
        given = halves(tl.load(places, (lines[:, None] < M) & (units[None, :] < U)), X, len(found))
        for i in tl.static_range(len(found)):
            left = given[i] if NARROW else widened(given[i])
            right = found[i] * scale if zero is None else tl.fma(found[i], scale, zero)
            total = tl.dot(left, tl.trans(right.to(left.dtype)), total)
    if bias is not None:
        total += widened(tl.load(bias + rows, rows < N))[None, :]
    tl.store(out + lines[:, None] * N + rows, total, (lines[:, None] < M) & (rows[None, :] < N))


def _matvec_space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    family = f"{arguments['X']} by {arguments['weights'][0].dtype}, {arguments['AT_ONCE']} rows"
    sizes = arguments["N"], arguments["U"]
    return replace(_matvec_tiles(spec, schedule, arguments), family=family, sizes=sizes)


def _matvec_tiles(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    if schedule == "cpu":
        default = {"ROWS": _ROWS_AT_ONCE, "BYTES": spec.vector_width}
        return SearchSpace({"ROWS": [1, 2, 4, 8], "BYTES": [8, 16, 32, 64]}, [default])
    target, longest = target_of(spec), max(next_power_of_2(arguments["U"]), 8)
    width = min(max(target.shuffle_widths, default=16) * 8, longest)
    rows = 256 * 8 // width
    while rows > 1 and width < longest and arguments["N"] < 4 * rows * target.machine.cores:
        rows, width = rows // 2, width * 2
    choices = {"ROWS": [1, 2, 4, 8, 16, 32], "BYTES": [64, 128, 256, 512, 1024, 2048]}
    default = {"ROWS": rows, "BYTES": width, "num_warps": 8}
    return SearchSpace(
        choices | {"num_warps": [2, 4, 8]},
        [default],
        lambda x: x == default or 4 * 32 <= x["ROWS"] * x["BYTES"] // x["num_warps"] <= 32 * 32,
    )


def _gemm_space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    dtype, sizes = arguments["X"], (arguments["M"], arguments["N"], arguments["U"])
    space = gemm_space(spec, schedule, sizes, 1, dtype, gathers=True)
    is_narrow = schedule == "gpu" and target_of(spec).matrix_unit(dtype) is not None
    family = f"{dtype} by {arguments['weights'][0].dtype}"
    return space.extended({"NARROW": is_narrow}, family=family)


_matvec = Autotuner(quantised_matvec_kernel, _matvec_space, ["N", "U"], library=True)
_gemm = Autotuner(quantised_gemm_kernel, _gemm_space, ["M", "N", "U"], library=True)


def plan_quantised_gemm(operands: Sequence[Any], block: int | None) -> plans.Call:
    out, x, data, scales, table, bias, *nested = operands
    m, (n, units) = x.shape[0], data.shape
    k = units if data.dtype is int8 else 2 * units
    chunk, steps = block, tuple[Any, ...]()
    if len(scales.shape) == 1 and block:
        chunk = min(math.gcd(k, block), _LONGEST_CHUNK)
        steps = k // chunk, 1, (block // chunk).bit_length() - 1, None
    else:
        steps = *scales.strides[:2], 0, scales.strides[2] if scales.shape[2] > 1 else None
    arguments = {"out": out, "x": x, "x_stride": x.strides[0], "table": table, "bias": bias}
    arguments["weights"] = data, data.strides[0], (scales, *steps, tuple(nested) or None)
    arguments |= {"M": m, "N": n, "U": units, "INDEX": plans.index_type(operands)}
    arguments["X"] = out.dtype
    arguments["CHUNK"] = chunk and chunk // (1 if data.dtype is int8 else 2)
    shape = f"{m}x{n}x{k} {out.dtype} by {8 * units // k} bits"
    label = Label("gemm", shape, 2.0 * m * n * k, "GFLOP/s")
    if m > _FEW_ROWS:
        return plans.Call(
            _gemm, lambda x: (cdiv(n, x["BLOCK_N"]), cdiv(m, x["BLOCK_M"])), arguments, label
        )
    at_once = arguments["AT_ONCE"] = 1 if m == 1 else _ROWS_AT_ONCE
    return plans.Call(_matvec, lambda x: (cdiv(n, x["ROWS"]), cdiv(m, at_once)), arguments, label)


def _in_pairs(x: Array) -> Array:
    """One load then gives both inputs that a byte of weights meets."""
    if x.offset % 2 or x.strides[0] % 2:
        x = copy(x, Array.empty(x.shape, x.dtype, x.device))
    shape, pair = (x.shape[0], x.shape[1] // 2), integer_type(16 * x.dtype.itemsize, False)
    return Array(x.buffer, x.offset // 2, shape, (x.strides[0] // 2, 1), pair)


def quantised_gemm(out: Array, x: Array, weights: Weights, bias: Array | None) -> None:
    """All rows are contiguous and not empty, and `out` is row-major and of `x`'s type."""
    if weights.data.dtype is not int8:
        x = _in_pairs(x)
    operands = out, x, weights.data, weights.scales, weights.table, bias, *(weights.nested or ())
    plans.run(plan_quantised_gemm, operands, weights.block)
