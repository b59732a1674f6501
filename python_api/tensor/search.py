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
    """The entries of an axis that a vector of indices names. A 0-d index also drops the axis.

    gather(x, dim, index), or any call with `dim=`, is PyTorch's gather: take_along_axis without broadcasting.
    """
    axis = existing_axis(x, 0 if axis is None else axis, "gather")
    return into(out, ops.take(x, index_vector(index, "gather"), axis), "gather")


@api(method=True, owns_errors=True)
@axis_may_come_first
def index_select(x: Tensor, index: Tensor, axis: int = 0, name: str | None = None) -> Tensor:
    """The entries of an axis that a vector of indices names. index_select(x, dim, index) works too."""
    return ops.take(x, flat(index_vector(index, "index_select")), existing_axis(x, axis, "index_select"))


@api(method=True, owns_errors=True)
def gather_nd(x: Tensor, index: Tensor, name: str | None = None) -> Tensor:
    """The parts of x at the coordinates that the last axis of `index` holds."""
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
    """The vector of the elements where `mask` is true. x and `mask` broadcast together."""
    if require_tensor(mask, "masked_select", "mask").dtype is not bool_:
        raise InvalidTypeError(f"masked_select: mask must be bool, but it is {mask.dtype.name}.")
    shape = broadcast_shapes("masked_select", require_tensor(x, "masked_select", "x")._shape, mask._shape)
    return ops.take(flat(view.broadcast(x, shape)), ops.flat_nonzero(view.broadcast(mask, shape)), 0)


@api(method=True)
def nonzero(x: Tensor, as_tuple: bool = False) -> Any:
    """The coordinates of the nonzero elements.

    They are int64 [count, rank], or with `as_tuple` a vector for each axis.
    """
    coordinates = ops.nonzero(require_tensor(x, "nonzero", "x"))
    if not as_tuple:
        return coordinates
    return tuple(copy.clone(view.subscript(coordinates, on_axis(1, axis))) for axis in range(x.ndim))
