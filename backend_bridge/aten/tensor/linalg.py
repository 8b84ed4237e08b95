"""Cholesky, LU and QR, with their solvers. As LAPACK's, the resulting matrices are column-major."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from backend_bridge.aten import arrays
from backend_bridge.aten.arrays import array
from backend_bridge.aten.registry import Declined, implements, require
from backend_bridge.core import internals, tensors
from ocl_dsl.errors import ArgumentError
from ocl_dsl.integers import row_major_strides
from ocl_dsl.ir.types import Shape
from ocl_dsl.runtime.arrays.array import Array
from ops_library.core import device_errors, views
from ops_library.core.iterator import Positions, integer
from ops_library.core.operands import broadcast_shapes
from ops_library.ops.linalg import cholesky, lu, panels, qr, triangular
from ops_library.scalar import basic
from ops_library.templates import pointwise


class _Batch:
    """Some matrices of one type, whose leading axes broadcast."""

    def __init__(self, *matrices: Tensor, square: bool = True) -> None:
        self._like = first = matrices[0]
        require(first.dtype in (torch.float32, torch.float64))
        require(all(x.dim() >= 2 and x.dtype == first.dtype for x in matrices))
        require(not square or first.shape[-1] == first.shape[-2])
        try:
            self.shape: Shape = broadcast_shapes([tuple(x.shape[:-2]) for x in matrices])
        except ArgumentError:
            raise Declined from None
        self.size = math.prod(self.shape)

    def copy(self, x: Tensor, *, transposed: bool = False) -> Array:
        return panels.working_copy(array(x).transposed() if transposed else array(x), self.shape)

    def identity(self, rows: int, columns: int) -> Array:
        return panels.identity(self.size, rows, columns, array(self._like))

    def new(self, *sizes: int, dtype: torch.dtype | None = None) -> tuple[Tensor, Array]:
        out = arrays.new(self._like, (*self.shape, *sizes), dtype)
        return out, views.reshaped(array(out), (self.size, *sizes))

    def new_info(self) -> tuple[Tensor, Array]:
        info, flat = self.new(dtype=torch.int32)
        return info, pointwise.fill(flat, 0)

    def vectors(self, x: Tensor) -> Array:
        out, flat = self.new(x.shape[-1], dtype=x.dtype)
        pointwise.copy(array(x), array(out))
        return flat

    def result(self, x: Array, *, transposed: bool = False, triangle: int = 0) -> Tensor:
        """A `triangle` of 1 keeps the upper one of the result, and -1 the lower."""
        source = panels.with_batch(x.transposed() if transposed else x, self.shape)
        *outer, columns, rows = row_major_strides(source.transposed().shape)
        out = tensors.empty(source.shape, self._like.dtype, x.device, (*outer, rows, columns))
        if triangle:
            operands = [source, Positions((triangle, -triangle)), integer(0)]
            pointwise.apply(basic.keep_up_to, operands, array(out), x.dtype)
        else:
            pointwise.copy(source, array(out))
        return out


def _check(info: Tensor, name: str, is_wanted: bool = True) -> None:
    if is_wanted:
        internals.aten_op("_linalg_check_errors")(info, name, is_matrix=not info.dim())


def _solving(a: Tensor, b: Tensor, *, left: bool = True) -> tuple[_Batch, Array]:
    """From the right, the transposed system is solved."""
    batch = _Batch(a, b)
    require(a.shape[-1] == b.shape[-2 if left else -1])
    return batch, batch.copy(b, transposed=not left)


@implements("linalg_solve_triangular")
def _solve_triangular(a: Tensor, b: Tensor, upper: bool, left: bool, unit: bool) -> Tensor:
    batch, x = _solving(a, b, left=left)
    triangular.solve(batch.copy(a, transposed=not left), x, upper=upper == left, unit=unit)
    return batch.result(x, transposed=not left)


@implements("triangular_solve")
def _triangular_solve(b: Tensor, a: Tensor, upper: bool, transposed: bool, unit: bool) -> Any:
    (batch, x), own = _solving(a, b), _Batch(a, b).copy(a)
    triangular.solve(
        own.transposed() if transposed else own, x, upper=upper != transposed, unit=unit
    )
    return batch.result(x), batch.result(own)


@implements("linalg_cholesky_ex")
def _cholesky_with_info(a: Tensor, upper: bool, checks: bool) -> tuple[Tensor, Tensor]:
    batch = _Batch(a)
    x, (info, flags) = batch.copy(a, transposed=not upper), batch.new_info()
    cholesky.factorise(x, flags)
    _check(info, "linalg.cholesky_ex", checks)
    return batch.result(x, transposed=not upper, triangle=1 if upper else -1), info


def _cholesky(a: Tensor, upper: bool) -> Tensor:
    factor, info = _cholesky_with_info(a, upper, False)
    _check(info, "cholesky")
    return factor


if hasattr(torch.ops.aten, "cholesky"):  # torch 2.16 has only `linalg.cholesky`.
    implements("cholesky")(_cholesky)


@implements("_cholesky_solve_helper")
def _cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    batch, x = _solving(factor, b)
    cholesky.solve(batch.copy(factor, transposed=not upper), x)
    return batch.result(x)


@implements("cholesky_inverse")
def _cholesky_inverse(factor: Tensor, upper: bool) -> Tensor:
    batch, size = _Batch(factor), factor.shape[-1]
    require(factor.diagonal(0, -2, -1).all())  # The CPU names the element that is zero.
    x = batch.identity(size, size)
    triangular.solve(batch.copy(factor, transposed=not upper), x, upper=True)
    return batch.result(panels.product(x, x.transposed()) if x.size else x)


class _Factors:
    def __init__(self, a: Tensor, *, transposed: bool = False, square: bool = True) -> None:
        self.batch = batch = _Batch(a, square=square)
        self.both = batch.copy(a, transposed=transposed)
        self.pivots, self.steps = batch.new(min(a.shape[-2:]), dtype=torch.int32)
        self.info, flags = batch.new_info()
        if self.both.size:
            lu.factorise(self.both, self.steps, flags)

    def signed_diagonal(self) -> tuple[Tensor, Tensor, Tensor]:
        """Its product is the determinant. The factors and the pivots follow."""
        both = self.batch.result(self.both)
        stays = self.pivots == torch.arange(1, both.shape[-1] + 1, device=both.device)
        return torch.where(stays, 1, -1) * both.diagonal(0, -2, -1), both, self.pivots


@implements("linalg_lu_factor_ex")
def _lu_factor(a: Tensor, pivots: bool, checks: bool) -> tuple[Tensor, Tensor, Tensor]:
    require(pivots)
    found = _Factors(a, square=False)
    _check(found.info, "torch.linalg.lu_factor_ex", checks)
    return found.batch.result(found.both), found.pivots, found.info


def _given_pivots(batch: _Batch, both: Tensor, pivots: Tensor, op: str) -> Array:
    require(
        pivots.dtype == torch.int32 and pivots.shape == (*both.shape[:-2], min(both.shape[-2:]))
    )
    flag = device_errors.flag(arrays.device_of(both), device_errors.Fault.INDEX, op)
    is_valid = array((pivots >= 1) & (pivots <= both.shape[-2]))
    pointwise.apply_to(basic.require, [is_valid, flag], [], is_valid.dtype, is_valid.shape)
    return batch.vectors(pivots)


@implements("lu_unpack")
def _unpack(both: Tensor, pivots: Tensor, with_factors: bool, with_order: bool) -> Any:
    batch = _Batch(both, square=False)
    height, steps = both.shape[-2], min(both.shape[-2:])
    order, lower, upper = (both.new_empty(0) for _ in range(3))
    if with_order:
        swaps, rows = (
            _given_pivots(batch, both, pivots, "lu_unpack"),
            batch.identity(height, height),
        )
        lu.swap_rows(rows, swaps, (0, steps), backward=True)
        order, flat = batch.new(height, height)
        pointwise.copy(rows, flat)
    if with_factors:
        lower, upper = both[..., :steps].tril(), both[..., :steps, :].triu()
        lower.diagonal(0, -2, -1).fill_(1)
    return order, lower, upper


@implements("linalg_lu")
def _lu(a: Tensor, pivots: bool) -> Any:
    return _unpack(*_lu_factor(a, pivots, False)[:2], True, True)


@implements("linalg_lu_solve")
def _lu_solve(both: Tensor, pivots: Tensor, b: Tensor, left: bool, adjoint: bool) -> Tensor:
    batch, x = _solving(both, b, left=left)
    swaps = _given_pivots(batch, both, pivots, "lu_solve")
    lu.solve(batch.copy(both), swaps, x, transposed=adjoint == left)
    return batch.result(x, transposed=not left)


@functools.cache
def _cpu_transposes(name: str) -> bool:
    """Some versions factorise a contiguous matrix's transpose, and their gradients expect that."""
    a = torch.tensor([[2.0, 1.0], [0.0, 1.0]], device="cpu")
    results = internals.aten_op(name)(*[a] * (1 + ("solve" in name)))
    return bool(results[2 if "slogdet" in name else 1][1, 0])


def _factors_for(name: str, a: Tensor) -> tuple[_Factors, bool]:
    transposed = _cpu_transposes(name) and a.is_contiguous()
    return _Factors(a, transposed=transposed), transposed


@implements("_linalg_solve_ex")
def _solve(a: Tensor, b: Tensor, left: bool, checks: bool) -> tuple[Tensor, ...]:
    is_vector = b.dim() == 1 or (b.dim() == a.dim() - 1 and b.shape == a.shape[:-1])
    require(left or not is_vector)
    batch, x = _solving(a, b[..., None] if is_vector else b, left=left)
    found, transposed = _factors_for("_linalg_solve_ex", a)
    _check(found.info, "torch.linalg.solve_ex", checks)
    both, factors, steps = found.batch.result(found.both), found.both, found.steps
    if batch.shape != found.batch.shape:
        factors, steps = batch.copy(both), batch.vectors(found.pivots)
    lu.solve(factors, steps, x, transposed=transposed == left)
    out = batch.result(x, transposed=not left)
    return out.squeeze_(-1) if is_vector else out, both, found.pivots, found.info


@implements("linalg_inv_ex")
def _inverse(a: Tensor, checks: bool) -> tuple[Tensor, Tensor]:
    found = _Factors(a)
    _check(found.info, "linalg.inv_ex", checks)
    lu.solve(found.both, found.steps, x := found.batch.identity(a.shape[-1], a.shape[-1]))
    return found.batch.result(x), found.info


@implements("_linalg_det")
def _determinant(a: Tensor) -> tuple[Tensor, ...]:
    diagonal, *rest = _factors_for("_linalg_det", a)[0].signed_diagonal()
    return diagonal.prod(-1), *rest


@implements("_linalg_slogdet")
def _log_determinant(a: Tensor) -> tuple[Tensor, ...]:
    diagonal, *rest = _factors_for("_linalg_slogdet", a)[0].signed_diagonal()
    return diagonal.sign().prod(-1), diagonal.abs().log().sum(-1), *rest


def _reflections(a: Tensor) -> tuple[_Batch, Array, Tensor, Array]:
    batch = _Batch(a, square=False)
    stored, (taus, flat) = batch.copy(a), batch.new(min(a.shape[-2:]))
    qr.factorise(stored, flat)
    return batch, stored, taus, flat


@implements("geqrf")
def _compact_qr(a: Tensor) -> tuple[Tensor, Tensor]:
    batch, stored, taus, _ = _reflections(a)
    return batch.result(stored), taus


def _orthogonal(batch: _Batch, stored: Array, taus: Array, columns: int) -> Tensor:
    q = batch.identity(stored.shape[1], columns)
    qr.multiply(stored, taus, q, transposed=False, is_identity=True)
    return batch.result(q)


@implements("linalg_qr")
def _qr(a: Tensor, mode: str) -> tuple[Tensor, Tensor]:
    require(mode in ("reduced", "complete", "r"))
    batch, stored, _, taus = _reflections(a)
    rows = a.shape[-2] if mode == "complete" else min(a.shape[-2:])
    q = a.new_empty(0) if mode == "r" else _orthogonal(batch, stored, taus, rows)
    return q, batch.result(views.sliced(stored, 1, 0, rows), triangle=1)


def _given_reflections(
    stored: Tensor, taus: Tensor, *others: Tensor
) -> tuple[_Batch, Array, Array]:
    batch = _Batch(stored, *others, square=False)
    shapes: Sequence[Any] = [taus.shape[:-1], *(x.shape[:-2] for x in (stored, *others))]
    require(taus.dim() and taus.dtype == stored.dtype and all(x == batch.shape for x in shapes))
    require(taus.shape[-1] <= min(stored.shape[-2:]))
    return batch, batch.copy(stored), batch.vectors(taus)


@implements("linalg_householder_product")
def _householder_product(stored: Tensor, taus: Tensor) -> Tensor:
    given = _given_reflections(stored, taus)
    require(stored.shape[-2] >= stored.shape[-1])
    return _orthogonal(*given, stored.shape[-1])


@implements("ormqr")
def _times_q(stored: Tensor, taus: Tensor, c: Tensor, left: bool, transposed: bool) -> Tensor:
    batch, vectors, factors = _given_reflections(stored, taus, c)
    require(stored.shape[-2] == c.shape[-2 if left else -1])
    x = batch.copy(c, transposed=not left)
    qr.multiply(vectors, factors, x, transposed=transposed == left)
    return batch.result(x, transposed=not left)
