"""The boxes and the loss of a YOLOv3 head (Redmon and Farhadi, 2018).

For each of its anchors, x has the channels x, y, width, height and objectness, and then one for each class.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import dygrad
from dygrad._binding.api import api
from dygrad._binding.numbers import integer, real
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_ints
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.index import flat_nonzero
from dygrad.nn.functional import binary_cross_entropy_with_logits
from dygrad.vision.ops._shared import Array, constant, counting, positives, shaped


def _anchor_sizes(anchors: Sequence[int], downsample_ratio: int, op: str) -> Array:
    """[2, anchors], in cells."""
    values = positives(anchors, op, "anchors")
    if not values or len(values) % 2:
        raise InvalidArgumentError(f"{op}: anchors must be pairs of width and height, but it is {anchors!r}.")
    return np.reshape(values, (-1, 2)).T / integer(downsample_ratio, op, "downsample_ratio", 1)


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


def _overlap(extents: Tensor, sizes: Tensor, other_sizes: Tensor) -> Tensor:
    shared = extents[0] * extents[1]
    return shared / (sizes[0] * sizes[1] + other_sizes[0] * other_sizes[1] - shared)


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
    """Each image's loss. `gt_box` is [N, B, 4]: centre and size, in shares of the image. A size of 0 pads.

    A true box is learnt in its cell, by the anchor most like it, if `anchor_mask` gives that one to this
    head. Other predictions learn that there is no object, unless they overlap one by more than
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
    head = widen(x).unflatten(1, [len(own), 5 + classes])
    truth = shaped(gt_box, op, "gt_box", batch, "B", 4).detach().astype(head.dtype).moveaxis(2, 0)
    labels = shaped(gt_label, op, "gt_label", *truth._shape[1:], kind="integers")
    scores = (
        dygrad.ones_like(truth[0]) if gt_score is None else shaped(gt_score, op, "gt_score", *labels._shape)
    )
    is_real, grid = (truth[2:] >= 1e-6).all(0), constant(np.array([width, height])[:, None, None], head)
    centres, extents = truth[:2] * grid, dygrad.where(is_real, truth[2:] * grid, 0.0)

    near, far = (part.flatten(2) for part in _corners(head, sizes[:, own], real(scale_x_y, op, "scale_x_y")))
    limit, is_ignored = real(ignore_thresh, op, "ignore_thresh", 0), dygrad.zeros_like(near[0], "bool")
    # A few true boxes at a time, which keeps the table of overlaps in the cache.
    used, step = flat_nonzero(is_real.any(0)), 2**16 // (near._numel + 1) + 1
    for start in range(0, len(used), step):
        middle, size = (part[:, :, used[start : start + step], None] for part in (centres, extents))
        shared = far[:, :, None].minimum(middle + size / 2) - near[:, :, None].maximum(middle - size / 2)
        is_ignored |= (_overlap(shared.clip(0), (far - near)[:, :, None], size) > limit).any(1)

    priors = constant(sizes, head)
    likeness = _overlap(extents[..., None].minimum(priors[:, None, None]), extents[..., None], priors)
    places = np.array([own.index(anchor) if anchor in own else -1 for anchor in range(sizes.shape[1])])
    anchor = likeness.argmax(2)
    place = constant(places, anchor)[anchor]
    pairs = tuple(dygrad.nonzero(is_real & (place >= 0)).unbind(1))
    image, place, score = pairs[0], place[pairs], scores.detach().astype(head.dtype)[pairs]
    centre, extent = (part[:, pairs[0], pairs[1]] for part in (centres, extents))
    cell = centre.floor().minimum(grid[:, 0] - 1).clip(0)
    column, row = cell.astype("int64").unbind(0)
    found = head[image, place, :, row, column].t()
    misses = (
        _entropy(found[:2], centre - cell) + (found[2:4] - (extent / priors[:, anchor[pairs]]).log()).abs()
    )
    smoothing = min(1 / classes, 1 / 40) if use_label_smooth else 0
    is_class = (counting(classes, anchor)[:, None] == labels[pairs]).astype(head.dtype)
    losses = _entropy(found[5:], is_class * (1 - 2 * smoothing) + smoothing).sum(0)
    losses = (losses + misses.sum(0) * (2 - truth[2][pairs] * truth[3][pairs])) * score

    logits = head[:, :, 4]
    wanted, weights = dygrad.zeros_like(logits), (~is_ignored).astype(head.dtype).reshape(logits._shape)
    wanted[image, place, row, column] = (score > 1e-5).astype(head.dtype)
    weights[image, place, row, column] = dygrad.where(score > 1e-5, score, 1.0)
    return (_entropy(logits, wanted) * weights).sum([1, 2, 3]).index_add(image, 0, losses).astype(x.dtype)
