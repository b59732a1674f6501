"""Non-maximum suppression."""

from typing import Literal

from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import bool_, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import math as ops, scan
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.index import flat_nonzero, index_add, take, unravel_index
from dygrad.kernels.ops.logic import bitwise_and
from dygrad.kernels.ops.sort import argsort
from dygrad.kernels.ops.suppression import unsuppressed
from dygrad.kernels.ops.view import reshape
from dygrad.onnx._ops.common import at, filled, flat, require
from dygrad.onnx._ops.table import maps


def _corners(boxes: Tensor, are_centred: int) -> Tensor:
    first, second = at(boxes, 1, slice(2)), at(boxes, 1, slice(2, None))
    if are_centred:
        return concat(first - second / 2, first + second / 2, 1)
    return concat(ops.minimum(first, second), ops.maximum(first, second), 1)


@maps("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: Literal[0, 1] = 0,
) -> Tensor:
    """Rows of image, class and box: by image and class, and then by falling score."""
    require(scores.ndim == 3, "scores must be [images, classes, boxes]")
    images, classes, count = scores.shape
    require(boxes.shape == [images, count, 4], "boxes must be [images, boxes, 4]")
    passing = (
        filled(scores.shape, True, bool_)
        if score_threshold is None
        else scores > reshape(score_threshold, ())
    )
    found = flat_nonzero(passing)
    found = take(found, argsort(-take(flat(scores), found, 0), True), 0)
    found = take(found, argsort(found // count, True), 0)
    groups = found // count
    rows = take(reshape(boxes, (images * count, 4)), groups // classes * count + found % count, 0)
    limit = filled((), 0, boxes.dtype) if iou_threshold is None else reshape(iou_threshold, ())
    stays = unsuppressed(_corners(rows, center_point_box), groups, limit)
    ones = in_dtype(stays, int64)
    totals = index_add(filled((images * classes,), 0, int64), groups, ones, 0)
    ranks = scan.cumsum(ones, 0) - take(scan.cumsum(totals, 0) - totals, groups, 0)
    kept = flat_nonzero(bitwise_and(stays, ranks <= (0 if most is None else reshape(most, ()))))
    return unravel_index(take(found, kept, 0), (images, classes, count))
