"""Products of vectors and matrices."""

import numpy as np

from dygrad._binding.api import api, inplace
from dygrad._binding.operands import number
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, operators, require_tensor
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.dispatch.precision import WIDEST
from dygrad.kernels.dispatch.write import adopt
from dygrad.kernels.ops._axes import broadcasts_to
from dygrad.kernels.ops.matmul import matmul as _product
from dygrad.kernels.ops.view import reshape, subscript, transpose as permute_axes

__all__ = [
    "addmm",
    "addmm_",
    "baddbmm",
    "baddbmm_",
    "bmm",
    "dot",
    "matmul",
    "mm",
    "mv",
    "outer",
    "t_",
]


def _mismatch(op: str, expected: str, **tensors: Tensor) -> InvalidArgumentError:
    shapes = " and ".join(f"{name} is {tensor.shape}" for name, tensor in tensors.items())
    return InvalidArgumentError(f"{op}: {expected}, but {shapes}.")


def _with_vectors(op: str, x: Tensor, y: Tensor, transpose_x: bool, transpose_y: bool) -> Tensor:
    """A product in which a vector stands for one row of x or one column of y."""
    x_shape, y_shape = require_tensor(x, op, "x")._shape, require_tensor(y, op, "y")._shape
    if not x_shape or not y_shape:
        raise _mismatch(op, "x and y need at least 1 axis (use * to scale by a 0-d tensor)", x=x, y=y)
    is_row, is_column = len(x_shape) == 1, len(y_shape) == 1
    transpose_x, transpose_y = bool(transpose_x) and not is_row, bool(transpose_y) or is_column
    if x_shape[-2 if transpose_x else -1] != y_shape[-1 if transpose_y else -2]:
        raise _mismatch(op, "the columns of x must match the rows of y", x=x, y=y)
    x, y = subscript(x, (None,)) if is_row else x, subscript(y, (None,)) if is_column else y
    result = _product(x, y, None, transpose_x, transpose_y, 1.0, 0.0)
    *shape, rows, columns = result._shape
    return reshape(result, (*shape, *(() if is_row else (rows,)), *(() if is_column else (columns,))))


@api(method=True)
def matmul(
    x: Tensor, y: Tensor, transpose_x: bool = False, transpose_y: bool = False, name: str | None = None
) -> Tensor:
    """Multiply the matrices in the last two axes, as `x @ y` does. The axes before them broadcast.

    A vector counts as one row of `x` or one column of `y`, adds no axis to the result, and is never
    transposed.

    Args:
        x: A `[..., m, k]` tensor.
        y: A `[..., k, n]` tensor.
        transpose_x: Whether to swap the last two axes of `x` first.
        transpose_y: The same for `y`.
        name: Unused.

    Returns:
        A `[..., m, n]` tensor.

    Examples:
        >>> dygrad.matmul(dygrad.ones([5, 2, 3]), dygrad.ones([4, 3]), transpose_y=True).shape
        [5, 2, 4]
    """
    if isinstance(x, Tensor) and isinstance(y, Tensor) and x.ndim > 1 and y.ndim > 1:
        return _product(x, y, None, transpose_x, transpose_y, 1.0, 0.0)
    if isinstance(x, np.ndarray) and isinstance(y, Tensor):
        return matmul(from_numpy(x, None, y._device), y, transpose_x, transpose_y)
    if isinstance(x, Tensor) and isinstance(y, np.ndarray):
        return matmul(x, from_numpy(y, None, x._device), transpose_x, transpose_y)
    return _with_vectors("matmul", x, y, transpose_x, transpose_y)


operators.matmul = matmul


@api(method=True)
def mm(input: Tensor, mat2: Tensor, name: str | None = None) -> Tensor:
    """`matmul` with no transposes."""
    if require_tensor(input, "mm", "input").ndim > 1 and require_tensor(mat2, "mm", "mat2").ndim > 1:
        return _product(input, mat2, None, False, False, 1.0, 0.0)
    return _with_vectors("mm", input, mat2, False, False)


def _check_matrices(op: str, rank: int, x: Tensor, y: Tensor) -> None:
    x_shape, y_shape = require_tensor(x, op, "x")._shape, require_tensor(y, op, "y")._shape
    if len(x_shape) != rank or len(y_shape) != rank:
        raise _mismatch(op, f"x and y must have {rank} axes", x=x, y=y)
    if rank == 3 and x_shape[0] != y_shape[0]:
        raise _mismatch(op, "x and y must have the same batch size", x=x, y=y)
    if x_shape[-1] != y_shape[-2]:
        raise _mismatch(op, "the columns of x must match the rows of y", x=x, y=y)


@api(method=True)
def bmm(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """Multiply two batches of matrices, with no broadcasting.

    Args:
        x: A `[batch, m, k]` tensor.
        y: A `[batch, k, n]` tensor.
        name: Unused.

    Returns:
        A `[batch, m, n]` tensor.

    Examples:
        >>> dygrad.bmm(dygrad.ones([5, 2, 3]), dygrad.ones([5, 3, 4])).shape
        [5, 2, 4]
    """
    _check_matrices("bmm", 3, x, y)
    return _product(x, y, None, False, False, 1.0, 0.0)


@api(method=True, precision=WIDEST)
def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """The product of a matrix and a vector."""
    x_shape, vec_shape = require_tensor(x, "mv", "x")._shape, require_tensor(vec, "mv", "vec")._shape
    if len(x_shape) != 2 or vec_shape != x_shape[1:]:
        raise _mismatch("mv", "x must be a matrix, and vec a vector as long as its rows", x=x, vec=vec)
    return _with_vectors("mv", x, vec, False, False)


@api(method=True, precision=WIDEST)
def dot(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The dot product of two vectors, or of each pair of rows of two matrices."""
    shape = require_tensor(x, "dot", "x")._shape
    if require_tensor(y, "dot", "y")._shape != shape or len(shape) not in (1, 2):
        raise _mismatch("dot", "x and y must have the same shape, of 1 or 2 axes", x=x, y=y)
    as_row = (..., None, slice(None))
    return reshape(
        _product(subscript(x, as_row), subscript(y, as_row), None, False, True, 1.0, 0.0), shape[:-1]
    )


@api(method=True)
def outer(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The matrix of every element of `x` times every element of `y`."""
    rows, columns = require_tensor(x, "outer", "x")._numel, require_tensor(y, "outer", "y")._numel
    return reshape(x, (rows, 1)) * reshape(y, (1, columns))


@api(method=True)
def t_(input: Tensor, name: str | None = None) -> Tensor:
    """Transposes a matrix in place. A tensor with fewer axes stays as it is."""
    if require_tensor(input, "t_", "input").ndim > 2:
        raise _mismatch("t_", "input must have at most 2 axes (use transpose for more)", input=input)
    if input.ndim == 2:
        adopt(input, permute_axes(input, (1, 0)))
    return input


def _add_product(
    op: str, rank: int, input: Tensor, x: Tensor, y: Tensor, beta: float, alpha: float
) -> Tensor:
    _check_matrices(op, rank, x, y)
    given, shape = require_tensor(input, op, "input")._shape, (*x._shape[:-1], y._shape[-1])
    if not broadcasts_to(given, shape):
        raise _mismatch(op, f"input must broadcast to the product's shape {list(shape)}", input=input)
    alpha, beta = float(number(alpha, op, "alpha")), float(number(beta, op, "beta"))
    return _product(x, y, input, False, False, alpha, beta)


@api(method=True)
def addmm(
    input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0, name: str | None = None
) -> Tensor:
    """`beta * input + alpha * x @ y` for two matrices. If `beta` is 0, `input` is not read."""
    return _add_product("addmm", 2, input, x, y, beta, alpha)


@api(method=True)
def baddbmm(
    input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0, name: str | None = None
) -> Tensor:
    """`beta * input + alpha * x @ y` for two batches of matrices. If `beta` is 0, `input` is not read."""
    return _add_product("baddbmm", 3, input, x, y, beta, alpha)


addmm_ = inplace(addmm)
baddbmm_ = inplace(baddbmm)
