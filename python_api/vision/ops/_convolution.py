"""Deformable convolution (Dai and others, 2017), and the usual block around a plain one."""

from __future__ import annotations

import math
from collections.abc import Callable

import dygrad
from dygrad import nn
from dygrad._binding.api import api
from dygrad._binding.numbers import integer
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops._windows import check_settings, window_counts
from dygrad.kernels.ops.bins import bin_sums
from dygrad.nn.functional._windows import Padding, Sizes, per_axis
from dygrad.nn.param_attr import ParamAttrLike, require_weight
from dygrad.vision.ops._shared import by_pixel, counting, linear_taps, shaped


def _divisor(value: int, op: str, arg: str, *channels: int) -> int:
    parts = integer(value, op, arg, 1)
    if any(count % parts for count in channels):
        raise InvalidArgumentError(
            f"{op}: {arg} must divide the channels, {list(channels)}, but it is {parts}."
        )
    return parts


@api
def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    mask: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """A convolution whose taps are moved by `offset`, read bilinearly, and scaled by `mask`.

    Both have the result's height and width. The channels of `mask` are (deformable group, tap), flattened,
    and `offset` has two for each of those: down, then right.
    """
    op = "deform_conv2d"
    batch, channels, height, width = shaped(x, op, "x", "N", "C", "H", "W")._shape
    filters, _, *window = shaped(weight, op, "weight", "filters", "C / groups", "rows", "columns")._shape
    groups = _divisor(groups, op, "groups", channels, filters)
    parts = _divisor(deformable_groups, op, "deformable_groups", channels)
    shaped(weight, op, "weight", filters, channels // groups, *window)
    steps, gaps = per_axis(stride, 2, op, "stride"), per_axis(dilation, 2, op, "dilation")
    settings = tuple(window), steps, per_axis(padding, 2, op, "padding", 0) * 2, gaps
    check_settings(op, x._shape, *settings)
    size, taps, values = window_counts(op, (height, width), *settings), math.prod(window), widen(x)

    def per_tap(tensor: Tensor, arg: str, count: int) -> Tensor:
        """As [count, image, row, column, tap's row, tap's column, deformable group]."""
        tensor = shaped(tensor, op, arg, batch, parts * taps * count, *size).astype(values.dtype)
        return (
            tensor.reshape([batch, parts, *window, count, *size])
            .transpose([4, 0, 5, 6, 2, 3, 1])
            .contiguous()
        )

    def along(axis: int, shifts: Tensor, length: int, step: int) -> tuple[Tensor, Tensor]:
        starts = counting(size[axis], values)[:, None, None] * steps[axis] - settings[2][axis]
        grid = starts + counting(window[axis], values) * gaps[axis]
        grid = grid[None, ..., None] if axis else grid[..., None, None]
        points = (shifts + grid.expand([*size, *window, parts]).contiguous()).flatten()[None, None]
        return linear_taps(points, (points > -1) & (points < length), length, step)

    down, right = per_tap(offset, "offset", 2).unbind(0)
    rows, row_weights = along(0, down, height, width * parts)
    if mask is not None:
        row_weights = row_weights * per_tap(mask, "mask", 1).flatten()
    starts = counting(batch, rows)[:, None, None] * (height * width * parts) + counting(parts, rows)
    starts = starts.expand([batch, math.prod(size) * taps, parts]).flatten()
    rows = dygrad.where(rows < 0, -1, rows + starts)
    table = by_pixel(values).reshape([batch * height * width * parts, channels // parts])
    samples = bin_sums(table, rows, row_weights, *along(1, right, width, parts))
    samples = samples.reshape([batch, math.prod(size), taps, groups, channels // groups])
    matrices = weight.astype(values.dtype).moveaxis(1, 3).flatten(1).unflatten(0, [groups, filters // groups])
    out = dygrad.matmul(matrices, samples.moveaxis(3, 1).flatten(3), transpose_y=True)
    out = out.reshape([batch, filters, *size])
    if bias is not None:
        out = out + shaped(bias, op, "bias", filters)[:, None, None]
    return out if out.dtype is x.dtype else out.astype(x.dtype)


class DeformConv2D(nn.Layer):
    """`deform_conv2d` as a layer. The private attributes have Paddle's names, as model code reads them."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        deformable_groups: int = 1,
        groups: int = 1,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
    ) -> None:
        super().__init__()
        op = "DeformConv2D"
        require_weight(weight_attr, op)
        self._in_channels = integer(in_channels, op, "in_channels", 1)
        self._out_channels = integer(out_channels, op, "out_channels", 1)
        self._groups = _divisor(groups, op, "groups", self._in_channels, self._out_channels)
        self._deformable_groups = _divisor(deformable_groups, op, "deformable_groups", self._in_channels)
        self._kernel_size = list(per_axis(kernel_size, 2, op, "kernel_size"))
        self._stride = list(per_axis(stride, 2, op, "stride"))
        self._padding = list(per_axis(padding, 2, op, "padding", 0))
        self._dilation = list(per_axis(dilation, 2, op, "dilation"))
        start = nn.initializer.Normal(0.0, math.sqrt(2 / (self._in_channels * math.prod(self._kernel_size))))
        shape = [self._out_channels, self._in_channels // self._groups, *self._kernel_size]
        self.weight = self.create_parameter(shape, weight_attr, default_initializer=start)
        self.bias = self.create_parameter(shape[:1], bias_attr, is_bias=True)

    def forward(self, x: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        settings = self._stride, self._padding, self._dilation, self._deformable_groups, self._groups
        return deform_conv2d(x, offset, self.weight, self.bias, *settings, mask)


class ConvNormActivation(nn.Sequential):
    """A convolution that keeps the size by default, then a norm and an activation, unless they are None."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes = 3,
        stride: Sizes = 1,
        padding: Padding | None = None,
        groups: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = nn.BatchNorm2D,
        activation_layer: Callable[[], nn.Layer] | None = nn.ReLU,
        dilation: int = 1,
        bias: bool | None = None,
    ) -> None:
        window = per_axis(kernel_size, 2, "ConvNormActivation", "kernel_size")
        padding = [(size - 1) // 2 * dilation for size in window] if padding is None else padding
        bias = norm_layer is None if bias is None else bias
        super().__init__(
            nn.Conv2D(in_channels, out_channels, window, stride, padding, dilation, groups, bias_attr=bias),
            *([] if norm_layer is None else [norm_layer(out_channels)]),
            *([] if activation_layer is None else [activation_layer()]),
        )
