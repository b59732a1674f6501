"""Tables made from vectors: all their tuples, and their powers."""

import math
from collections.abc import Sequence

from dygrad._binding.api import api
from dygrad._binding.arguments import tensor_list
from dygrad._binding.numbers import integer
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.memory import require_room
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops._axes import flip
from dygrad.kernels.ops._matrices import as_column
from dygrad.kernels.ops.copy import contiguous
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import nonzero, take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape
from dygrad.tensor.creation import meshgrid
from dygrad.tensor.joining import stack
from dygrad.tensor.reduction import cumprod

__all__ = ["cartesian_prod", "combinations", "vander"]


def _length(x: Tensor, op: str) -> int:
    if require_tensor(x, op, "x").ndim != 1:
        raise InvalidArgumentError(f"{op}: x must be a vector, but it is {x.shape}.")
    return x._shape[0]


@api(owns_errors=True)
def cartesian_prod(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """A row for each way to take one element from each vector. A lone vector is returned as it is."""
    count = math.prod([_length(vector, "cartesian_prod") for vector in tensor_list(x, "cartesian_prod")])
    return x[0] if len(x) == 1 else reshape(stack(meshgrid(x), -1), (count, len(x)))


@api(method=True, owns_errors=True)
def combinations(x: Tensor, r: int = 2, with_replacement: bool = False, name: str | None = None) -> Tensor:
    """A row for each choice of r elements of a vector, in the order of `itertools.combinations`."""
    size, r = _length(x, "combinations"), integer(r, "combinations", "r", 0)
    # Less its place in the row, each position is at least the one before, and below `choices`.
    choices = size if with_replacement else size - r + 1
    if r == 0 or choices < 1:
        return reshape(x[:0], (0, r) if r else (0,))
    # With 64 of each, the count is beyond any memory already.
    count = math.comb(choices + r - 1, min(r, choices - 1, 64))
    require_room(min(count * r, 2**62), 8, "combinations", "r")
    numbers = arange(choices, int64, x._device)
    # Each step lists the ways to extend a row by one place. The rows are then read back from their ends.
    steps, last = [], numbers
    for _ in range(r - 1 if choices > 1 else 0):
        steps.append(nonzero(as_column(last) <= numbers))
        last = steps[-1][:, 1]
    origins, columns = arange(last._numel, int64, x._device), []
    for step in reversed(steps):
        origins, column = take(step, origins, 0).unbind(1)
        columns.append(column)
    rows = stack([origins, *columns[::-1]], 1)
    return take(x, rows + arange(r, int64, x._device) * int(not with_replacement), 0)


@api(method=True, owns_errors=True)
def vander(x: Tensor, n: int | None = None, increasing: bool = False, name: str | None = None) -> Tensor:
    """The powers n - 1 down to 0 of a vector, as columns. The matrix is square unless n is given."""
    size = _length(x, "vander")
    exponents = arange(size if n is None else integer(n, "vander", "n", 0), int64, x._device)
    powers = in_dtype(cumprod(where(exponents > 0, as_column(x), True), 1), x.dtype)
    return powers if increasing else contiguous(flip(powers, 1))
