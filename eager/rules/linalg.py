"""Gradients of the factorisations and solvers, for real and complex matrices.

`cholesky` and `eigh` take a Hermitian matrix, so their gradient is Hermitian too.
"""

import math

from dygrad.eager.rule import joint_rule, rule
from dygrad.kernels.core.dtype import complex128, float64, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import linalg as ops
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops._matrices import (
    adjoint,
    as_column,
    as_matrix,
    as_row,
    diagonal_numbers,
    diagonal_of,
    solve_triangular,
    transposed,
)
from dygrad.kernels.ops.complex import conj, imaginary_part, real_part
from dygrad.kernels.ops.copy import cast, concat, full, zeros_like
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape

Gradients = tuple[Tensor | None, ...]

# A second derivative of det loses as many digits as the condition number has, if taken through the inverse.
_SAFE_CONDITION = 1e7


def _any(mask: Tensor) -> bool:
    return bool(reduction.sum(mask, None, False))


def _or_zeros(g: Tensor | None, like: Tensor) -> Tensor:
    return zeros_like(like) if g is None else g


def _over(x: Tensor, divisor: Tensor) -> Tensor:
    """x / divisor, and the zero subgradient where two eigenvalues or singular values coincide."""
    vanishes = divisor == 0
    return where(vanishes, 0, x / where(vanishes, 1, divisor))


def _leading(op: str, g: Tensor | None, axis: int, count: int) -> Tensor | None:
    """The gradient of the vectors that a matrix determines. Those that only complete a basis have none."""
    if g is None or g._shape[axis] == count:
        return g
    if _any(along(g, axis, count) != 0):
        raise InvalidArgumentError(
            f"{op}: the vectors beyond the first {count} are not unique, so they have no gradient. Use the "
            "reduced factorisation."
        )
    return along(g, axis, 0, count)


def _solve_grad(g: Tensor, needs: tuple[bool, bool], x: Tensor, out: Tensor) -> Gradients:
    for_y = ops.solve(adjoint(x), g)
    return -for_y @ adjoint(out) if needs[0] else None, for_y


def _pinv_grad(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    """Among matrices of the same rank. Unlike a path through the SVD, it allows equal singular values."""
    if x._shape[-2] > x._shape[-1]:  # so that the square products are the small ones
        return adjoint(_pinv_grad(adjoint(g), adjoint(x), adjoint(out)))
    g_h, out_h = adjoint(g), adjoint(out)
    left, right = g_h @ out, (out_h @ out) @ g_h
    return (left - (x @ out) @ left - adjoint(left)) @ out_h + right - (right @ out) @ x


def _cofactors_by_svd(x: Tensor) -> Tensor:
    u, s, vh = ops.svd(x, False)
    others = reduction.prod(where(diagonal_numbers(x) == 0, 1, as_row(s)), -1, False)
    return as_matrix(ops.det(u) * ops.det(vh)) * conj((u * as_row(others)) @ vh)


def _cofactors_by_minors(x: Tensor) -> Tensor:
    """Slow, but a polynomial in x, so that derivatives of every order are right at a singular matrix."""
    size, rank = x._shape[-1], x.ndim
    left_out, kept = as_column(arange(size, int64, x._device)), arange(size - 1, int64, x._device)
    others = kept + cast(kept >= left_out, int64)
    positions = reshape(others * size, (size, 1, size - 1, 1)) + reshape(others, (1, size, 1, size - 1))
    minors = ops.det(take(reshape(x, (*x._shape[:-2], size * size)), positions, rank - 2))
    return where(diagonal_numbers(x) % 2 == 0, minors, -minors)


def _cofactors(x: Tensor) -> Tensor:
    if x._shape[-1] <= 1:
        return full(x._shape, 1, x.dtype, x._device)
    determinant = ops.det(x)
    if not x.stop_gradient:
        s = ops.svdvals(x.detach())
        if _any(along(s, -1, -1) * _SAFE_CONDITION <= along(s, -1, 0, 1)):
            return _cofactors_by_minors(x)
    elif _any(abs(determinant) < 1e-280):
        return _cofactors_by_svd(x)
    return as_matrix(determinant) * transposed(ops.inverse(x))


def _det_grad(g: Tensor, x: Tensor) -> Tensor:
    return as_matrix(g) * conj(_cofactors(cast(x, complex128 if x.dtype.is_complex else float64)))


def _slogdet_grad(g: Gradients, x: Tensor, sign: Tensor, log_size: Tensor) -> Tensor:
    weight = _or_zeros(g[1], log_size)
    if g[0] is not None and x.dtype.is_complex:
        weight = weight + 1j * imaginary_part(g[0] * conj(sign))
    # A singular matrix has no gradient, unless its result is not used. It must not spoil the others.
    is_singular = as_matrix(log_size == -math.inf)
    result = as_matrix(weight) * adjoint(ops.inverse(where(is_singular, diagonal_numbers(x) == 0, x)))
    return where(is_singular & as_matrix(weight != 0), math.nan, result)


def _cholesky_grad(g: Tensor, out: Tensor) -> Tensor:
    upper, numbers = adjoint(out), diagonal_numbers(out)
    inner = upper @ where(numbers <= 0, g, 0)
    inner = where(numbers < 0, inner, where(numbers == 0, 0.5 * inner, 0))
    half_solved = solve_triangular(upper, 0.5 * (inner + adjoint(inner)), upper=True)
    return solve_triangular(upper, adjoint(half_solved), upper=True)


def _tall_qr_grad(for_q: Tensor, for_r: Tensor, q: Tensor, r: Tensor) -> Tensor:
    numbers = diagonal_numbers(r)
    inner = r @ adjoint(where(numbers >= 0, for_r, 0)) - adjoint(for_q) @ q
    mirrored = where(numbers < 0, inner, where(numbers > 0, adjoint(inner), real_part(inner)))
    return adjoint(solve_triangular(r, adjoint(for_q + q @ mirrored), upper=True))


def _qr_grad(g: Gradients, x: Tensor, q: Tensor, r: Tensor) -> Tensor:
    rows, columns = x._shape[-2:]
    size = min(rows, columns)
    for_r = along(_or_zeros(g[1], r), -2, 0, size)
    q, r = along(q, -1, 0, size), along(r, -2, 0, size)
    for_q = _or_zeros(_leading("qr", g[0], -1, size), q)
    if rows >= columns:
        return _tall_qr_grad(for_q, for_r, q, r)
    # Q comes from the leading square alone, and the rest of R is its adjoint times the rest of x.
    for_rest = along(for_r, -1, size)
    for_q = for_q + along(x, -1, size) @ adjoint(for_rest)
    return concat(_tall_qr_grad(for_q, along(for_r, -1, 0, size), q, along(r, -1, 0, size)), q @ for_rest, -1)


def _svd_grad(g: Gradients, u: Tensor, s: Tensor, vh: Tensor) -> Tensor:
    size = s._shape[-1]
    u, vh = along(u, -1, 0, size), along(vh, -2, 0, size)
    for_u, for_s, for_vh = (
        _leading("svd", g[0], -1, size),
        _or_zeros(g[1], s),
        _leading("svd", g[2], -2, size),
    )
    if for_u is None and for_vh is None:
        return (u * as_row(for_s)) @ vh
    for_u, for_vh = _or_zeros(for_u, u), _or_zeros(for_vh, vh)
    left, right = adjoint(u) @ for_u, vh @ adjoint(for_vh)
    turn_left, turn_right = left - adjoint(left), right - adjoint(right)
    # Split so that only the first term, which a function such as u @ vh lacks, divides by a gap.
    inner = 0.5 * (
        _over(turn_left + turn_right, as_row(s) - as_column(s))
        + _over(turn_left - turn_right, as_row(s) + as_column(s))
    )
    result = (u @ inner + u * as_row(for_s)) @ vh
    if u._shape[-2] > size:
        result = result + _over(for_u - u @ left, as_row(s)) @ vh
    if vh._shape[-1] > size:
        result = result + u @ _over(for_vh - adjoint(right) @ vh, as_column(s))
    return result


def _svdvals_grad(g: Tensor, x: Tensor) -> Tensor:
    return _svd_grad((None, g, None), *ops.svd(x, False))


def _eigh_grad(g: Gradients, values: Tensor, vectors: Tensor) -> Tensor:
    result = vectors * as_row(_or_zeros(g[0], values))
    if g[1] is not None:
        inner = adjoint(vectors) @ g[1]
        result = result + vectors @ _over(0.5 * (inner - adjoint(inner)), as_row(values) - as_column(values))
    return result @ adjoint(vectors)


def _eig_grad(g: Gradients, values: Tensor, vectors: Tensor) -> Tensor:
    duals = adjoint(vectors)
    result = as_column(_or_zeros(g[0], values)) * duals
    if g[1] is not None:
        inner = duals @ g[1]
        inner = inner - (duals @ vectors) * as_row(real_part(diagonal_of(inner)))  # each vector has length 1
        result = result + _over(inner, conj(as_row(values) - as_column(values))) @ duals
    return ops.solve(duals, result)


rule(ops.inverse, x=lambda g, out: -adjoint(out) @ g @ adjoint(out), complex=True)
joint_rule(ops.solve, _solve_grad, complex=True)
rule(ops.pinv, x=_pinv_grad, complex=True)
rule(ops.det, x=_det_grad, complex=True)
rule(ops.slogdet, x=_slogdet_grad, complex=True)
rule(ops.cholesky, x=_cholesky_grad, complex=True)
rule(ops.qr, x=_qr_grad, complex=True)
rule(ops.svd, x=_svd_grad, complex=True)
rule(ops.svdvals, x=_svdvals_grad, complex=True)
rule(ops.eigh, x=_eigh_grad, complex=True)
rule(ops.eigvalsh, x=lambda g, x: _eigh_grad((g, None), *ops.eigh(x)), complex=True)
rule(ops.eig, x=_eig_grad, complex=True)
