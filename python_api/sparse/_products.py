"""Matrix products. Their time and memory grow with the number of entries, and never with the dense size."""

import math

from dygrad._binding.api import api
from dygrad._binding.operands import in_dtype, number
from dygrad.kernels.core.dtype import DType, int64, promote
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import sparse as ops
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.view import reshape, transpose
from dygrad.sparse._elementwise import add, multiply
from dygrad.sparse._pattern import places_in
from dygrad.sparse._tensor import SparseTensor, require_sparse
from dygrad.tensor._algorithms.positions import runs


def _product_shape(op: str, x: Tensor, y: Tensor) -> Shape:
    left, right = tuple(x.shape), tuple(y.shape)
    if len(left) < 2 or len(right) < 2 or left[-1] != right[-2] or left[:-2] != right[:-2]:
        raise InvalidArgumentError(
            f"{op}: x and y must be [*batch, m, k] and [*batch, k, n], but they are "
            f"{list(left)} and {list(right)}."
        )
    return left[:-1] + right[-1:]


def _swapped(x: Tensor) -> Tensor:
    return transpose(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def _rows_of(x: Tensor, dtype: DType) -> Tensor:
    """The matrices of a batch, one below the other."""
    return in_dtype(x if x.ndim == 2 else reshape(x, (math.prod(x._shape[:-1]), x._shape[-1])), dtype)


def _times_dense(x: SparseTensor, y: Tensor, shape: Shape, transposed: bool = False) -> Tensor:
    """A batch is one product, with x's matrices along a diagonal."""
    x = x._deepened(len(shape))
    own, dtype = x._pattern, promote(x._stored.dtype, y.dtype)
    rows, columns = (own.columns, own.rows) if transposed else (own.rows, own.columns)
    product = ops.product_of_terms if dtype.is_complex else ops.sparse_matmul
    out: Tensor = product(
        in_dtype(x._stored, dtype), _rows_of(y, dtype), rows, columns, math.prod(shape[:-1])
    )
    return out if len(shape) == 2 else reshape(out, shape)


def _times_sparse(x: SparseTensor, y: SparseTensor, shape: Shape) -> Tensor:
    """Each entry of x meets those in one row of y."""
    x, y = x._deepened(len(shape)), y._deepened(len(shape))._coalesced()
    left, right = x._pattern, y._pattern
    height = math.prod(right.shape[:-1])
    if height <= left.count:  # One search for each row is then less than two for each entry.
        bounds = places_in(right.rows, arange(height + 1, int64, right.rows._device))
        starts, ends = take(bounds, left.columns, 0), take(bounds[1:], left.columns, 0)
    else:
        starts, ends = places_in(right.rows, left.columns), places_in(right.rows, left.columns + 1)
    counts = ends - starts
    of_x, places = runs(counts, int(counts.sum()))
    of_y = take(starts, of_x, 0) + places
    coordinates = [*(take(c, of_x, 0) for c in left.coordinates[:-1]), take(right.coordinates[-1], of_y, 0)]
    terms = take(x._stored, of_x, 0) * take(y._stored, of_y, 0)
    return x._moved(terms, coordinates, parse_shape(shape, "matmul"), False)._coalesced()


def _matmul(op: str, x: Tensor, y: Tensor) -> Tensor:
    if not isinstance(x, SparseTensor):
        right = require_sparse(y, op, "x or y")
        *batch, height, width = _product_shape(op, require_tensor(x, op, "x"), right)
        return _swapped(_times_dense(right, _swapped(x), (*batch, width, height), transposed=True))
    if isinstance(y, SparseTensor):
        return _times_sparse(x, y, _product_shape(op, x, y))
    return _times_dense(x, y, _product_shape(op, x, require_tensor(y, op, "y")))


@api(owns_errors=True)
def matmul(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The product of [*batch, m, k] and [*batch, k, n]. It is dense if one is, and else has x's layout."""
    return _matmul("matmul", x, y)


@api(owns_errors=True)
def mv(x: Tensor, vec: Tensor, name: str | None = None) -> Tensor:
    """The product of a sparse matrix and a dense vector."""
    matrix, shape = require_sparse(x, "mv"), require_tensor(vec, "mv", "vec")._shape
    if matrix.ndim != 2 or matrix._pattern.shape[1:] != shape:
        raise InvalidArgumentError(
            f"mv: x must be [m, k] and vec [k], but they are {x.shape} and {vec.shape}."
        )
    return reshape(_times_dense(matrix, reshape(vec, (*shape, 1)), (len(matrix), 1)), (len(matrix),))


@api(owns_errors=True)
def masked_matmul(x: Tensor, y: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """The product of dense x and y, computed only at the entries of `mask`, whose values are not read."""
    op = "masked_matmul"
    shape = _product_shape(op, require_tensor(x, op, "x"), require_tensor(y, op, "y"))
    where = require_sparse(mask, op, "mask")._deepened(mask.ndim)._distinct()
    own, dtype = where._pattern, promote(x.dtype, y.dtype)
    if own.shape != shape:
        raise InvalidArgumentError(f"{op}: mask must be {list(shape)}, like the product, not {mask.shape}.")
    samples = ops.samples_of_terms if dtype.is_complex else ops.sampled_matmul
    return where._with(samples(_rows_of(x, dtype), _rows_of(_swapped(y), dtype), own.rows, own.columns))


@api(owns_errors=True)
def addmm(
    input: Tensor, x: Tensor, y: Tensor, beta: float = 1.0, alpha: float = 1.0, name: str | None = None
) -> Tensor:
    """`beta * input + alpha * matmul(x, y)`. `input` is sparse if the product is."""
    beta, alpha, product = (
        number(beta, "addmm", "beta"),
        number(alpha, "addmm", "alpha"),
        _matmul("addmm", x, y),
    )
    if isinstance(product, SparseTensor):
        return add(multiply(require_sparse(input, "addmm", "input"), beta), multiply(product, alpha))
    return require_tensor(input, "addmm", "input") * beta + product * alpha


setattr(SparseTensor, "__matmul__", matmul)  # noqa: B010
setattr(SparseTensor, "__rmatmul__", lambda y, x: matmul(x, y))  # noqa: B010
