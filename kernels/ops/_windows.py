"""The geometry of sliding windows over the last axes of [batch, channel, *size], for convolution and pooling.

Tap `t` of window `o` reads position `o * stride + t * dilation - before`. `padding` holds `before` for every
axis, and then `after` for every axis. A negative `after` cuts the end off.
"""

import math
from collections.abc import Iterator, Sequence

from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.copy import embed, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import index_add
from dygrad.kernels.ops.view import as_strided, reshape, subscript

LIMIT = 2**31  # of a setting, so that products of two fit in 64 bits


def check_settings(
    op: str, shape: Shape, window: Shape, stride: Shape, padding: Shape, dilation: Shape
) -> None:
    rank = len(shape) - 2
    if not 1 <= rank <= 3:
        raise InvalidArgumentError(f"{op}: x must have 3, 4 or 5 axes, but it is {list(shape)}.")
    for arg, values in (("the kernel size", window), ("stride", stride), ("dilation", dilation)):
        if len(values) != rank or not all(0 < value < LIMIT for value in values):
            raise InvalidArgumentError(
                f"{op}: {arg} must be {rank} numbers in [1, 2**31), as x is {list(shape)}, but it is "
                f"{list(values)}."
            )
    if len(padding) != 2 * rank or min(padding[:rank]) < 0 or max(map(abs, padding)) >= LIMIT:
        raise InvalidArgumentError(
            f"{op}: padding must be {2 * rank} numbers in [0, 2**31), but it is {list(padding)}."
        )


def spans(window: Shape, dilation: Shape) -> Shape:
    """How many positions lie from a window's first tap to its last."""
    return tuple([(taps - 1) * step + 1 for taps, step in zip(window, dilation, strict=True)])


def padded(size: Shape, padding: Shape) -> Shape:
    return tuple([n + padding[axis] + padding[len(size) + axis] for axis, n in enumerate(size)])


def window_counts(
    op: str, size: Shape, window: Shape, stride: Shape, padding: Shape, dilation: Shape
) -> Shape:
    """How many windows fit along each axis."""
    room, reach = padded(size, padding), spans(window, dilation)
    if any(span > length for span, length in zip(reach, room, strict=True)):
        raise too_small(op, size, room, reach)
    return tuple([(n - span) // step + 1 for n, span, step in zip(room, reach, stride, strict=True)])


def too_small(op: str, size: Shape, room: Shape, reach: Shape) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"{op}: the kernel must fit in the padded input, but it spans {list(reach)}, and the input is "
        f"{list(size)}, or {list(room)} with padding. Use more padding or a smaller kernel."
    )


def covered(counts: Shape, window: Shape, stride: Shape, dilation: Shape) -> Shape:
    """How many positions lie from the first tap of the first window to the last tap of the last."""
    reach = spans(window, dilation)
    return tuple([(n - 1) * step + span for n, step, span in zip(counts, stride, reach, strict=True)])


def tight_padding(
    size: Shape, counts: Shape, window: Shape, stride: Shape, padding: Shape, dilation: Shape
) -> Shape:
    """`padding`, changed so that it ends exactly where the last window does."""
    tight = padding[: len(size)]
    for axis, n in enumerate(size):  # One loop, since each backward of a convolution runs it.
        length = (counts[axis] - 1) * stride[axis] + ((window[axis] - 1) * dilation[axis] + 1)
        tight += (length - n - padding[axis],)
    return tight


def row_major_steps(size: Sequence[int]) -> Shape:
    return tuple([math.prod(size[axis + 1 :]) for axis in range(len(size))])


def _frame(size: Shape, padding: Shape) -> tuple[Shape, tuple[slice, ...]]:
    """The size of the input with its positive padding, and where the input lies in that."""
    whole = padded(size, tuple([max(amount, 0) for amount in padding]))
    inner = [slice(low, low + n) for low, n in zip(padding, size, strict=False)]
    return whole, (slice(None), slice(None), *inner)


def _steps(size: Shape, stride: Shape, dilation: Shape) -> Iterator[int]:
    """How far apart the taps along each axis lie in a flat plane, and then the windows."""
    for setting in (dilation, stride):
        yield from (step * times for step, times in zip(row_major_steps(size), setting, strict=True))


def gather_windows(
    x: Tensor, counts: Shape, window: Shape, stride: Shape, padding: Shape, dilation: Shape
) -> Tensor:
    """A view [batch, channel, *window, *counts] of x, or of a copy with zeros around it."""
    planes, size = x._shape[:2], x._shape[2:]
    whole, inner = _frame(size, padding)
    if whole != size:
        x = embed(x, planes + whole, inner)
    steps = (*row_major_steps(planes + whole)[:2], *_steps(whole, stride, dilation))
    return as_strided(x, planes + window + counts, steps, 0)


def scatter_windows(taps: Tensor, size: Shape, stride: Shape, padding: Shape, dilation: Shape) -> Tensor:
    """The adjoint of `gather_windows`: each tap is added to the position that it would be read from."""
    planes, grid = taps._shape[:2], taps._shape[2:]
    whole, inner = _frame(size, padding)
    device = taps._device
    positions = outer_sum(
        [
            arange(n, int64, device) * step
            for n, step in zip(grid, _steps(whole, stride, dilation), strict=True)
        ],
        device,
    )
    sums = index_add.inplace(full((*planes, math.prod(whole)), 0, taps.dtype, device), positions, taps, 2)
    return subscript(reshape(sums, planes + whole), inner)


def outer_sum(vectors: Sequence[Tensor], device: Device) -> Tensor:
    total: Tensor = full((), 0, int64, device)
    for vector in vectors:
        total = reshape(total, (*total._shape, 1)) + vector
    return total
