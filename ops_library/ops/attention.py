"""Attention that never stores its scores, forward and backward (Dao et al., 2022).

Arrays are batch x head x position x feature. Several query heads may share a key head.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.space import SearchSpace
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.spec import DeviceSpec
from ocl_dsl.integers import cdiv
from ocl_dsl.ir.types import computed_as, float32, uint64
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.core import views
from ops_library.core.iterator import widened
from ops_library.core.operands import Group
from ops_library.dispatch import plans
from ops_library.scalar import basic
from ops_library.templates import reductions
from tuning_db.records import Label

LONGEST_HEAD = 256
_tuned_by = ocl_dsl.kernel(do_not_specialize=["sizes"])


class Options(NamedTuple):
    mask: Array | None
    """Added to the scores, and broadcast to them."""
    scale: float
    causal: bool
    dropout: float
    seed: Array | None
    """One integer, for dropout."""


@ocl_dsl.kernel
def _pointers(array: Group, head: tensor, rows: tensor, columns: tensor) -> tensor:
    base, batch_stride, head_stride, row_stride, column_stride = array
    base += tl.program_id(2).to(rows.dtype) * batch_stride + head * head_stride
    return base + rows[:, None] * row_stride + columns[None, :] * column_stride


@ocl_dsl.kernel
def _rows(array: Group, head: tensor, rows: tensor, count: tensor, WIDTH: tl.constexpr) -> tensor:
    return widened(
        tl.load(_pointers(array, head, rows, tl.arange(0, WIDTH)), rows[:, None] < count)
    )


@ocl_dsl.kernel
def _store(array: Group, head: tensor, rows: tensor, count: tensor, tile: tensor) -> None:
    tl.store(_pointers(array, head, rows, tl.arange(0, tile.shape[1])), tile, rows[:, None] < count)


@ocl_dsl.kernel
def _scores(
    queries: tensor, keys: tensor, head: tensor, rows: tensor, columns: tensor,
    mask: Group | None, scale: tensor, sizes: Group, CAUSAL: tl.constexpr,
) -> tensor:  # fmt: skip
    scores = tl.dot(queries, tl.trans(keys)) * scale
    seen = (rows[:, None] < sizes[0]) & (columns[None, :] < sizes[1])
    if mask is not None:
        scores += widened(tl.load(_pointers(mask, head, rows, columns), seen))
    if CAUSAL:
        seen &= columns[None, :] <= rows[:, None]
    return tl.where(seen, scores, -math.inf)


@ocl_dsl.kernel
def _dropped(
    x: tensor, head: tensor, rows: tensor, columns: tensor, dropout: Group | None, sizes: Group
) -> tensor:
    if dropout is None:
        return x
    chance, key = dropout
    seed = tl.load(key).to(tl.uint64)
    lines = (tl.program_id(2) * sizes[2] + head).to(tl.int64) * sizes[0] + rows
    noise = tl.rand(seed, lines[:, None] * sizes[1] + columns[None, :])
    return tl.where(noise < chance, 0, x / (1 - chance))


@_tuned_by
def attention_kernel(
    out: Group, log_norms: Group, q: Group, k: Group, v: Group,
    mask: Group | None, scale: tensor, dropout: Group | None, sizes: Group,
    CAUSAL: tl.constexpr, D: tl.constexpr, DV: tl.constexpr, INDEX: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    """The sizes are the numbers of queries, of keys, of heads, and of heads that share a key."""
    first, head = tl.program_id(0).to(INDEX) * BLOCK_M, tl.program_id(1).to(INDEX)
    rows, key_head = first + tl.arange(0, BLOCK_M), head // sizes[3]
    queries = _rows(q, head, rows, sizes[0], D)
    peak, norm = tl.full((BLOCK_M,), -math.inf, scale.dtype), tl.zeros((BLOCK_M,), scale.dtype)
    total = tl.zeros((BLOCK_M, DV), scale.dtype)
    for start in range(0, min(first + BLOCK_M, sizes[1]) if CAUSAL else sizes[1], BLOCK_N):
        columns = start + tl.arange(0, BLOCK_N).to(INDEX)
        keys = _rows(k, key_head, columns, sizes[1], D)
        scores = _scores(queries, keys, head, rows, columns, mask, scale, sizes, CAUSAL)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        level = tl.where(new_peak == -math.inf, 0, new_peak)
        weights, decay = tl.exp(scores - level[:, None]), tl.exp(peak - level)
        norm, peak = norm * decay + tl.sum(weights, 1), new_peak
        weights = _dropped(weights, head, rows, columns, dropout, sizes)
        total = tl.dot(weights, _rows(v, key_head, columns, sizes[1], DV), total * decay[:, None])
    # A query that may see no key gives zeros. The peak stays apart, as it may be huge.
    is_blind = norm == 0
    _store(out, head, rows, sizes[0], total / tl.where(is_blind, 1, norm)[:, None])
    peak, log_norm = tl.where(is_blind, 0, peak), tl.where(is_blind, 0, tl.log(norm))
    both = tl.where(tl.arange(0, 2)[None, :] == 0, peak[:, None], log_norm[:, None])
    _store(log_norms, head, rows, sizes[0], both)


@ocl_dsl.kernel
def _score_gradients(
    queries: tensor, keys: tensor, values: tensor, gradients: tensor, head: tensor, rows: tensor,
    columns: tensor, saved: Group, options: Group, sizes: Group, CAUSAL: tl.constexpr,
) -> Any:  # fmt: skip
    """The weights as they were applied, and the gradient of the unscaled scores."""
    (log_norms, overlaps), (mask, scale, dropout) = saved, options
    peak, log_norm = [
        _rows((log_norms[0] + i * log_norms[4], *log_norms[1:]), head, rows, sizes[0], 1)
        for i in (0, 1)
    ]
    scores = _scores(queries, keys, head, rows, columns, mask, scale, sizes, CAUSAL)
    weights = tl.exp(scores - peak - log_norm)
    slopes = _dropped(tl.dot(gradients, tl.trans(values)), head, rows, columns, dropout, sizes)
    slopes = weights * (slopes - _rows(overlaps, head, rows, sizes[0], 1)) * scale
    return _dropped(weights, head, rows, columns, dropout, sizes), slopes


@_tuned_by
def query_gradient_kernel(
    to_q: Group, gradient: Group, log_norms: Group, overlaps: Group, q: Group, k: Group, v: Group,
    mask: Group | None, scale: tensor, dropout: Group | None, sizes: Group,
    CAUSAL: tl.constexpr, D: tl.constexpr, DV: tl.constexpr, INDEX: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    first, head = tl.program_id(0).to(INDEX) * BLOCK_M, tl.program_id(1).to(INDEX)
    rows, key_head = first + tl.arange(0, BLOCK_M), head // sizes[3]
    queries, gradients = (
        _rows(q, head, rows, sizes[0], D),
        _rows(gradient, head, rows, sizes[0], DV),
    )
    total = tl.zeros((BLOCK_M, D), scale.dtype)
    for start in range(0, min(first + BLOCK_M, sizes[1]) if CAUSAL else sizes[1], BLOCK_N):
        columns = start + tl.arange(0, BLOCK_N).to(INDEX)
        keys, values = (_rows(x, key_head, columns, sizes[1], n) for x, n in ((k, D), (v, DV)))
        slopes = _score_gradients(
            queries, keys, values, gradients, head, rows, columns,
            (log_norms, overlaps), (mask, scale, dropout), sizes, CAUSAL,
        )[1]  # fmt: skip
        total = tl.dot(slopes, keys, total)
    _store(to_q, head, rows, sizes[0], total)


@_tuned_by
def key_gradient_kernel(
    to_k: Group, to_v: Group, gradient: Group, log_norms: Group, overlaps: Group,
    q: Group, k: Group, v: Group,
    mask: Group | None, scale: tensor, dropout: Group | None, sizes: Group,
    CAUSAL: tl.constexpr, D: tl.constexpr, DV: tl.constexpr, INDEX: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
) -> None:  # fmt: skip
    first, key_head = tl.program_id(0).to(INDEX) * BLOCK_N, tl.program_id(1).to(INDEX)
    columns, first_row = first + tl.arange(0, BLOCK_N), first if CAUSAL else 0
    keys, values = (_rows(x, key_head, columns, sizes[1], n) for x, n in ((k, D), (v, DV)))
    key_total, value_total = (tl.zeros((BLOCK_N, n), scale.dtype) for n in (D, DV))
    turns = tl.cdiv(max(sizes[0] - first_row, 0), BLOCK_M)
    for step in range(turns * sizes[3]):
        head = key_head * sizes[3] + step // turns
        rows = first_row + (step % turns).to(INDEX) * BLOCK_M + tl.arange(0, BLOCK_M)
        queries, gradients = (
            _rows(x, head, rows, sizes[0], n) for x, n in ((q, D), (gradient, DV))
        )
        weights, slopes = _score_gradients(
            queries, keys, values, gradients, head, rows, columns,
            (log_norms, overlaps), (mask, scale, dropout), sizes, CAUSAL,
        )  # fmt: skip
        value_total = tl.dot(tl.trans(weights), gradients, value_total)
        key_total = tl.dot(tl.trans(slopes), queries, key_total)
    _store(to_k, key_head, columns, sizes[1], key_total)
    _store(to_v, key_head, columns, sizes[1], value_total)


def _space(spec: DeviceSpec, schedule: str, arguments: Mapping[str, Any]) -> SearchSpace:
    queries, width = arguments["sizes"][0], max(arguments["D"], arguments["DV"])
    if schedule == "cpu":
        default = {"BLOCK_M": 64 if queries > 8 else 4, "BLOCK_N": 64}
        return SearchSpace(
            {"BLOCK_M": [4, 32, 64, 128, 256], "BLOCK_N": [32, 64, 128, 256]}, [default]
        )
    side = 32 if width <= 64 and "out" in arguments else 16
    choices = {"BLOCK_M": [16, 32, 64, 128], "BLOCK_N": [16, 32, 64], "num_warps": [2, 4, 8]}
    default = {"BLOCK_M": side, "BLOCK_N": side, "num_warps": 4, "vector_width": 4}
    # A compiler that makes vectors of neighbouring work-items does best with scalars.
    return SearchSpace(choices | {"vector_width": [1, 4]}, [default, default | {"vector_width": 1}])


_KERNELS = {
    name: Autotuner(kernel, _space, ["sizes"], library=True)
    for name, kernel in (
        ("forward", attention_kernel),
        ("query gradient", query_gradient_kernel),
        ("key gradient", key_gradient_kernel),
    )
}


def plan_attention(operands: Sequence[Any], name: str, causal: bool) -> plans.Call:
    """The operands are the kernel's arrays, then the scale and dropout's chance and seed."""
    *arrays, scale, chance, seed = operands
    if isinstance(seed, Scalar):  # As format 1 of the tuning database has it in a miss.
        seed = Array.from_numpy([seed.value], arrays[0].device, uint64)
    q, k, v, _ = arrays[-4:]
    (batch, heads, queries, width), (_, key_heads, keys, _) = q.shape, k.shape
    described = (None if x is None else (x, *x.strides) for x in arrays)
    arguments = dict[str, Any](zip(_KERNELS[name].arg_names, described, strict=False))
    arguments |= {"scale": scale, "dropout": chance and (chance, seed), "CAUSAL": causal}
    arguments |= {"sizes": (queries, keys, heads, heads // key_heads), "D": width, "DV": v.shape[3]}
    arguments["INDEX"] = plans.index_type(operands)

    def grid(meta: Mapping[str, Any]) -> tuple[int, ...]:
        if name == "key gradient":
            return cdiv(keys, meta["BLOCK_N"]), key_heads, batch
        return cdiv(queries, meta["BLOCK_M"]), heads, batch

    shape = f"{name} {'x'.join(map(str, q.shape))} by {keys}{' causal' * causal} {q.dtype}"
    label = Label("attention", shape, 4.0 * q.size * keys, "GFLOP/s")
    return plans.Call(_KERNELS[name], grid, arguments, label)


def _run(name: str, arrays: Sequence[Array], options: Options) -> None:
    q, k, _ = arrays[-3:]
    mask = None if options.mask is None else options.mask.broadcast_to((*q.shape[:3], k.shape[2]))
    dropout: Any = (None, None)
    if options.dropout:
        dropout = Scalar(options.dropout, float32), options.seed
    scale = Scalar.of(options.scale, computed_as(q.dtype))
    plans.run(plan_attention, (*arrays, mask, scale, *dropout), name, options.causal)


def forward(out: Array, log_norms: Array, q: Array, k: Array, v: Array, options: Options) -> None:
    """`log_norms` gets two numbers for each query, which add up to its scores' logsumexp."""
    _run("forward", (out, log_norms, q, k, v), options)


def backward(
    results: Sequence[Array],
    gradient: Array,
    out: Array,
    log_norms: Array,
    inputs: Sequence[Array],
    options: Options,
) -> None:
    """`results` get the gradients of the `inputs`: queries, keys and values."""
    overlaps = Array.empty(views.collapsed(out.shape, [3]), log_norms.dtype, out.device)
    products = [reductions.Pass(basic.multiply, "sum")]
    totals = reductions.Results([overlaps])
    reductions.reduce(products, [gradient, out], out.shape, [3], out.dtype, totals)
    given = gradient, log_norms, overlaps, *inputs
    _run("query gradient", (results[0], *given), options)
    _run("key gradient", (*results[1:], *given), options)
