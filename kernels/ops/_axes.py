"""Shapes and views along axes, for the reductions, the scans and their rules."""

from collections.abc import Sequence

from dygrad.kernels.core.dtype import DType, float32
from dygrad.kernels.core.layout import parse_axis
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.view import reshape, subscript, transpose

Shape = tuple[int, ...]
Spec = tuple[Shape, DType]  # what an `infer` gives for each output


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    """One comparison for each axis, so that a trace does not branch on whether a size is 1."""
    pairs = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and not any((size - 1) * (size - full) for size, full in pairs)


def infer_along(op: str, x: Tensor, axis: int) -> Spec:
    """For an op along one axis whose result is like x."""
    parse_axis(axis, x.ndim, op)
    return x._shape, x.dtype


def reduced_shape(shape: Shape, axes: Sequence[int], keepdim: bool) -> Shape:
    """The shape after reducing `axes`, which count from the front."""
    if keepdim:
        return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])
    return tuple([size for axis, size in enumerate(shape) if axis not in axes])


def reduced_count(shape: Shape, axes: Sequence[int]) -> int:
    """How many elements each result is made from."""
    count = 1
    for axis in axes:
        count *= shape[axis]
    return count


def restore_axes(result: Tensor, shape: Shape, axes: Sequence[int]) -> Tensor:
    """The result of reducing `axes`, shaped so that it broadcasts against the input's `shape`."""
    if not axes or result.ndim == len(shape) or axes[-1] == len(axes) - 1:
        return result
    sizes = list(shape)
    for axis in axes:
        sizes[axis] = 1
    return reshape(result, sizes)


def merge_axes(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, int]:
    """`x` with the sorted `axes` joined into one, and where that one is. The others keep their order."""
    shape = x._shape
    first = axes[0] if axes else 0
    after = [axis for axis in range(first, len(shape)) if axis not in axes]
    if axes and axes[-1] - first >= len(axes):
        x = transpose(x, (*range(first), *axes, *after))
    return reshape(x, (*shape[:first], reduced_count(shape, axes), *[shape[axis] for axis in after])), first


def along(x: Tensor, axis: int, start: int | None, stop: int | None = None, step: int = 1) -> Tensor:
    """A view of `start:stop:step` on one axis."""
    return subscript(x, (slice(None),) * (axis % x.ndim) + (slice(start, stop, step),))


def flip(x: Tensor, axis: int) -> Tensor:
    return along(x, axis, None, None, -1) if x.ndim else x


def widen(x: Tensor) -> Tensor:
    """Half types as float32, so that a chain of ops rounds once."""
    return cast(x, float32) if x.dtype.itemsize == 2 and x.dtype.is_floating_point else x
