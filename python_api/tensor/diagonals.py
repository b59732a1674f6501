"""Triangles and diagonals of matrices."""

from dygrad._binding.api import api, inplace
from dygrad._binding.arguments import Integer, real_number
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_int, parse_shape
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import copy, creation, index, view
from dygrad.kernels.ops.triangle import FARTHEST, triangle
from dygrad.tensor.slicing import diagonal as diagonal_of

__all__ = ["diag", "diagflat", "tril", "tril_", "triu", "triu_"]


def _triangle(op: str, x: Tensor, diagonal: Integer, lower: bool) -> Tensor:
    offset = parse_int(diagonal, op, "diagonal")
    if type(offset) is int and not -FARTHEST < offset < FARTHEST:
        offset = FARTHEST if offset > 0 else -FARTHEST
    return triangle(require_tensor(x, op, "x"), offset, lower)


@api(method=True)
def tril(x: Tensor, diagonal: Integer = 0, name: str | None = None) -> Tensor:
    """x with zeros above a diagonal of its last two axes. Positive diagonals lie above the main one."""
    return _triangle("tril", x, diagonal, lower=True)


@api(method=True)
def triu(x: Tensor, diagonal: Integer = 0, name: str | None = None) -> Tensor:
    """x with zeros below a diagonal of its last two axes. Positive diagonals lie above the main one."""
    return _triangle("triu", x, diagonal, lower=False)


tril_ = inplace(tril)
triu_ = inplace(triu)


@api(method=True)
def diag(x: Tensor, offset: int = 0, padding_value: float = 0, name: str | None = None) -> Tensor:
    """For a vector, the square matrix that has it as a diagonal. For a matrix, a copy of that diagonal."""
    if require_tensor(x, "diag", "x").ndim not in (1, 2):
        raise InvalidArgumentError(f"diag: x must be a vector or a matrix, but it is {x.shape}.")
    offset = parse_int(offset, "diag", "offset")
    if x.ndim == 2:
        return copy.clone(diagonal_of(x, offset))
    side = x._numel + abs(offset)
    (count,) = parse_shape((side * side,), "diag", "the result")
    padding = copy.full((count,), real_number(padding_value, "diag", "padding_value"), x.dtype, x._device)
    positions = creation.arange(x._numel, int64, x._device) * (side + 1) + max(offset, -offset * side)
    return view.reshape(index.index_put.inplace(padding, positions, x, 0), (side, side))


@api(method=True)
def diagflat(x: Tensor, offset: int = 0, name: str | None = None) -> Tensor:
    """The square matrix that has all elements of x as a diagonal."""
    return diag(view.reshape(x, (require_tensor(x, "diagflat", "x")._numel,)), offset)
