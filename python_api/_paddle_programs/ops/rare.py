"""The ops of the layers in `vision.ops` and `audio.features`, which are imported only if they are used."""

from typing import Literal, cast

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


@maps("yolo_box")
def yolo_box(
    x: Tensor,
    img_size: Tensor,
    *,
    anchors: list[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    scale_x_y: float = 1,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    settings = anchors, class_num, conf_thresh, downsample_ratio, clip_bbox, None, scale_x_y
    return dygrad.vision.ops.yolo_box(x, img_size, *settings, iou_aware, iou_aware_factor)


@maps("prior_box")
def prior_box(
    x: Tensor,
    image: Tensor,
    *,
    min_sizes: list[float],
    max_sizes: list[float] | None = None,
    aspect_ratios: list[float],
    variances: list[float],
    flip: bool,
    clip: bool,
    step_w: float,
    step_h: float,
    offset: float,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Tensor, Tensor]:
    settings = min_sizes, max_sizes, aspect_ratios, variances, flip, clip, [step_w, step_h], offset
    return dygrad.vision.ops.prior_box(x, image, *settings, min_max_aspect_ratios_order)


@maps("box_coder")
def box_coder(
    priors: Tensor,
    variances: Tensor | None = None,
    targets: Tensor | None = None,
    *,
    code_type: str,
    box_normalized: bool,
    axis: int = 0,
    variance: list[float] | None = None,
) -> Tensor:
    spread = variance or None if variances is None else variances
    return dygrad.vision.ops.box_coder(priors, spread, cast(Tensor, targets), code_type, box_normalized, axis)


@maps("nms")
def nms(boxes: Tensor, *, threshold: float) -> Tensor:
    return dygrad.vision.ops.nms(boxes, threshold)


@maps("multiclass_nms3")
def multiclass_nms(
    boxes: Tensor,
    scores: Tensor,
    counts: Tensor | None = None,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1,
    background_label: int = 0,
) -> tuple[Tensor, ...]:
    from dygrad.vision.ops._suppression import multiclass_nms3

    settings = score_threshold, nms_top_k, keep_top_k, nms_threshold, normalized, nms_eta, background_label
    return multiclass_nms3(boxes, scores, counts, *settings)


@maps("matrix_nms")
def matrix_nms(
    boxes: Tensor,
    scores: Tensor,
    *,
    score_threshold: float,
    post_threshold: float = 0,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2,
    background_label: int = 0,
    normalized: bool = True,
) -> tuple[Tensor | None, ...]:
    settings = score_threshold, post_threshold, nms_top_k, keep_top_k, use_gaussian, gaussian_sigma
    rows, counts, index = dygrad.vision.ops.matrix_nms(
        boxes, scores, *settings, background_label, normalized, return_index=True
    )
    return rows, index, counts
