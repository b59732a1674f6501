"""The boxes and the loss of a YOLOv3 head (Redmon and Farhadi, 2018).

For each of its anchors, x has the channels x, y, width, height and objectness, and then one for each class.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import dygrad
from dygrad._binding.api import api
from dygrad._binding.numbers import integer, real
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import DType, float64, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_ints
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops._host import yolo_targets
from dygrad.kernels.ops.copy import concat, on_device
from dygrad.kernels.ops.index import index_add, take
from dygrad.kernels.ops.view import reshape
from dygrad.nn.functional import binary_cross_entropy_with_logits
from dygrad.vision.ops._shared import Array, constant, counting, on_host, positives, shaped


def _anchor_sizes(anchors: Sequence[int], downsample_ratio: int, op: str) -> Array:
    """[2, anchors], in cells."""
    values = positives(anchors, op, "anchors")
    if not values or len(values) % 2:
        raise InvalidArgumentError(f"{op}: anchors must be pairs of width and height, but it is {anchors!r}.")
    return np.array([values[::2], values[1::2]]) / integer(downsample_ratio, op, "downsample_ratio", 1)


def _corners(head: Tensor, sizes: Array, scale: float) -> tuple[Tensor, Tensor]:
    """The near and far corners, [2, N, A, H, W] in cells, of the boxes in `head`, [N, A, channels, H, W]."""
    fields = head.detach().moveaxis(2, 0)
    height, width = head._shape[3:]
    shifts = fields[:2].sigmoid() * scale - (scale - 1) / 2
    centres = dygrad.stack([shifts[0] + counting(width, head), shifts[1] + counting(height, head)[:, None]])
    halves = fields[2:4].exp() * constant(sizes[:, None, :, None, None] / 2, head)
    return centres - halves, centres + halves


@api
def yolo_box(
    x: Tensor,
    img_size: Tensor,
    anchors: Sequence[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """Boxes [N, A * H * W, 4] in images of `img_size` (height, width), and their scores for each class.

    Both are zero where the objectness is below `conf_thresh`. With `iou_aware`, x starts with a predicted
    overlap for each anchor, which has the weight `iou_aware_factor` in a geometric mean with the objectness.
    """
    op = "yolo_box"
    sizes, classes = _anchor_sizes(anchors, downsample_ratio, op), integer(class_num, op, "class_num", 1)
    kinds, extra = sizes.shape[1], int(bool(iou_aware))
    batch, _, height, width = shaped(x, op, "x", "N", kinds * (extra + 5 + classes), "H", "W")._shape
    values = widen(x.detach())
    head = values[:, kinds * extra :].unflatten(1, [kinds, 5 + classes])
    objectness = head[:, :, 4].sigmoid()
    if iou_aware:
        weight = real(iou_aware_factor, op, "iou_aware_factor", 0, 1)
        objectness = objectness ** (1 - weight) * values[:, :kinds].sigmoid() ** weight
    is_faint = objectness < real(conf_thresh, op, "conf_thresh")
    frame = shaped(img_size, op, "img_size", batch, 2, kind="numbers").detach().astype(values.dtype)
    frame = frame.flip(1).t()[..., None, None, None]
    cell = dygrad.stack([frame[0] / width, frame[1] / height])
    near, far = (corner * cell for corner in _corners(head, sizes, real(scale_x_y, op, "scale_x_y")))
    sides = dygrad.concat([near.clip(0), far.minimum(frame - 1)] if clip_bbox else [near, far])
    boxes = dygrad.stack(dygrad.where(is_faint, 0.0, sides).unbind(0), -1)
    scores = head[:, :, 5:].sigmoid() * dygrad.where(is_faint, 0.0, objectness)[:, :, None]
    scores = scores.moveaxis(2, 4).flatten(1, 3)
    return boxes.flatten(1, 3).astype(x.dtype), scores if scores.dtype is x.dtype else scores.astype(x.dtype)


def _on_host(x: Tensor, dtype: DType = float64) -> Tensor:
    return in_dtype(on_host(x), dtype)


def _entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, labels, reduction="none")


@api
def yolo_loss(
    x: Tensor,
    gt_box: Tensor,
    gt_label: Tensor,
    anchors: Sequence[int],
    anchor_mask: Sequence[int],
    class_num: int,
    ignore_thresh: float,
    downsample_ratio: int,
    gt_score: Tensor | None = None,
    use_label_smooth: bool = True,
    name: str | None = None,
    scale_x_y: float = 1.0,
) -> Tensor:
    """The YOLOv3 loss of each image.

    `gt_box` is [N, B, 4]: centre and size, as fractions of the image. A box of size 0 is padding. Each true
    box is the target of the best-matching anchor in its cell, if `anchor_mask` gives that anchor to this
    head. Other predictions are trained toward "no object", unless they overlap a true box by more than
    `ignore_thresh`.
    """
    op = "yolo_loss"
    sizes, classes = _anchor_sizes(anchors, downsample_ratio, op), integer(class_num, op, "class_num", 1)
    own = list(parse_ints(anchor_mask, op, "anchor_mask"))
    if not own or not all(0 <= anchor < sizes.shape[1] for anchor in own):
        raise InvalidArgumentError(
            f"{op}: anchor_mask must name some of {sizes.shape[1]} anchors, but it is {own}."
        )
    batch, _, height, width = shaped(x, op, "x", "N", len(own) * (5 + classes), "H", "W")._shape
    values = widen(x)
    head = reshape(values, (batch, len(own), 5 + classes, height, width))
    truth = in_dtype(shaped(gt_box, op, "gt_box", batch, "B", 4).detach(), head.dtype)
    labels = shaped(gt_label, op, "gt_label", *truth._shape[:2], kind="integers")
    scores = None if gt_score is None else _on_host(shaped(gt_score, op, "gt_score", *labels._shape))
    wanted, weights, images, places, *rows = yolo_targets(
        *(_on_host(head[:, :, :4]), _on_host(truth), _on_host(labels, int64), scores),
        *(sizes.T.ravel().tolist(), own, real(scale_x_y, op, "scale_x_y")),
        real(ignore_thresh, op, "ignore_thresh", 0),
        min(1 / classes, 1 / 40) if use_label_smooth else 0,
        head.dtype is not float64,
        classes,
    )
    count, device = images[-1].item(), x._device
    wanted, weights, targets, factors = (
        on_device(in_dtype(part, head.dtype), device)
        for part in (wanted, weights, rows[0][:count], rows[1][:count])
    )
    found = take(reshape(values, (values._numel,)), on_device(places[:count], device), 0)
    misses = concat(abs(found[:, :2] - targets[:, :2]), _entropy(found[:, 2:], targets[:, 2:]), 1)
    losses = reduction.sum(_entropy(head[:, :, 4], wanted) * weights, (1, 2, 3), False)
    misses = reduction.sum(misses * factors, 1, False)
    return in_dtype(index_add(losses, on_device(images[:count], device), misses, 0), x.dtype)
