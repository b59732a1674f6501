"""Resizing along one axis: a Resize node where it means the same, and elsewhere a sum of weighted taps."""

from typing import Any

import numpy as np

from dygrad.kernels.core.dtype import float32, float64, int64
from dygrad.onnx._export.elementwise import clip, maximum
from dygrad.onnx._export.table import Operand, exports
from dygrad.onnx._export.terms import (
    Term,
    apply,
    cast,
    constant,
    counting,
    node,
    opset,
    reduce,
    unsqueeze,
    vector,
    where,
)


def _coordinates(size: Any, count: Any, step: Any, method: str) -> str | None:
    """Resize's name for where the outputs lie, if it has one that is sure to be right."""
    is_fixed = type(size) is type(count) is int and type(step) is not Term
    if is_fixed:
        fills = step == size / count
    elif type(step) is Term:  # interpolate divides the two sizes, unless it was given a scale
        fills = step.op == "Div" and step.inputs[1] is cast(count, float64)
    else:
        fills = type(count) is Term and step > 0 and (1 / step).is_integer()
    if method == "nearest":  # Runtimes round in their own ways, which agree only on whole scales.
        is_whole = type(step) is not Term and fills and (1 / step).is_integer()
        return "asymmetric" if is_whole and float(np.float32(step)) >= step else None
    if method.endswith("filter"):
        return None
    if fills:
        return "half_pixel" if method.endswith("centred") else "asymmetric"
    return "align_corners" if is_fixed and "_" not in method and step * (count - 1) == size - 1 else None


def _cubic(distance: Term, slope: float) -> Term:
    near = (distance * (slope + 2) - (slope + 3)) * distance * distance + 1
    far = (distance - 1) * (distance - 2) * (distance - 2) * slope
    return where(distance < 1, near, where(distance < 2, far, 0))


@exports("resample")
def resample(x: Operand, axis: int, count: Any, step: Any, method: str) -> Term:
    size, mode = x.shape[axis], method.partition("_")[0]
    coordinates = _coordinates(size, count, step, method)
    if coordinates and opset() >= 11 and x.rank == 4 and axis > 1 and x.dtype is float32:
        nothing = None if opset() >= 13 else constant([], float32)
        shape = vector([*x.shape[:axis], count, *x.shape[axis + 1 :]])
        settings = {"mode": mode, "nearest_mode": "floor", "coordinate_transformation_mode": coordinates}
        return node("Resize", x.term, nothing, nothing, shape, **settings)

    def pixels(places: Term) -> Term:
        inside = clip(cast(places, int64), constant(0), cast(size, int64) - 1)
        return node("Gather", x.wide, inside, axis=axis)

    if mode == "nearest":
        return pixels(cast(counting(count), float32) * step)
    outputs, radius = unsqueeze(cast(counting(count), float64), [1]), 2 if mode == "cubic" else 1
    points = outputs * step if method == mode else (outputs + 0.5) * step - 0.5
    is_filter = method.endswith("filter")
    width = maximum(cast(step, float64), constant(1, float64)) if is_filter else constant(1, float64)
    reach = cast(node("Ceil", cast(width * radius, float32)), int64) if is_filter else constant(radius)
    offsets = counting(reach * 2 if is_filter else 2 * radius) - reach + 1
    places = node("Floor", points) + cast(offsets, float64)
    distance = node("Abs", places - points) / width
    if mode == "cubic":
        weights = _cubic(distance, -0.5 if is_filter else -0.75)
    else:
        weights = maximum(apply("Sub", 1, distance), constant(0, float64))
    if is_filter:
        weights = where(~(places < 0) & (places < size), weights, 0)
        weights = weights / reduce("ReduceSum", weights, [1], True)
    weights = unsqueeze(cast(weights, x.wide.dtype), range(2, x.rank - axis + 1))
    return reduce("ReduceSum", pixels(places) * weights, [axis + 1], False)
