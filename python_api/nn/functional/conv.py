"""Convolutions over 1, 2 and 3 axes, and their transposes.

`padding` is "SAME", "VALID", one amount, one for each axis, or a pair (before, after) for each axis.
"""

from __future__ import annotations

import warnings
from functools import cache

from dygrad._binding.api import api
from dygrad.kernels.core.dtype import promote
from dygrad.kernels.core.errors import DygradError, InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.ops import convolution as ops
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops._windows import covered, padded
from dygrad.kernels.ops.copy import cast
from dygrad.nn.functional._windows import (
    Padding,
    Sizes,
    channels_first,
    is_channels_last,
    parse_padding,
    per_axis,
    restore_channels,
    same_padding,
)

__all__ = ["conv1d", "conv1d_transpose", "conv2d", "conv2d_transpose", "conv3d", "conv3d_transpose"]


def _call(op: Op, name: str, x: Tensor, weight: Tensor, bias: Tensor | None, *settings: object) -> Tensor:
    try:
        try:
            return op(x, weight, bias, *settings)
        except InvalidTypeError:
            # Dtypes are promoted only here, so that autocast sees the inputs as they are.
            dtype = promote(x.dtype, weight.dtype)
            if bias is not None:
                dtype = promote(dtype, require_tensor(bias, name, "bias").dtype)
                bias = cast(bias, dtype)
            return op(cast(x, dtype), cast(weight, dtype), bias, *settings)
    except DygradError as error:
        error.attribute_to(name)
        raise


@cache
def _warn_of_dilation() -> None:
    warnings.warn(
        'With padding="SAME", Paddle ignores the dilation of a convolution, and dygrad honours it. '
        "Weights that were trained in Paddle need dilation=1.",
        stacklevel=5,
    )


def _settings(
    name: str,
    rank: int,
    x: Tensor,
    weight: Tensor,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    last: bool,
) -> tuple[Shape, Shape, Shape]:
    if require_tensor(weight, name, "weight").ndim != rank + 2:
        raise InvalidArgumentError(f"{name}: weight must have {rank + 2} axes, but it is {weight.shape}.")
    strides, dilations = per_axis(stride, rank, name, "stride"), per_axis(dilation, rank, name, "dilation")
    amounts = parse_padding(padding, rank, last, name)
    if amounts is None and any(
        gap > 1 and n > 1 for gap, n in zip(dilations, weight._shape[2:], strict=True)
    ):
        _warn_of_dilation()
    return strides, amounts or same_padding(x._shape[2:], weight._shape[2:], strides, dilations), dilations


def _convolve(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
    data_format: str,
) -> Tensor:
    name = f"conv{rank}d"
    last = is_channels_last(data_format, rank, name)
    x = channels_first(x, rank, last, name)
    settings = _settings(name, rank, x, weight, stride, padding, dilation, last)
    return restore_channels(
        _call(ops.conv, name, x, weight, bias, *settings, parse_int(groups, name, "groups")), last
    )


def _extension(
    name: str, least: Shape, limits: Shape, output_padding: Sizes, output_size: Sizes | None
) -> Shape:
    """The output padding: how far the result exceeds `least`, the smallest size that convolves to x's."""
    extra = per_axis(output_padding, len(least), name, "output_padding", 0)
    if output_size is not None:
        if any(extra):
            raise InvalidArgumentError(f"{name}: give output_padding or output_size, but not both.")
        size = per_axis(output_size, len(least), name, "output_size")
        extra = tuple([n - low for n, low in zip(size, least, strict=True)])
    if not all(0 <= amount < limit for amount, limit in zip(extra, limits, strict=True)):
        if output_size is None:
            raise InvalidArgumentError(
                f"{name}: output_padding must be less than the stride or the dilation, so below "
                f"{list(limits)}, but it is {list(extra)}."
            )
        most = [low + limit - 1 for low, limit in zip(least, limits, strict=True)]
        raise InvalidArgumentError(
            f"{name}: output_size must lie between {list(least)} and {most}, but it is {list(size)}."
        )
    return extra


def _transpose(
    rank: int,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Padding,
    output_padding: Sizes,
    dilation: Sizes,
    groups: int,
    output_size: Sizes | None,
    data_format: str,
) -> Tensor:
    name = f"conv{rank}d_transpose"
    last = is_channels_last(data_format, rank, name)
    x = channels_first(x, rank, last, name)
    strides, amounts, dilations = _settings(name, rank, x, weight, stride, padding, dilation, last)
    least = padded(covered(x._shape[2:], weight._shape[2:], strides, dilations), tuple([-n for n in amounts]))
    extra = _extension(name, least, tuple(map(max, strides, dilations)), output_padding, output_size)
    ends = [after - more for after, more in zip(amounts[rank:], extra, strict=True)]
    settings = strides, (*amounts[:rank], *ends), dilations, parse_int(groups, name, "groups")
    return restore_channels(_call(ops.conv_transpose, name, x, weight, bias, *settings), last)


@api
def conv1d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """Cross-correlation. `weight` is [out_channels, in_channels / groups, length]."""
    return _convolve(1, x, weight, bias, stride, padding, dilation, groups, data_format)


@api
def conv2d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Cross-correlate a batch of images with a set of filters.

    Args:
        x: An `[N, in_channels, H, W]` tensor, or channels last with "NHWC".
        weight: An `[out_channels, in_channels / groups, kH, kW]` tensor, in either format.
        bias: An `[out_channels]` vector, or None.
        stride: The step between windows.
        padding: An amount, one for each axis, a (before, after) pair for each, "SAME" or "VALID".
        dilation: The spacing of a window's elements.
        groups: The number of channel groups that are convolved separately.
        data_format: "NCHW" or "NHWC".
        name: Unused.

    Returns:
        An `[N, out_channels, H', W']` tensor, or channels last. `nn.Conv2D` gives the sizes.

    Examples:
        >>> F.conv2d(dygrad.ones([1, 1, 2, 3]), dygrad.ones([1, 1, 2, 2])).tolist()
        [[[[4.0, 4.0]]]]
    """
    return _convolve(2, x, weight, bias, stride, padding, dilation, groups, data_format)


@api
def conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """Cross-correlation. `weight` is [out_channels, in_channels / groups, depth, height, width]."""
    return _convolve(3, x, weight, bias, stride, padding, dilation, groups, data_format)


@api
def conv1d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
    output_size: Sizes | None = None,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv1d`. `weight` is [in_channels, out_channels / groups, length]."""
    return _transpose(
        1, x, weight, bias, stride, padding, output_padding, dilation, groups, output_size, data_format
    )


@api
def conv2d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    output_size: Sizes | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv2d`. `weight` is [in_channels, out_channels / groups, height, width]."""
    return _transpose(
        2, x, weight, bias, stride, padding, output_padding, dilation, groups, output_size, data_format
    )


@api
def conv3d_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
    output_size: Sizes | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv3d`. `weight` is [in_channels, out_channels / groups, depth, height, width]."""
    return _transpose(
        3, x, weight, bias, stride, padding, output_padding, dilation, groups, output_size, data_format
    )
