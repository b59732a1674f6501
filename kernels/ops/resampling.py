"""Resizing, one axis at a time: each output is a weighted sum of a few inputs, its taps."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import ALL, DType
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops.complex import Array
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.math import multiply_add
from dygrad.kernels.ops.taps import remembered, tap_sums
from dygrad.kernels.ops.view import reshape

# The positions and the weights, both [taps, outputs]. No weights: one tap, which is copied.
Taps = tuple[Any, Any]


def _triangle(distance: Array) -> Array:
    return np.maximum(1 - abs(distance), 0)


def _cubic(distance: Array, slope: float) -> Array:
    """Keys' cubic convolution kernel, which has `slope` at a distance of 1."""
    d = abs(distance)
    near, far = ((slope + 2) * d - (slope + 3)) * d * d + 1, slope * (d - 1) * (d - 2) ** 2
    return np.where(d < 1, near, np.where(d < 2, far, 0))


def _tidied(positions: Array, weights: Array, size: int) -> Taps:
    """A tap of no weight reads the heaviest one's input, so that a NaN spreads no further than it must."""
    positions = np.clip(positions, 0, size - 1).astype(np.int64)
    heaviest = np.take_along_axis(positions, weights.argmax(0)[None], 0)
    used = weights.any(1)
    positions, weights = np.where(weights == 0, heaviest, positions)[used], weights[used]
    return positions, None if len(weights) == 1 else weights


@lru_cache(maxsize=64)
def nearest_taps(size: int, count: int, step: float) -> Taps:
    """`count` outputs, which lie `step` inputs apart."""
    # Where an output falls on the edge of a pixel, Paddle and PyTorch let float32 rounding decide.
    dtype: Any = np.float32 if max(size, count) < 2**22 else np.float64
    positions = (np.arange(count, dtype=dtype) * dtype(step)).astype(np.int64)
    return np.minimum(positions, size - 1)[None], None


@lru_cache(maxsize=64)
def point_taps(size: int, count: int, step: float, centred: bool, cubic: bool) -> Taps:
    """Interpolate at points. With `centred`, the outer edges of the pixels line up, not the first centres."""
    points = (np.arange(count) + 0.5) * step - 0.5 if centred else np.arange(count) * step
    if not cubic:
        points = np.clip(points, 0, size - 1)
    positions = np.floor(points) + (np.arange(-1, 3) if cubic else np.arange(2))[:, None]
    distance = positions - points
    return _tidied(positions, _cubic(distance, -0.75) if cubic else _triangle(distance), size)


@lru_cache(maxsize=64)
def filter_taps(size: int, count: int, step: float, cubic: bool) -> Taps:
    """Pillow's resizing: the kernel widens to cover the inputs between outputs, and is cut at the edges."""
    centres, width = (np.arange(count) + 0.5) * step, max(step, 1)
    reach = width * (2 if cubic else 1)
    first = np.maximum(np.floor(centres - reach + 0.5), 0)
    positions = first + np.arange(min(int(2 * reach) + 2, size))[:, None]
    distance = (positions + 0.5 - centres) / width
    weights = (_cubic(distance, -0.5) if cubic else _triangle(distance)) * (positions < size)
    return _tidied(positions, weights / weights.sum(0), size)


@lru_cache(maxsize=64)
def area_taps(size: int, count: int, step: float) -> Taps:
    """Each input weighs as much as the output covers of it."""
    starts = np.arange(count) * step
    positions = np.floor(starts) + np.arange(int(step) + 2)[:, None]
    covered = np.minimum(positions + 1, starts + step) - np.maximum(positions, starts)
    covered = np.where(covered > 1e-9 * step, covered, 0)
    return _tidied(positions, covered / covered.sum(0), size) if step else nearest_taps(size, count, step)


@lru_cache(maxsize=64)
def area_pair_taps(size: int, count: int, step: float) -> Taps:
    """OpenCV's "area" once either axis grows: two inputs, split where the first one ends."""
    outputs, growth = np.arange(count), count / size
    first = np.floor(outputs * (1 / growth))
    share = np.maximum((outputs + 1 - (first + 1) * growth).astype(np.float32), 0).astype(np.float64) % 1
    return _tidied(np.stack([first, first + 1]), np.stack([1 - share, share]), size)


# Each gives the taps for a size, a count and a step.
METHODS: dict[str, Callable[[int, int, float], Taps]] = {
    "nearest": nearest_taps,
    "area": area_taps,
    "area_pair": area_pair_taps,
    "linear": partial(point_taps, centred=False, cubic=False),
    "linear_centred": partial(point_taps, centred=True, cubic=False),
    "linear_filter": partial(filter_taps, cubic=False),
    "cubic": partial(point_taps, centred=False, cubic=True),
    "cubic_centred": partial(point_taps, centred=True, cubic=True),
    "cubic_filter": partial(filter_taps, cubic=True),
}


def _infer(x: Tensor, axis: int, count: int, step: float, method: str) -> Spec:
    shape = x._shape
    if type(axis) is not int or not 0 <= axis < len(shape) or type(count) is not int:
        raise InvalidArgumentError(f"resample: axis must be one of x's {x.shape}, and count an integer.")
    if type(method) is not str or method not in METHODS:
        raise InvalidArgumentError(f"resample: method must be one of {list(METHODS)}, but it is {method!r}.")
    if method != "nearest" and not (x.dtype.is_floating_point or x.dtype.is_complex):
        raise InvalidTypeError(f"resample: {method} blends values, so x cannot be {x.dtype.name}.")
    size = shape[axis]
    is_number = type(step) in (int, float) and count < 2**63
    if min(size, count) < 1 or not (is_number and 0 <= step <= size + 1 and step * (count - 1) <= size):
        raise InvalidArgumentError(
            f"resample: {count} outputs that are {step!r} apart must lie within the {size} inputs."
        )
    return (*shape[:axis], count, *shape[axis + 1 :]), x.dtype


@remembered
def _tables(method: str, size: int, count: int, step: float, dtype: DType, device: Device) -> list[Tensor]:
    positions, weights = METHODS[method](size, count, step)
    weights = np.ones(positions.shape) if weights is None else weights
    return [from_numpy(positions.T, None, device), from_numpy(weights.T, dtype, device)]


@remembered
def _tap_rows(method: str, size: int, count: int, step: float, dtype: DType, device: Device) -> list[Taps]:
    positions, weights = METHODS[method](size, count, step)
    return [
        (from_numpy(row, None, device), None if weights is None else from_numpy(weights[tap], dtype, device))
        for tap, row in enumerate(positions)
    ]


def _resample(x: Tensor, axis: int, count: int, step: float, method: str) -> Any:
    """A product with a dense matrix would cost the axis's length for each output, and spread any NaN."""
    if x._numel == 0:
        return reshape(x, _infer(x, axis, count, step, method)[0])
    if tap_sums.has_kernel(x._device, x.dtype):
        return tap_sums(x, *_tables(method, x._shape[axis], count, step, x.dtype, x._device), axis)
    out: Any = None
    for positions, weights in _tap_rows(method, x._shape[axis], count, step, x.dtype, x._device.real):
        values: Tensor = take(x, positions, axis)
        if weights is None:
            return values
        weights = reshape(weights, weights._shape + (1,) * (x.ndim - axis - 1))
        out = values * weights if out is None else multiply_add(values, weights, out)
    return out


# An op, so that a saved program can resize images of any size.
resample = general(
    "resample",
    "x",
    "axis: Axis, count, step, method",
    ALL,
    infer=_infer,
    composite=_resample,
    precision=UNTOUCHED,
    linear=True,
)
