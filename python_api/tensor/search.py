"""Reading elements by index or by mask.

A negative index counts from the end; one out of range is an error.
"""

from typing import Any

from dygrad._binding.api import api
from dygrad._binding.arguments import Integer, axis_may_come_first, existing_axis, into, on_axis, pytorch_form
from dygrad.kernels.core.dtype import bool_
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import broadcast_shapes
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.fusion.expression import uncopied
from dygrad.kernels.ops import copy, index as ops, view
from dygrad.kernels.ops.along_axis import take_along
from dygrad.tensor._algorithms.positions import flat, index_vector, leading_part, of_coordinates

__all__ = [
    "gather",
    "gather_nd",
    "index_sample",
    "index_select",
    "masked_select",
    "nonzero",
    "take_along_axis",
]


def _gather_along(x: Tensor, dim: int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    axis = existing_axis(x, dim, "gather")
    return into(out, take_along(leading_part(x, index, axis, "gather"), uncopied(index), axis), "gather")


@api(method=True, owns_errors=True)
@pytorch_form(_gather_along)
def gather(
    x: Tensor, index: Tensor, axis: Integer | None = None, name: str | None = None, out: Tensor | None = None
) -> Tensor:
    """Select whole entries of an axis, as PyTorch's `index_select` does.

    `gather(x, dim, index)`, or any call with `dim=`, is PyTorch's `gather`, which selects single elements.

    Args:
        x: The input.
        index: A vector of integers. Negative ones count from the end. A 0-d index also drops the axis.
        axis: The axis to select from, by default 0.
        name: Unused.
        out: A tensor to write the result into.

    Returns:
        A new tensor with `len(index)` entries on `axis`.

    Examples:
        >>> x = dygrad.to_tensor([[1, 2], [3, 4]])
        >>> x.gather(dygrad.to_tensor([1, 1, 0])).tolist()
        [[3, 4], [3, 4], [1, 2]]
        >>> x.gather(1, dygrad.to_tensor([[1], [0]])).tolist()
        [[2], [3]]
    """
    axis = existing_axis(x, 0 if axis is None else axis, "gather")
    return into(out, ops.take(x, index_vector(index, "gather"), axis), "gather")


@api(method=True, owns_errors=True)
@axis_may_come_first
def index_select(x: Tensor, index: Tensor, axis: int = 0, name: str | None = None) -> Tensor:
    """Select whole entries of an axis. PyTorch's order, `(x, dim, index)`, works too.

    Args:
        x: The input.
        index: A vector of integers. Negative ones count from the end.
        axis: The axis to select from.
        name: Unused.

    Returns:
        A new tensor with `len(index)` entries on `axis`.

    Examples:
        >>> dygrad.to_tensor([[1, 2, 3]]).index_select(dygrad.to_tensor([2, 0]), axis=1).tolist()
        [[3, 1]]
    """
    return ops.take(x, flat(index_vector(index, "index_select")), existing_axis(x, axis, "index_select"))


@api(method=True, owns_errors=True)
def gather_nd(x: Tensor, index: Tensor, name: str | None = None) -> Tensor:
    """Select elements or slices by their coordinates.

    Args:
        x: The input.
        index: A `[..., k]` tensor of integers. Each row holds coordinates on the first `k` axes of `x`.
        name: Unused.

    Returns:
        A new tensor of shape `index.shape[:-1] + x.shape[k:]`.

    Examples:
        >>> dygrad.to_tensor([[1, 2], [3, 4]]).gather_nd(dygrad.to_tensor([[0, 1], [1, 0]])).tolist()
        [2, 3]
    """
    rows, positions = of_coordinates(x, index, "gather_nd")
    return ops.take(rows, positions, 0)


@api(method=True, owns_errors=True)
def take_along_axis(arr: Tensor, indices: Tensor, axis: int, broadcast: bool = True) -> Tensor:
    """For each index, the element of `arr` with that coordinate on `axis` and the index's own on the others.

    On the other axes `indices` broadcasts against `arr`. Without `broadcast` it may be smaller there.
    """
    axis, indices = existing_axis(arr, axis, "take_along_axis"), uncopied(indices)
    return take_along(
        arr if broadcast else leading_part(arr, indices, axis, "take_along_axis"), indices, axis
    )


@api(method=True, owns_errors=True)
def index_sample(x: Tensor, index: Tensor) -> Tensor:
    """For each row of a matrix, the elements that the same row of `index` names."""
    require_tensor(x, "index_sample", "x")
    if not x.ndim == ops.require_index(index, "index_sample").ndim == 2 or x._shape[0] != index._shape[0]:
        raise InvalidArgumentError(
            f"index_sample: x and index must be matrices with equally many rows, but they are {x.shape} and "
            f"{index.shape}."
        )
    return take_along(x, index, 1)


@api(method=True)
def masked_select(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """Select the elements where a mask is true.

    Args:
        x: The input.
        mask: A bool tensor that broadcasts with `x`.
        name: Unused.

    Returns:
        A vector, in row-major order.

    Examples:
        >>> x = dygrad.to_tensor([[1, 5], [7, 2]])
        >>> x.masked_select(x > 2).tolist()
        [5, 7]
    """
    if require_tensor(mask, "masked_select", "mask").dtype is not bool_:
        raise InvalidTypeError(f"masked_select: mask must be bool, but it is {mask.dtype.name}.")
    shape = broadcast_shapes("masked_select", require_tensor(x, "masked_select", "x")._shape, mask._shape)
    return ops.take(flat(view.broadcast(x, shape)), ops.flat_nonzero(view.broadcast(mask, shape)), 0)


@api(method=True)
def nonzero(x: Tensor, as_tuple: bool = False) -> Any:
    """The coordinates of the nonzero elements, in row-major order.

    Args:
        x: The input.
        as_tuple: Whether to return a tuple with a vector for each axis.

    Returns:
        An int64 tensor of shape `[count, x.ndim]`, or that tuple.

    Examples:
        >>> dygrad.to_tensor([[0, 5], [7, 0]]).nonzero().tolist()
        [[0, 1], [1, 0]]
    """
    coordinates = ops.nonzero(require_tensor(x, "nonzero", "x"))
    if not as_tuple:
        return coordinates
    return tuple(copy.clone(view.subscript(coordinates, on_axis(1, axis))) for axis in range(x.ndim))
