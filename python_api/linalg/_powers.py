"""Repeated products: powers, chains and the exponential."""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import pairwise

import numpy as np

from dygrad._binding.api import api
from dygrad._binding.arguments import tensor_list
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import bool_, complex128, float64, promote
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.core.tracing import typical
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.ops import linalg as ops, reduction
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops._matrices import as_matrix
from dygrad.kernels.ops.checks import greatest
from dygrad.kernels.ops.copy import cast, concat, full
from dygrad.kernels.ops.logic import isfinite, where
from dygrad.kernels.ops.math import ceil, log2, maximum
from dygrad.kernels.ops.view import broadcast, reshape
from dygrad.linalg._operands import identity_like, matrices, narrowed, without_autocast

__all__ = ["matrix_exp", "matrix_power", "multi_dot"]

# Twenty terms give float64's precision for a norm of at most 1. A row multiplies the powers from 0 to 3.
_TAYLOR_ROWS = np.array([1 / math.factorial(power) for power in range(20)]).reshape(5, 4)


@api(method=True, owns_errors=True)
@without_autocast
def matrix_power(x: Tensor, n: int, name: str | None = None) -> Tensor:
    """x multiplied by itself n times, by repeated squaring. A negative n inverts it first."""
    power = parse_int(n, "matrix_power", "n")
    ops.matrix_sizes("matrix_power", require_tensor(x, "matrix_power", "x"), square=True)
    base, dtype = matrices("matrix_power", x) if power < 0 else (widen(x), x.dtype)
    if power == 0:  # through `where`, so that x gets its gradient of zeros
        return where(full((), False, bool_, x._device), x, identity_like(x))
    result = base = ops.inverse(base) if power < 0 else base
    for bit in bin(abs(power))[3:]:
        result = result @ result @ base if bit == "1" else result @ result
    return cast(result, dtype)


@lru_cache(64)
def _cheapest_cuts(sizes: tuple[int, ...]) -> dict[tuple[int, int], int]:
    """For each stretch of a chain with these sides, the matrix after which its last product divides it."""
    costs, cuts = {(i, i): 0 for i in range(len(sizes) - 1)}, {}
    for length in range(1, len(sizes) - 1):
        for i, j in enumerate(range(length, len(sizes) - 1)):
            costs[i, j], cuts[i, j] = min(
                (costs[i, k] + costs[k + 1, j] + sizes[i] * sizes[k + 1] * sizes[j + 1], k)
                for k in range(i, j)
            )
    return cuts


@api(method=True, owns_errors=True)
def multi_dot(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The product of a chain of matrices, in the cheapest order. Either end may be a vector."""
    shapes = [list(one._shape) for one in tensor_list(x, "multi_dot")]
    sides = [[1, *shapes[0]][-2:], *shapes[1:-1], [*shapes[-1], 1][:2]]
    ranks_fit = all(len(shape) == 2 for shape in sides) and max(map(len, shapes)) <= 2
    if len(x) < 2 or not ranks_fit or any(a[1] != b[0] for a, b in pairwise(sides)):
        raise InvalidArgumentError(
            f"multi_dot: x must be two or more matrices whose sides match in turn, but they are {shapes}."
        )
    cuts = _cheapest_cuts((typical(sides[0][0]), *[typical(side[1]) for side in sides]))

    def product(i: int, j: int) -> Tensor:
        return widen(x[i]) if i == j else product(i, cuts[i, j]) @ product(cuts[i, j] + 1, j)

    return narrowed(product(0, len(x) - 1), reduce(promote, [one.dtype for one in x]))


def _taylor_series(x: Tensor) -> Tensor:
    """As a polynomial in x^4 whose coefficients are cubics, which takes seven products."""
    square = x @ x
    powers = [broadcast(identity_like(x), x._shape), x, square, square @ x]
    stacked = reshape(concat(*[power[None] for power in powers], 0), (4, x._numel))
    cubics = reshape(from_numpy(_TAYLOR_ROWS, x.dtype, x._device) @ stacked, (5, *x._shape))
    fourth, result = square @ square, cubics[4]
    for row in 3, 2, 1, 0:
        result = cubics[row] + fourth @ result
    return result


@api(owns_errors=True)
def matrix_exp(x: Tensor, name: str | None = None) -> Tensor:
    """The matrix exponential: Taylor's series of each matrix scaled down, then squared, all in float64."""
    x, dtype = matrices("matrix_exp", x, square=True)
    if x._numel == 0:
        return cast(x, dtype)
    x = in_dtype(x, complex128 if dtype.is_complex else float64)
    size = as_matrix(reduction.max(reduction.sum(abs(x.detach()), -2, False), -1, False))
    halvings = where(isfinite(size), ceil(log2(maximum(size, 1))), 0)
    result = _taylor_series(x * where(isfinite(size), 0.5**halvings, math.nan))
    for step in range(greatest(halvings)):
        is_due = halvings > step
        due = where(is_due, result, 0)
        result = where(is_due, due @ due, result)
    return in_dtype(result, dtype)
