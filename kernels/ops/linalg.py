"""Factorisations and solvers, on the matrices in the last two axes.

A matrix that holds a NaN or an infinity gives NaN in all its results, and LAPACK never sees it. On the CPU,
C kernels take the place of the library for the solvers, determinants, `cholesky` and `qr` of real matrices.
"""

from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from dygrad.kernels.core.dtype import COMPLEXES, DType, float32, float64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import broadcast_shapes
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import Function
from dygrad.kernels.dispatch.library import library_op, require_real
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.dispatch.precision import FLOAT32
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops._batches import fill_in_pieces
from dygrad.kernels.ops._unlisted import routine
from dygrad.kernels.ops.complex import Array, complex_dtype, real_dtype

_DTYPES = (float32, float64, *COMPLEXES)
_SINGULAR = "x must be invertible, but a matrix in it is singular"
_THREADED_ELEMENTS = 96 * 96  # LAPACK uses threads of its own for a larger matrix
_STACKED_ELEMENTS = 2048  # Above it, the last digit of a QR does not depend on the size of the batch.
_qr_into = routine("qr", float64)


def matrix_sizes(op: str, x: Tensor, square: bool = False) -> tuple[Shape, int, int]:
    """The batch shape, rows and columns."""
    shape = x._shape
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        kind = "square matrices" if square else "matrices"
        raise InvalidArgumentError(f"{op}: the last two axes of x must hold {kind}, but x is {x.shape}.")
    return shape[:-2], shape[-2], shape[-1]


def _on_finite(function: Function, lower: bool) -> Function:
    def guarded(xp: ModuleType, x: Array, *args: Any) -> Any:
        if xp.isfinite(x).all():
            return function(xp, x, *args)
        x = xp.tril(x) if lower else x
        finite = xp.isfinite(x).all(axis=(-2, -1))
        results = function(
            xp, xp.where(finite[..., None, None], x, xp.eye(*x.shape[-2:], dtype=x.dtype)), *args
        )

        def tainted(result: Array) -> Any:
            own_axes = min(result.ndim - finite.ndim, 2)  # the others come from a right-hand side's batch
            return xp.where(finite.reshape(finite.shape + (1,) * own_axes), result, xp.nan)

        return tuple(map(tainted, results)) if isinstance(results, tuple) else tainted(results)

    return guarded


def _on_threads(function: Function, outputs: list[Array], *args: Any) -> None:
    elements = args[0].shape[-2] * args[0].shape[-1]
    least = 4096 // (elements + 8) + 1 if elements <= _THREADED_ELEMENTS else args[0].size
    fill_in_pieces(function, outputs, args, args[0].ndim - 2, least)


def _matrix_op(
    name: str,
    function: Function,
    infer: Function,
    inputs: str = "x",
    attrs: str = "",
    lower: bool = False,
    **options: Any,
) -> Op:
    """With `lower`, only that triangle is read."""
    return library_op(
        name,
        inputs,
        attrs,
        _DTYPES,
        function=_on_finite(function, lower),
        on_host=_on_threads,
        infer=infer,
        precision=FLOAT32,
        **options,
    )


def _square(op: str, x: Tensor, kept: int, dtype: DType) -> Spec:
    """A result with `kept` of the two axes of each square matrix."""
    batch, size, _ = matrix_sizes(op, x, square=True)
    return batch + (size,) * kept, dtype


def _infer_solve(op: str, x: Tensor, y: Tensor, *flags: bool) -> Spec:
    batch, size, _ = matrix_sizes(op, x, square=True)
    if y.ndim < 2 or y._shape[-2] != size:
        raise InvalidArgumentError(
            f"{op}: y must have as many rows as x, but x is {x.shape} and y is {y.shape}."
        )
    if y.dtype is not x.dtype:
        raise InvalidTypeError(f"{op}: y must be {x.dtype.name}, like x, but it is {y.dtype.name}.")
    return broadcast_shapes(op, batch, y._shape[:-2]) + y._shape[-2:], x.dtype


def _solve(xp: ModuleType, x: Array, y: Array) -> Array:
    # Equal batch shapes, since the libraries differ on broadcasting, and on what counts as a vector.
    batch = xp.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    return xp.linalg.solve(xp.broadcast_to(x, batch + x.shape[-2:]), xp.broadcast_to(y, batch + y.shape[-2:]))


def _triangular_solve(xp: ModuleType, x: Array, y: Array, upper: bool, unit: bool) -> Array:
    """LU finds no pivot to swap in an upper triangle, and so just substitutes."""
    if not upper:
        return _triangular_solve(xp, x[..., ::-1, ::-1], y[..., ::-1, :], True, unit)[..., ::-1, :]
    x = xp.triu(x, 1) + xp.eye(x.shape[-1], dtype=x.dtype) if unit else xp.triu(x)
    return _on_finite(_solve, lower=False)(xp, x, y)


def _infer_svd(x: Tensor, full: bool) -> list[Spec]:
    batch, rows, columns = matrix_sizes("svd", x)
    rank = min(rows, columns)
    return [
        ((*batch, rows, rows if full else rank), x.dtype),
        ((*batch, rank), real_dtype(x.dtype)),
        ((*batch, columns if full else rank, columns), x.dtype),
    ]


def _svd(xp: ModuleType, x: Array, full: bool, vectors: bool = True) -> Any:
    """LAPACK also starts with the QR of an oblong matrix, but its own is slower."""
    short, long = sorted(x.shape[-2:])
    is_oblong = long >= 2 * short and long * short > _STACKED_ELEMENTS
    # In float64 the QR could overflow, where LAPACK would scale the matrix first.
    if xp is not np or full or not is_oblong or x.dtype != np.float32:
        return xp.linalg.svd(x, full, vectors)
    is_wide = x.shape[-1] == long
    q, r = np.empty((*x.shape[:-2], long, short * vectors)), np.empty((*x.shape[:-2], short, short))
    _qr_into(q, r, (x.swapaxes(-1, -2) if is_wide else x).astype(np.float64), False)
    if not vectors:
        return np.linalg.svd(r, compute_uv=False)
    u, s, vh = np.linalg.svd(r.swapaxes(-1, -2) if is_wide else r)
    return (u, s, vh @ q.swapaxes(-1, -2)) if is_wide else (q @ u, s, vh)


def _infer_qr(x: Tensor, full: bool) -> list[Spec]:
    batch, rows, columns = matrix_sizes("qr", x)
    inner = rows if full else min(rows, columns)
    return [((*batch, rows, inner), x.dtype), ((*batch, inner, columns), x.dtype)]


def _infer_pinv(x: Tensor, rcond: float) -> Spec:
    require_real(rcond, "pinv", "rcond")
    batch, rows, columns = matrix_sizes("pinv", x)
    return (*batch, columns, rows), x.dtype


inverse = _matrix_op(
    "inverse", lambda xp, x: xp.linalg.inv(x), lambda x: _square("inverse", x, 2, x.dtype), failure=_SINGULAR
)
solve = _matrix_op("solve", _solve, partial(_infer_solve, "solve"), "x, y", failure=_SINGULAR)
# It reads one triangle of x, and with `unit` not the diagonal.
triangular_solve = library_op(
    "triangular_solve",
    "x, y",
    "upper, unit",
    _DTYPES,
    function=_triangular_solve,
    failure=_SINGULAR,
    on_host=_on_threads,
    infer=partial(_infer_solve, "triangular_solve"),
    precision=FLOAT32,
)
pinv = _matrix_op("pinv", lambda xp, x, rcond: xp.linalg.pinv(x, rcond), _infer_pinv, attrs="rcond")
det = _matrix_op("det", lambda xp, x: xp.linalg.det(x), lambda x: _square("det", x, 0, x.dtype))
slogdet = _matrix_op(
    "slogdet",
    lambda xp, x: xp.linalg.slogdet(x),
    lambda x: [_square("slogdet", x, 0, x.dtype), _square("slogdet", x, 0, real_dtype(x.dtype))],
    outputs="sign, log_size",
)
cholesky = _matrix_op(
    "cholesky",
    lambda xp, x: xp.linalg.cholesky(x),
    lambda x: _square("cholesky", x, 2, x.dtype),
    lower=True,
    failure="x must be positive definite, but a matrix in it is not",
)
qr = _matrix_op(
    "qr",
    lambda xp, x, full: xp.linalg.qr(x, "complete" if full else "reduced"),
    _infer_qr,
    attrs="full",
    outputs="q, r",
)
svd = _matrix_op("svd", _svd, _infer_svd, attrs="full", outputs="u, s, vh")
svdvals = _matrix_op("svdvals", lambda xp, x: _svd(xp, x, False, False), lambda x: _infer_svd(x, False)[1])
eigh = _matrix_op(
    "eigh",
    lambda xp, x: xp.linalg.eigh(x),
    lambda x: [_square("eigh", x, 1, real_dtype(x.dtype)), _square("eigh", x, 2, x.dtype)],
    lower=True,
    outputs="values, vectors",
)
eigvalsh = _matrix_op(
    "eigvalsh",
    lambda xp, x: xp.linalg.eigvalsh(x),
    lambda x: _square("eigvalsh", x, 1, real_dtype(x.dtype)),
    lower=True,
)
eig = _matrix_op(
    "eig",
    lambda xp, x: xp.linalg.eig(x),
    lambda x: [_square("eig", x, kept, complex_dtype(x.dtype)) for kept in (1, 2)],
    outputs="values, vectors",
)
