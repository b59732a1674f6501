"""More ways to cut, join and lay out tensors, written in the basic ones."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

from dygrad._binding.api import TensorMethods, api
from dygrad._binding.arguments import Integers, existing_axis, tensor_list
from dygrad._binding.numbers import integer
from dygrad.kernels.core import layout
from dygrad.kernels.core.dtype import bool_, int32
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_int, parse_ints, parse_shape
from dygrad.kernels.core.memory import TENSOR_BYTES, require_room
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.core.tracing import smaller
from dygrad.kernels.ops import view
from dygrad.kernels.ops._axes import Shape, along, flip as flipped
from dygrad.kernels.ops.copy import clone, concat as joined, full
from dygrad.tensor.conversion import to_tensor
from dygrad.tensor.joining import concat, vstack
from dygrad.tensor.manipulation import swapaxes
from dygrad.tensor.repetition import flip
from dygrad.tensor.slicing import narrow

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_shape", "broadcast_shapes", "broadcast_tensors",
    "column_stack", "concatenate", "crop", "dsplit", "dstack", "hsplit", "is_empty", "matrix_transpose",
    "rank", "reverse", "rot90", "row_stack", "split_with_sizes", "swapdims", "tensor_split", "vsplit",
]  # fmt: skip

concatenate, row_stack = concat, vstack
reverse, swapdims = flip, swapaxes


class _OtherSpellings(TensorMethods):
    reverse, swapdims = flip, swapaxes


@api(method=True)
def rank(input: Tensor) -> Tensor:
    """The number of axes, as a 0-d int32 tensor."""
    return full((), require_tensor(input, "rank", "input").ndim, int32, input._device)


@api(method=True)
def is_empty(x: Tensor, name: str | None = None) -> Tensor:
    """Whether x has no elements, as a 0-d bool tensor."""
    return full((), require_tensor(x, "is_empty", "x")._numel == 0, bool_, x._device)


@api(method=True, owns_errors=True)
def broadcast_shapes(*shapes: Integers) -> list[int]:
    """The shape to which all these broadcast."""
    return list(
        layout.broadcast_shapes("broadcast_shapes", *[parse_shape(s, "broadcast_shapes") for s in shapes])
    )


@api(method=True, owns_errors=True)
def broadcast_shape(x_shape: Integers, y_shape: Integers) -> list[int]:
    """The shape to which both broadcast."""
    return broadcast_shapes(x_shape, y_shape)


@api(method=True)
def broadcast_tensors(input: Sequence[Tensor], name: str | None = None) -> list[Tensor]:
    """Copies of the tensors, broadcast to one shape."""
    shapes = [x._shape for x in tensor_list(input, "broadcast_tensors")]
    shape = layout.broadcast_shapes("broadcast_tensors", *shapes)
    return [clone(view.broadcast(x, shape)) for x in input]


@api
def crop(
    x: Tensor, shape: Integers | None = None, offsets: Integers | None = None, name: str | None = None
) -> Tensor:
    """A copy of the block of `shape` that starts at `offsets`. A size of -1 reaches the end of its axis."""
    whole = require_tensor(x, "crop", "x")._shape
    sizes = (-1,) * len(whole) if shape is None else parse_ints(shape, "crop", "shape")
    starts = (0,) * len(whole) if offsets is None else parse_ints(offsets, "crop", "offsets")
    given = f"x is {x.shape}, shape is {list(sizes)} and offsets is {list(starts)}"
    if not len(whole) == len(sizes) == len(starts):
        raise InvalidArgumentError(f"crop: shape and offsets need an entry for each axis, but {given}.")
    key = []
    for limit, size, start in zip(whole, sizes, starts, strict=True):
        key.append(slice(start, limit if size == -1 else start + size))
        if not 0 <= start <= key[-1].stop <= limit:
            raise InvalidArgumentError(f"crop: the block must lie inside x, but {given}.")
    return clone(view.subscript(x, tuple(key)))


def _at_least(inputs: Sequence[Any], padded: Callable[[Shape], Shape]) -> Any:
    if (
        len(inputs) == 1
        and isinstance(inputs[0], (list, tuple))
        and all(isinstance(x, Tensor) for x in inputs[0])
    ):
        inputs = inputs[0]
    tensors = [x if isinstance(x, Tensor) else to_tensor(x) for x in inputs]
    results = [view.reshape(x, padded(x._shape)) for x in tensors]
    return results[0] if len(results) == 1 else results


def _three_axes(shape: Shape) -> Shape:
    return shape if len(shape) > 2 else (*(1,) * (2 - len(shape)), *shape, 1)


@api(method=True)
def atleast_1d(*inputs: object, name: str | None = None) -> Any:
    """Each input as a view with at least one axis. Several inputs give a list."""
    return _at_least(inputs, lambda shape: shape or (1,))


@api(method=True)
def atleast_2d(*inputs: object, name: str | None = None) -> Any:
    """Each input as a view with at least two axes. A vector becomes a row."""
    return _at_least(inputs, lambda shape: (1,) * (2 - len(shape)) + shape)


@api(method=True)
def atleast_3d(*inputs: object, name: str | None = None) -> Any:
    """Each input as a view with at least three axes. A matrix gains a last axis."""
    return _at_least(inputs, _three_axes)


@api(owns_errors=True)
def dstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The tensors joined along axis 2, after `atleast_3d`."""
    return joined(*[view.reshape(t, _three_axes(t._shape)) for t in tensor_list(x, "dstack")], 2)


@api(owns_errors=True)
def column_stack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The tensors joined along axis 1, with each vector as one column."""
    return joined(
        *[t if t.ndim > 1 else view.reshape(t, (t._numel, 1)) for t in tensor_list(x, "column_stack")], 1
    )


@api(method=True, owns_errors=True)
def tensor_split(x: Tensor, num_or_indices: Integers, axis: int = 0, name: str | None = None) -> list[Tensor]:
    """Split into views: a number of nearly equal pieces, the larger first, or at a list of positions."""
    axis = existing_axis(x, axis, "tensor_split")
    if isinstance(num_or_indices, (list, tuple)) or getattr(num_or_indices, "ndim", 0) > 0:
        cuts = [0, *parse_ints(num_or_indices, "tensor_split", "num_or_indices"), x._shape[axis]]
    else:
        count = integer(num_or_indices, "tensor_split", "num_or_indices", 1)
        require_room(count, TENSOR_BYTES, "tensor_split", "num_or_indices")
        size, larger = divmod(x._shape[axis], count)
        cuts = [i * size + smaller(i, larger) for i in range(count + 1)]
    return [along(x, axis, start, end) for start, end in pairwise(cuts)]


@api(method=True, owns_errors=True)
def hsplit(x: Tensor, num_or_indices: Integers, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along axis 1, or along a vector."""
    return tensor_split(x, num_or_indices, int(require_tensor(x, "hsplit", "x").ndim > 1))


@api(method=True, owns_errors=True)
def vsplit(x: Tensor, num_or_indices: Integers, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along axis 0 of a tensor with at least two axes."""
    existing_axis(x, 1, "vsplit")
    return tensor_split(x, num_or_indices, 0)


@api(method=True, owns_errors=True)
def dsplit(x: Tensor, num_or_indices: Integers, name: str | None = None) -> list[Tensor]:
    """`tensor_split` along axis 2."""
    return tensor_split(x, num_or_indices, 2)


@api(method=True, owns_errors=True)
def matrix_transpose(x: Tensor, name: str | None = None) -> Tensor:
    """The view with the last two axes swapped."""
    return swapaxes(x, -2, -1)


@api(method=True, owns_errors=True)
def rot90(x: Tensor, k: int = 1, axes: Integers = (0, 1), name: str | None = None) -> Tensor:
    """A copy turned by k quarters, from the first of two axes toward the second."""
    pair = [existing_axis(x, axis, "rot90") for axis in parse_ints(axes, "rot90", "axes")]
    if len(pair) != 2 or pair[0] == pair[1]:
        raise InvalidArgumentError(f"rot90: axes must be two different axes, but it is {pair}.")
    turns = parse_int(k, "rot90", "k") % 4
    for axis in ((), pair[1:], pair, pair[:1])[turns]:
        x = flipped(x, axis)
    return clone(swapaxes(x, pair[0], pair[1]) if turns % 2 else x)


@api(method=True, owns_errors=True)
def split_with_sizes(x: Tensor, split_sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    """Views of consecutive pieces of an axis, one for each size."""
    sizes = parse_ints(split_sizes, "split_with_sizes", "split_sizes")
    length = x._shape[existing_axis(x, dim, "split_with_sizes")]
    if sum(sizes) != length or min(sizes, default=0) < 0:
        raise InvalidArgumentError(
            f"split_with_sizes: split_sizes must be sizes that add up to {length}, but it is {list(sizes)}."
        )
    return [narrow(x, dim, end - size, size) for size, end in zip(sizes, accumulate(sizes))]
