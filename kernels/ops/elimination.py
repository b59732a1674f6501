"""LU factorisation and substitution, which NumPy does not offer. Pivots count from 1, as in LAPACK."""

import math

from dygrad.kernels.core.dtype import COMPLEXES, float32, float64, int32, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import FLOAT32
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Spec, along
from dygrad.kernels.ops._matrices import as_column, diagonal_numbers
from dygrad.kernels.ops.complex import imaginary_part, real_part
from dygrad.kernels.ops.copy import cast, clone, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.linalg import matrix_sizes
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import broadcast, reshape

_DTYPES = (float32, float64, *COMPLEXES)


def triangles(packed: Tensor) -> tuple[Tensor, Tensor]:
    """L, with ones on its diagonal, and U."""
    numbers, rank = diagonal_numbers(packed), min(packed._shape[-2:])
    lower, upper = where(numbers < 0, packed, numbers == 0), where(numbers >= 0, packed, 0)
    return along(lower, -1, 0, rank), along(upper, -2, 0, rank)


def rows_in_order(x: Tensor, order: Tensor) -> Tensor:
    """Row i of each result is row `order[..., i]` of that matrix. The batch shapes are equal."""
    *batch, rows, columns = x._shape
    count = math.prod(batch)
    starts = reshape(arange(count, int64, x._device) * rows, (*batch, 1))
    return take(reshape(x, (count * rows, columns)), order + starts, 0)


def _infer_lu(x: Tensor) -> list[Spec]:
    batch, rows, columns = matrix_sizes("lu", x)
    return [(x._shape, x.dtype), ((*batch, min(rows, columns)), int32)]


def eliminate(x: Tensor, pivoting: bool = True) -> tuple[Tensor, Tensor]:
    rows, columns = (arange(size, int64, x._device) for size in x._shape[-2:])
    steps = along(rows, 0, 0, x._shape[-1])
    pivots = full((*x._shape[:-2], steps._numel), 1, int64, x._device) + steps
    for k in range(steps._numel):
        if pivoting:
            sizes = abs(real_part(x[..., k])) + abs(imaginary_part(x[..., k]))
            best = reduction.argmax(where(rows >= k, sizes, -1), -1, True)
            x = rows_in_order(x, where(rows == k, best, where(rows == best, k, rows)))
            pivots = where(steps == k, best + 1, pivots)
        row, is_below = along(x, -2, k, k + 1), as_column(rows > k)
        pivot = along(row, -1, k, k + 1)
        factors = along(x, -1, k, k + 1) / where(pivot == 0, 1, pivot)
        x = where(is_below & (columns >= k), where(columns == k, factors, x - factors * row), x)
    return x if steps._numel else clone(x), cast(pivots, int32)


def _infer_substitute(x: Tensor, y: Tensor, upper: bool, unit: bool) -> Spec:
    matrix_sizes("substitute", x, square=True)
    if y._shape[:-1] != x._shape[:-1]:
        raise InvalidArgumentError(
            f"substitute: y must have the batch and the rows of x, but x is {x.shape} and y is {y.shape}."
        )
    if y.dtype is not x.dtype:
        raise InvalidTypeError(f"substitute: y must be {x.dtype.name}, like x, but it is {y.dtype.name}.")
    return y._shape, y.dtype


def _substitute(x: Tensor, y: Tensor, upper: bool, unit: bool) -> Tensor:
    size, y = x._shape[-1], clone(y)
    rows = as_column(arange(size, int64, x._device))
    for k in reversed(range(size)) if upper else range(size):
        row, column = along(y, -2, k, k + 1), along(x, -1, k, k + 1)
        row = row if unit else row / along(column, -2, k, k + 1)
        y = where(rows < k if upper else rows > k, y - column * row, where(rows == k, row, y))
    return y


def _infer_order(pivots: Tensor, rows: int) -> Spec:
    if type(rows) is not int or not pivots.ndim or pivots._shape[-1] > rows:
        raise InvalidArgumentError(f"pivot_order: pivots of shape {pivots.shape} do not fit {rows} rows.")
    return (*pivots._shape[:-1], rows), int64


def _pivot_order(pivots: Tensor, rows: int) -> Tensor:
    numbers = arange(rows, int64, pivots._device)
    order = as_column(clone(broadcast(numbers, (*pivots._shape[:-1], rows))))
    for k in range(pivots._shape[-1]):
        other = cast(along(pivots, -1, k, k + 1), int64) - 1
        order = rows_in_order(order, where(numbers == k, other, where(numbers == other, k, numbers)))
    return order[..., 0]


lu = general(
    "lu", "x", "", _DTYPES, infer=_infer_lu, composite=eliminate, outputs="packed, pivots", precision=FLOAT32
)
# Solves x @ out = y. It reads one triangle of x, and with `unit` not the diagonal.
substitute = general(
    "substitute",
    "x, y",
    "upper, unit",
    _DTYPES,
    infer=_infer_substitute,
    composite=_substitute,
    precision=FLOAT32,
)
# The order in which the exchanges leave the rows.
pivot_order = general("pivot_order", "pivots", "rows", (int32,), infer=_infer_order, composite=_pivot_order)
