"""Convolution layers."""

from __future__ import annotations

import math

from dygrad._binding.arguments import dtype_or_default
from dygrad._binding.numbers import choice, integer
from dygrad.kernels.core.dtype import DTypeLike
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.functional._padding import pad
from dygrad.nn.functional._windows import (
    Padding,
    Sizes,
    channels_first,
    is_channels_last,
    parse_padding,
    per_axis,
    same_padding,
)
from dygrad.nn.functional.conv import _convolve, _transpose
from dygrad.nn.initializer import Normal
from dygrad.nn.layer._spatial import spatial
from dygrad.nn.layer.layers import Layer
from dygrad.nn.param_attr import ParamAttrLike, require_weight
from dygrad.nn.parameter import Parameter

__all__ = [
    "Conv1D",
    "Conv1DTranspose",
    "Conv1d",
    "Conv2D",
    "Conv2DTranspose",
    "Conv2d",
    "Conv3D",
    "Conv3DTranspose",
    "Conv3d",
]


class _ConvNd(Layer):
    """The private attributes have Paddle's names, because model code reads and sets them."""

    _rank: int
    _padding_mode = "zeros"
    output_padding: Sizes = 0

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes,
        padding: Padding,
        dilation: Sizes,
        groups: int,
        data_format: str,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__(dtype=dtype_or_default(dtype).name)
        op, rank = type(self).__name__, self._rank
        self._in_channels = integer(in_channels, op, "in_channels", 0)
        self._out_channels = integer(out_channels, op, "out_channels", 0)
        self._groups = integer(groups, op, "groups", 1)
        if self._in_channels % self._groups or self._out_channels % self._groups:
            raise InvalidArgumentError(
                f"{op}: groups must divide in_channels and out_channels, but it is {groups}, and they are "
                f"{in_channels} and {out_channels}."
            )
        self._kernel_size = list(per_axis(kernel_size, rank, op, "kernel_size"))
        self._stride = list(per_axis(stride, rank, op, "stride"))
        self._dilation = list(per_axis(dilation, rank, op, "dilation"))
        parse_padding(padding, rank, is_channels_last(data_format, rank, op), op)
        self._padding, self._data_format = padding, data_format

    def _create_parameters(
        self,
        channels: tuple[int, int],
        weight_attr: ParamAttrLike,
        bias_attr: ParamAttrLike,
        start: Normal | None,
        device: PlaceLike | None = None,
    ) -> None:
        require_weight(weight_attr, type(self).__name__)
        self._param_attr, self._bias_attr = weight_attr, bias_attr
        shape = [channels[0], channels[1] // self._groups, *self._kernel_size]
        self.weight: Parameter = self.create_parameter(shape, weight_attr, self._dtype, False, start, device)
        self.bias: Parameter | None = self.create_parameter(
            [self._out_channels], bias_attr, self._dtype, True, None, device
        )

    def extra_repr(self) -> str:
        ones = [1] * self._rank
        settings = [
            ("stride", self._stride, ones),
            ("padding", self._padding, 0),
            ("padding_mode", self._padding_mode, "zeros"),
            ("output_padding", self.output_padding, 0),
            ("dilation", self._dilation, ones),
            ("groups", self._groups, 1),
            ("data_format", self._data_format, None),
        ]
        shown = "".join(f", {name}={value}" for name, value, default in settings if value != default)
        return f"{self._in_channels}, {self._out_channels}, kernel_size={self._kernel_size}{shown}"


class _Conv(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        *,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, data_format, dtype
        )
        modes = ("zeros", "reflect", "replicate", "circular")
        self._padding_mode = choice(padding_mode, type(self).__name__, "padding_mode", *modes)
        start = Normal(0.0, math.sqrt(2 / max(self._in_channels * math.prod(self._kernel_size), 1)))
        self._create_parameters(
            (self._out_channels, self._in_channels), weight_attr, bias_attr if bias else False, start, device
        )

    def _padded(self, x: Tensor) -> Tensor:
        op, rank = type(self).__name__, self._rank
        last = is_channels_last(self._data_format, rank, op)
        size = channels_first(x, rank, last, op)._shape[2:]
        amounts = parse_padding(self._padding, rank, last, op) or same_padding(
            size, self.weight._shape[2:], tuple(self._stride), tuple(self._dilation)
        )
        from_last_axis = [amount for axis in reversed(range(rank)) for amount in amounts[axis::rank]]
        return pad(x, from_last_axis, self._padding_mode, data_format=self._data_format)

    def forward(self, x: Tensor) -> Tensor:
        padding = self._padding
        if self._padding_mode != "zeros":
            x, padding = self._padded(x), 0
        return _convolve(
            self._rank,
            x,
            self.weight,
            self.bias,
            self._stride,
            padding,
            self._dilation,
            self._groups,
            self._data_format,
        )


class _ConvTranspose(_ConvNd):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, data_format
        )
        per_axis(output_padding, self._rank, type(self).__name__, "output_padding", 0)
        self.output_padding = output_padding
        self._create_parameters((self._in_channels, self._out_channels), weight_attr, bias_attr, None)

    def forward(self, x: Tensor, output_size: Sizes | None = None) -> Tensor:
        """Apply the layer. `output_size`, if given, takes the place of `output_padding`."""
        extra = self.output_padding if output_size is None else 0
        return _transpose(
            self._rank,
            x,
            self.weight,
            self.bias,
            self._stride,
            self._padding,
            extra,
            self._dilation,
            self._groups,
            output_size,
            self._data_format,
        )


@spatial(1)
class Conv1D(_Conv):
    """Cross-correlates a batch of signals with trainable filters, and adds a bias.

    The weight is `[out_channels, in_channels / groups, kernel_size]`, and starts as that of `Conv2D` does.

    Args:
        in_channels: The input's channels.
        out_channels: The output's channels.
        kernel_size: The window's length.
        stride: The step between windows.
        padding: An amount, a (before, after) pair, "SAME" or "VALID".
        dilation: The spacing of a window's elements.
        groups: The number of channel groups that are convolved separately.
        bias: False leaves the bias out.
        padding_mode: "zeros", "reflect", "replicate" or "circular".
        device: Where to create it, by default on the current device.
        dtype: The dtype, by default `get_default_dtype()`.
        weight_attr: A `ParamAttr` or an initializer for the weight.
        bias_attr: The same for the bias. False also leaves it out.
        data_format: "NCL" or "NLC".

    Shape:
        `[N, in_channels, L]` becomes `[N, out_channels, L']`, where
        `L' = (L + 2 * padding - dilation * (kernel_size - 1) - 1) // stride + 1`.

    Examples:
        >>> nn.Conv1D(2, 4, 3)(dygrad.ones([1, 2, 10])).shape
        [1, 4, 8]
    """


@spatial(2)
class Conv2D(_Conv):
    """Cross-correlates a batch of images with trainable filters, and adds a bias.

    The weight is `[out_channels, in_channels / groups, kH, kW]`. It starts normal, with variance
    `2 / (in_channels * kH * kW)`, and the bias starts at zero.

    Args:
        in_channels: The input's channels.
        out_channels: The output's channels.
        kernel_size: The window's size, as one integer or one for each axis.
        stride: The step between windows.
        padding: An amount, one for each axis, a (before, after) pair for each, "SAME" or "VALID".
        dilation: The spacing of a window's elements.
        groups: The number of channel groups that are convolved separately.
        bias: False leaves the bias out.
        padding_mode: "zeros", "reflect", "replicate" or "circular".
        device: Where to create it, by default on the current device.
        dtype: The dtype, by default `get_default_dtype()`.
        weight_attr: A `ParamAttr` or an initializer for the weight.
        bias_attr: The same for the bias. False also leaves it out.
        data_format: "NCHW" or "NHWC".

    Shape:
        `[N, in_channels, H, W]` becomes `[N, out_channels, H', W']`, where
        `H' = (H + 2 * padding - dilation * (kH - 1) - 1) // stride + 1`, and likewise for `W'`.

    Examples:
        >>> nn.Conv2D(3, 8, 3, stride=2, padding=1)(dygrad.ones([1, 3, 32, 32])).shape
        [1, 8, 16, 16]
    """


@spatial(3)
class Conv3D(_Conv):
    """`functional.conv3d` with a weight and a bias. `bias_attr=False` or `bias=False` omits the bias."""


@spatial(1)
class Conv1DTranspose(_ConvTranspose):
    """`functional.conv1d_transpose` with a weight and a bias."""

    # As in Paddle, groups comes before dilation in 1D only.
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        dilation: Sizes = 1,
        weight_attr: ParamAttrLike = None,
        bias_attr: ParamAttrLike = None,
        data_format: str = "NCL",
    ) -> None:
        settings = kernel_size, stride, padding, output_padding, dilation, groups
        super().__init__(in_channels, out_channels, *settings, weight_attr, bias_attr, data_format)


@spatial(2)
class Conv2DTranspose(_ConvTranspose):
    """The transpose of a 2D convolution, which spreads each pixel over a window to enlarge images.

    The weight is `[in_channels, out_channels / groups, kH, kW]`. A call may give `output_size` in place of
    `output_padding`.

    Args:
        in_channels: The input's channels.
        out_channels: The output's channels.
        kernel_size: The window's size, as one integer or one for each axis.
        stride: The step between windows in the output.
        padding: How much to cut from the output's edges, in the forms that `Conv2D` takes.
        output_padding: Extra size at the end of each axis. It must be less than the stride or the dilation.
        dilation: The spacing of a window's elements.
        groups: The number of channel groups that are convolved separately.
        weight_attr: A `ParamAttr` or an initializer for the weight.
        bias_attr: The same for the bias. False leaves the bias out.
        data_format: "NCHW" or "NHWC".

    Shape:
        `[N, in_channels, H, W]` becomes `[N, out_channels, H', W']`, where
        `H' = (H - 1) * stride - 2 * padding + dilation * (kH - 1) + output_padding + 1`.

    Examples:
        >>> nn.Conv2DTranspose(8, 3, 4, stride=2, padding=1)(dygrad.ones([1, 8, 16, 16])).shape
        [1, 3, 32, 32]
    """


@spatial(3)
class Conv3DTranspose(_ConvTranspose):
    """`functional.conv3d_transpose` with a weight and a bias."""


Conv1d, Conv2d, Conv3d = Conv1D, Conv2D, Conv3D
