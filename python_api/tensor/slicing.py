"""Views of part of a tensor."""

import builtins

from dygrad._binding.api import api
from dygrad._binding.arguments import Integer, Integers, existing_axis, on_axis
from dygrad.kernels.core.errors import InvalidArgumentError, OutOfRangeError
from dygrad.kernels.core.layout import parse_int, parse_ints
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.core.tracing import larger, smaller
from dygrad.kernels.ops import view

__all__ = ["as_strided", "diagonal", "narrow", "slice", "strided_slice", "unfold"]


def _sliced(op: str, x: Tensor, axes: Integers, **bounds: Integers) -> Tensor:
    listed = [existing_axis(x, axis, op) for axis in parse_ints(axes, op, "axes")]
    if len(set(listed)) != len(listed):
        raise InvalidArgumentError(f"{op}: axes names an axis twice: {listed}.")
    columns = {arg: parse_ints(values, op, arg) for arg, values in bounds.items()}
    for arg, values in columns.items():
        if len(values) != len(listed):
            raise InvalidArgumentError(
                f"{op}: {arg} must have one entry for each of the axes {listed}, but it is {list(values)}."
            )
    if 0 in columns.get("strides", ()):
        raise InvalidArgumentError(f"{op}: strides cannot hold a zero, but it is {list(columns['strides'])}.")
    key = [builtins.slice(None)] * require_tensor(x, op, "x").ndim
    for axis, *parts in zip(listed, *columns.values(), strict=True):
        key[axis] = builtins.slice(*parts)
    return view.subscript(x, tuple(key))


@api(method=True)
def slice(input: Tensor, axes: Integers, starts: Integers, ends: Integers) -> Tensor:
    """Take `start:end` on some axes, as Python's slices do.

    Args:
        input: The input.
        axes: The axes to slice.
        starts: The first index on each. Negative ones count from the end.
        ends: The index to stop before on each. It may lie past the end.

    Returns:
        A view of `input`.

    Examples:
        >>> dygrad.slice(dygrad.to_tensor([[1, 2, 3]]), axes=[1], starts=[1], ends=[9]).tolist()
        [[2, 3]]
    """
    return _sliced("slice", input, axes, starts=starts, ends=ends)


@api(method=True)
def strided_slice(
    x: Tensor, axes: Integers, starts: Integers, ends: Integers, strides: Integers, name: str | None = None
) -> Tensor:
    """The view that takes start:end:stride on each of `axes`, as Python's slices do."""
    return _sliced("strided_slice", x, axes, starts=starts, ends=ends, strides=strides)


@api(method=True)
def narrow(input: Tensor, dim: int, start: Integer, length: int) -> Tensor:
    """The view of `length` entries of one axis, from `start` on."""
    axis = existing_axis(input, dim, "narrow", "input")
    size = input._shape[axis]
    start, length = parse_int(start, "narrow", "start"), parse_int(length, "narrow", "length")
    first = start + size if start < 0 else start
    if not 0 <= first <= first + length <= size:
        raise OutOfRangeError(f"narrow: start {start} and length {length} leave an axis of size {size}.")
    return view.subscript(input, on_axis(axis, builtins.slice(first, first + length)))


def _row_major_strides(x: Tensor) -> list[int]:
    strides, stride = x.shape, 1
    for axis in range(len(strides) - 1, -1, -1):
        strides[axis], stride = stride, stride * strides[axis]
    return strides


@api(method=True)
def unfold(x: Tensor, axis: int, size: int, step: int, name: str | None = None) -> Tensor:
    """The view of windows along an axis.

    `axis` then counts the windows, and a new last axis runs over one.
    """
    axis = existing_axis(x, axis, "unfold")
    size, step = parse_int(size, "unfold", "size"), parse_int(step, "unfold", "step")
    shape, strides = x.shape, _row_major_strides(x)
    if not 0 <= size <= shape[axis] or step < 1:
        raise InvalidArgumentError(
            f"unfold: size must be in [0, {shape[axis]}] and step positive, but they are {size} and {step}."
        )
    strides.append(strides[axis])
    strides[axis] *= min(step, shape[axis] + 1)
    shape[axis] = (shape[axis] - size) // step + 1
    return view.as_strided(x, (*shape, size), tuple(strides), 0)


@api(method=True)
def as_strided(
    x: Tensor, shape: Integers, stride: Integers, offset: int = 0, name: str | None = None
) -> Tensor:
    """A view of the elements of x with any layout.

    As in Paddle, `stride` counts elements and `offset` bytes.
    """
    if not require_tensor(x, "as_strided", "x").is_contiguous():
        raise InvalidArgumentError(
            f"as_strided: x must be contiguous, but it has shape {x.shape} and strides {x.strides}. "
            "Use contiguous()."
        )
    skipped, odd = divmod(parse_int(offset, "as_strided", "offset"), x.dtype.itemsize)
    if odd:
        raise InvalidArgumentError(
            f"as_strided: offset counts bytes, so it must be a multiple of {x.dtype.itemsize}, but it is "
            f"{offset}."
        )
    shape, stride = parse_ints(shape, "as_strided", "shape"), parse_ints(stride, "as_strided", "stride")
    return view.as_strided(x, shape, stride, skipped)


@api(method=True)
def diagonal(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None) -> Tensor:
    """The view of a diagonal of two axes, which it replaces with a new last axis."""
    rows, columns = existing_axis(x, axis1, "diagonal"), existing_axis(x, axis2, "diagonal")
    if rows == columns:
        raise InvalidArgumentError(f"diagonal: axis1 and axis2 must differ, but both are axis {rows}.")
    offset = parse_int(offset, "diagonal", "offset")
    shape, strides = x.shape, _row_major_strides(x)
    row, column = (-offset, 0) if offset < 0 else (0, offset)
    length = larger(smaller(shape[rows] - row, shape[columns] - column), 0)
    start = row * strides[rows] + column * strides[columns] if length and x._numel else 0
    step = strides[rows] + strides[columns]
    for axis in (rows, columns) if rows > columns else (columns, rows):
        del shape[axis], strides[axis]
    return view.as_strided(x, (*shape, length), (*strides, step), start)
