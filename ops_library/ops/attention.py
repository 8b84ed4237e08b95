"""Attention that never stores its scores, forward and backward (Dao et al., 2022).

Arrays are batch x head x position x feature. Several query heads may share a key head.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import ocl_dsl
import ocl_dsl.language as tl
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.codegen.gpu import cost
from ocl_dsl.integers import cdiv, round_up
from ocl_dsl.ir.types import computed_as, float32, uint64
from ocl_dsl.language import tensor
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.jit.binding import Scalar
from ops_library.core import iterator, views
from ops_library.core.iterator import Memory, Positions, widened
from ops_library.core.operands import Group
from ops_library.dispatch import plans
from ops_library.scalar import basic, softmax_parts
from ops_library.templates import pointwise, reductions
from ops_library.templates.attention_tiles import attention_space
from tuning_db.records import Label

LONGEST_HEAD = 256
_KEY_BLOCK, _QUERY_BLOCK = 64, 16
_LEAST_SPAN = 128
_LOG2_E = math.log2(math.e)
_PROGRAMS_PER_CORE = 4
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
    return base + rows * row_stride + columns * column_stride


@ocl_dsl.kernel
def _features(WIDTH: tl.constexpr) -> tensor:
    return tl.arange(0, WIDTH)[None, :]


@ocl_dsl.kernel
def _rows(
    array: Group, head: tensor, rows: tensor, count: tensor,
    WIDTH: tl.constexpr, NARROW: tl.constexpr,
) -> tensor:  # fmt: skip
    """If `NARROW`, half floats stay so, for a matrix unit. Weights are then rounded to match."""
    tile = tl.load(_pointers(array, head, rows[:, None], _features(WIDTH)), rows[:, None] < count)
    return tile if NARROW else widened(tile)


@ocl_dsl.kernel
def _store(array: Group, head: tensor, rows: tensor, count: tensor, tile: tensor) -> None:
    places = _pointers(array, head, rows[:, None], _features(tile.shape[1]))
    tl.store(places, tile, rows[:, None] < count)


@ocl_dsl.kernel
def _scores(
    products: tensor, head: tensor, queries: tensor, keys: tensor,
    mask: Group | None, scale: tensor, counts: Group, CAUSAL: tl.constexpr,
) -> tensor:  # fmt: skip
    """`queries` and `keys` are positions, which broadcast to the tile either way round."""
    last = tl.minimum(queries, counts[1] - 1) if CAUSAL else counts[1] - 1
    scores, seen = products * scale, keys <= tl.where(queries < counts[0], last, -1)
    if mask is not None:
        inside = (queries < counts[0]) & (keys < counts[1])
        scores += widened(tl.load(_pointers(mask, head, queries, keys), inside))
    return tl.where(seen, scores, -math.inf)


@ocl_dsl.kernel
def _exp(x: tensor) -> tensor:
    """A GPU has an instruction for this. Only weights too small to matter lose digits by it."""
    return tl.exp2(x * _LOG2_E)


@ocl_dsl.kernel
def _dropped(
    x: tensor, head: tensor, queries: tensor, keys: tensor, dropout: Group | None, sizes: Group
) -> tensor:
    if dropout is None:
        return x
    chance, key = dropout
    seed = tl.load(key).to(tl.uint64)
    lines = (tl.program_id(2) * sizes[2] + head).to(tl.int64) * sizes[0] + queries
    return tl.where(tl.rand(seed, lines * sizes[1] + keys) < chance, 0, x / (1 - chance))


@_tuned_by
def attention_kernel(
    out: Group, log_norms: Group, q: Group, k: Group, v: Group,
    mask: Group | None, scale: tensor, dropout: Group | None, sizes: Group, parting: Group | None,
    CAUSAL: tl.constexpr, D: tl.constexpr, DV: tl.constexpr, INDEX: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, NARROW: tl.constexpr,
) -> None:  # fmt: skip
    """The sizes are the numbers of queries, of keys, of heads, and of heads that share a key.

    With `parting`, each program takes a span of the keys, and has its own rows of the outputs.
    """
    block, head = tl.program_id(0).to(INDEX), tl.program_id(1).to(INDEX)
    first_key, end, shift = 0, sizes[1], 0
    if parting is not None:
        block, part = block // parting[0], block % parting[0]
        first_key, shift = part * parting[1], part * sizes[0]
        end = min(first_key + parting[1], end)
    rows, key_head = block * BLOCK_M + tl.arange(0, BLOCK_M), head // sizes[3]
    queries = _rows(q, head, rows, sizes[0], D, NARROW)
    peak, norm = tl.full((BLOCK_M,), -math.inf, scale.dtype), tl.zeros((BLOCK_M,), scale.dtype)
    total = tl.zeros((BLOCK_M, DV), scale.dtype)
    for start in range(first_key, min((block + 1) * BLOCK_M, end) if CAUSAL else end, BLOCK_N):
        columns = start + tl.arange(0, BLOCK_N).to(INDEX)
        place = head, rows[:, None], columns[None, :]
        keys = _rows(k, key_head, columns, end, D, NARROW)
        # A single query is not worth packing the keys and values for.
        products = (
            tl.dot(queries, tl.trans(keys)) if BLOCK_M > 1 else tl.sum(keys * queries, 1)[None]
        )
        scores = _scores(products, *place, mask, scale, (sizes[0], end), CAUSAL)
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        level = tl.where(new_peak == -math.inf, 0, new_peak)
        weights, decay = _exp(scores - level[:, None]), _exp(peak - level)
        norm, peak = norm * decay + tl.sum(weights, 1), new_peak
        weights = _dropped(weights, *place, dropout, sizes).to(queries.dtype)
        values = _rows(v, key_head, columns, end, DV, NARROW)
        if BLOCK_M > 1:
            total = tl.dot(weights, values, total * decay[:, None])
        else:
            total = total * decay[:, None] + tl.sum(values * tl.trans(weights), 0)[None]
    # A query that may see no key gives zeros. The peak stays apart, as it may be huge.
    is_blind = norm == 0
    _store(
        out,
        head,
        rows + shift,
        sizes[0] + shift,
        total * (1 / tl.where(is_blind, 1, norm))[:, None],
    )
    peak = tl.where(is_blind, 0 if parting is None else -math.inf, peak)
    log_norm = tl.where(is_blind, 0, tl.log(norm))
    both = tl.where(_features(2) == 0, peak[:, None], log_norm[:, None])
    _store(log_norms, head, rows + shift, sizes[0] + shift, both)


@ocl_dsl.kernel
def _score_gradients(
    products: tensor, slopes: tensor, place: Group, saved: Group, options: Group, sizes: Group,
    CAUSAL: tl.constexpr,
) -> Any:  # fmt: skip
    """From the unscaled scores and the weights' gradient: the weights as they were applied, and
    the gradient of those scores."""
    (log_norms, overlaps), (mask, scale, dropout), (head, queries, _) = saved, options, place
    peak, log_norm, overlap = [
        tl.load(_pointers(array, head, queries, i), queries < sizes[0])
        for array, i in ((log_norms, 0), (log_norms, 1), (overlaps, 0))
    ]
    weights = _exp(_scores(products, *place, mask, scale, sizes, CAUSAL) - peak - log_norm)
    slopes = weights * (_dropped(slopes, *place, dropout, sizes) - overlap) * scale
    return _dropped(weights, *place, dropout, sizes), slopes


@_tuned_by
def query_gradient_kernel(
    to_q: Group, gradient: Group, log_norms: Group, overlaps: Group, q: Group, k: Group, v: Group,
    mask: Group | None, scale: tensor, dropout: Group | None, sizes: Group,
    CAUSAL: tl.constexpr, D: tl.constexpr, DV: tl.constexpr, INDEX: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, NARROW: tl.constexpr,
) -> None:  # fmt: skip
    first, head = tl.program_id(0).to(INDEX) * BLOCK_M, tl.program_id(1).to(INDEX)
    rows, key_head = first + tl.arange(0, BLOCK_M), head // sizes[3]
    queries, gradients = (
        _rows(x, head, rows, sizes[0], n, NARROW) for x, n in ((q, D), (gradient, DV))
    )
    total = tl.zeros((BLOCK_M, D), scale.dtype)
    for start in range(0, min(first + BLOCK_M, sizes[1]) if CAUSAL else sizes[1], BLOCK_N):
        columns = start + tl.arange(0, BLOCK_N).to(INDEX)
        keys, values = (
            _rows(x, key_head, columns, sizes[1], n, NARROW) for x, n in ((k, D), (v, DV))
        )
        slopes = _score_gradients(
            tl.dot(queries, tl.trans(keys)), tl.dot(gradients, tl.trans(values)),
            (head, rows[:, None], columns[None, :]),
            (log_norms, overlaps), (mask, scale, dropout), sizes, CAUSAL,
        )[1]  # fmt: skip
        total = tl.dot(slopes.to(keys.dtype), keys, total)
    _store(to_q, head, rows, sizes[0], total)


@_tuned_by
def key_gradient_kernel(
    to_k: Group, to_v: Group, gradient: Group, log_norms: Group, overlaps: Group,
    q: Group, k: Group, v: Group,
    mask: Group | None, scale: tensor, dropout: Group | None, sizes: Group,
    CAUSAL: tl.constexpr, D: tl.constexpr, DV: tl.constexpr, INDEX: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, NARROW: tl.constexpr,
) -> None:  # fmt: skip
    """Its scores have a row for each key, so that they go into the next products as they are."""
    first, key_head = tl.program_id(0).to(INDEX) * BLOCK_N, tl.program_id(1).to(INDEX)
    columns, first_row = first + tl.arange(0, BLOCK_N), first if CAUSAL else 0
    keys, values = (_rows(x, key_head, columns, sizes[1], n, NARROW) for x, n in ((k, D), (v, DV)))
    key_total, value_total = (tl.zeros((BLOCK_N, n), scale.dtype) for n in (D, DV))
    turns = tl.cdiv(max(sizes[0] - first_row, 0), BLOCK_M)
    for step in range(turns * sizes[3]):
        head = key_head * sizes[3] + step // turns
        rows = first_row + (step % turns).to(INDEX) * BLOCK_M + tl.arange(0, BLOCK_M)
        queries, gradients = (
            _rows(x, head, rows, sizes[0], n, NARROW) for x, n in ((q, D), (gradient, DV))
        )
        weights, slopes = _score_gradients(
            tl.dot(keys, tl.trans(queries)), tl.dot(values, tl.trans(gradients)),
            (head, rows[None, :], columns[:, None]),
            (log_norms, overlaps), (mask, scale, dropout), sizes, CAUSAL,
        )  # fmt: skip
        value_total = tl.dot(weights.to(keys.dtype), gradients, value_total)
        key_total = tl.dot(slopes.to(keys.dtype), queries, key_total)
    _store(to_k, key_head, columns, sizes[1], key_total)
    _store(to_v, key_head, columns, sizes[1], value_total)


_KERNELS = {
    name: Autotuner(kernel, attention_space, ["sizes"], library=True)
    for name, kernel in (
        ("forward", attention_kernel),
        ("query gradient", query_gradient_kernel),
        ("key gradient", key_gradient_kernel),
    )
}


def _span(keys: int, parts: int) -> int:
    return round_up(cdiv(keys, parts), _KEY_BLOCK)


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
    parts = arrays[0].shape[2] // queries if name == "forward" else 1
    if name == "forward":
        arguments["parting"] = (parts, _span(keys, parts)) if parts > 1 else None

    def grid(meta: Mapping[str, Any]) -> tuple[int, ...]:
        if name == "key gradient":
            return cdiv(keys, meta["BLOCK_N"]), key_heads, batch
        return cdiv(queries, meta["BLOCK_M"]) * parts, heads, batch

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
    arrays, (batch, heads, queries, _), key_heads = [out, log_norms, q], q.shape, k.shape[1]
    may_regroup = not (options.causal or options.dropout)
    if may_regroup and queries == 1 and heads > key_heads:
        # Heads that share their keys become the queries of one head, which reads those once.
        def folded(x: Array) -> Array:
            return views.split(views.selected(x, 2, 0), 1, key_heads, heads // key_heads)

        if options.mask is not None:
            mask = options.mask.broadcast_to((batch, heads, 1, k.shape[2]))
            options = options._replace(mask=folded(mask))
        arrays = list(map(folded, arrays))
    parts = _parts(arrays[2], k.shape[2]) if may_regroup else 1
    if parts == 1:
        _run("forward", (*arrays, k, v), options)
        return
    rows = (*arrays[2].shape[:2], parts * arrays[2].shape[2])
    partial = [Array.empty((*rows, x.shape[3]), log_norms.dtype, q.device) for x in arrays[:2]]
    _run("forward", (*partial, arrays[2], k, v), options)
    _merge(arrays[0], arrays[1], partial, parts)


def _parts(q: Array, keys: int) -> int:
    """Flash-decoding: few queries fill a GPU only if programs share out the keys."""
    if q.device.schedule == "cpu":
        return 1
    programs = q.shape[0] * q.shape[1] * cdiv(q.shape[2], _QUERY_BLOCK)
    wanted = _PROGRAMS_PER_CORE * q.device.target.machine.cores // programs
    return max(min(wanted, cost.coarse(keys) // _LEAST_SPAN), 1)


def _merge(out: Array, log_norms: Array, partial: Sequence[Array], parts: int) -> None:
    queries, width = out.shape[2:]
    operands = [
        *(Memory(x) for x in (*partial, log_norms)),
        *(Positions((*x.strides[:3], int(x is partial[0]))) for x in (*partial, log_norms)),
        iterator.coordinate(3, 4),
        *map(iterator.integer, (parts, queries, width, log_norms.strides[3])),
    ]
    pointwise.apply(softmax_parts.merged, operands, out, log_norms.dtype)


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
