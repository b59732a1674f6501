"""A tensor seen as lines along its last axis, for the functions that sort or select along any axes."""

from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_axes, parse_axis
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops._axes import Shape, reduced_count, reduced_shape
from dygrad.kernels.ops.along_axis import take_along
from dygrad.kernels.ops.copy import contiguous
from dygrad.kernels.ops.view import reshape, transpose


class Lines:
    """`data` is x with `axis` moved last. With `merge`, `axis` may be a list or None, and they are joined."""

    def __init__(self, x: Tensor, axis: object, op: str, merge: bool = False) -> None:
        self.op, self.shape = op, require_tensor(x, op, "x")._shape
        rank = len(self.shape)
        self.axes: Shape = parse_axes(axis, rank, op) if merge else (parse_axis(axis, rank, op),)[:rank]
        self.axis = self.axes[0] if self.axes else 0
        self.size = reduced_count(self.shape, self.axes)
        if self.axis != rank - len(self.axes):
            x = contiguous(transpose(x, (*[one for one in range(rank) if one not in self.axes], *self.axes)))
        if len(self.axes) != 1:
            x = reshape(x, (*reduced_shape(self.shape, self.axes, False), self.size))
        self.data = x

    def require_elements(self) -> None:
        if self.size == 0:
            raise InvalidArgumentError(f"{self.op}: the axis must not be empty, but x is {list(self.shape)}.")

    def restore(self, lines: Tensor) -> Tensor:
        """Lines of any length, put back on their one axis."""
        last = len(self.shape) - 1
        if last < 0:
            return reshape(lines, ())
        if self.axis == last:
            return lines
        return contiguous(transpose(lines, (*range(self.axis), last, *range(self.axis, last))))

    def reduced(self, values: Tensor, keepdim: bool) -> Tensor:
        """One value for each line, in the shape of a reduction."""
        return reshape(values, reduced_shape(self.shape, self.axes, keepdim))


def pick(lines: Tensor, positions: Tensor) -> Tensor:
    """From each line, the elements that the same line of `positions` names."""
    return take_along(lines, positions, lines.ndim - 1)
