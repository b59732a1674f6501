"""Convolution, pooling and resizing."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from dygrad._capture.table import Numbers
from dygrad._paddle_programs.ops.layers import layout
from dygrad._paddle_programs.ops.table import maps
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn import functional as F
from dygrad.nn.functional._windows import channels_first, restore_channels

Algorithm = Literal["EXPLICIT", "SAME", "VALID"]


def _function(pattern: str, x: Tensor) -> Any:
    return getattr(F, pattern.format(x.ndim - 2))


def _window(
    x: Tensor,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    groups: int = 1,
    padding_algorithm: Algorithm = "EXPLICIT",
    data_format: str = "NCHW",
) -> dict[str, Any]:
    return {
        "stride": strides,
        "padding": paddings if padding_algorithm == "EXPLICIT" else padding_algorithm,
        "dilation": 1 if padding_algorithm == "SAME" else dilations,  # as Paddle's kernels have it
        "groups": groups,
        "data_format": layout(data_format, x),
    }


@maps("conv2d", "conv3d", "depthwise_conv2d", attributes_of=_window)
def conv(x: Tensor, weight: Tensor, **window: Any) -> Any:
    return _function("conv{}d", x)(x, weight, **_window(x, **window))


@maps("conv2d_transpose", "conv3d_transpose", "depthwise_conv2d_transpose", attributes_of=_window)
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    output_size: Numbers | None = None,
    *,
    output_padding: Sequence[int] = (),
    **window: Any,
) -> Any:
    extent = {"output_size": output_size} if output_size else {"output_padding": output_padding or 0}
    return _function("conv{}d_transpose", x)(x, weight, **extent, **_window(x, **window))


@maps("pool2d", "pool3d", "lp_pool2d")
def pool(
    x: Tensor,
    kernel_size: Numbers,
    strides: Numbers,
    paddings: Numbers,
    *,
    pooling_type: Literal["max", "avg", "lp"],
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
    exclusive: bool = True,
    norm_type: float = 2,
    padding_algorithm: Algorithm = "EXPLICIT",
    data_format: str = "NCHW",
) -> Tensor:
    is_last = data_format.endswith("C")
    x = channels_first(x, x.ndim - 2, is_last, "pool")
    padding = paddings if padding_algorithm == "EXPLICIT" else padding_algorithm
    if global_pooling or adaptive:
        # An axis that keeps its size is written as -1 if that is dynamic.
        sizes = [None if type(n) is int and n < 0 else n for n in kernel_size]
        out = _function(f"adaptive_{pooling_type}_pool{{}}d", x)(x, 1 if global_pooling else sizes)
    else:
        more: Any = {"avg": {"exclusive": exclusive}, "lp": {"norm_type": norm_type}}.get(pooling_type, {})
        function = _function(pooling_type + "_pool{}d", x)
        out = function(
            x, kernel_size=kernel_size, stride=strides, padding=padding, ceil_mode=ceil_mode, **more
        )
    return restore_channels(out, is_last)


@maps("max_pool2d_with_index", "max_pool3d_with_index")
def max_pool_with_index(
    x: Tensor,
    *,
    kernel_size: list[int],
    strides: list[int],
    paddings: list[int],
    dilations: Sequence[int] = (1,),
    global_pooling: bool = False,
    adaptive: bool = False,
    ceil_mode: bool = False,
) -> tuple[Tensor, ...]:
    if global_pooling or adaptive:
        return tuple(_function("adaptive_max_pool{}d", x)(x, 1 if global_pooling else kernel_size, True))
    function = _function("max_pool{}d", x)
    return tuple(function(x, kernel_size, strides, paddings, True, ceil_mode, dilation=dilations))


@maps("fractional_max_pool2d", "fractional_max_pool3d")
def fractional_max_pool(
    x: Tensor, *, output_size: list[int], kernel_size: list[int], random_u: float, return_mask: bool
) -> tuple[Tensor, ...]:
    function = _function("fractional_max_pool{}d", x)
    return tuple(function(x, output_size, kernel_size if any(kernel_size) else None, random_u or None, True))


@maps("unpool", "unpool3d")
def unpool(
    x: Tensor,
    indices: Tensor,
    output_size: Numbers,
    *,
    ksize: list[int],
    strides: list[int],
    padding: Sequence[int] = (),
    paddings: Sequence[int] = (),
    unpooling_type: Literal["max"] = "max",
    data_format: Literal["NCHW", "NCDHW"] = "NCHW",
) -> Any:
    """Paddle works out the default size from -1 where an axis is dynamic, and so stores a negative one."""
    sizes = None if any(type(n) is int and n < 0 for n in output_size) else output_size
    return _function("max_unpool{}d", x)(x, indices, ksize, strides, padding or paddings, output_size=sizes)


@maps(*[f"{mode}_interp" for mode in ("nearest", "linear", "bilinear", "trilinear", "bicubic")])
def interpolate(
    x: Tensor,
    out_size: Numbers | None = None,
    size_tensor: Numbers | None = None,
    scale: Numbers | None = None,
    *,
    interp_method: str,
    align_corners: bool,
    align_mode: int = 1,
    out_d: int = -1,
    out_h: int = -1,
    out_w: int = -1,
    data_format: str = "NCHW",
) -> Tensor:
    options = interp_method, align_corners, align_mode, layout(data_format, x)
    sizes = size_tensor or out_size
    factors = [scale] if isinstance(scale, float) else scale or [0]
    if sizes or factors[0] <= 0:
        return F.interpolate(x, sizes or [out_d, out_h, out_w][5 - x.ndim :], None, *options)
    # 0.7 is stored as a float32 just below it, which would take 10 pixels to 6.
    return F.interpolate(x, None, [float(str(np.float32(factor))) for factor in factors], *options)
