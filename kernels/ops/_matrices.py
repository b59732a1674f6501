"""Small steps of matrix algebra, for the linear algebra functions and their rules."""

from dygrad.kernels.core.dtype import DType, float32, int64
from dygrad.kernels.core.state import is_grad_enabled
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.complex import conj, real_dtype, real_part
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.linalg import svd, svdvals
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.reduction import sum
from dygrad.kernels.ops.view import subscript, transpose


def epsilon_of(dtype: DType) -> float:
    return 2.0**-23 if real_dtype(dtype) is float32 else 2.0**-52


def transposed(x: Tensor) -> Tensor:
    return transpose(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def adjoint(x: Tensor) -> Tensor:
    return transposed(conj(x))


def singular_values(x: Tensor) -> Tensor:
    """Their gradient needs the vectors, and one factorisation is quicker than two."""
    return svd(x, False)[1] if not x.stop_gradient and is_grad_enabled() else svdvals(x)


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


def in_triangle(x: Tensor, upper: bool, strict: bool = False) -> Tensor:
    """Which elements of a matrix like x's lie in one triangle. With `strict`, the diagonal does not."""
    rows, columns = (arange(size, int64, x._device) for size in x._shape[-2:])
    later, earlier = (columns, as_column(rows)) if upper else (as_column(rows), columns)
    return later > earlier if strict else later >= earlier


def mirrored_lower(x: Tensor) -> Tensor:
    """The Hermitian matrices that have the lower triangles of x."""
    result = where(in_triangle(x, upper=False), x, adjoint(x))
    return where(diagonal_numbers(x) == 0, real_part(x), result) if x.dtype.is_complex else result
