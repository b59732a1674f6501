"""Borders around a tensor."""

from __future__ import annotations

import math

from dygrad._binding.api import api
from dygrad._binding.arguments import Integers, real_number
from dygrad._binding.numbers import choice
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_ints, parse_shape
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.core.tracing import larger, smaller
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops import padding as ops
from dygrad.kernels.ops._axes import Shape, along
from dygrad.kernels.ops.copy import clone, concat, embed, full
from dygrad.nn.functional._windows import FORMATS, is_channels_last

__all__ = ["pad", "zeropad2d"]

MODES = ("constant", *ops.MODES)

# For each padded axis, the amounts before and after it.
Borders = dict[int, tuple[int, int]]


def _axes(x: Tensor, count: int, mode: str, data_format: str | None, from_left: bool) -> range:
    """The axes that the pairs of amounts belong to, in order."""
    rank = x.ndim
    if count == rank and from_left and mode == "constant":
        return range(rank)
    last = rank - 1
    if data_format is not None:
        data_format = data_format.upper() if isinstance(data_format, str) else data_format
        if rank - 2 in FORMATS and (count == rank - 2 or mode != "constant"):
            last -= is_channels_last(data_format, rank - 2, "pad")
        else:
            choice(data_format, "pad", "data_format", *sum(FORMATS.values(), ()))
    most = rank if mode == "constant" else max(rank - (2 if rank > 3 else 1), 0)
    if count > min(most, last + 1):
        raise InvalidArgumentError(
            f"pad: pad has {count} pairs, but mode {mode!r} takes at most {most} for x of shape {x.shape}."
        )
    return range(last, last - count, -1)


def _filled(x: Tensor, borders: Borders, shape: Shape, value: float) -> Tensor:
    key = [slice(None)] * x.ndim
    for axis, (before, after) in borders.items():
        if type(before) is not int or type(after) is not int or before < 0 or after < 0:
            x = along(x, axis, larger(-before, 0), larger(x._shape[axis] + smaller(after, 0), 0))
        start = smaller(larger(before, 0), shape[axis])
        key[axis] = slice(start, start + x._shape[axis])
    if value == 0 and math.copysign(1, value) > 0:
        return embed(x, shape, tuple(key))
    if current_tracer() is None:  # The gradient does not depend on what the border holds.
        out = embed(x, shape, tuple(key))
        for axis in borders:
            assign(along(out.detach(), axis, None, key[axis].start), value)
            assign(along(out.detach(), axis, key[axis].stop), value)
        return out
    for axis in borders:
        head, tail = x._shape[:axis], x._shape[axis + 1 :]
        sizes = key[axis].start, shape[axis] - key[axis].stop
        first, last = (full((*head, size, *tail), value, x.dtype, x._device) for size in sizes)
        x = concat(first, x, last, axis)
    return x


@api(owns_errors=True)
def pad(
    x: Tensor,
    pad: Integers,
    mode: str = "constant",
    value: float = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Tensor:
    """Add elements before and after some axes, or cut them off where an amount is negative.

    Args:
        x: The input.
        pad: A flat list of (before, after) pairs, from the last axis backward. Unlike in PyTorch, in
            "constant" mode a pair for every axis starts from the first axis.
        mode: "constant", "reflect", "replicate" or "circular".
        value: What "constant" mode fills with.
        data_format: With a channels-last format such as "NHWC", pairs for the spatial axes skip the channels.
        pad_from_left_axis: False makes a pair for every axis start from the last axis too.
        name: Unused.

    Returns:
        A new tensor, with each pair added to the size of its axis.

    Examples:
        >>> x = dygrad.ones([1, 1])
        >>> F.pad(x, [1, 2]).shape, F.pad(x, [1, 2, 0, 0]).shape
        ([1, 4], [4, 1])
    """
    shape, amounts = list(require_tensor(x, "pad", "x")._shape), parse_ints(pad, "pad", "pad")
    if type(mode) is not str or mode not in MODES:
        choice(mode, "pad", "mode", *MODES)
    if len(amounts) % 2:
        raise InvalidArgumentError(f"pad: pad must hold (before, after) pairs, but it is {list(amounts)}.")
    axes = _axes(x, len(amounts) // 2, mode, data_format, pad_from_left_axis)
    borders: Borders = {}
    for axis, before, after in zip(axes, amounts[::2], amounts[1::2]):
        if type(before) is int is type(after) and before == after == 0:
            continue
        borders[axis] = before, after
        shape[axis] += before + after
        if shape[axis] < 0:
            raise InvalidArgumentError(
                f"pad: pad is {list(amounts)}, which cuts more than all of axis {axis} from {x.shape}."
            )
    padded_shape = parse_shape(shape, "pad", "the padded shape")
    if not borders:
        return clone(x)
    if mode == "constant":
        return _filled(x, borders, padded_shape, real_number(value, "pad", "value"))
    return ops.pad(x, tuple(borders), sum(borders.values(), ()), ops.MODES.index(mode))


@api(owns_errors=True)
def zeropad2d(x: Tensor, padding: Integers, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Zeros around images. `padding` is [left, right, top, bottom]."""
    return pad(x, padding, data_format=data_format)
