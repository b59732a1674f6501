"""Non-maximum suppression. How many boxes stay depends on their values, so they are chosen on the host."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

import dygrad
from dygrad._binding.api import api
from dygrad._binding.numbers import integer, real
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.interop import from_numpy, host_view
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops._host import box_decays, surviving_boxes
from dygrad.kernels.ops.sort import argsort
from dygrad.vision._images import numbers
from dygrad.vision.ops._boxes import decoded
from dygrad.vision.ops._shared import Array, constant, images_of, shaped

_MOST_GROWTH = math.log(1000 / 16)  # of a proposal over its anchor, as in Detectron


def _read(x: Tensor) -> Array:
    x = widen(x.detach())
    return host_view(x) if x._device is CPU else x.numpy()


def _on_host(op: Callable[..., Tensor], boxes: Array, groups: Array, *settings: float) -> Array:
    return host_view(op(from_numpy(boxes, None, CPU), from_numpy(groups, "int64", CPU), *settings))


def _order(keys: Array) -> Array:
    return host_view(argsort(from_numpy(keys, None, CPU), True))


def _best_first(scores: Array, groups: Array, most: int = -1) -> Array:
    """Positions by group and then by falling score: `most` of each group, unless that is negative."""
    order = _order(-scores)
    order = order[_order(groups[order])]
    if 0 <= most < len(order):
        groups = groups[order]
        order = order[np.concatenate([np.ones(most, bool), groups[most:] != groups[: len(order) - most]])]
    return order


@api
def nms(
    boxes: Tensor,
    iou_threshold: float = 0.3,
    scores: Tensor | None = None,
    category_idxs: Tensor | None = None,
    categories: Sequence[int] | None = None,
    top_k: int | None = None,
) -> Tensor:
    """The positions of the boxes that no better one overlaps by more than `iou_threshold`, best first.

    Without `scores`, earlier boxes are better. With `category_idxs`, only boxes of one category compete, and
    those not among `categories` are dropped.
    """
    op = "nms"
    corners = _read(shaped(boxes, op, "boxes", "boxes", 4))
    count, limit = len(corners), real(iou_threshold, op, "iou_threshold")
    groups, order = np.zeros(count, np.int64), np.arange(count)
    ranks = -order if scores is None else _read(shaped(scores, op, "scores", count))
    if category_idxs is not None:
        labels = _read(shaped(category_idxs, op, "category_idxs", count, kind="numbers"))
        groups = np.unique(labels, return_inverse=True)[1]
        if categories is not None:
            order = order[np.isin(labels, numbers(categories, op, "categories"))]
    order = order[_best_first(ranks[order], groups[order])]
    order = order[_on_host(surviving_boxes, corners[order], groups[order], 0.0, limit, 1.0)]
    if category_idxs is not None:
        order = order[np.lexsort((order, -ranks[order]))]
    return from_numpy(
        order[: None if top_k is None else integer(top_k, op, "top_k", 0)], "int64", boxes._device
    )


class _Detections:
    """The pairs of a box and a class that are still in the running, by image, class and falling score."""

    def __init__(
        self,
        op: str,
        bboxes: Tensor,
        scores: Tensor,
        rois_num: Tensor | None,
        score_threshold: float,
        nms_top_k: int,
        background_label: int,
    ) -> None:
        self.like, self.op = require_tensor(bboxes, op, "bboxes"), op
        self.has_own_boxes = rois_num is not None and require_tensor(scores, op, "scores").ndim == 2
        if rois_num is not None and self.has_own_boxes:
            count, classes, _ = shaped(bboxes, op, "bboxes", "boxes", "classes", 4)._shape
            values, self.batch = _read(shaped(scores, op, "scores", count, classes)).ravel(), len(rois_num)
        else:
            self.batch, count, _ = shaped(bboxes, op, "bboxes", "N", "boxes", 4)._shape
            classes = shaped(scores, op, "scores", self.batch, "classes", count)._shape[1]
            values = _read(scores).ravel()
        found = np.flatnonzero(values > real(score_threshold, op, "score_threshold"))
        if rois_num is not None and self.has_own_boxes:
            groups = (
                _read(images_of(rois_num, count, op, "rois_num"))[found // classes] * classes
                + found % classes
            )
        else:
            groups = found // count
        order = _best_first(values[found], groups, parse_int(nms_top_k, op, "nms_top_k"))
        order = order[groups[order] % classes != parse_int(background_label, op, "background_label")]
        found, self.groups, self.classes = found[order], groups[order], classes
        self.index = found if self.has_own_boxes else self.groups // classes * count + found % count
        self.scores, self.boxes = values[found], _read(bboxes).reshape(-1, 4).take(self.index, 0)

    def keep(self, key: Array) -> None:
        self.groups, self.index = self.groups[key], self.index[key]
        self.scores, self.boxes = self.scores[key], self.boxes[key]

    def best(self, keep_top_k: int) -> Array:
        return _best_first(
            self.scores, self.groups // self.classes, parse_int(keep_top_k, self.op, "keep_top_k")
        )

    def results(self) -> tuple[Tensor, Tensor, Tensor]:
        """Rows of (class, score, box), the places of their boxes, and how many rows each image has."""
        images, labels = np.divmod(self.groups, self.classes)
        rows = constant(np.column_stack([labels, self.scores, self.boxes]), self.like)
        index, counts = self.index[:, None], np.bincount(images, minlength=self.batch)
        return rows, from_numpy(index, "int32", rows._device), from_numpy(counts, "int32", rows._device)


@api
def multiclass_nms3(
    bboxes: Tensor,
    scores: Tensor,
    rois_num: Tensor | None,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Suppression within each class. Returns rows of (class, score, box), their boxes' places, and counts.

    Boxes are [N, M, 4] with scores [N, classes, M]; or with `rois_num`, [M, classes, 4] with [M, classes].
    """
    op = "multiclass_nms3"
    found = _Detections(op, bboxes, scores, rois_num, score_threshold, nms_top_k, background_label)
    settings = float(not normalized), real(nms_threshold, op, "nms_threshold"), real(nms_eta, op, "nms_eta")
    found.keep(_on_host(surviving_boxes, found.boxes, found.groups, *settings))
    found.keep(np.sort(found.best(keep_top_k)))
    if found.has_own_boxes:
        found.keep(np.lexsort((found.index, found.groups)))
    return found.results()


@api
def matrix_nms(
    bboxes: Tensor,
    scores: Tensor,
    score_threshold: float,
    post_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
    return_index: bool = False,
    return_rois_num: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Lower each score by the overlap with better ones of its class. Those above `post_threshold` stay.

    Boxes are [N, M, 4] and scores [N, classes, M]. Each class starts with its `nms_top_k` best, and each
    image ends with `keep_top_k`; -1 is all. Returns rows of (class, score, box), how many each image has, and
    the places of their boxes.
    """
    op = "matrix_nms"
    found = _Detections(op, bboxes, scores, None, score_threshold, nms_top_k, background_label)
    settings = float(not normalized), bool(use_gaussian), real(gaussian_sigma, op, "gaussian_sigma")
    with np.errstate(invalid="ignore"):
        found.scores = found.scores * _on_host(box_decays, found.boxes, found.groups, *settings)
    found.keep(found.scores > real(post_threshold, op, "post_threshold"))
    found.keep(found.best(keep_top_k))
    rows, index, counts = found.results()
    return rows, counts if return_rois_num else None, index if return_index else None


@api
def generate_proposals(
    scores: Tensor,
    bbox_deltas: Tensor,
    img_size: Tensor,
    anchors: Tensor,
    variances: Tensor,
    pre_nms_top_n: int = 6000,
    post_nms_top_n: int = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    return_rois_num: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Faster R-CNN's proposals: decode the best anchors, clip them, drop small ones, and suppress.

    `scores` is [N, A, H, W], `bbox_deltas` [N, 4 * A, H, W], and `anchors` and `variances` [H, W, A, 4].
    Returns the boxes, their scores, and how many each image has. An image with none gets one box of zeros.
    """
    op, border = "generate_proposals", int(bool(pixel_offset))
    batch, kinds, height, width = shaped(scores, op, "scores", "N", "A", "H", "W")._shape
    total = kinds * height * width
    deltas = shaped(bbox_deltas, op, "bbox_deltas", batch, 4 * kinds, height, width).detach()
    frames = _read(shaped(img_size, op, "img_size", batch, 2, kind="numbers"))[:, ::-1]
    before, after = (
        parse_int(pre_nms_top_n, op, "pre_nms_top_n"),
        parse_int(post_nms_top_n, op, "post_nms_top_n"),
    )
    settings = float(border), real(nms_thresh, op, "nms_thresh"), real(eta, op, "eta")
    smallest = max(real(min_size, op, "min_size"), 1)
    best, chosen = scores.detach().moveaxis(1, 3).flatten(1).topk(before if 0 < before < total else total)

    def of_chosen(table: Tensor, arg: str) -> Tensor:
        if require_tensor(table, op, arg)._numel != 4 * total:
            raise InvalidArgumentError(
                f"{op}: {arg} must be {[height, width, kinds, 4]}, but it is {table.shape}."
            )
        return (
            shaped(table.detach().reshape([total, 4]), op, arg, total, 4)[chosen].moveaxis(2, 0).contiguous()
        )

    deltas = widen(deltas).moveaxis(1, 3).reshape([batch, total, 4])
    deltas = deltas[dygrad.arange(batch, device=chosen.place)[:, None], chosen].moveaxis(2, 0).contiguous()
    moved = decoded(
        of_chosen(anchors, "anchors"), deltas * of_chosen(variances, "variances"), border, _MOST_GROWTH
    )
    images = [np.zeros((0, 5), np.float32)]
    for sides, values, frame in zip(_read(moved).swapaxes(0, 1), _read(best), frames):
        sides = np.maximum(np.minimum(sides, np.tile(frame - border, 2)[:, None].astype(sides.dtype)), 0)
        rows = np.vstack([sides, values]).T[(sides[2:] - sides[:2] + border >= smallest).all(0)]
        if settings[1] > 0:
            rows = rows[_on_host(surviving_boxes, rows[:, :4], np.zeros(len(rows), np.int64), *settings)]
        images.append(rows[: after if after > 0 else None] if len(rows) else np.zeros((1, 5), rows.dtype))
    rows, counts = np.concatenate(images), np.array([len(rows) for rows in images[1:]], np.int32)
    boxes, probabilities = constant(rows[:, :4], bbox_deltas), constant(rows[:, 4:], scores)
    return boxes, probabilities, from_numpy(counts, None, scores._device) if return_rois_num else None
