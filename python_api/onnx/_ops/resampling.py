"""Resizing, one axis at a time, and sampling at given points."""

import itertools
import math
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from dygrad._binding.operands import in_dtype
from dygrad._capture.known import is_fixed
from dygrad.kernels.core.dtype import float32, float64, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.tracing import larger
from dygrad.kernels.ops import math as ops, reduction
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape
from dygrad.nn.functional import vision
from dygrad.onnx._ops.common import along_axis, as_floats, at, axes_of, counting, require
from dygrad.onnx._ops.table import Numbers, maps

Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
# A scale is kept as a numerator and a denominator, so that a point between two pixels is exactly there.
Ratio = tuple[Any, Any]


def _ratio(scale: float) -> Ratio:
    """The simple fraction that rounds to a float32 scale, so that 0.7 times 10 is 7."""
    require(0 < scale < math.inf, "scales must be positive")
    if not is_fixed(scale):
        return scale, 1
    simple = Fraction(scale).limit_denominator(4096)
    return (simple if np.float32(simple) == scale else Fraction(scale)).as_integer_ratio()


def _sources(size: int, count: int, ratio: Ratio, how: str, region: Ratio) -> Tensor:
    """Where each pixel of the result lies in the input."""
    i, (up, down) = counting(count, 0, float64), ratio
    if how == "asymmetric":
        return i * down / up
    if how == "align_corners":
        return i * (size - 1) / larger(count - 1, 1)
    if how == "tf_crop_and_resize":
        share = where(i * 0 + count > 1, i / larger(count - 1, 1), 0.5)
        return (share * (region[1] - region[0]) + region[0]) * (size - 1)
    centres = (i + 0.5) * down / up
    if how == "half_pixel_symmetric":
        return centres - 0.5 + (size - count * down / up) / 2
    if how == "pytorch_half_pixel":
        return where(i * 0 + count > 1, centres - 0.5, 0)
    return centres if how == "tf_half_pixel_for_nn" else centres - 0.5


def _pixels(x: Tensor, places: Tensor, axis: int) -> Tensor:
    return take(x, in_dtype(ops.clip(places, 0, x.shape[axis] - 1), int64), axis)


def _nearest(points: Tensor, rule: str) -> Tensor:
    if rule in ("floor", "ceil"):
        return (ops.floor if rule == "floor" else ops.ceil)(points)
    return ops.ceil(points - 0.5) if rule == "round_prefer_floor" else ops.floor(points + 0.5)


def _cubic(distance: Tensor, a: float) -> Tensor:
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return where(distance <= 1, near, where(distance < 2, far, 0))


def _filtered(x: Tensor, points: Tensor, axis: int, a: float | None, stretch: Ratio, inside: bool) -> Tensor:
    """By a cubic filter with the coefficient `a`, or else a linear one, widened by the ratio `stretch`."""
    wide, narrow = stretch
    reach = math.ceil((1 if a is None else 2) * wide / narrow)
    points = at(points, 1, None)
    places = ops.floor(points) + (counting(2 * reach, 0, float64) - (reach - 1))
    distance = ops.abs(places - points) * narrow / wide
    weights = ops.maximum(1 - distance, 0) if a is None else _cubic(distance, a)
    if inside:
        weights = where((places >= 0) & (places < x.shape[axis]), weights, 0)
    weights = in_dtype(weights / reduction.sum(weights, (1,), True), x.dtype)
    weights = reshape(weights, (*weights.shape, *(1,) * (x.ndim - axis - 1)))
    return reduction.sum(_pixels(x, places, axis) * weights, (axis + 1,), False)


def _targets(old: list[int], scales: Any, sizes: Any, policy: str) -> list[tuple[Any, Ratio]]:
    """The new size and the scale of each axis."""
    require(bool(scales) != bool(sizes), "exactly one of scales and sizes must be given")
    require(len(scales or sizes) == len(old), f"scales or sizes must hold {len(old)} numbers")
    if scales:
        return [(math.floor(n * up // down), (up, down)) for n, (up, down) in zip(old, map(_ratio, scales))]
    ratios = list(zip(sizes, old))
    if policy == "stretch":
        return list(zip(sizes, ratios))
    up, down = (min if policy == "not_larger" else max)(ratios, key=lambda ratio: ratio[0] / ratio[1])
    return [((2 * n * up + down) // (2 * down), (up, down)) for n in old]


@maps("Resize")
def resize(
    x: Tensor,
    roi: Numbers | None = None,
    scales: Numbers | None = None,
    sizes: Numbers | None = None,
    *,
    antialias: int = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"] = "round_prefer_floor",
    version: int,
) -> Tensor:
    how, dtype = coordinate_transformation_mode, x.dtype
    if version < 11:
        roi, scales, how = None, roi, "asymmetric"
    axes = axes_of(axes or range(x.ndim), x.ndim)
    crops = how == "tf_crop_and_resize"
    roi = roi if crops and roi else [0.0] * len(axes) + [1.0] * len(axes)
    require(len(roi) == 2 * len(axes), f"roi must hold {2 * len(axes)} numbers")
    old = [x.shape[axis] for axis in axes]
    targets = _targets(old, scales, sizes, keep_aspect_ratio_policy)
    if mode != "nearest":
        x = widen(x) if dtype.is_floating_point else in_dtype(x, float32 if dtype.itemsize < 4 else float64)
    outside = []
    # The last axis is gathered element by element, so it goes while the tensor is as it came.
    for i in sorted(range(len(axes)), key=lambda i: -axes[i]):
        axis, size, (count, (up, down)) = axes[i], old[i], targets[i]
        region = roi[i], roi[len(axes) + i]
        is_same = up is down or (is_fixed(up) and is_fixed(down) and up == down)
        if is_same and region == (0, 1) and (how != "tf_half_pixel_for_nn" or axis < 2):
            continue
        points = _sources(size, count, (up, down), how, region)
        if crops:
            outside.append(along_axis((points < 0) | (points > size - 1), axis, x.ndim))
        if mode == "nearest":
            rule = nearest_mode if version >= 11 else "ceil" if up < down else "floor"
            x = _pixels(x, _nearest(points, rule), axis)
        elif mode == "linear" and not antialias:
            below = ops.floor(points)
            share = along_axis(in_dtype(points - below, x.dtype), axis, x.ndim)
            x = ops.lerp(_pixels(x, below, axis), _pixels(x, below + 1, axis), share)
        else:
            stretch = (down, up) if antialias and down > up else (1, 1)
            a = cubic_coeff_a if mode == "cubic" else None
            x = _filtered(x, points, axis, a, stretch, bool(exclude_outside))
    for mask in outside:
        x = where(mask, extrapolation_value, x)
    return in_dtype(x, dtype)


@maps("Upsample")
def upsample(x: Tensor, scales: Numbers, *, mode: Literal["nearest", "linear"] = "nearest") -> Tensor:
    return resize(x, scales, mode=mode, version=10)


@maps("AffineGrid")
def affine_grid(theta: Tensor, size: Numbers, *, align_corners: int = 0) -> Tensor:
    return vision.affine_grid(theta, size, bool(align_corners))


@maps("GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: Literal["linear", "bilinear", "nearest", "cubic", "bicubic"] = "linear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
) -> Tensor:
    values = as_floats(x)

    def sample(points: Tensor, how: str) -> Tensor:
        return vision.grid_sample(values, points, how, padding_mode, bool(align_corners))

    if "cubic" not in mode:
        return in_dtype(sample(grid, "nearest" if mode == "nearest" else "bilinear"), x.dtype)
    taps = []  # for each coordinate, those of the four pixels around it, and their weights
    for k, size in enumerate(reversed(x.shape[2:])):
        half, middle = (larger(size - 1, 1) if align_corners else size) / 2, (size - 1) / 2
        points = at(widen(grid), grid.ndim - 1, slice(k, k + 1)) * half + middle
        places = [ops.floor(points) + step for step in (-1, 0, 1, 2)]
        taps.append([((place - middle) / half, _cubic(ops.abs(place - points), -0.75)) for place in places])
    total: Any = 0
    for tap in itertools.product(*taps):
        coordinates, weights = zip(*tap)
        weight = reshape(math.prod(weights), (grid.shape[0], 1, *grid.shape[1:-1]))
        total = total + sample(concat(*coordinates, grid.ndim - 1), "nearest") * weight
    return in_dtype(total, x.dtype)
