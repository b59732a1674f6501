"""Gradients of the factorisations and solvers, for real and complex matrices.

`cholesky` and `eigh` take a Hermitian matrix, so their gradient is Hermitian too.
"""

import cmath
import math

from dygrad.eager.rule import joint_rule, rule
from dygrad.eager.rules import _spectra as spectra
from dygrad.eager.rules._spectra import column_norms, differences, largest, over_gaps
from dygrad.kernels.core.dtype import complex128, float64, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import linalg as ops, reduction
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops._matrices import (
    adjoint,
    as_column,
    as_matrix,
    as_row,
    diagonal_numbers,
    diagonal_of,
    in_triangle,
    mirrored_lower,
    transposed,
)
from dygrad.kernels.ops.checks import any_of
from dygrad.kernels.ops.complex import conj, imaginary_part, real_part
from dygrad.kernels.ops.copy import cast, concat, full, zeros_like
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.scan import cumsum

Gradients = tuple[Tensor | None, ...]

# A second derivative of det loses as many digits as the condition number has, if taken through the inverse.
_SAFE_CONDITION = 1e4
# Roots of unity, in fours that cancel exactly.
_CIRCLE = [start * turn for start in (1, cmath.sqrt(1j)) for turn in (1, -1, 1j, -1j)]


def _or_zeros(g: Tensor | None, like: Tensor) -> Tensor:
    return zeros_like(like) if g is None else g


def _leading(op: str, g: Tensor | None, axis: int, count: int) -> Tensor | None:
    """The gradient of the vectors that a matrix determines. Those that only complete a basis have none."""
    if g is None or g._shape[axis] == count:
        return g
    if any_of(along(g, axis, count) != 0):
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


def _cofactors_by_averaging(x: Tensor) -> Tensor:
    """In a form whose derivatives are right at a singular matrix.

    Moving k singular values by t changes the cofactors by a polynomial in t of degree k. Its mean over a
    circle is its value at 0, and on that circle the matrix is well conditioned.
    """
    u, s, vh = ops.svd(x.detach(), False)
    top = where(along(s, -1, 0, 1) == 0, 0.5, along(s, -1, 0, 1))  # so a zero matrix gets the unit circle
    noise, size = 1e-14 * top, s._shape[-1]
    # The radius is the least value that a second derivative depends on. With more zeros than the points can
    # cancel, all derivatives below that order are zero, and so nearly is what a tiny circle adds.
    is_nonzero = (s > noise) & (arange(size, int64, x._device) < size - 2)
    radius = reduction.min(where(is_nonzero, s, top), -1, True)
    zeros = reduction.sum(s <= noise, -1, True)
    radius = where(zeros < len(_CIRCLE), radius, noise)
    points = _CIRCLE if any_of((zeros >= 4) & (zeros < len(_CIRCLE))) else _CIRCLE[:4]
    lift = (u * as_row(where(s < radius, 2 * radius, 0))) @ vh
    terms = [as_matrix(ops.det(at)) * ops.inverse(at) for at in (x + lift * point for point in points)]
    total = transposed(sum(terms[1:], terms[0]))
    return (total if x.dtype.is_complex else real_part(total)) / len(points)


def _cofactors(x: Tensor) -> Tensor:
    if x._shape[-1] <= 1:
        return full(x._shape, 1, x.dtype, x._device)
    determinant = ops.det(x)
    if not x.stop_gradient:
        s = ops.svdvals(x.detach())
        if any_of(along(s, -1, -1) * _SAFE_CONDITION <= along(s, -1, 0, 1)):
            return _cofactors_by_averaging(x)
    elif any_of(abs(determinant) < 1e-280):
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
    upper = adjoint(out)
    inner = mirrored_lower(upper @ where(in_triangle(out, upper=False), 0.5 * g, 0))
    return ops.triangular_solve(upper, adjoint(ops.triangular_solve(upper, inner, True, False)), True, False)


def _tall_qr_grad(for_q: Tensor, for_r: Tensor, q: Tensor, r: Tensor) -> Tensor:
    if not r._numel:
        return zeros_like(q)
    mirrored = mirrored_lower(r @ adjoint(where(in_triangle(r, upper=True), for_r, 0)) - adjoint(for_q) @ q)
    is_dependent = spectra.dependent_columns(r)
    if any_of(is_dependent):
        is_arbitrary = cumsum(cast(is_dependent, int64), r.ndim - 1) > 0
        if any_of(is_arbitrary & (column_norms(for_q) + column_norms(for_r) != 0)):
            raise InvalidArgumentError(
                "qr: a column of x depends on those before it, to rounding, so from there on Q and R are "
                "not unique and have no gradient. Leave out such columns, or use svd, pinv or lstsq."
            )
        r = where(is_dependent & (diagonal_numbers(r) == 0), 1, r)
    return adjoint(ops.triangular_solve(r, adjoint(for_q + q @ mirrored), True, False))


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


def _needs_more_than_vectors(for_values: Tensor | None, *for_vectors: Tensor | None) -> bool:
    """Whether the gradient, as a function of x, mixes the vectors with the values."""
    return any(g is not None for g in for_vectors) or not (for_values is None or for_values.stop_gradient)


def _svd_grad(g: Gradients, u: Tensor, s: Tensor, vh: Tensor) -> Tensor:
    size = s._shape[-1]
    u, vh = along(u, -1, 0, size), along(vh, -2, 0, size)
    for_u, for_s, for_vh = _leading("svd", g[0], -1, size), g[1], _leading("svd", g[2], -2, size)
    if not s._numel:
        return u @ vh
    is_tall, is_wide = u._shape[-2] > size, vh._shape[-1] > size
    if not u.stop_gradient and _needs_more_than_vectors(for_s, for_u, for_vh):
        has_loose_zeros = (is_tall or is_wide or u.dtype.is_complex) and any_of(
            spectra.vanishes(as_row(s), s)
        )
        if has_loose_zeros or any_of(spectra.ties(s)):
            u = spectra.differentiable_once("svd", u)
    result = u * as_row(_or_zeros(for_s, s))
    if for_u is None and for_vh is None:
        return result @ vh
    for_u, for_v = _or_zeros(for_u, u), adjoint(_or_zeros(for_vh, vh))
    left, right, norms = adjoint(u) @ for_u, vh @ for_v, column_norms(for_u) + column_norms(for_v)
    spectra.require_free_phase("svd", left + right, norms)
    turn_left, turn_right = left - adjoint(left), right - adjoint(right)
    coupling, sums = abs(left.detach()) + abs(right.detach()), as_row(s) + as_column(s)
    coupling = coupling + transposed(coupling)
    both_vanish = spectra.vanishes(sums, s) & ((diagonal_numbers(sums) != 0) | u.dtype.is_complex)
    # Split so that only the first term, which a function such as u @ vh lacks, divides by a difference.
    inner = over_gaps("svd", turn_left + turn_right, differences(s), spectra.ties(s), norms, coupling, for_s)
    inner = inner + over_gaps("svd", turn_left - turn_right, sums, both_vanish, norms, coupling, for_s)
    result = (result + u @ (0.5 * inner)) @ vh

    def over_values(outside: Tensor) -> Tensor:
        """For the part of a gradient that lies outside its vectors' span, where the values are zero."""
        is_zero = spectra.vanishes(as_row(s), s)
        return over_gaps("svd", outside, as_row(s), is_zero, norms, abs(outside.detach()), for_s, False)

    if is_tall:
        result = result + over_values(for_u - u @ left) @ vh
    if is_wide:
        result = result + u @ adjoint(over_values(for_v - adjoint(vh) @ right))
    return result


def _svdvals_grad(g: Tensor, x: Tensor) -> Tensor:
    return _svd_grad((None, g, None), *ops.svd(x, False))


def _guarded(op: str, g: Gradients, values: Tensor, vectors: Tensor) -> Tensor:
    if not vectors.stop_gradient and _needs_more_than_vectors(*g) and any_of(spectra.ties(values)):
        return spectra.differentiable_once(op, vectors)
    return vectors


def _eigh_grad(g: Gradients, values: Tensor, vectors: Tensor) -> Tensor:
    if not values._numel:
        return zeros_like(vectors)
    vectors = _guarded("eigh", g, values, vectors)
    result = vectors * as_row(_or_zeros(g[0], values))
    if g[1] is not None:
        inner, norms = adjoint(vectors) @ g[1], column_norms(g[1])
        spectra.require_free_phase("eigh", inner, norms)
        turn, coupling = 0.5 * (inner - adjoint(inner)), abs(inner.detach())
        coupling, is_tied = coupling + transposed(coupling), spectra.ties(values)
        result = result + vectors @ over_gaps(
            "eigh", turn, differences(values), is_tied, norms, coupling, g[0]
        )
    return result @ adjoint(vectors)


def _eig_grad(g: Gradients, values: Tensor, vectors: Tensor) -> Tensor:
    if not values._numel:
        return zeros_like(vectors)
    is_used = sum(largest(part) for part in (as_row(_or_zeros(g[0], values)), _or_zeros(g[1], vectors))) != 0
    is_defective = spectra.is_defective(vectors)
    if any_of(is_defective & is_used):
        raise InvalidArgumentError(
            "eig: x has a repeated eigenvalue without a full set of eigenvectors, so the gradient cannot be "
            "computed. Use a function that needs no eigenvalues, such as trace, det or matrix_power."
        )
    vectors = where(is_defective, diagonal_numbers(vectors) == 0, _guarded("eig", g, values, vectors))
    duals = adjoint(vectors)
    result = as_column(_or_zeros(g[0], values)) * duals
    if g[1] is not None:
        inner, norms = duals @ g[1], column_norms(g[1])
        spectra.require_free_phase("eig", inner, norms)
        inner = inner - (duals @ vectors) * as_row(real_part(diagonal_of(inner)))  # each vector has length 1
        # In V f(w) V^-1, the two numbers have cancelled before they arrive. So any use counts as a coupling.
        use = norms + as_row(abs(_or_zeros(g[0], values).detach())) * largest(as_row(values))
        conditions = column_norms(ops.inverse(duals.detach()))
        scale = largest(norms) * conditions
        gaps, is_tied = conj(differences(values)), spectra.ties(values, conditions * transposed(conditions))
        result = result + over_gaps("eig", inner, gaps, is_tied, scale, use + transposed(use), g[0]) @ duals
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
