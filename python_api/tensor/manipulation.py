"""Functions that change a tensor's shape or the order of its axes. The results share its memory."""

import math
import typing
from functools import wraps
from typing import Any

import numpy as np

from dygrad._binding.api import TensorMethods, api
from dygrad._binding.arguments import (
    INTEGER_TYPES,
    Function,
    Integer,
    Integers,
    Shape,
    existing_axis,
    inline,
    joined,
)
from dygrad.kernels.core.dtype import DType, DTypeLike, as_dtype
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_axis, parse_ints
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.write import adopt
from dygrad.kernels.ops import copy, view as ops

__all__ = [
    "cast",
    "flatten",
    "flatten_",
    "moveaxis",
    "permute",
    "ravel",
    "reshape",
    "reshape_",
    "squeeze",
    "squeeze_",
    "swapaxes",
    "t",
    "transpose",
    "transpose_",
    "unflatten",
    "unsqueeze",
    "unsqueeze_",
    "view",
    "view_as",
]


def _with_copied_sizes(x: Tensor, shape: Integers) -> Shape:
    sizes, own = parse_ints(shape, "reshape", "shape"), require_tensor(x, "reshape", "x")._shape
    if x._numel == 0:
        # Here a zero is a size, and -1 stands for what the other nonzero sizes leave.
        if 0 not in sizes:
            return sizes
        rest = math.prod(filter(None, own)) // abs(math.prod(filter(None, sizes)))
        return tuple(rest if size == -1 and sizes.count(-1) == 1 else size for size in sizes)
    if 0 in sizes[len(own) :]:
        raise InvalidArgumentError(
            f"reshape: a 0 in shape copies the size of that axis, but shape is {list(sizes)} and x is "
            f"{x.shape}."
        )
    return tuple(size or own[axis] for axis, size in enumerate(sizes))


@api(method=True)
def reshape(x: Tensor, shape: Integers, name: str | Integer | None = None, *more: Integer) -> Tensor:
    """Give the same elements another shape.

    Args:
        x: The input.
        shape: The new sizes. One may be -1, which takes the rest. Unlike in PyTorch, 0 keeps the size that
            `x` has on that axis, unless `x` is empty.
        name: Unused, or the second size if they are given one by one.
        *more: The further sizes.

    Returns:
        A view of `x` if its strides allow one, and else a copy.

    Examples:
        >>> x = dygrad.ones([2, 3, 4])
        >>> x.reshape([0, -1]).shape, x.reshape(6, 4).shape
        ([2, 12], [6, 4])
    """
    sizes: Any = shape if name is None else joined(shape, name, more)
    if type(sizes) is list or type(sizes) is tuple or isinstance(sizes, list):
        for size in sizes:
            if type(size) is not int or size == 0:
                break
        else:
            return ops.reshape(x, sizes)
    return ops.reshape(x, _with_copied_sizes(x, sizes))


@api(method=True, owns_errors=True)
def view(
    x: Tensor, shape_or_dtype: Integers | DTypeLike, name: str | Integer | None = None, *more: Integer
) -> Tensor:
    """See the same memory in another shape, or its bits as another dtype.

    Args:
        x: The input.
        shape_or_dtype: The new sizes, of which one may be -1, or a dtype.
        name: Unused, or the second size if they are given one by one.
        *more: The further sizes.

    Returns:
        A view of `x`. Where `reshape` would copy, this raises.

    Examples:
        >>> x = dygrad.zeros([4])
        >>> x.view([2, 2])[1] = 7
        >>> x.tolist()
        [0.0, 0.0, 7.0, 7.0]
    """
    if isinstance(shape_or_dtype, (DType, str, type, np.dtype)):
        return ops.bitcast(x, as_dtype(shape_or_dtype))
    result: Tensor = ops.reshape(x, joined(shape_or_dtype, name, more))
    if result._storage is not x._storage and x._numel:
        raise InvalidArgumentError(
            f"view: x, of shape {x.shape} and strides {x.strides}, cannot be seen as {result.shape} without "
            "a copy. Use reshape()."
        )
    return result


@api(method=True)
def view_as(x: Tensor, other: Tensor, name: str | None = None) -> Tensor:
    """The memory of x in the shape of `other`."""
    return view(x, require_tensor(other, "view_as", "other")._shape)


@api(method=True)
def flatten(x: Tensor, start_axis: int = 0, stop_axis: int = -1, name: str | None = None) -> Tensor:
    """Merge consecutive axes into one.

    Args:
        x: The input.
        start_axis: The first axis to merge.
        stop_axis: The last axis to merge.
        name: Unused.

    Returns:
        A view of `x` if its strides allow one, and else a copy.

    Examples:
        >>> dygrad.ones([2, 3, 4]).flatten(1).shape
        [2, 12]
    """
    shape = require_tensor(x, "flatten", "x")._shape
    start = parse_axis(start_axis, len(shape), "flatten")
    stop = parse_axis(stop_axis, len(shape), "flatten") + 1
    if start >= stop:
        raise InvalidArgumentError(
            f"flatten: start_axis must not come after stop_axis, but they are {start_axis} and {stop_axis}."
        )
    return ops.reshape(x, (*shape[:start], math.prod(shape[start:stop]), *shape[stop:]))


@api(method=True)
def ravel(input: Tensor) -> Tensor:
    """All elements as a vector."""
    return ops.reshape(input, (require_tensor(input, "ravel", "input")._numel,))


@api(method=True, owns_errors=True)
def unflatten(x: Tensor, axis: int, shape: Integers, name: str | None = None) -> Tensor:
    """x with one axis split into several. One of their sizes may be -1."""
    axis, sizes = existing_axis(x, axis, "unflatten"), parse_ints(shape, "unflatten", "shape")
    size, known = x._shape[axis], math.prod([part for part in sizes if part != -1])
    if sizes.count(-1) == 1 and known > 0:
        sizes = tuple([size // known if part == -1 else part for part in sizes])
    if math.prod(sizes) != size or not sizes or min(sizes) < 0:
        raise InvalidArgumentError(f"unflatten: shape must multiply to {size}, but it is {shape}.")
    return ops.reshape(x, x._shape[:axis] + sizes + x._shape[axis + 1 :])


@api(method=True)
def squeeze(x: Tensor, axis: Integers | None = None, name: str | None = None) -> Tensor:
    """Remove axes of size 1.

    Args:
        x: The input.
        axis: An axis or a list of axes, by default all. One of another size stays.
        name: Unused.

    Returns:
        A view of `x`.

    Examples:
        >>> x = dygrad.ones([1, 3, 1])
        >>> x.squeeze().shape, x.squeeze(0).shape
        ([3], [3, 1])
    """
    shape = require_tensor(x, "squeeze", "x")._shape
    if type(axis) is int and shape:
        axis = parse_axis(axis, len(shape), "squeeze")
        return ops.reshape(x, shape[:axis] + shape[axis + 1 :] if shape[axis] == 1 else shape)
    listed = () if axis is None else parse_ints(axis, "squeeze", "axis")
    axes = [parse_axis(one, len(shape), "squeeze") for one in listed] or range(len(shape))
    return ops.reshape(x, [size for one, size in enumerate(shape) if one not in axes or size != 1])


@api(method=True)
def unsqueeze(x: Tensor, axis: Integers, name: str | None = None) -> Tensor:
    """Insert axes of size 1.

    Args:
        x: The input.
        axis: The position of the new axis. A list of positions is inserted one after the other.
        name: Unused.

    Returns:
        A view of `x`.

    Examples:
        >>> dygrad.ones([3]).unsqueeze([0, -1]).shape
        [1, 3, 1]
    """
    shape = require_tensor(x, "unsqueeze", "x").shape
    for one in (axis,) if type(axis) is int else parse_ints(axis, "unsqueeze", "axis"):
        shape.insert(parse_axis(one, len(shape) + 1, "unsqueeze"), 1)
    return ops.reshape(x, shape)


def _swapped(x: Tensor, first: object, second: object, op: str) -> Tensor:
    rank = require_tensor(x, op, "x").ndim
    perm, one, other = list(range(rank)), parse_axis(first, rank, op), parse_axis(second, rank, op)
    if rank:
        perm[one], perm[other] = other, one
    return ops.transpose(x, tuple(perm))


@api(method=True)
def transpose(
    x: Tensor,
    perm: Integers | None = None,
    name: str | int | None = None,
    *,
    dim0: int | None = None,
    dim1: int | None = None,
) -> Tensor:
    """Reorder the axes, as PyTorch's `permute` does. `transpose(x, i, j)` swaps two axes.

    Args:
        x: The input.
        perm: For each axis of the result, the axis of `x` that it comes from.
        name: Unused, or the second axis to swap.
        dim0: The first axis to swap, in place of `perm`.
        dim1: The second axis to swap.

    Returns:
        A view of `x`.

    Examples:
        >>> x = dygrad.ones([2, 3, 4])
        >>> x.transpose([2, 0, 1]).shape, x.transpose(0, 1).shape
        ([4, 2, 3], [3, 2, 4])
    """
    if dim0 is None and dim1 is None:
        if isinstance(name, INTEGER_TYPES):
            return _swapped(x, perm, name, "transpose")
        return ops.transpose(x, perm)
    if (name is not None and not isinstance(name, str)) or (perm is not None and dim0 is not None):
        raise InvalidArgumentError("transpose: give either perm or two axes, but not both.")
    return _swapped(x, perm if dim0 is None else dim0, dim1, "transpose")


@api(method=True)
def swapaxes(x: Tensor, axis0: int, axis1: int, name: str | None = None) -> Tensor:
    """x with two axes swapped."""
    return _swapped(x, axis0, axis1, "swapaxes")


@api(method=True)
def permute(input: Tensor, dims: Integers, *more: int) -> Tensor:
    """The input with its axes in the order `dims`, given as a list or one by one."""
    return ops.transpose(input, inline(dims, more))


@api(method=True)
def t(input: Tensor, name: str | None = None) -> Tensor:
    """Transpose a matrix. A vector or a 0-d tensor keeps its shape.

    Args:
        input: A tensor with at most two axes.
        name: Unused.

    Returns:
        A view of `input`.

    Examples:
        >>> dygrad.to_tensor([[1, 2]]).t().tolist()
        [[1], [2]]
    """
    if require_tensor(input, "t", "input").ndim > 2:
        raise InvalidArgumentError(
            f"t: input has at most two axes, but it is {input.shape}. Use transpose()."
        )
    return input.T


class _Transposes(TensorMethods):
    @property
    def T(self) -> Tensor:
        """This tensor with its axes in reverse order."""
        return ops.transpose(self, tuple(range(self.ndim - 1, -1, -1)))

    @property
    def mT(self) -> Tensor:
        """This tensor with its last two axes swapped."""
        return _swapped(self, -2, -1, "mT")


@api(method=True)
def moveaxis(x: Tensor, source: Integers, destination: Integers, name: str | None = None) -> Tensor:
    """x with each axis of `source` at its place in `destination`. The others keep their order."""
    rank = require_tensor(x, "moveaxis", "x").ndim
    if type(source) is int is type(destination) and rank:
        perm = list(range(rank))
        perm.insert(parse_axis(destination, rank, "moveaxis"), perm.pop(parse_axis(source, rank, "moveaxis")))
        return ops.transpose(x, tuple(perm))
    moved = [existing_axis(x, axis, "moveaxis") for axis in parse_ints(source, "moveaxis", "source")]
    places = [
        existing_axis(x, axis, "moveaxis") for axis in parse_ints(destination, "moveaxis", "destination")
    ]
    if not len(moved) == len(places) == len(set(moved)) == len(set(places)):
        raise InvalidArgumentError(
            f"moveaxis: source and destination must list equally many distinct axes, but they are {source} "
            f"and {destination}."
        )
    perm = [axis for axis in range(rank) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        perm.insert(place, axis)
    return ops.transpose(x, tuple(perm))


@api
def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    """Copy a tensor into another dtype. Unlike `Tensor.astype`, it always copies.

    Args:
        x: The input.
        dtype: A dtype, or its name.

    Returns:
        A new tensor shaped like `x`.

    Examples:
        >>> dygrad.cast(dygrad.to_tensor([0, 2]), "bool").tolist()
        [False, True]
    """
    return copy.cast(x, as_dtype(dtype))


def _adopting(function: Function) -> Function:
    """The in-place form of a view function: x itself takes the new shape."""

    @wraps(function)
    def in_place(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        adopt(x, function(x, *args, **kwargs))
        return x

    in_place.__name__ = in_place.__qualname__ = f"{function.__name__}_"
    in_place.__doc__ = f"As {function.__name__}, but x itself takes the new shape, and is returned."
    return typing.cast(Function, api(method=True)(in_place))


reshape_ = _adopting(reshape)
flatten_ = _adopting(flatten)
squeeze_ = _adopting(squeeze)
unsqueeze_ = _adopting(unsqueeze)
transpose_ = _adopting(transpose)
