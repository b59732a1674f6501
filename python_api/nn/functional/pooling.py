"""Pooling over 1, 2 and 3 axes. `stride` defaults to `kernel_size`, and `padding` is as for convolution.

`ceil_mode` adds a last, shorter window where it would start inside the input. A mask holds the row-major
position of each maximum within its channel.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dygrad._binding.api import api
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.functional import _pooling
from dygrad.nn.functional._pooling import OutputSize
from dygrad.nn.functional._windows import Padding, Sizes

__all__ = [
    "fractional_max_pool2d",
    "fractional_max_pool3d",
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "lp_pool1d",
    "lp_pool2d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
]


@api
def max_pool1d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
    dilation: Sizes = 1,
) -> Any:
    """The largest value in each window, and with `return_mask` its position too."""
    return _pooling.maximum(1, x, (kernel_size, stride, padding, dilation, ceil_mode), return_mask, "NCL")


@api
def max_pool2d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
    dilation: Sizes = 1,
) -> Any:
    """The largest value in each window of a batch of images.

    Args:
        x: An `[N, C, H, W]` tensor, or channels last with "NHWC".
        kernel_size: The window's size, as one integer or one for each axis.
        stride: The step between windows, by default `kernel_size`.
        padding: An amount, one for each axis, a (before, after) pair for each, "SAME" or "VALID".
        return_mask: Whether to also return where each maximum is, as an index into the flattened `H * W`.
        ceil_mode: Whether a last window that overhangs the input counts.
        data_format: "NCHW" or "NHWC".
        name: Unused.
        dilation: The spacing of a window's elements.

    Returns:
        An `[N, C, H', W']` tensor, or channels last. With `return_mask`, a pair of them.

    Examples:
        >>> F.max_pool2d(dygrad.arange(8.0).reshape([1, 1, 2, 4]), 2).tolist()
        [[[[5.0, 7.0]]]]
    """
    return _pooling.maximum(
        2, x, (kernel_size, stride, padding, dilation, ceil_mode), return_mask, data_format
    )


@api
def max_pool3d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: str | None = None,
    dilation: Sizes = 1,
) -> Any:
    """The largest value in each window, and with `return_mask` its position too."""
    return _pooling.maximum(
        3, x, (kernel_size, stride, padding, dilation, ceil_mode), return_mask, data_format
    )


@api
def avg_pool1d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
    dilation: Sizes = 1,
) -> Tensor:
    """The mean of each window. Padding counts as zeros only without `exclusive`."""
    return _pooling.average(1, x, (kernel_size, stride, padding, dilation, ceil_mode), exclusive, None, "NCL")


@api
def avg_pool2d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
    dilation: Sizes = 1,
) -> Tensor:
    """The mean of each window. Padding counts as zeros only without `exclusive`."""
    return _pooling.average(
        2, x, (kernel_size, stride, padding, dilation, ceil_mode), exclusive, divisor_override, data_format
    )


@api
def avg_pool3d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
    dilation: Sizes = 1,
) -> Tensor:
    """The mean of each window. Padding counts as zeros only without `exclusive`."""
    return _pooling.average(
        3, x, (kernel_size, stride, padding, dilation, ceil_mode), exclusive, divisor_override, data_format
    )


@api
def lp_pool1d(
    x: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """`sum(x ** norm_type) ** (1 / norm_type)` over each window; the maximum for an infinite `norm_type`."""
    return _pooling.power_sum(1, x, norm_type, (kernel_size, stride, padding, 1, ceil_mode), data_format)


@api
def lp_pool2d(
    x: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """`sum(x ** norm_type) ** (1 / norm_type)` over each window; the maximum for an infinite `norm_type`."""
    return _pooling.power_sum(2, x, norm_type, (kernel_size, stride, padding, 1, ceil_mode), data_format)


@api
def adaptive_avg_pool1d(x: Tensor, output_size: OutputSize, name: str | None = None) -> Tensor:
    """The means of `output_size` windows that cover the input evenly. None keeps the size of an axis."""
    return _pooling.adaptive_average(1, x, output_size, "NCL")


@api
def adaptive_avg_pool2d(
    x: Tensor, output_size: OutputSize, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """The means of `output_size` windows that cover the input evenly. None keeps the size of an axis."""
    return _pooling.adaptive_average(2, x, output_size, data_format)


@api
def adaptive_avg_pool3d(
    x: Tensor, output_size: OutputSize, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """The means of `output_size` windows that cover the input evenly. None keeps the size of an axis."""
    return _pooling.adaptive_average(3, x, output_size, data_format)


@api
def adaptive_max_pool1d(
    x: Tensor, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> Any:
    """The maxima of `output_size` windows that cover the input evenly. None keeps the size of an axis."""
    return _pooling.adaptive_maximum(1, x, output_size, return_mask)


@api
def adaptive_max_pool2d(
    x: Tensor, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> Any:
    """The maxima of `output_size` windows that cover the input evenly. None keeps the size of an axis."""
    return _pooling.adaptive_maximum(2, x, output_size, return_mask)


@api
def adaptive_max_pool3d(
    x: Tensor, output_size: OutputSize, return_mask: bool = False, name: str | None = None
) -> Any:
    """The maxima of `output_size` windows that cover the input evenly. None keeps the size of an axis."""
    return _pooling.adaptive_maximum(3, x, output_size, return_mask)


@api
def max_unpool1d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    data_format: str = "NCL",
    output_size: Sequence[int] | None = None,
    name: str | None = None,
) -> Tensor:
    """Zeros, with x at the positions in `indices`, which is a mask from `max_pool1d`."""
    return _pooling.unpool(1, x, indices, kernel_size, stride, padding, data_format, output_size)


@api
def max_unpool2d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    data_format: str = "NCHW",
    output_size: Sequence[int] | None = None,
    name: str | None = None,
) -> Tensor:
    """Zeros, with x at the positions in `indices`, which is a mask from `max_pool2d`."""
    return _pooling.unpool(2, x, indices, kernel_size, stride, padding, data_format, output_size)


@api
def max_unpool3d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Padding = 0,
    data_format: str = "NCDHW",
    output_size: Sequence[int] | None = None,
    name: str | None = None,
) -> Tensor:
    """Zeros, with x at the positions in `indices`, which is a mask from `max_pool3d`."""
    return _pooling.unpool(3, x, indices, kernel_size, stride, padding, data_format, output_size)


@api
def fractional_max_pool2d(
    x: Tensor,
    output_size: OutputSize,
    kernel_size: Sizes | None = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> Any:
    """The largest value in each of `output_size` unevenly spaced windows.

    They tile the input, or have `kernel_size` and may overlap. `random_u`, in (0, 1), decides where they lie,
    and is otherwise drawn at each call.
    """
    return _pooling.fractional_maximum(2, x, output_size, kernel_size, random_u, return_mask)


@api
def fractional_max_pool3d(
    x: Tensor,
    output_size: OutputSize,
    kernel_size: Sizes | None = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> Any:
    """`fractional_max_pool2d` for volumes."""
    return _pooling.fractional_maximum(3, x, output_size, kernel_size, random_u, return_mask)
