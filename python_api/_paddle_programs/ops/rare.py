"""The ops of the layers in `vision.ops` and `audio.features`, which are imported only if they are used."""

from typing import Literal

import dygrad
from dygrad._paddle_programs.ops.table import maps
from dygrad.kernels.core.tensor import Tensor


@maps("deformable_conv")
def deformable_conv(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    mask: Tensor | None = None,
    *,
    strides: list[int],
    paddings: list[int],
    dilations: list[int],
    deformable_groups: int,
    groups: int,
    im2col_step: int = 1,
) -> Tensor:
    window = strides, paddings, dilations
    return dygrad.vision.ops.deform_conv2d(x, offset, weight, None, *window, deformable_groups, groups, mask)


@maps("roi_align")
def roi_align(
    x: Tensor,
    boxes: Tensor,
    counts: Tensor,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    aligned: bool = False,
) -> Tensor:
    size = pooled_height, pooled_width
    return dygrad.vision.ops.roi_align(x, boxes, counts, size, spatial_scale, sampling_ratio, aligned)


@maps("roi_pool")
def roi_pool(
    x: Tensor, boxes: Tensor, counts: Tensor, *, pooled_height: int, pooled_width: int, spatial_scale: float
) -> Tensor:
    return dygrad.vision.ops.roi_pool(x, boxes, counts, (pooled_height, pooled_width), spatial_scale)


@maps("psroi_pool")
def psroi_pool(
    x: Tensor,
    boxes: Tensor,
    counts: Tensor,
    *,
    pooled_height: int,
    pooled_width: int,
    spatial_scale: float,
    output_channels: int,
) -> Tensor:
    return dygrad.vision.ops.psroi_pool(x, boxes, counts, (pooled_height, pooled_width), spatial_scale)


@maps("frame")
def frame(x: Tensor, *, frame_length: int, hop_length: int, axis: int) -> Tensor:
    return dygrad.signal.frame(x, frame_length, hop_length, axis)


@maps("fft_r2c")
def real_fft(
    x: Tensor, *, axes: list[int], normalization: str, forward: Literal[True], onesided: bool
) -> Tensor:
    return (dygrad.fft.rfftn if onesided else dygrad.fft.fftn)(x, None, axes, normalization)
