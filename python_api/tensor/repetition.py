"""Copies of a tensor with its elements repeated or rearranged."""

import math

from dygrad._binding.api import api
from dygrad._binding.arguments import Integer, Integers, existing_axis, inline, joined
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import MAX_RANK, parse_axes, parse_axis, parse_int, parse_ints, parse_shape
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.core.tracing import Symbol, larger
from dygrad.kernels.ops import copy, index, scan, view
from dygrad.kernels.ops._axes import along, broadcasts_to
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.padding import CIRCULAR, pad
from dygrad.tensor._algorithms.positions import run_numbers

__all__ = ["broadcast_to", "expand", "expand_as", "flip", "repeat_interleave", "roll", "tile"]


def _expanded(op: str, x: Tensor, shape: Integers) -> Tensor:
    own, sizes = require_tensor(x, op, "x")._shape, list(parse_ints(shape, op, "shape"))
    added = len(sizes) - len(own)
    target = tuple([own[i] if size == -1 and i >= 0 else size for i, size in enumerate(sizes, -added)])
    try:
        return copy.clone(view.broadcast(x, target))
    except InvalidArgumentError:
        if any(size < 0 for size in target) or not broadcasts_to(own, target):
            raise InvalidArgumentError(
                f"{op}: x, which is {x.shape}, cannot be broadcast to {sizes}."
            ) from None
        parse_shape(target, op)
        raise


@api(method=True)
def expand(x: Tensor, shape: Integers, name: str | Integer | None = None, *more: Integer) -> Tensor:
    """Broadcast a tensor to a larger shape. Unlike PyTorch's, it copies.

    Args:
        x: The input.
        shape: The new sizes. -1 keeps the size that `x` has.
        name: Unused, or the second size if they are given one by one.
        *more: The further sizes.

    Returns:
        A new tensor of that shape.

    Examples:
        >>> dygrad.to_tensor([1, 2]).expand([2, -1]).tolist()
        [[1, 2], [1, 2]]
    """
    return _expanded("expand", x, joined(shape, name, more))


@api(method=True)
def broadcast_to(x: Tensor, shape: Integers, name: str | None = None) -> Tensor:
    """The same as expand."""
    return _expanded("broadcast_to", x, shape)


@api(method=True)
def expand_as(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """A copy of x, broadcast to the shape of y."""
    return _expanded("expand_as", x, require_tensor(y, "expand_as", "y")._shape)


def _tiled(op: str, arg: str, x: Tensor, repeats: Integers) -> Tensor:
    own, counts = require_tensor(x, op, "x")._shape, parse_shape(repeats, op, arg)
    own, counts = (1,) * (len(counts) - len(own)) + own, (1,) * (len(own) - len(counts)) + counts
    shape = parse_shape([size * count for size, count in zip(own, counts, strict=True)], op, "the result")
    # Each repeated axis gets a new one before it. Those of size 1 are left out, to keep the rank low.
    pairs = [pair for size, count in zip(own, counts, strict=True) for pair in ((1, count), (size, size))]
    pairs = [pair for pair in pairs if isinstance(pair[1], Symbol) or pair != (1, 1)]
    if len(pairs) > MAX_RANK:
        tiled: Tensor = view.reshape(x, own)
        for axis, count in enumerate(counts):
            tiled = copy.concat(*[tiled] * count, axis) if count else along(tiled, axis, 0, 0)
        return tiled
    spread = view.broadcast(
        view.reshape(x, [before for before, _ in pairs]), tuple(after for _, after in pairs)
    )
    return view.reshape(copy.clone(spread), shape)


@api(method=True)
def tile(x: Tensor, repeat_times: Integers, name: str | Integer | None = None, *more: Integer) -> Tensor:
    """Repeat the whole tensor along each axis.

    Args:
        x: The input.
        repeat_times: A count for each axis. The shorter of this and the shape of `x` gains leading ones.
        name: Unused, or the second count if they are given one by one.
        *more: The further counts.

    Returns:
        A new tensor, with each size multiplied by its count.

    Examples:
        >>> dygrad.to_tensor([1, 2]).tile([2, 2]).tolist()
        [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    return _tiled("tile", "repeat_times", x, joined(repeat_times, name, more))


@api(method=True)
def repeat(input: Tensor, repeats: Integers, *more: Integer) -> Tensor:
    """The same as tile."""
    return _tiled("repeat", "repeats", input, inline(repeats, more))


def _repeated_positions(repeats: Tensor, size: int) -> Tensor:
    """Each of 0 ... size - 1, as often as `repeats` says."""
    counts = copy.cast(index.require_index(repeats, "repeat_interleave", "repeats"), int64)
    if counts._shape != (size,):
        raise InvalidArgumentError(
            f"repeat_interleave: repeats must have one count, or one for each of {size} entries, but it is "
            f"{repeats.shape}."
        )
    ends = scan.cumsum(counts, 0)
    faults = (counts < 0) | (ends < 0)
    ends = checked(ends, faults, "repeat_interleave: repeats must not be negative, nor add up beyond int64.")
    return run_numbers(
        ends, parse_int(view.subscript(ends, (-1,)), "repeat_interleave", "repeats") if size else 0
    )


@api(method=True, owns_errors=True)
def repeat_interleave(
    x: Tensor,
    repeats: Integer,
    axis: int | None = None,
    name: str | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Repeat each entry of an axis, with the copies next to each other.

    Args:
        x: The input.
        repeats: One count, or a tensor with a count for each entry.
        axis: The axis. None flattens `x` first.
        name: Unused.
        output_size: The expected size of that axis in the result, which is checked.

    Returns:
        A new tensor that differs from `x` in the size of `axis`.

    Examples:
        >>> dygrad.to_tensor([1, 2]).repeat_interleave(2).tolist()
        [1, 1, 2, 2]
    """
    if axis is None:
        x, axis = view.reshape(x, (require_tensor(x, "repeat_interleave", "x")._numel,)), 0
    axis = existing_axis(x, axis, "repeat_interleave")
    before, size, after = x._shape[:axis], x._shape[axis], x._shape[axis + 1 :]
    if isinstance(repeats, Tensor) and repeats._numel != 1:
        result: Tensor = index.take(x, _repeated_positions(repeats, size), axis)
    else:
        (count,) = parse_shape((repeats,), "repeat_interleave", "repeats")
        entries, rest = math.prod(before) * size, math.prod(after)
        spread = view.broadcast(view.reshape(x, (entries, 1, rest)), (entries, count, rest))
        result = view.reshape(copy.clone(spread), (*before, size * count, *after))
    if output_size not in (None, -1, result._shape[axis]):
        raise InvalidArgumentError(
            f"repeat_interleave: output_size must be {result._shape[axis]}, but it is {output_size}."
        )
    return result


@api(method=True)
def flip(x: Tensor, axis: Integers, name: str | int | None = None, *more: int) -> Tensor:
    """Reverse the order of the elements along some axes.

    Args:
        x: The input.
        axis: An axis or a list of axes.
        name: Unused, or the second axis if they are given one by one.
        *more: The further axes.

    Returns:
        A new tensor shaped like `x`.

    Examples:
        >>> dygrad.to_tensor([[1, 2], [3, 4]]).flip(1).tolist()
        [[2, 1], [4, 3]]
    """
    rank, listed = require_tensor(x, "flip", "x").ndim, parse_ints(joined(axis, name, more), "flip", "axis")
    axes = parse_axes(listed, rank, "flip") if listed else ()
    return copy.clone(
        view.subscript(x, tuple(slice(None, None, -1 if one in axes else 1) for one in range(rank)))
    )


@api(method=True)
def roll(x: Tensor, shifts: Integers, axis: Integers | None = None, name: str | None = None) -> Tensor:
    """Shift the elements along some axes. Those that pass one end come back in at the other.

    Args:
        x: The input.
        shifts: How far to move toward higher indices, with one amount for each axis.
        axis: An axis or a list of axes. None shifts the flattened elements.
        name: Unused.

    Returns:
        A new tensor shaped like `x`.

    Examples:
        >>> dygrad.arange(4).roll(1).tolist()
        [3, 0, 1, 2]
    """
    shape, amounts = require_tensor(x, "roll", "x")._shape, parse_ints(shifts, "roll", "shifts")
    axes = () if axis is None else parse_ints(axis, "roll", "axis")
    rolled: Tensor = x if axes and shape else view.reshape(x, (x._numel,))
    if len(amounts) != max(len(axes), 1):
        raise InvalidArgumentError(
            f"roll: shifts must have one entry for each axis, but they are {list(amounts)} and {list(axes)}."
        )
    totals: dict[int, int] = {}
    for amount, listed in zip(amounts, axes or (0,), strict=True):
        one = parse_axis(listed, rolled.ndim, "roll")
        totals[one] = (totals.get(one, 0) + amount) % larger(rolled._shape[one], 1)
    ends = tuple([end for total in totals.values() for end in (total, -total)])
    rolled = pad(rolled, tuple(totals), ends, CIRCULAR)
    return rolled if rolled._shape == shape else view.reshape(rolled, shape)
