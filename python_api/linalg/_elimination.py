"""LU factors, and products of Householder reflections. Pivots are int32, and count from 1."""

from dygrad._binding.api import api
from dygrad._binding.numbers import choice
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import int32, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import broadcast_shapes
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import elimination as ops, reduction
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops._matrices import adjoint, as_column, as_row, diagonal_numbers, transposed
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.copy import cast, contiguous, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import require_index
from dygrad.kernels.ops.linalg import matrix_sizes
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.sort import argsort
from dygrad.kernels.ops.view import broadcast
from dygrad.linalg._operands import identity_like, matrices, narrowed, system, without_autocast
from dygrad.tensor.slicing import diagonal

__all__ = ["householder_product", "lu", "lu_solve", "lu_unpack", "ormqr"]


@api(method=True, owns_errors=True)
def lu(x: Tensor, pivot: bool = True, get_infos: bool = False, name: str | None = None) -> tuple[Tensor, ...]:
    """The LU factorization, x = P @ L @ U: L and U packed into one matrix, and the pivot of each step.

    `get_infos` adds the number of the first zero on the diagonal of U, or 0 if there is none.
    """
    x, dtype = matrices("lu", x)
    packed, pivots = ops.lu(x) if pivot else ops.eliminate(x, pivoting=False)
    if not pivot:
        is_stuck = (diagonal_numbers(x) < 0) & (packed != 0)
        is_stuck = along(is_stuck, -1, 0, pivots._shape[-1]) & as_row(diagonal(packed, 0, -2, -1) == 0)
        packed = checked(packed, is_stuck, "lu: x has no factors without pivoting.")
    if not get_infos:
        return narrowed(packed, dtype), pivots
    infos = full(x._shape[:-2], 0, int64, x._device)
    if pivots._shape[-1]:
        is_zero = cast(diagonal(packed, 0, -2, -1) == 0, int64)
        infos = (reduction.argmax(is_zero, -1, False) + 1) * reduction.max(is_zero, -1, False)
    return narrowed(packed, dtype), pivots, cast(infos, int32)


def _order(op: str, packed: Tensor, pivots: Tensor) -> Tensor:
    rows, rank = packed._shape[-2], min(packed._shape[-2:])
    if require_index(pivots, op, "the pivots")._shape[-1:] != (rank,):
        raise InvalidArgumentError(f"{op}: each matrix needs {rank} pivots, but they are {pivots.shape}.")
    pivots = checked(pivots, (pivots < 1) | (pivots > rows), f"{op}: each pivot must be a row, from 1 on.")
    return ops.pivot_order(in_dtype(pivots, int32), rows)


@api(method=True, owns_errors=True)
def lu_unpack(
    x: Tensor, y: Tensor, unpack_ludata: bool = True, unpack_pivots: bool = True, name: str | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """P, L and U from the results of `lu`. Those that are not asked for have no elements."""
    _, rows, _ = matrix_sizes("lu_unpack", x)
    permutation = lower = upper = full((0,), 0, x.dtype, x._device)
    if unpack_pivots:
        numbers = as_column(arange(rows, int64, x._device))
        permutation = cast(numbers == as_row(_order("lu_unpack", x, y)), x.dtype)
    if unpack_ludata:
        lower, upper = map(contiguous, ops.triangles(x))
    return permutation, lower, upper


@api(owns_errors=True)
def lu_solve(b: Tensor, lu: Tensor, pivots: Tensor, trans: str = "N", name: str | None = None) -> Tensor:
    """The solution of A @ out = b, from the results of `lu(A)`. "T" transposes A, and "C" conjugates too."""
    b, lu, dtype = system("lu_solve", b, lu)
    _, size, _ = matrix_sizes("lu_solve", lu, square=True)
    if b._shape[-2:-1] != (size,):
        raise InvalidArgumentError(f"lu_solve: b must have {size} rows, but it is {b.shape}.")
    order = _order("lu_solve", lu, pivots)
    lu = checked(
        lu, diagonal(lu, 0, -2, -1) == 0, "lu_solve: the matrix must be invertible, but is singular."
    )
    batch = broadcast_shapes("lu_solve", b._shape[:-2], lu._shape[:-2], order._shape[:-1])
    b, lu = broadcast(b, batch + b._shape[-2:]), broadcast(lu, (*batch, size, size))
    if choice(trans, "lu_solve", "trans", "N", "T", "C", "H") == "N":
        b = ops.rows_in_order(b, order)
        return narrowed(ops.substitute(lu, ops.substitute(lu, b, False, True), True, False), dtype)
    lu = transposed(lu) if trans == "T" else adjoint(lu)
    solved = ops.substitute(lu, ops.substitute(lu, b, False, False), True, True)
    return narrowed(ops.rows_in_order(solved, argsort(order, False)), dtype)


@api(method=True, owns_errors=True)
@without_autocast
def householder_product(x: Tensor, tau: Tensor, name: str | None = None) -> Tensor:
    """The leading columns of the product of the reflections I - tau v v^H, in the shape of x.

    Each v is a column of x below the diagonal, after a 1 on it.
    """
    x, tau, dtype = system("householder_product", x, tau)
    batch, rows, columns = matrix_sizes("householder_product", x)
    if not tau.ndim or tau._shape[:-1] != batch or not rows >= columns >= tau._shape[-1]:
        raise InvalidArgumentError(
            "householder_product: x must not be wide, and tau must have at most one value for each of its "
            f"columns, but x is {x.shape} and tau is {tau.shape}."
        )
    numbers = diagonal_numbers(x)
    vectors = along(where(numbers < 0, x, numbers == 0), -1, 0, tau._shape[-1])
    # All reflections at once are I - V T V^H, where T is the inverse of a triangle.
    scaled = as_column(tau) * adjoint(vectors)
    weights = ops.substitute(scaled @ vectors, along(scaled, -1, 0, columns), True, True)
    return narrowed(identity_like(x) - vectors @ weights, dtype)


@api(method=True, owns_errors=True)
@without_autocast
def ormqr(
    x: Tensor, tau: Tensor, y: Tensor, left: bool = True, transpose: bool = False, name: str | None = None
) -> Tensor:
    """Q @ y, or without `left` y @ Q. Q is `householder_product(x, tau)`, or with `transpose` its adjoint."""
    q = householder_product(x, tau)
    q = adjoint(q) if transpose else q
    return q @ y if left else y @ q
