"""Rotations, affine maps and perspectives.

Each is a 3x3 matrix from points (x, y, 1) of the output to the input, where pixel (0, 0) covers [0, 1)².
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from dygrad._binding.api import api
from dygrad._binding.numbers import choice, positive, real
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.ops._host import warp_pixels
from dygrad.kernels.ops.view import broadcast
from dygrad.nn.functional import grid_sample
from dygrad.nn.functional._interpolation import as_floats, rounded_to
from dygrad.vision._images import Fill, Image, colour, is_pil, numbers, on_planes, pillow, size_of
from dygrad.vision._modes import resampled, with_fill
from dygrad.vision.transforms._bytes import byte_colour, fits, holds_bytes, on_bytes

Pair = Sequence[float]
_Matrix = Sequence[float]  # row after row

WARP_FILTERS = ("nearest", "bilinear", "bicubic")


def pair(value: object, op: str, arg: str) -> list[float]:
    values = numbers(value, op, arg)
    if len(values) != 2 or not all(map(math.isfinite, values)):
        raise InvalidArgumentError(f"{op}: {arg} must be two finite numbers, but it is {value!r}.")
    return values


def _warp_pil(img: Image, interpolation: str, fill: Fill, op: str, warp: Callable[..., Image]) -> Image:
    img, pixel = with_fill(img, fill, op)
    name = choice(interpolation, op, "interpolation", *WARP_FILTERS)
    return resampled(img, name, lambda img, method: warp(img, resample=method, fillcolor=pixel))


def _warp(
    img: Image, matrix: _Matrix, size: tuple[int, int], interpolation: str, fill: Fill, op: str
) -> Image:
    if is_pil(img):
        kind, count = ("PERSPECTIVE", 8) if any(matrix[6:8]) else ("AFFINE", 6)
        method, data = pillow().Transform[kind], list(matrix[:count])
        warp = partial(pillow().Image.transform, size=size[::-1], method=method, data=data)
        return _warp_pil(img, interpolation, fill, op, warp)
    choice(interpolation, op, "interpolation of an array or a tensor", "nearest", "bilinear")
    if holds_bytes(img) and fits(size) and (pixel := byte_colour(fill, img, op)):
        return on_bytes(warp_pixels, size + img.shape[2:], img, matrix, pixel, interpolation == "bilinear")
    background = np.reshape(colour(fill, img, op), (-1, 1, 1))
    rows, columns = np.indices(size) + 0.5
    points = np.stack([columns, rows, np.ones(size)], -1) @ np.reshape(matrix, (3, 3)).T
    with np.errstate(divide="ignore", invalid="ignore"):  # the horizon lies outside the image
        points = np.nan_to_num(points[..., :2] / points[..., 2:], nan=-1).clip(-1, 2**30)
    # Choosing the pixel here, in float64, rounds a point on an edge as Pillow does.
    points = np.floor(points) + 0.5 if interpolation == "nearest" else points
    grid = 2 * points / size_of(img, op)[::-1] - 1

    def sample(planes: Tensor) -> Tensor:
        values = as_floats(planes)
        at, outside = (from_numpy(part, values.dtype, values._device) for part in (grid, background))
        at = broadcast(at, (len(planes), *size, 2))
        out = grid_sample(values, at, interpolation, align_corners=False)
        if background.any():
            ones = from_numpy(np.ones((len(planes), 1, *planes._shape[2:])), values.dtype, values._device)
            out = out + (1 - grid_sample(ones, at, interpolation, align_corners=False)) * outside
        return rounded_to(out, planes.dtype)

    return on_planes(sample, img)


def _affine(linear: Sequence[float], centre: Pair, source: Pair) -> _Matrix:
    """The map that takes `centre` to `source`, and is the 2x2 `linear` around them."""
    (a, b, c, d), (x, y) = linear, centre
    return a, b, source[0] - (a * x + b * y), c, d, source[1] - (c * x + d * y), 0.0, 0.0, 1.0


def _cos_and_sin(degrees: float) -> tuple[float, float]:
    # Rounded, so that right angles are exact.
    radians = math.radians(degrees % 360)
    return round(math.cos(radians) * 1e15) / 1e15, round(math.sin(radians) * 1e15) / 1e15


def _angle_and_centre(img: Image, angle: float, center: Pair | None, op: str) -> tuple[float, float, float]:
    height, width = size_of(img, op)
    x, y = (width / 2, height / 2) if center is None else pair(center, op, "center")
    return real(angle, op, "angle", -sys.float_info.max, sys.float_info.max), x, y


@api
def rotate(
    img: Image,
    angle: float,
    interpolation: str = "nearest",
    expand: bool = False,
    center: Pair | None = None,
    fill: Fill = 0,
) -> Image:
    """Turn the image anticlockwise by `angle` degrees. With `expand`, the result grows to hold all of it."""
    op = "rotate"
    (height, width), (angle, x, y) = size_of(img, op), _angle_and_centre(img, angle, center, op)
    if is_pil(img):
        centre = None if center is None else (x, y)
        turn = partial(pillow().Image.rotate, angle=angle, expand=expand, center=centre)
        return _warp_pil(img, interpolation, fill, op, turn)
    (cos, sin), size = _cos_and_sin(angle), (height, width)
    matrix = _affine((cos, -sin, sin, cos), (x, y), (x, y))
    if expand:
        corners = np.reshape(matrix, (3, 3)) @ [[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]]
        across, down = (math.ceil(max(row)) - math.floor(min(row)) for row in corners[:2].tolist())
        size = (width, height) if angle % 180 == 90 else (down, across)
        matrix = _affine(
            (cos, -sin, sin, cos), ((size[1] - width) / 2, (size[0] - height) / 2), matrix[2:6:3]
        )
    return _warp(img, matrix, size, interpolation, fill, op)


@api
def affine(
    img: Image,
    angle: float,
    translate: Pair,
    scale: float,
    shear: float | Pair,
    interpolation: str = "nearest",
    fill: Fill = 0,
    center: Pair | None = None,
) -> Image:
    """Shear along x and then y, scale, and turn clockwise, all around `center`; then shift by (x, y)."""
    op = "affine"
    (angle, x, y), (right, down) = _angle_and_centre(img, angle, center, op), pair(translate, op, "translate")
    shears = numbers(shear, op, "shear")
    shear_x, shear_y = pair([*shears, 0.0] if len(shears) == 1 else shears, op, "shear")
    along_x, along_y = math.tan(math.radians(shear_x)), math.tan(math.radians(shear_y))
    (cos, sin), scale, both = _cos_and_sin(-angle), positive(scale, op, "scale"), 1 + along_x * along_y
    a, b, c, d = both / scale, along_x / scale, along_y / scale, 1 / scale
    linear = a * cos + b * sin, b * cos - a * sin, c * cos + d * sin, d * cos - c * sin
    matrix = _affine(linear, (x + right, y + down), (x, y))
    return _warp(img, matrix, size_of(img, op), interpolation, fill, op)


@api
def perspective(
    img: Image,
    startpoints: Sequence[Pair],
    endpoints: Sequence[Pair],
    interpolation: str = "nearest",
    fill: Fill = 0,
) -> Image:
    """The projective map that moves four (x, y) `startpoints` to the four `endpoints`."""
    op = "perspective"
    size = size_of(img, op)
    starts = [pair(point, op, "each of startpoints") for point in startpoints]
    ends = [pair(point, op, "each of endpoints") for point in endpoints]
    if len(starts) != 4 or len(ends) != 4:
        raise InvalidArgumentError(
            f"{op}: startpoints and endpoints must be four points each, but they are {starts} and {ends}."
        )
    terms = []
    for (u, v), (x, y) in zip(starts, ends):
        terms += [x, y, 1.0, 0.0, 0.0, 0.0, -u * x, -u * y, u, 0.0, 0.0, 0.0, x, y, 1.0, -v * x, -v * y, v]
    equations = np.array(terms).reshape(8, 9)
    if not np.isfinite(equations).all():
        raise InvalidArgumentError(f"{op}: startpoints and endpoints are too large: {starts} and {ends}.")
    # Least squares, because the random corners of a tiny image can lie on one line.
    solution = np.linalg.lstsq(equations[:, :8], equations[:, 8], rcond=None)[0]
    return _warp(img, [*solution.tolist(), 1.0], size, interpolation, fill, op)
