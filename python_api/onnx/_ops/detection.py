"""Non-maximum suppression."""

from typing import Literal

from dygrad.kernels.core.dtype import bool_
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import math as ops
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.index import flat_nonzero, take, unravel_index
from dygrad.kernels.ops.suppression import are_leading, best_first, unsuppressed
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
    found = take(found, best_first(take(flat(scores), found, 0), found // count), 0)
    rows = take(reshape(boxes, (images * count, 4)), found // count // classes * count + found % count, 0)
    limit = filled((), 0, boxes.dtype) if iou_threshold is None else reshape(iou_threshold, ())
    stays = unsuppressed(_corners(rows, center_point_box), found // count, limit, 0.0, 1.0)
    found = take(found, flat_nonzero(stays), 0)
    kept = are_leading(found // count, 0 if most is None else ops.maximum(reshape(most, ()), 0))
    return unravel_index(take(found, flat_nonzero(kept), 0), (images, classes, count))
