"""Ops on host data that has no gradient: suppression of boxes, and transforms of byte images."""

from collections.abc import Sequence

from dygrad.kernels.core.dtype import DType, bool_, float32, float64, int32, int64, uint8
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops._fused import fused


def _per_box(boxes: Tensor, groups: Tensor, dtype: DType) -> Spec:
    if groups.dtype is not int64 or groups.ndim != 1 or boxes._shape != (*groups._shape, 4):
        raise InvalidArgumentError(f"nms: boxes {boxes.shape} do not fit int64 groups {groups.shape}.")
    return groups._shape, dtype


# Whether no earlier survivor of its group overlaps a box by more than `limit`. While that is above one half,
# each survivor multiplies it by `eta`.
surviving_boxes = fused(
    "surviving_boxes",
    "boxes, groups",
    "border, limit, eta",
    lambda boxes, groups, *_: _per_box(boxes, groups, bool_),
    dtypes=(float32, float64),
)

# Matrix NMS (Wang and others, 2020): the factor of each box's score.
box_decays = fused(
    "box_decays",
    "boxes, groups",
    "border, gaussian, sigma",
    lambda boxes, groups, *_: _per_box(boxes, groups, boxes.dtype),
    dtypes=(float32, float64),
)


def fits_pixel_ops(shape: Shape, size: Shape) -> bool:
    """Whether an image of `shape` can be made one of `size`. The kernels count its bytes in 32 bits."""
    sides = (*shape[:2], *size)
    return len(shape) == 3 and 1 <= shape[2] <= 4 and len(size) == 2 and min(sides) > 0 and max(sides) < 2**14


def _image(x: Tensor, size: Shape, fits: bool) -> Spec:
    if not (fits and fits_pixel_ops(x._shape, size)):
        raise InvalidArgumentError(f"transform: these arguments do not fit an image of {x.shape}.")
    return (*size, x._shape[2]), uint8


def _infer_picked(x: Tensor, rows: Tensor, columns: Tensor) -> Spec:
    return _image(x, rows._shape + columns._shape, rows.dtype is columns.dtype is int32 and rows.ndim == 1)


def _infer_blended(x: Tensor, *taps: Tensor) -> Spec:
    fits = all(
        (at.dtype, by.dtype, at.ndim, at._shape) == (int32, float32, 2, by._shape) and at._numel
        for at, by in (taps[:2], taps[2:])
    )
    return _image(x, taps[0]._shape[:1] + taps[2]._shape[:1], fits)


def _infer_warped(x: Tensor, matrix: Sequence[float], fill: Sequence[int], size: Shape, blends: bool) -> Spec:
    return _image(x, size, len(matrix) == 9 and (len(fill),) == x._shape[2:])


pick_pixels = fused("pick_pixels", "x, rows, columns", "", _infer_picked, dtypes=(uint8,))
# Positions and weights are [outputs, taps].
blend_pixels = fused(
    "blend_pixels", "x, rows, row_weights, columns, column_weights", "", _infer_blended, dtypes=(uint8,)
)
# `matrix` takes points (x, y, 1) of the result to the image.
warp_pixels = fused("warp_pixels", "x", "matrix, fill, size, blends", _infer_warped, dtypes=(uint8,))
