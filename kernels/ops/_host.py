"""Ops on host data that has no gradient: suppression and matching of boxes, and transforms of bytes."""

from typing import Any

from dygrad.kernels.core.dtype import DType, bool_, float32, float64, int32, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._unlisted import fused, routine


def per_box(boxes: Tensor, groups: Tensor, dtype: DType) -> Spec:
    if groups.dtype is not int64 or groups.ndim != 1 or boxes._shape != (*groups._shape, 4):
        raise InvalidArgumentError(f"nms: boxes {boxes.shape} do not fit int64 groups {groups.shape}.")
    return groups._shape, dtype


# The kernels of the two ops in suppression.py.
surviving_boxes = fused(
    "surviving_boxes",
    "boxes, groups",
    "border, limit, eta",
    lambda boxes, groups, *_: per_box(boxes, groups, bool_),
    dtypes=(float32, float64),
)

box_decays = fused(
    "box_decays",
    "boxes, groups",
    "border, gaussian, sigma",
    lambda boxes, groups, *_: per_box(boxes, groups, boxes.dtype),
    dtypes=(float32, float64),
)


def _infer_levels(boxes: Tensor, images: Tensor | None, *settings: Any) -> list[Spec]:
    return [(boxes._shape[:1], int64), ((boxes._shape[0], 1), int32), (settings[-2:], int32)]


# A stable sort of boxes into the `count` levels from `low`: the order, its inverse, and [count, batch] sizes.
box_levels = fused(
    "box_levels",
    "boxes, images?",
    "border, scale, level, low, count, batch",
    _infer_levels,
    "order, places, counts",
    (float32, float64),
)


def _infer_targets(fields: Tensor, truth: Tensor, *rest: Any) -> list[Spec]:
    (batch, kinds, _, *size), room = fields._shape, truth._numel // 4
    cells, rows = ((batch, kinds, *size), float64), (room, 4 + rest[-1])
    return [cells, cells, ((room + 1,), int64), (rows, int64), (rows, float64), (rows, float64)]


# `fields` is the first four channels of each anchor, [N, A, 4, H, W], and `sizes` the anchors in cells. Each
# objectness gets a target and a weight. Each true box that the head learns gets its image, and a row of flat
# places in the head, with targets and factors: width, height, x, y and the classes. The last of `images` says
# how many rows are filled.
yolo_targets = fused(
    "yolo_targets",
    "fields, truth, labels, scores?",
    "sizes, own, scale, limit, smoothing, is_single, classes",
    _infer_targets,
    "wanted, weights, images, places, targets, factors",
    (float64,),
)


# An image is so quickly done that these check nothing. Each takes `out`, x, and then what is named here.
# kernels/cpu/vision/pixels.h says what an image may be.
mirror_pixels = routine("mirror_pixels")
halve_pixels = routine("halve_pixels")
frame_pixels = routine("frame_pixels")  # left, top, mode, fill
pick_pixels = routine("pick_pixels")  # int32 rows and columns
blend_pixels = routine("blend_pixels")  # the same as [outputs, taps], each followed by float32 weights
warp_pixels = routine("warp_pixels")  # the matrix from points (x, y, 1) of `out` to x, fill, blends
scale_pixels = routine("scale_pixels")  # factor, keeps_mean
recolour_pixels = routine("recolour_pixels")  # kind, amount
normalize_pixels = routine("normalize_pixels")  # means, deviations
