"""GEMM: one tiled kernel, with split-K for few tiles and a reduction for skinny shapes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.errors import ArgumentError
from ocl_dsl.frontend.source import DslFunction
from ocl_dsl.integers import cdiv, next_power_of_2
from ocl_dsl.ir.types import DType, Shape, computed_as, int1, int32
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.core import views
from ops_library.core.iterator import Constant, Exact, as_tuple
from ops_library.core.numpy_io import accepts_numpy
from ops_library.core.operands import Group, broadcast_shapes, offset_of, output, require_arrays
from ops_library.dispatch import plans
from ops_library.templates import reductions
from ops_library.templates.epilogues import Epilogue
from ops_library.templates.gemm_configs import gemm_space, split_k_factor
from ops_library.templates.pointwise import copy
from tuning_db.records import Label

_ALIGNED = 16
_NARROW = 2
"""Up to this many rows or columns, a product is cheaper as sums than as tiles."""
_FEW_ROWS, _SHORT, _LONG = 8, 64, 1 << 16


@ocl_dsl.kernel
def _pointers(matrix: Group, batch_sizes: Group, rows: tensor, columns: tensor) -> tensor:
    """A matrix is its pointer, its batch strides, and its row and column strides."""
    base, batch_strides, row_stride, column_stride = matrix
    base += offset_of(tl.program_id(2).to(rows.dtype), batch_sizes, batch_strides)
    return base + rows[:, None] * row_stride + columns[None, :] * column_stride


@ocl_dsl.kernel
def _finished(
    total: tensor, alpha: tensor, beta: tensor | None, c: tensor | None, bias: tensor | None,
    EPILOGUE: tl.constexpr, *operands: tensor,
) -> Any:  # fmt: skip
    total *= alpha
    if c is not None:
        total += beta * c
    if bias is not None:
        total += bias
    return total if EPILOGUE is None else EPILOGUE(total, *operands)


@ocl_dsl.kernel
def _term(a: tensor, b: tensor | None, *_: Any) -> tensor:
    return a if b is None else a * b


@ocl_dsl.kernel
def _finished_sum(total: tensor, a: tensor, b: tensor | None, *rest: Any) -> Any:
    return _finished(total, *rest)


@ocl_dsl.kernel(do_not_specialize=["M", "batch_sizes"])
def gemm_kernel(
    outs: Group, a: Group, b: Group, c: Group | None, bias: Group | None, extras: Group,
    alpha: tensor, beta: tensor, M: tensor, N: tensor, K: tensor, batch_sizes: Group,
    EPILOGUE: tl.constexpr, INDEX: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    rows = tl.program_id(1).to(INDEX) * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = tl.program_id(0).to(INDEX) * BLOCK_N + tl.arange(0, BLOCK_N)
    total = tl.zeros((BLOCK_M, BLOCK_N), alpha.dtype)
    for start in range(0, K.to(INDEX), BLOCK_K):
        depth = start + tl.arange(0, BLOCK_K)
        in_a = (rows[:, None] < M) & (depth[None, :] < K)
        in_b = (depth[:, None] < K) & (columns[None, :] < N)
        left = tl.load(_pointers(a, batch_sizes, rows, depth), in_a)
        right = tl.load(_pointers(b, batch_sizes, depth, columns), in_b)
        total = tl.dot(left, right, total)
    finishing = outs, c, bias, extras, alpha, beta, batch_sizes
    _store(total, rows, columns, (rows[:, None] < M) & (columns[None, :] < N), finishing, EPILOGUE)


@ocl_dsl.kernel(do_not_specialize=["M", "batch_sizes"])
def few_rows_kernel(
    outs: Group, a: Group, b: Group, c: Group | None, bias: Group | None, extras: Group,
    alpha: tensor, beta: tensor, M: tensor, N: tensor, K: tensor, batch_sizes: Group,
    EPILOGUE: tl.constexpr, INDEX: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
) -> None:  # fmt: skip
    """For operands that both lie along K. Nothing is packed: each lane has its own sums."""
    columns = tl.program_id(0).to(INDEX) * BLOCK_N + tl.arange(0, BLOCK_N)
    rows = [tl.program_id(1).to(INDEX) * BLOCK_M + i + tl.arange(0, 1) for i in range(BLOCK_M)]
    totals = [tl.zeros((BLOCK_N, BLOCK_K), alpha.dtype) for _ in rows]
    for start in range(0, K.to(INDEX), BLOCK_K):
        depth = start + tl.arange(0, BLOCK_K)
        in_b = (columns[:, None] < N) & (depth[None, :] < K)
        right = tl.load(_pointers((*b[:2], b[3], b[2]), batch_sizes, columns, depth), in_b)
        # Rows beyond the last repeat it, which is cheaper than a mask.
        places = [_pointers(a, batch_sizes, tl.minimum(row, M - 1), depth) for row in rows]
        totals = [
            tl.fma(right.to(total.dtype), tl.load(left, depth[None, :] < K).to(total.dtype), total)
            for left, total in zip(places, totals)  # noqa: B905
        ]
    finishing = outs, c, bias, extras, alpha, beta, batch_sizes
    for row, total in zip(rows, totals):  # noqa: B905
        inside = (row[:, None] < M) & (columns[None, :] < N)
        _store(tl.sum(total, 1)[None, :], row, columns, inside, finishing, EPILOGUE)


@ocl_dsl.kernel
def _store(
    total: tensor, rows: tensor, columns: tensor, inside: tensor, finishing: Group,
    EPILOGUE: tl.constexpr,
) -> None:  # fmt: skip
    outs, c, bias, extras, alpha, beta, batch_sizes = finishing
    values = [
        tl.load(_pointers(x, batch_sizes, rows, columns), inside) if isinstance(x, tuple) else x
        for x in (c, bias, *extras)
    ]
    results = _finished(total, alpha, beta, *values[:2], EPILOGUE, *values[2:])
    for out, result in zip(outs, as_tuple(results)):  # noqa: B905
        tl.store(_pointers(out, batch_sizes, rows, columns), result, inside)


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    sizes = (arguments["M"], arguments["N"], arguments["K"])
    batch = math.prod(arguments["batch_sizes"])
    space = gemm_space(spec, schedule, sizes, batch, arguments["a"][0].dtype)
    layouts = (1 if arguments[name][3] == 1 else 2 for name in "ab")
    return replace(space, sizes=(*space.sizes, *layouts))


def _few_rows_space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    """The sums must leave half of the registers free."""
    rows, sums = next_power_of_2(arguments["M"]), max(spec.vector_width, 8)
    rows = min(rows, sums // 2)
    default = {"BLOCK_M": rows, "BLOCK_N": min(sums // rows, 4), "BLOCK_K": spec.vector_width}
    choices = {"BLOCK_M": [1, 2, 4, 8], "BLOCK_N": [1, 2, 4], "BLOCK_K": [8, 16, 32]}
    family, sizes = f"{arguments['a'][0].dtype}, {rows} rows", (arguments["N"], arguments["K"])
    return SearchSpace(choices, [default], lambda x: x["BLOCK_M"] <= rows, family, sizes)


_tuned, _few_rows = (
    Autotuner(kernel, space, ["M", "N", "K", "batch_sizes"], library=True)
    for kernel, space in ((gemm_kernel, _space), (few_rows_kernel, _few_rows_space))
)


def _has_few_rows(a: Array, b: Array) -> bool:
    """On a CPU, packing B would take longer than multiplying by it."""
    is_along_k = a.strides[-1] == b.strides[-2] == 1 and _SHORT <= a.shape[-1] <= _LONG
    is_few = a.shape[-2] <= _FEW_ROWS < b.shape[-1]
    return a.device.schedule == "cpu" and a.dtype.is_floating() and is_along_k and is_few


def plan_gemm(
    operands: Sequence[Any], epilogue: DslFunction | None = None, more_outs: int = 0
) -> plans.Call:
    out, a, b, c, bias, alpha, beta, *extras = operands
    batch = out.shape[:-2]
    a, b = (x.broadcast_to(batch + x.shape[-2:]) for x in (a, b))
    c, bias = (None if x is None else x.broadcast_to(out.shape) for x in (c, bias))
    if out.strides[-2] == 1 and out.strides[-1] != 1:
        # Tiles are written along their rows, so compute the transpose.
        out, a, b, c, bias, *extras = (
            x.transposed() if isinstance(x, Array) else x for x in (out, b, a, c, bias, *extras)
        )
    axes = [axis for axis in reversed(range(len(batch))) if batch[axis] > 1]

    def matrix(x: Any) -> Any:
        if not isinstance(x, Array):
            return x
        return x, tuple(x.strides[axis] for axis in axes), *x.strides[-2:]

    (m, n), k = out.shape[-2:], a.shape[-1]
    arguments = {name: matrix(x) for name, x in {"a": a, "b": b, "c": c, "bias": bias}.items()}
    arguments["outs"] = tuple(map(matrix, (out, *extras[:more_outs])))
    arguments["extras"] = tuple(map(matrix, extras[more_outs:]))
    arguments |= {"alpha": alpha, "beta": beta, "M": m, "N": n, "K": k, "EPILOGUE": epilogue}
    arguments["batch_sizes"] = tuple(batch[axis] for axis in axes)
    arguments["INDEX"] = plans.index_type(operands)

    def grid(meta: Mapping[str, Any]) -> tuple[int, ...]:
        return cdiv(n, meta["BLOCK_N"]), cdiv(m, meta["BLOCK_M"]), math.prod(batch)

    layout = "".join("NT"[x.strides[-1] != 1] for x in (a, b))
    shape = f"{'x'.join(map(str, (*batch, m, n, k)))} {layout} {a.dtype}"
    label = Label("gemm", shape, 2.0 * out.size * k, "GFLOP/s")
    return plans.Call(_few_rows if _has_few_rows(a, b) else _tuned, grid, arguments, label)


def accumulator_type(dtype: DType) -> DType:
    return int32 if dtype.is_int() and dtype.primitive_bitwidth < 32 else computed_as(dtype)


@accepts_numpy
def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    bias: Array | None = None,
    activation: DslFunction | None = None,
    out: Array | None = None,
) -> Array:
    """alpha * (a @ b) + beta * c + bias, for any strides.

    Leading axes of `a` and `b` are a batch and broadcast; `c` and `bias` broadcast to the result.
    If `beta` is 0, `c` is not read. `activation` is a DSL function of each element of the result.
    """
    dtype = require_arrays("gemm", {"a": a, "b": b}, c=c, bias=bias, out=out)
    if min(len(a.shape), len(b.shape)) < 2 or a.shape[-1] != b.shape[-2]:
        raise ArgumentError(f"gemm: shapes {a.shape} and {b.shape} cannot be multiplied")
    if not all(isinstance(x, Real) for x in (alpha, beta)):
        raise ArgumentError("gemm: alpha and beta must be real numbers")
    if not isinstance(activation, DslFunction | None):
        raise ArgumentError("gemm: activation must be a function decorated with @ocl_dsl.kernel")
    if dtype is int1 or (dtype.is_int() and (alpha % 1 or beta % 1)):
        raise ArgumentError(f"gemm cannot compute in {dtype} with alpha={alpha} and beta={beta}")
    shape = (*broadcast_shapes([a.shape[:-2], b.shape[:-2]]), a.shape[-2], b.shape[-1])
    out = output("gemm", out, shape, dtype, a)
    c, bias = (None if x is None else x.broadcast_to(shape) for x in (c, bias))
    if 0 in shape:
        return out
    c = c if beta else None
    in_place = c is not None and c.has_address_of(out) and c.has_layout_of(out)
    inputs = (a, b, bias, None if in_place else c)
    direct = not any(x is not None and x.may_overlap(out) for x in inputs)
    target = out if direct else Array.empty(shape, dtype, out.device)
    multiply(target, a, b, (c, bias), (alpha, beta), Epilogue(activation))
    return out if direct else copy(target, out)


def multiply(
    out: Array,
    a: Array,
    b: Array,
    addends: tuple[Array | None, Array | None],
    factors: tuple[float, float],
    epilogue: Epilogue,
) -> None:
    """`gemm` for operands that fit, with its c and bias, and its alpha and beta."""
    (*batch, m, n), k, summed = out.shape, a.shape[-1], accumulator_type(a.dtype)
    beta = None if addends[0] is None else Scalar.of(factors[1], summed)
    scales = Scalar.of(factors[0] if k else 1, summed), beta
    has_few_rows = _has_few_rows(a, b) and out.strides[-1] == 1
    is_narrow = min(m, n) <= _NARROW and not has_few_rows
    parts = 1 if is_narrow or has_few_rows else split_k_factor(a, math.prod(batch), (m, n, k))
    if is_narrow:
        # The larger matrix leads, so that tiles follow its memory.
        terms = [views.expanded(a, len(a.shape)), views.expanded(b, len(b.shape) - 2)]
        sum_into(out, len(batch) + 1, terms[:: 1 if m >= n else -1], scales, addends, epilogue)
    elif parts > 1:
        partials = _split_k_partials(a, b, out.shape, parts)
        sum_into(out, len(batch) + 1, [partials, None], scales, addends, epilogue)
    else:
        operands = out, a, b, *addends, *scales, *epilogue.arguments
        plans.run(plan_gemm, operands, *epilogue.settings)


def _split_k_partials(a: Array, b: Array, shape: Shape, parts: int) -> Array:
    """Split-K: the product over each slice of K, as batch x M x slice x N."""
    summed, axis = accumulator_type(a.dtype), len(shape) - 2
    a, b = (x.broadcast_to(shape[:-2] + x.shape[-2:]) for x in (a, b))
    whole = a.shape[-1]
    # Slices that start aligned can be read in vectors, and equal ones take one launch.
    parts = next((n for n in range(parts, 2 * parts) if whole % (n * _ALIGNED) == 0), parts)
    each = whole // (parts * _ALIGNED) * _ALIGNED
    parts, rest = divmod(whole, each)
    partial = Array.empty((*shape[:-2], parts + bool(rest), *shape[-2:]), summed, a.device)
    for first, count, depth in ((0, parts, each), (parts, 1, rest))[: 1 + bool(rest)]:
        left = views.split(views.sliced(a, axis + 1, first * each, depth), axis + 1, count, depth)
        right = views.split(views.sliced(b, axis, first * each, depth), axis, count, depth)
        factors = views.swapped(left, axis, axis + 1), right
        target = views.sliced(partial, axis, first, count)
        plans.run(plan_gemm, (target, *factors, None, None, Scalar.of(1, summed), None))
    return views.swapped(partial, axis, axis + 1)


def sum_into(
    out: Array,
    axis: int,
    factors: Sequence[Any],
    scales: Sequence[Any],
    addends: Sequence[Array | None],
    epilogue: Epilogue,
) -> None:
    """Multiply arrays that have an axis more than `out`, and sum over that one."""
    shape = (*out.shape[:axis], factors[0].shape[axis], *out.shape[axis:])
    function, extras, outs = epilogue.viewed(lambda x: views.expanded(x, axis))
    spread = (None if x is None else views.expanded(x, axis) for x in addends)
    rest = [*scales, *spread, Constant(function)]
    rest += (Exact(x) if isinstance(x, Array) else x for x in extras)
    totals = reductions.Results([views.expanded(out, axis), *outs], _finished_sum)
    passes, common = [reductions.Pass(_term, "sum")], scales[0].dtype
    reductions.reduce(passes, [*factors, *rest], shape, [axis], common, totals)
