"""Inverses and linear systems. A singular matrix is an error, except to `pinv` and `lstsq`."""

from dygrad._binding.api import api
from dygrad._binding.numbers import choice, real
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import float64, int32, int64, promote
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import linalg as ops, reduction
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops._matrices import (
    adjoint,
    as_column,
    diagonal_of,
    epsilon_of,
    mirrored_lower,
    transposed,
)
from dygrad.kernels.ops.checks import any_of
from dygrad.kernels.ops.complex import conj, real_dtype, real_part
from dygrad.kernels.ops.copy import cast, contiguous, full
from dygrad.kernels.ops.logic import where
from dygrad.linalg._operands import (
    identity_like,
    matrices,
    narrowed,
    system,
    without_autocast,
)
from dygrad.tensor._norms import matrix_norm

__all__ = [
    "cholesky_inverse",
    "cholesky_solve",
    "inv",
    "inverse",
    "lstsq",
    "pinv",
    "solve",
    "triangular_solve",
]


@api(method=True)
def inverse(x: Tensor, name: str | None = None) -> Tensor:
    """The inverse of each matrix."""
    x, dtype = matrices("inverse", x, square=True)
    return narrowed(ops.inverse(x), dtype)


inv = inverse


@api(method=True, owns_errors=True)
def solve(x: Tensor, y: Tensor, left: bool = True, name: str | None = None) -> Tensor:
    """The solution of x @ out = y, or without `left` of out @ x = y.

    y holds vectors if it has one axis, or the shape of x without its last.
    """
    x, y, dtype = system("solve", x, y)
    ops.matrix_sizes("solve", x, square=True)
    x = x if left else transposed(x)
    if y.ndim <= 1 or y._shape == x._shape[:-1]:
        return narrowed(ops.solve(x, as_column(y))[..., 0], dtype)
    return narrowed(ops.solve(x, y) if left else contiguous(transposed(ops.solve(x, transposed(y)))), dtype)


def _check_rows(op: str, x: Tensor, y: Tensor) -> None:
    _, size, _ = ops.matrix_sizes(op, x, square=True)
    if y.ndim < 2 or y._shape[-2] != size:
        raise InvalidArgumentError(f"{op}: the right-hand side must have {size} rows, but it is {y.shape}.")


@api(owns_errors=True)
def triangular_solve(
    x: Tensor,
    y: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
    name: str | None = None,
) -> Tensor:
    """The solution of T @ out = y, where T is a triangle of x. `unitriangular` puts ones on its diagonal."""
    x, y, dtype = system("triangular_solve", x, y)
    _check_rows("triangular_solve", x, y)
    x, upper = transposed(x) if transpose else x, bool(upper) != bool(transpose)
    return narrowed(ops.triangular_solve(x, y, upper, bool(unitriangular)), dtype)


def _solve_by_factor(op: str, factor: Tensor, y: Tensor, upper: bool) -> Tensor:
    _check_rows(op, factor, y)
    lower = adjoint(factor) if upper else factor
    return ops.triangular_solve(adjoint(lower), ops.triangular_solve(lower, y, False, False), True, False)


@api(method=True, owns_errors=True)
def cholesky_solve(x: Tensor, y: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """The solution of A @ out = x, where y is the Cholesky factor of A."""
    x, y, dtype = system("cholesky_solve", x, y)
    return narrowed(_solve_by_factor("cholesky_solve", y, x, upper), dtype)


@api(method=True, owns_errors=True)
def cholesky_inverse(x: Tensor, upper: bool = False, name: str | None = None) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is x."""
    x, dtype = matrices("cholesky_inverse", x, square=True)
    return narrowed(_solve_by_factor("cholesky_inverse", x, identity_like(x), upper), dtype)


def _full_rank_inverse(x: Tensor, rcond: float) -> Tensor | None:
    """The pseudo-inverse by QR, several times as fast as by SVD, if surely no singular value is cut off."""
    if not x._numel or not x._device.real.is_host or current_tracer() is not None:
        return None
    is_wide = x._shape[-2] < x._shape[-1]
    q, r = ops.qr(in_dtype(adjoint(x) if is_wide else x, promote(x.dtype, float64)), False)
    if any_of(diagonal_of(r.detach()) == 0):
        return None
    result = ops.triangular_solve(r, adjoint(q), True, False)
    bound = matrix_norm(r.detach()) * matrix_norm(result.detach())  # on the condition number
    if any_of(~(bound < 0.5 / max(rcond, 1e-10))):
        return None
    return cast(adjoint(result) if is_wide else result, x.dtype)


def _pseudo_inverse(x: Tensor, rcond: float) -> Tensor:
    noise = epsilon_of(x.dtype) * max(x._shape[-2:])
    if not x.stop_gradient and rcond > noise:
        # The op's rule holds where only noise is cut off. Beyond that, the rest is projected out first.
        # A projection, unlike a sum over singular values, has a gradient where the kept ones are equal.
        _, s, vh = ops.svd(x, False)
        is_cut = s <= rcond * along(s, -1, 0, 1)
        if any_of(is_cut & (s > noise * along(s, -1, 0, 1))):
            kept = where(as_column(is_cut), 0, vh)
            x = x @ adjoint(kept) @ kept
    return ops.pinv(x, rcond)


@api(method=True, owns_errors=True)
@without_autocast
def pinv(x: Tensor, rcond: float = 1e-15, hermitian: bool = False, name: str | None = None) -> Tensor:
    """The Moore-Penrose inverse. Singular values up to `rcond` times the largest count as zero.

    With `hermitian`, only the lower triangle is read.
    """
    x, dtype = matrices("pinv", x, square=hermitian)
    x, cutoff = mirrored_lower(x) if hermitian else x, real(rcond, "pinv", "rcond", 0)
    result = _full_rank_inverse(x, cutoff)
    return narrowed(_pseudo_inverse(x, cutoff) if result is None else result, dtype)


@api(method=True, owns_errors=True)
@without_autocast
def lstsq(
    x: Tensor, y: Tensor, rcond: float | None = None, driver: str | None = None, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest least-squares solution of x @ out = y, its squared residuals, the rank, singular values.

    The driver only decides which results are left empty: the residuals and singular values under "gelsy",
    the default; the rank and singular values under "gels". Residuals also need a tall x of full rank.
    """
    x, y, dtype = system("lstsq", x, y)
    driver = choice(driver or "gelsy", "lstsq", "driver", "gels", "gelsy", "gelsd", "gelss")
    _, rows, columns = ops.matrix_sizes("lstsq", x)
    if y.ndim < 2 or y._shape[-2] != rows:
        raise InvalidArgumentError(
            f"lstsq: y must have as many rows as x, but x is {x.shape} and y is {y.shape}."
        )
    cutoff = epsilon_of(x.dtype) * max(rows, columns) if rcond is None else real(rcond, "lstsq", "rcond", 0)
    residuals = s = nothing = full((0,), 0, real_dtype(x.dtype), x._device)
    pseudo_inverse = _full_rank_inverse(x, cutoff)
    if pseudo_inverse is None or driver in ("gelsd", "gelss"):
        s = ops.svdvals(x)
    if pseudo_inverse is None:
        pseudo_inverse = _pseudo_inverse(x, cutoff)
        rank = cast(reduction.sum(s > cutoff * along(s, -1, 0, 1), -1, False), int32)
    else:
        rank = full(x._shape[:-2], min(rows, columns), int32, x._device)
    solution = pseudo_inverse @ y
    if driver != "gelsy" and rows > columns and not any_of(rank != columns):
        errors = x @ solution - y
        residuals = reduction.sum(real_part(errors * conj(errors)), -2, False)
    return (
        narrowed(solution, dtype),
        narrowed(residuals, dtype),
        cast(nothing, int64) if driver == "gels" else rank,
        narrowed(s if driver in ("gelsd", "gelss") else nothing, dtype),
    )
