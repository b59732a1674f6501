"""Small steps of matrix algebra, for the linear algebra functions and their rules."""

from dygrad.kernels.core.dtype import DType, float32, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import flip
from dygrad.kernels.ops.complex import conj, real_dtype
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.linalg import solve
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.reduction import sum
from dygrad.kernels.ops.view import subscript, transpose


def epsilon_of(dtype: DType) -> float:
    return 2.0**-23 if real_dtype(dtype) is float32 else 2.0**-52


def transposed(x: Tensor) -> Tensor:
    return transpose(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def adjoint(x: Tensor) -> Tensor:
    return transposed(conj(x))


def as_row(x: Tensor) -> Tensor:
    return subscript(x, (..., None, slice(None)))


def as_column(x: Tensor) -> Tensor:
    return subscript(x, (..., None))


def as_matrix(x: Tensor) -> Tensor:
    """One number for each matrix, shaped to scale them."""
    return subscript(x, (..., None, None))


def diagonal_numbers(x: Tensor) -> Tensor:
    """For each element of a matrix like x's, its column minus its row."""
    rows, columns = (arange(size, int64, x._device) for size in x._shape[-2:])
    return columns - as_column(rows)


def diagonal_of(x: Tensor) -> Tensor:
    return sum(where(diagonal_numbers(x) == 0, x, 0), -1, False)


def solve_triangular(x: Tensor, y: Tensor, upper: bool) -> Tensor:
    """For a triangular x. LU finds no pivot to swap in an upper triangle, and so just substitutes."""
    return solve(x, y) if upper else flip(solve(flip(flip(x, -1), -2), flip(y, -2)), -2)
