"""Non-maximum suppression. How many boxes stay depends on their values, so they are chosen on the host."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

import dygrad
from dygrad._binding.api import api
from dygrad._binding.numbers import integer, real
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import float64, int32, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.core.tracing import larger
from dygrad.kernels.dispatch.interop import from_numpy, host_view
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.copy import concat, full, on_device
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import flat_nonzero, index_add
from dygrad.kernels.ops.sort import argsort
from dygrad.kernels.ops.suppression import are_leading, best_first, score_decays, unsuppressed
from dygrad.vision._images import numbers
from dygrad.vision.ops._boxes import decoded
from dygrad.vision.ops._shared import Array, constant, images_of, on_host, shaped

_MOST_GROWTH = math.log(1000 / 16)  # of a proposal over its anchor, as in Detectron


def _read(x: Tensor) -> Array:
    x = widen(x.detach())
    return host_view(x) if x._device is CPU else x.numpy()


def _values(x: Tensor) -> Tensor:
    return widen(on_host(x))


def _staying(boxes: Tensor, groups: Tensor, border: float, limit: float, eta: float) -> Tensor:
    return flat_nonzero(unsuppressed(boxes, groups, full((), limit, float64, CPU), border, eta))


def _best(scores: Tensor, groups: Tensor, most: int) -> Tensor:
    """Positions by group and then by falling score: `most` of each group, unless that is negative."""
    order = best_first(scores, groups)
    return order if most < 0 else order[are_leading(groups[order], most)]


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
    corners = _values(shaped(boxes, op, "boxes", "boxes", 4))
    count, limit = corners._shape[0], real(iou_threshold, op, "iou_threshold")
    groups, order = full((count,), 0, int64, CPU), arange(count, int64, CPU)
    ranks = -order if scores is None else _values(shaped(scores, op, "scores", count))
    if category_idxs is not None:
        labels = on_host(shaped(category_idxs, op, "category_idxs", count, kind="numbers"))
        groups = labels.astype(int64) if labels.dtype.is_integer else labels.unique(return_inverse=True)[1]
        if categories is not None:
            wanted = from_numpy(np.array(numbers(categories, op, "categories")), float64, CPU)
            order = flat_nonzero((labels.astype(float64)[:, None] == wanted).any(1))
        order = order[best_first(ranks[order], groups[order])]
    elif scores is not None:
        order = argsort(-ranks, True)
    order = order[_staying(corners[order], groups[order], 0.0, limit, 1.0)]
    if category_idxs is not None:
        order = order.sort()
        order = order[argsort(-ranks[order], True)]
    return on_device(order if top_k is None else order[: integer(top_k, op, "top_k", 0)], boxes._device)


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
            images = on_host(images_of(rois_num, count, op, "rois_num"))
            scores, self.batch = shaped(scores, op, "scores", count, classes), rois_num._shape[0]
        else:
            self.batch, count, _ = shaped(bboxes, op, "bboxes", "N", "boxes", 4)._shape
            classes = shaped(scores, op, "scores", self.batch, "classes", count)._shape[1]
        values, count, classes = _values(scores).flatten(), larger(count, 1), larger(classes, 1)
        found = flat_nonzero(values > real(score_threshold, op, "score_threshold"))
        groups = (
            images[found // classes] * classes + found % classes if self.has_own_boxes else found // count
        )
        order = _best(values[found], groups, parse_int(nms_top_k, op, "nms_top_k"))
        if (background := parse_int(background_label, op, "background_label")) >= 0:
            order = order[groups[order] % classes != background]
        found, self.groups, self.classes = found[order], groups[order], classes
        self.index = found if self.has_own_boxes else self.groups // classes * count + found % count
        self.scores, self.boxes = values[found], _values(bboxes).flatten(0, 1)[self.index]

    def keep(self, positions: Tensor) -> None:
        self.groups, self.index = self.groups[positions], self.index[positions]
        self.scores, self.boxes = self.scores[positions], self.boxes[positions]

    def best(self, keep_top_k: int) -> Tensor:
        return _best(self.scores, self.groups // self.classes, parse_int(keep_top_k, self.op, "keep_top_k"))

    def results(self) -> tuple[Tensor, Tensor, Tensor]:
        """Rows of (class, score, box), the places of their boxes, and how many rows each image has."""
        images, labels = self.groups // self.classes, self.groups % self.classes
        columns = [x.astype(self.like.dtype) for x in (labels[:, None], self.scores[:, None], self.boxes)]
        counts = index_add(full((self.batch,), 0, int32, CPU), images, full(images._shape, 1, int32, CPU), 0)
        rows, index, device = concat(*columns, 1), self.index[:, None].astype(int32), self.like._device
        return on_device(rows, device), on_device(index, device), on_device(counts, device)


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
    found.keep(_staying(found.boxes, found.groups, *settings))
    found.keep(found.best(keep_top_k).sort())
    if found.has_own_boxes:
        found.keep(best_first(-found.index, found.groups))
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
    found.scores = found.scores * score_decays(found.boxes, found.groups, *settings)
    found.keep(flat_nonzero(found.scores > real(post_threshold, op, "post_threshold")))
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
            corners = from_numpy(rows[:, :4], None, CPU)
            rows = rows[host_view(_staying(corners, full((len(rows),), 0, int64, CPU), *settings))]
        images.append(rows[: after if after > 0 else None] if len(rows) else np.zeros((1, 5), rows.dtype))
    rows, counts = np.concatenate(images), np.array([len(rows) for rows in images[1:]], np.int32)
    boxes, probabilities = constant(rows[:, :4], bbox_deltas), constant(rows[:, 4:], scores)
    return boxes, probabilities, from_numpy(counts, None, scores._device) if return_rois_num else None
