"""The terms of `eigh`, `eig` and `svd` gradients that divide by a gap between two values.

Where the gap is zero to rounding, such a term is 0 / 0. It is zero if the loss does not tell the two vectors
apart and does not mix them with their values. For a matrix function such as V f(w) V^T, its limit needs
the slope of f, which the incoming gradients do not hold. So that raises.
"""

from typing import NoReturn

from dygrad.eager.hooks.tensor import register_hook
from dygrad.kernels.core.dtype import float32
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._matrices import (
    as_column,
    as_matrix,
    as_row,
    diagonal_numbers,
    diagonal_of,
    epsilon_of,
)
from dygrad.kernels.ops.checks import any_of
from dygrad.kernels.ops.complex import imaginary_part, real_dtype
from dygrad.kernels.ops.copy import clone
from dygrad.kernels.ops.linalg import svdvals
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.norm import euclidean_norm


def column_norms(x: Tensor) -> Tensor:
    """As a row, with no history."""
    return euclidean_norm(abs(x.detach()) if x.dtype.is_complex else x.detach(), (x.ndim - 2,), True)


def largest(x: Tensor) -> Tensor:
    """The largest magnitude in each matrix, with no history."""
    return reduction.max(abs(x.detach()), (x.ndim - 2, x.ndim - 1), True)


def differences(values: Tensor) -> Tensor:
    return as_row(values) - as_column(values)


def vanishes(gaps: Tensor, values: Tensor) -> Tensor:
    """Which gaps are zero to rounding. float32 is factorised in float64, so it needs less of a margin."""
    roundings = 32 if real_dtype(values.dtype) is float32 else 1024
    return abs(gaps.detach()) <= roundings * epsilon_of(values.dtype) * largest(as_row(values))


def ties(values: Tensor, conditions: Tensor | int = 1) -> Tensor:
    """`conditions` says how much each pair magnifies rounding."""
    gaps = differences(values.detach()) / conditions
    return vanishes(gaps, values) & (diagonal_numbers(gaps) != 0)


def dependent_columns(r: Tensor) -> Tensor:
    """As a row: which columns of a square triangular factor depend on those before them, to rounding."""
    return abs(as_row(diagonal_of(r.detach()))) <= 8 * epsilon_of(r.dtype) * column_norms(r)


def is_defective(vectors: Tensor) -> Tensor:
    """Whether the eigenvectors of each matrix fail to span its space."""
    return as_matrix(svdvals(vectors.detach())[..., -1] < 100 * epsilon_of(vectors.dtype))


def _refuse(op: str, what: str) -> NoReturn:
    kind = "singular values that are equal, or zero," if op == "svd" else "eigenvalues that are equal"
    raise InvalidArgumentError(
        f"{op}: x has {kind} to rounding. Their vectors are not unique, so {what} cannot be computed. "
        "Use float64, or separate the values by adding a small diagonal of distinct numbers to x, or use a "
        "function that needs no vectors, such as matrix_exp, cholesky, pinv or solve."
    )


def differentiable_once(op: str, vectors: Tensor) -> Tensor:
    """The same vectors, for a gradient whose own derivative would need those of tied vectors."""
    guarded: Tensor = clone(vectors)
    register_hook(guarded, lambda _: _refuse(op, "a second derivative"))
    return guarded


def require_free_phase(op: str, inner: Tensor, norms: Tensor) -> None:
    """`inner` is the vectors' adjoint times their gradient, whose columns have `norms`."""
    if inner.dtype.is_complex:
        slopes = as_row(imaginary_part(diagonal_of(inner.detach())))
        if any_of(abs(slopes) > epsilon_of(inner.dtype) ** 0.25 * largest(norms)):
            raise InvalidArgumentError(
                f"{op}: the loss depends on the phases of complex vectors, which are arbitrary and have no "
                "gradient. Use a form in which they cancel, such as abs(v) or v @ v.conj().T."
            )


def over_gaps(
    op: str,
    top: Tensor,
    gaps: Tensor,
    is_tied: Tensor,
    norms: Tensor,
    coupling: Tensor,
    for_values: Tensor | None,
    is_paired: bool = True,
) -> Tensor:
    """top / gaps, with the limit where `is_tied`.

    `norms` is a row with the size of each vector's gradient, and `coupling` is the size of the two numbers
    whose difference is `top`. Unless `is_paired`, an element concerns only the vector of its column.
    """
    is_dropped = gaps == 0
    if any_of(is_tied):
        size, distance = abs(top.detach()), abs(gaps.detach())

        def of_both(row: Tensor) -> Tensor:
            return row + as_column(row[..., 0, :]) if is_paired else row

        scale = of_both(norms)
        slopes = norms * 0 if for_values is None else as_row(abs(for_values.detach()))
        is_zero = (size if for_values is None else coupling) <= epsilon_of(top.dtype) ** 0.75 * scale
        if for_values is not None:
            # Where f is 0, as log is at 1, the vectors get no gradient although the loss uses them.
            may_hide = (of_both(slopes) != 0) | (largest(norms) == 0)
            is_zero = is_zero & ~((distance == 0) & (scale == 0) & may_hide)
        # A tiny gap still serves if `top` shrinks with it, and its rounding is lost in the whole gradient.
        whole = largest(where(is_dropped | (is_tied & is_zero), 0, size / distance)) + largest(slopes)
        rounding = epsilon_of(top.dtype) * scale / top._shape[-2] ** 0.5
        is_smooth = (size < 0.01 * largest(coupling)) | (size < 100 * largest(slopes) * distance)
        is_resolved = is_smooth & (rounding < 0.01 * whole * distance)
        if any_of(is_tied & ~is_zero & ~is_resolved):
            _refuse(op, "the gradient of this loss")
        is_dropped = is_dropped | (is_tied & is_zero)
    return where(is_dropped, 0, top / where(is_dropped, 1, gaps))
