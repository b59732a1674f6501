"""Data formats, and the arguments that convolution, pooling and folding share."""

from __future__ import annotations

from collections.abc import Sequence

from dygrad._binding.numbers import choice
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_ints
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.core.tracing import larger
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops._windows import spans
from dygrad.kernels.ops.copy import contiguous
from dygrad.kernels.ops.view import transpose

Sizes = int | Sequence[int]
Padding = str | int | Sequence[int] | Sequence[Sequence[int]]

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}
CHANNELS_FIRST, CHANNELS_LAST = ("NC", "NCL", "NCHW", "NCDHW"), ("NLC", "NHWC", "NDHWC")


def is_channels_last(data_format: str, rank: int, op: str) -> bool:
    first, last = FORMATS[rank]
    return data_format != first and choice(data_format, op, "data_format", first, last) == last


def channels_first(x: Tensor, rank: int, channels_last: bool, op: str) -> Tensor:
    if require_tensor(x, op, "x").ndim != rank + 2:
        raise InvalidArgumentError(
            f"{op}: x must have the {rank + 2} axes {FORMATS[rank][channels_last]}, but it is {x.shape}."
        )
    return transpose(x, (0, rank + 1, *range(1, rank + 1))) if channels_last else x


def restore_channels(out: Tensor, channels_last: bool) -> Tensor:
    return contiguous(transpose(out, (0, *range(2, out.ndim), 1))) if channels_last else out


def per_axis(value: object, rank: int, op: str, arg: str, low: int = 1) -> Shape:
    """One number for all axes, or one for each."""
    if type(value) is int and value >= low:
        return (value,) * rank
    values = parse_ints(value, op, arg)
    is_valid = len(values) in (1, rank)
    for one in values:
        is_valid = is_valid and not one < low
    if not is_valid:
        raise InvalidArgumentError(
            f"{op}: {arg} must be one integer or {rank}, each at least {low}, but it is {value!r}."
        )
    return values if len(values) == rank else values * rank


def parse_padding(padding: Padding, rank: int, channels_last: bool, op: str) -> Shape | None:
    """The padding before each axis and then after each, or None for "same"."""
    if type(padding) is int and padding >= 0:
        return (padding,) * (2 * rank)
    if isinstance(padding, str):
        return (
            None if choice(padding.upper(), op, "padding", "SAME", "VALID") == "SAME" else (0,) * (2 * rank)
        )
    if isinstance(padding, (list, tuple)) and padding and isinstance(padding[0], (list, tuple)):
        pairs = [parse_ints(pair, op, "padding") for pair in padding]
        if len(pairs) == rank + 2 and pairs[0] == pairs[-1 if channels_last else 1] == (0, 0):
            pairs = pairs[1:-1] if channels_last else pairs[2:]
        is_valid = len(pairs) == rank and all(len(pair) == 2 for pair in pairs)
        amounts = sum(pairs, ()) if is_valid else ()
    else:
        amounts = parse_ints(padding, op, "padding")
    if len(amounts) not in (1, rank, 2 * rank) or min(amounts) < 0:
        raise InvalidArgumentError(
            f"{op}: padding must be 'SAME', 'VALID', one amount, {rank}, or a pair for each axis (flat or "
            f"nested, with [0, 0] for the batch and the channels), and not negative, but it is {padding!r}."
        )
    return amounts[::2] + amounts[1::2] if len(amounts) == 2 * rank else amounts * (2 * rank // len(amounts))


def same_padding(size: Shape, window: Shape, stride: Shape, dilation: Shape) -> Shape:
    """What gives ceil(size / stride) windows. An odd element goes after the input."""
    axes = zip(size, stride, spans(window, dilation), strict=True)
    totals = [larger(span - (n - 1) % step - 1, 0) for n, step, span in axes]
    return tuple([total // 2 for total in totals] + [total - total // 2 for total in totals])
