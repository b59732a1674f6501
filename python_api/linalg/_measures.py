"""Determinants, ranks, condition numbers and covariances."""

from dygrad._binding.api import api
from dygrad._binding.numbers import real
from dygrad._binding.operands import floating, in_dtype
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import linalg as ops, reduction
from dygrad.kernels.ops._axes import along, widen
from dygrad.kernels.ops._matrices import (
    adjoint,
    as_column,
    as_matrix,
    diagonal_numbers,
    diagonal_of,
    epsilon_of,
    mirrored_lower,
    singular_values,
)
from dygrad.kernels.ops.checks import any_of
from dygrad.kernels.ops.complex import real_dtype, real_part
from dygrad.kernels.ops.copy import concat, full
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import clip, maximum, sqrt
from dygrad.kernels.ops.view import reshape
from dygrad.linalg._operands import matrices, narrowed, without_autocast
from dygrad.tensor._norms import matrix_norm

__all__ = ["cond", "corrcoef", "cov", "det", "matrix_rank", "slogdet"]


@api
def det(x: Tensor, name: str | None = None) -> Tensor:
    """The determinant. Its derivatives are right at singular matrices too."""
    x, dtype = matrices("det", x, square=True)
    return narrowed(ops.det(x), dtype)


@api(method=True)
def slogdet(x: Tensor, name: str | None = None) -> Tensor:
    """The determinant's sign and the logarithm of its magnitude, stacked on a new first axis."""
    x, dtype = matrices("slogdet", x, square=True)
    return narrowed(concat(*[part[None] for part in ops.slogdet(x)], 0), dtype)


def _tolerance(value: Tensor | float, arg: str) -> Tensor | float:
    return as_column(value) if isinstance(value, Tensor) else real(value, "matrix_rank", arg)


@api(owns_errors=True)
def matrix_rank(
    x: Tensor,
    tol: Tensor | float | None = None,
    hermitian: bool = False,
    atol: Tensor | float | None = None,
    rtol: Tensor | float | None = None,
    name: str | None = None,
) -> Tensor:
    """How many singular values exceed both `atol` (or `tol`) and `rtol` times the largest.

    With no positive `atol`, `rtol` defaults to the longer side times the precision.
    """
    x = matrices("matrix_rank", x, square=hermitian)[0].detach()
    if tol is not None and (atol is not None or rtol is not None):
        raise InvalidArgumentError("matrix_rank: give either tol, or atol and rtol.")
    s = ops.svdvals(mirrored_lower(x) if hermitian else x)
    if any_of(s != s):
        raise InvalidArgumentError("matrix_rank: x must be finite, but it holds a NaN or an infinity.")
    largest = along(s, -1, 0, 1)
    if tol is not None:
        return reduction.sum(s > _tolerance(tol, "tol"), -1, False)
    floor = full((1,), 0, s.dtype, s._device) + _tolerance(0.0 if atol is None else atol, "atol")
    if rtol is None:
        relative = where(floor > 0, 0, largest * (epsilon_of(x.dtype) * max(x._shape[-2:])))
    else:
        relative = largest * _tolerance(rtol, "rtol")
    return reduction.sum(s > maximum(floor, relative), -1, False)


@api(method=True, owns_errors=True)
def cond(x: Tensor, p: float | str | None = None, name: str | None = None) -> Tensor:
    """The condition number in a `matrix_norm`, by default p=2. It is infinite for a singular matrix."""
    x, dtype = matrices("cond", x, square=p not in (None, 2, -2))
    if 0 in x._shape[-2:]:
        raise InvalidArgumentError(f"cond: the matrices must not be empty, but x is {x.shape}.")
    if p in (None, 2, -2):
        s = singular_values(x)
        ratio = where(s[..., 0] == 0, 1, s[..., 0]) / s[..., -1]
        return narrowed(1 / ratio if p == -2 else ratio, dtype)
    assert p is not None
    is_singular = ops.slogdet(x.detach())[0] == 0
    inverse = ops.inverse(where(as_matrix(is_singular), diagonal_numbers(x) == 0, x))
    return narrowed(where(is_singular, float("inf"), matrix_norm(x, p) * matrix_norm(inverse, p)), dtype)


def _weights(given: Tensor | None, arg: str, x: Tensor) -> Tensor:
    if given is None:
        return full(x._shape[-1:], 1, real_dtype(x.dtype), x._device)
    if require_tensor(given, "cov", arg)._shape != x._shape[-1:]:
        raise InvalidArgumentError(f"cov: {arg} needs {x._shape[-1]} weights, but it is {given.shape}.")
    if any_of((given < 0) | (given % 1 != 0) if arg == "fweights" else given < 0):
        raise InvalidArgumentError(f"cov: {arg} must not be negative, and frequencies must be whole.")
    return in_dtype(given, real_dtype(x.dtype))


@api(method=True, owns_errors=True)
@without_autocast
def cov(
    x: Tensor,
    rowvar: bool = True,
    ddof: bool = True,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The covariances of the rows of x, or without `rowvar` of its columns. `ddof` makes them unbiased.

    `fweights` says how often each observation occurred, and `aweights` how much it counts.
    """
    x = floating(x, "cov")
    if x.ndim not in (1, 2):
        raise InvalidArgumentError(f"cov: x must be a vector or a matrix, but it is {x.shape}.")
    rows = widen(x[None] if x.ndim == 1 else x if rowvar else x.T)
    importance = _weights(aweights, "aweights", rows)
    weights = _weights(fweights, "fweights", rows) * importance
    total = reduction.sum(weights, None, False)
    centred = rows - reduction.sum(rows * weights, 1, True) / total
    divisor = total - reduction.sum(weights * importance, None, False) / total if ddof else total
    result = narrowed((centred * weights) @ adjoint(centred) / maximum(divisor, 0), x.dtype)
    return reshape(result, ()) if result._numel == 1 else result


@api(method=True, owns_errors=True)
def corrcoef(x: Tensor, rowvar: bool = True, name: str | None = None) -> Tensor:
    """Pearson's correlations of the rows of x, or without `rowvar` of its columns."""
    x = floating(x, "corrcoef")
    covariances = cov(widen(x), rowvar)
    if covariances.ndim == 0:
        return narrowed(covariances / covariances, x.dtype)
    deviations = sqrt(real_part(diagonal_of(covariances)))
    result = covariances / deviations / as_column(deviations)
    return result if x.dtype.is_complex else narrowed(clip(result, -1, 1), x.dtype)
