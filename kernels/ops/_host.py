"""Ops on host data that has no gradient: suppression of boxes, and transforms of byte images."""

from collections.abc import Callable
from functools import partial

from dygrad.kernels.core.dtype import DType, bool_, float32, float64, int64, uint8
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cpu.native import register_kernels
from dygrad.kernels.dispatch.interop import run_on_arrays
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.ops._axes import Spec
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


def _on_bytes(name: str) -> Callable[..., None]:
    op = Op(name, "x", "", (uint8,), None, "out")
    register_kernels(op)
    return partial(run_on_arrays, op)


# An image is so quickly done that these check nothing. Each takes `out`, x, and then what is named here.
# kernels/cpu/vision/pixels.h says what an image may be.
mirror_pixels = _on_bytes("mirror_pixels")
halve_pixels = _on_bytes("halve_pixels")
frame_pixels = _on_bytes("frame_pixels")  # left, top, mode, fill
pick_pixels = _on_bytes("pick_pixels")  # int32 rows and columns
blend_pixels = _on_bytes("blend_pixels")  # the same as [outputs, taps], each followed by float32 weights
warp_pixels = _on_bytes("warp_pixels")  # the matrix from points (x, y, 1) of `out` to x, fill, blends
scale_pixels = _on_bytes("scale_pixels")  # factor, keeps_mean
recolour_pixels = _on_bytes("recolour_pixels")  # kind, amount
normalize_pixels = _on_bytes("normalize_pixels")  # means, deviations
