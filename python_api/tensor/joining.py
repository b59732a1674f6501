"""Joining tensors, and cutting one into pieces."""

from collections.abc import Sequence

from dygrad._binding.api import api
from dygrad._binding.arguments import Integer, Integers, existing_axis, tensor_list
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_axis, parse_int, parse_ints
from dygrad.kernels.core.memory import TENSOR_BYTES, require_room
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.copies import are_alike
from dygrad.kernels.ops import copy, view
from dygrad.kernels.ops.split import split as split_op

__all__ = ["cat", "chunk", "concat", "hstack", "split", "stack", "unbind", "unstack", "vstack"]


@api(method=True, op=copy.concat)
def concat(x: Sequence[Tensor], axis: Integer = 0, name: str | None = None) -> Tensor:
    """Join tensors along an axis that they already have.

    Args:
        x: A list of tensors whose shapes differ only on `axis`.
        axis: The axis to join along.
        name: Unused.

    Returns:
        A new tensor of the promoted dtype.

    Examples:
        >>> dygrad.concat([dygrad.ones([2, 3]), dygrad.ones([2, 1])], axis=1).shape
        [2, 4]
    """
    if not (type(x) is list or type(x) is tuple) or not x:
        tensor_list(x, "concat")
    return copy.concat(*x, axis if type(axis) is int else parse_int(axis, "concat", "axis"))


cat = concat


@api(method=True)
def stack(x: Sequence[Tensor], axis: int = 0, name: str | None = None) -> Tensor:
    """Join tensors along a new axis.

    Args:
        x: A list of tensors of one shape.
        axis: The position of the new axis.
        name: Unused.

    Returns:
        A new tensor with an axis of size `len(x)` added.

    Examples:
        >>> dygrad.stack([dygrad.to_tensor([1, 2]), dygrad.to_tensor([3, 4])], axis=1).tolist()
        [[1, 3], [2, 4]]
    """
    for tensor in () if are_alike(x) else tensor_list(x, "stack"):
        if tensor._shape != x[0]._shape:
            raise InvalidArgumentError(
                f"stack: all tensors must have one shape, but the first is {x[0].shape} and another "
                f"{tensor.shape}."
            )
    shape = x[0]._shape
    axis = parse_axis(axis, len(shape) + 1, "stack")
    if axis == len(shape):
        return copy.concat(*[view.reshape(tensor, (*shape, 1)) for tensor in x], axis)
    # Joined along the axis that follows the new one, the elements already lie in the right order.
    return view.reshape(copy.concat(*x, axis), (*shape[:axis], len(x), *shape[axis:]))


def _at_least(rank: int, tensors: Sequence[Tensor]) -> list[Tensor]:
    return [x if x.ndim >= rank else view.reshape(x, (1,) * (rank - x.ndim) + x._shape) for x in tensors]


@api(owns_errors=True)
def hstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The tensors joined along axis 1, or end to end if they are vectors."""
    tensors = _at_least(1, tensor_list(x, "hstack"))
    return copy.concat(*tensors, min(tensors[0].ndim - 1, 1))


@api(owns_errors=True)
def vstack(x: Sequence[Tensor], name: str | None = None) -> Tensor:
    """The tensors joined along axis 0, with each vector as one row."""
    return copy.concat(*_at_least(2, tensor_list(x, "vstack")), 0)


def _equal_parts(op: str, arg: str, x: Tensor, count: object, axis: int) -> list[Tensor]:
    parts, size = parse_int(count, op, arg), x._shape[axis]
    if parts < 1 or size % parts:
        raise InvalidArgumentError(
            f"{op}: {arg} must be a positive number of pieces that divides {size}, as x is {x.shape} and "
            f"axis is {axis}, but it is {parts}."
        )
    if parts > 1024:
        require_room(parts, TENSOR_BYTES, op, arg)
    return list(split_op(x, (size // parts,) * parts, axis))


@api(method=True)
def split(
    x: Tensor, num_or_sections: Integers, axis: Integer = 0, name: str | None = None, *, dim: None = None
) -> list[Tensor]:
    """Cut a tensor into consecutive pieces along an axis.

    Unlike in PyTorch, a number is how many pieces to make, not their size.

    Args:
        x: The input.
        num_or_sections: A number that divides the axis, or a list of sizes, in which one -1 takes the rest.
        axis: The axis to cut.
        name: Unused.
        dim: Refused, so that a call written for PyTorch fails and does not give the wrong pieces.

    Returns:
        A list of copies.

    Examples:
        >>> [piece.tolist() for piece in dygrad.arange(6).split(2)]
        [[0, 1, 2], [3, 4, 5]]
        >>> [piece.tolist() for piece in dygrad.arange(4).split([1, -1])]
        [[0], [1, 2, 3]]
    """
    if dim is not None:
        raise InvalidTypeError(
            "split: use axis= and not dim=. Unlike in PyTorch, a number is how many pieces to make, not "
            "their size."
        )
    axis = existing_axis(x, axis, "split")
    if not isinstance(num_or_sections, (list, tuple)) and getattr(num_or_sections, "ndim", 0) == 0:
        return _equal_parts("split", "num_or_sections", x, num_or_sections, axis)
    sizes = parse_ints(num_or_sections, "split", "num_or_sections")
    rest = x._shape[axis] - sum(sizes) - 1
    if sizes.count(-1) == 1 and rest >= 0:
        sizes = tuple(rest if size == -1 else size for size in sizes)
    return list(split_op(x, sizes, axis))


@api(method=True)
def chunk(x: Tensor, chunks: int, axis: Integer = 0, name: str | None = None) -> list[Tensor]:
    """Cut a tensor into equal pieces along an axis.

    Args:
        x: The input.
        chunks: The number of pieces. Unlike in PyTorch, it must divide the axis.
        axis: The axis to cut.
        name: Unused.

    Returns:
        A list of copies.

    Examples:
        >>> [piece.tolist() for piece in dygrad.arange(4).chunk(2)]
        [[0, 1], [2, 3]]
    """
    return _equal_parts("chunk", "chunks", x, chunks, existing_axis(x, axis, "chunk"))


@api(method=True)
def unbind(input: Tensor, axis: int = 0) -> list[Tensor]:
    """A view of each entry of an axis."""
    return list(view.unbind(input, existing_axis(input, axis, "unbind", "input")))


@api(method=True)
def unstack(x: Tensor, axis: int = 0, num: int | None = None) -> list[Tensor]:
    """A copy of each entry of an axis. `num`, if given, must be the size of that axis."""
    axis = existing_axis(x, axis, "unstack")
    shape = x.shape
    count = shape.pop(axis)
    if num is not None and parse_int(num, "unstack", "num") != count:
        raise InvalidArgumentError(f"unstack: num must be {count}, the size of axis {axis}, but it is {num}.")
    require_room(count, TENSOR_BYTES, "unstack", "the axis")
    return [view.reshape(piece, shape) for piece in split_op(x, (1,) * count, axis)] if count else []
