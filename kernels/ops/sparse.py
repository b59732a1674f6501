"""Products with a sparse matrix, whose entry e is `values[e]` at (`rows[e]`, `columns[e]`).

Entries may come in any order, and repeated ones add up. Each op's gradients are these two ops again.
Axes between the first and the last of a dense operand are heads, and each head has values of its own.
"""

from dygrad.kernels.core.dtype import FLOATS, int32, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Spec, widen
from dygrad.kernels.ops.copy import cast, full
from dygrad.kernels.ops.index import index_add, take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape

_DTYPES = (int32, int64, *FLOATS)


def _check(op: str, x: Tensor, y: Tensor, rows: Tensor, columns: Tensor) -> None:
    if x.dtype is not y.dtype:
        raise InvalidTypeError(
            f"{op}: the operands must have one dtype, not {x.dtype.name} and {y.dtype.name}."
        )
    if rows.dtype is not int64 or columns.dtype is not int64:
        raise InvalidTypeError(f"{op}: rows and columns must be int64.")
    if rows.ndim != 1 or rows._shape != columns._shape:
        raise InvalidArgumentError(
            f"{op}: rows and columns must be vectors of one length, not {rows.shape} and {columns.shape}."
        )


def _unwrapped(index: Tensor, size: int) -> Tensor:
    """take would count a negative index from the end, so this moves it out of range."""
    return where(index < 0, index - size, index)


def _infer_product(values: Tensor, dense: Tensor, rows: Tensor, columns: Tensor, height: int) -> Spec:
    _check("sparse_matmul", values, dense, rows, columns)
    if dense.ndim < 2 or values._shape != rows._shape + dense._shape[1:-1]:
        raise InvalidArgumentError(
            f"sparse_matmul: values must be [entries, *heads] and dense [rows, *heads, width], but they are "
            f"{values.shape} and {dense.shape}, for {rows._numel} entries."
        )
    return (height, *dense._shape[1:]), dense.dtype


def product_of_terms(values: Tensor, dense: Tensor, rows: Tensor, columns: Tensor, height: int) -> Tensor:
    taken = take(widen(dense), _unwrapped(columns, dense._shape[0]), 0)
    terms = reshape(widen(values), (*values._shape, 1)) * taken
    zeros = full((height, *dense._shape[1:]), 0, terms.dtype, terms._device)
    total: Tensor = index_add(zeros, _unwrapped(rows, height), terms, 0)
    return total if total.dtype is dense.dtype else cast(total, dense.dtype)


# The sparse matrix of `height` rows, times `dense`.
sparse_matmul = general(
    "sparse_matmul",
    "values, dense, rows, columns",
    "height: Shape",
    _DTYPES,
    infer=_infer_product,
    composite=product_of_terms,
)


def _infer_samples(x: Tensor, y: Tensor, rows: Tensor, columns: Tensor) -> Spec:
    _check("sampled_matmul", x, y, rows, columns)
    if x.ndim < 2 or x._shape[1:] != y._shape[1:]:
        raise InvalidArgumentError(
            f"sampled_matmul: x and y must be [rows, *heads, width], and differ only in their rows, but they "
            f"are {x.shape} and {y.shape}."
        )
    return rows._shape + x._shape[1:-1], x.dtype


def samples_of_terms(x: Tensor, y: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    left = take(widen(x), _unwrapped(rows, x._shape[0]), 0)
    total: Tensor = reduction.sum(left * take(widen(y), _unwrapped(columns, y._shape[0]), 0), -1, False)
    return total if total.dtype is x.dtype else cast(total, x.dtype)


# For each entry, the dot product of x's row and y's row: x times y transposed, at those places only.
sampled_matmul = general(
    "sampled_matmul", "x, y, rows, columns", "", _DTYPES, infer=_infer_samples, composite=samples_of_terms
)
