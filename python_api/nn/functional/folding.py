"""Images as columns of windows, and back."""

from __future__ import annotations

import math

from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_ints
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import _windows as windows, folding
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.view import reshape
from dygrad.nn.functional._windows import Sizes, channels_first, per_axis

__all__ = ["fold", "unfold"]


def _settings(
    op: str, size: Shape, kernel_sizes: Sizes, strides: Sizes, paddings: Sizes, dilations: Sizes
) -> tuple[Shape, Shape, Shape, Shape, Shape]:
    """The number of windows, and the settings as the ops take them."""
    window, stride = per_axis(kernel_sizes, 2, op, "kernel_sizes"), per_axis(strides, 2, op, "strides")
    dilation, amounts = per_axis(dilations, 2, op, "dilations"), parse_ints(paddings, op, "paddings")
    if len(amounts) not in (1, 2, 4) or min(amounts) < 0:
        raise InvalidArgumentError(
            f"{op}: paddings must be one amount, two, or [top, left, bottom, right], and not negative, but "
            f"it is {paddings!r}."
        )
    padding = amounts * (4 // len(amounts))
    counts = windows.window_counts(op, size, window, stride, padding, dilation)
    return counts, window, stride, padding, dilation


@api
def unfold(
    x: Tensor,
    kernel_sizes: Sizes,
    strides: Sizes = 1,
    paddings: Sizes = 0,
    dilations: Sizes = 1,
    name: str | None = None,
) -> Tensor:
    """The windows of NCHW images, as columns: [batch, channels * window area, windows]."""
    batch, channels, *size = channels_first(x, 2, False, "unfold")._shape
    counts, window, *settings = _settings("unfold", tuple(size), kernel_sizes, strides, paddings, dilations)
    taps = folding.unfold(x, window, *settings)
    return reshape(taps, (batch, channels * math.prod(window), math.prod(counts)))


@api
def fold(
    x: Tensor,
    output_sizes: Sizes,
    kernel_sizes: Sizes,
    strides: Sizes = 1,
    paddings: Sizes = 0,
    dilations: Sizes = 1,
    name: str | None = None,
) -> Tensor:
    """The adjoint of `unfold`: adds each column into its window of an image of `output_sizes`."""
    shape, size = require_tensor(x, "fold", "x")._shape, per_axis(output_sizes, 2, "fold", "output_sizes")
    counts, window, *settings = _settings("fold", size, kernel_sizes, strides, paddings, dilations)
    area = math.prod(window)
    if len(shape) != 3 or shape[1] % area or shape[2] != math.prod(counts):
        raise InvalidArgumentError(
            f"fold: x must be [batch, channels * {area}, {math.prod(counts)}], for {list(counts)} windows of "
            f"{list(window)}, but it is {x.shape}."
        )
    taps = reshape(x, (shape[0], shape[1] // area, *window, *counts))
    return folding.fold(taps, size, *settings)
