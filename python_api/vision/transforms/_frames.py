"""Resizing, cropping, padding, flipping and erasing."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from dygrad._binding.api import api
from dygrad._binding.numbers import choice, integer, real
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_int, parse_ints
from dygrad.kernels.core.memory import require_room
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.values import as_array
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.ops._axes import Shape, flip
from dygrad.kernels.ops._host import frame_pixels, mirror_pixels
from dygrad.kernels.ops.copy import clone
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.resampling import resample
from dygrad.nn.functional import interpolate
from dygrad.nn.functional._interpolation import as_floats, rounded_to
from dygrad.nn.functional._windows import Sizes, per_axis
from dygrad.vision._images import Fill, Image, Numbers, colour, is_pil, on_planes, pil_like, pillow, size_of
from dygrad.vision._modes import resampled, with_fill
from dygrad.vision.transforms._bytes import byte_colour, fits, holds_bytes, on_bytes, resizing

_PIL_FILTERS = ("nearest", "bilinear", "bicubic", "box", "lanczos", "hamming")
_METHODS = {"nearest": "nearest", "bilinear": "linear_centred", "bicubic": "cubic_centred", "area": "area"}
FILTERS = (*_PIL_FILTERS, "area")
PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


def _resampled(planes: Tensor, size: Shape, method: str) -> Tensor:
    require_room(size[0] * size[1], 1, "resize", "size")
    values = as_floats(planes)
    for axis, count in enumerate(size, 2):
        values = resample(values, axis, count, values._shape[axis] / count, method)
    return rounded_to(values, planes.dtype)


def _target(sides: Shape, size: Sizes) -> Shape:
    target = per_axis(size, 2, "resize", "size")
    if not all(sides):
        raise InvalidArgumentError(f"resize: img must not be empty, but it is {sides[0]} by {sides[1]}.")
    if len(parse_ints(size, "resize", "size")) == 1:
        return tuple([target[0] * side // min(sides) for side in sides])
    return target


def _method(sides: Shape, target: Shape, interpolation: str) -> str:
    method = _METHODS[choice(interpolation, "resize", "interpolation of an array or a tensor", *_METHODS)]
    return "area_pair" if method == "area" and (target[0] > sides[0] or target[1] > sides[1]) else method


@lru_cache(maxsize=64)
def _byte_plan(shape: Shape, size: Shape, interpolation: str) -> tuple[Any, Shape, Any] | None:
    """The kernel, the shape of its result, and its tables."""
    target = _target(shape[:2], size)
    if not fits(target):
        return None
    kernel, taps = resizing(shape, target, _method(shape, target, interpolation))
    return kernel, target + shape[2:], taps


@api
def resize(img: Image, size: Sizes, interpolation: str = "bilinear") -> Image:
    """Resize to (height, width), or so that the shorter side is `size`. Only PIL images are antialiased.

    Arrays get OpenCV's values. For a tensor, "area" is adaptive average pooling.
    """
    if holds_bytes(img) and (
        plan := _byte_plan(img.shape, parse_ints(size, "resize", "size"), interpolation)
    ):
        return on_bytes(plan[0], plan[1], img, *plan[2])
    sides = size_of(img, "resize")
    target = _target(sides, size)
    if is_pil(img):
        name = choice(interpolation, "resize", "interpolation of a PIL image", *_PIL_FILTERS)
        return resampled(img, name, lambda img, method: img.resize(target[::-1], method))
    method = _method(sides, target, interpolation)
    if interpolation == "area" and not isinstance(img, Tensor):
        return on_planes(lambda planes: _resampled(planes, target, method), img)
    return on_planes(lambda planes: interpolate(planes, target, mode=interpolation), img)


def _box(img: Image, top: int, left: int, height: int, width: int, op: str) -> tuple[Any, ...]:
    """The key of a rectangle in an array or a tensor."""
    top, left = integer(top, op, "top", 0), integer(left, op, "left", 0)
    bottom, right = top + integer(height, op, "height", 0), left + integer(width, op, "width", 0)
    box = slice(top, bottom), slice(left, right)
    return (..., *box) if isinstance(img, Tensor) else box


@api
def crop(img: Image, top: int, left: int, height: int, width: int) -> Image:
    """A rectangle of the image. What lies outside is black in a PIL image, and is left off in the others."""
    size_of(img, "crop")
    if is_pil(img):
        x, y = real(left, "crop", "left"), real(top, "crop", "top")
        return img.crop((x, y, x + real(width, "crop", "width", 0), y + real(height, "crop", "height", 0)))
    return img[_box(img, top, left, height, width, "crop")]


@api
def center_crop(img: Image, output_size: Sizes) -> Image:
    """The middle (height, width) of the image, with black around it where it is smaller."""
    sizes, wanted = size_of(img, "center_crop"), per_axis(output_size, 2, "center_crop", "output_size")
    top, left = round((sizes[0] - wanted[0]) / 2), round((sizes[1] - wanted[1]) / 2)
    margin = max(wanted[0] - sizes[0], wanted[1] - sizes[1], 0)
    return crop(pad(img, margin) if margin else img, top + margin, left + margin, *wanted)


def parse_borders(padding: Sizes, op: str) -> tuple[int, ...]:
    """The left, top, right and bottom amounts."""
    amounts = parse_ints(padding, op, "padding")
    if len(amounts) not in (1, 2, 4) or min(amounts) < 0:
        raise InvalidArgumentError(
            f"{op}: padding must be one amount, (left and right, top and bottom), or (left, top, right, "
            f"bottom), and not negative, but it is {padding!r}."
        )
    return amounts * (4 // len(amounts))


@lru_cache(maxsize=64)
def _byte_frame(shape: Shape, padding: Shape, mode: str) -> tuple[Shape, int, int, int] | None:
    """The padded shape, where the image lies in it, and the number of the mode."""
    left, top, right, bottom = parse_borders(padding, "pad")
    shape = top + shape[0] + bottom, left + shape[1] + right, *shape[2:]
    number = PADDING_MODES.index(choice(mode, "pad", "padding_mode", *PADDING_MODES))
    return (shape, left, top, number) if fits(shape) else None


@api
def pad(img: Image, padding: Sizes, fill: Fill = 0, padding_mode: str = "constant") -> Image:
    """Add a border of one width, two, or (left, top, right, bottom). The modes are those of `numpy.pad`."""
    frame = holds_bytes(img) and _byte_frame(img.shape, parse_ints(padding, "pad", "padding"), padding_mode)
    if frame and (pixel := byte_colour(fill if padding_mode == "constant" else 0, img, "pad")):
        return on_bytes(frame_pixels, frame[0], img, *frame[1:], pixel)
    sizes, (left, top, right, bottom) = size_of(img, "pad"), parse_borders(padding, "pad")
    is_constant = choice(padding_mode, "pad", "padding_mode", *PADDING_MODES) == "constant"
    if 0 in sizes:
        raise InvalidArgumentError(f"pad: img must not be empty, but it is {sizes[0]} by {sizes[1]}.")
    size = top + sizes[0] + bottom, left + sizes[1] + right
    require_room(size[0] * size[1], 1, "pad", "padding")
    if is_pil(img) and is_constant:
        img, pixel = with_fill(img, fill, "pad")
        padded = pillow("ImageOps").expand(img, (left, top, right, bottom), pixel)
        padded.info.update(img.info)
        return padded
    mode: Any = padding_mode
    borders = (top, bottom), (left, right)
    if not isinstance(img, Tensor):
        pixels = np.asarray(img)
        if not is_constant:
            out = np.pad(pixels, (*borders, (0, 0))[: pixels.ndim], mode)
            return pil_like(out, img) if is_pil(img) else out
        out = np.empty(size + pixels.shape[2:], pixels.dtype)
        out[0] = colour(fill, img, "pad")
        out[1:] = out[0].copy()  # NumPy is slow to repeat one pixel.
        out[_box(out, top, left, *sizes, "pad")] = pixels
        return out
    planes, device = img, img._device
    for axis, side, border in zip((-2, -1), sizes, borders):
        source = np.pad(np.arange(side), border, "edge" if is_constant else mode)
        planes = take(planes, from_numpy(source, None, device), img.ndim + axis)
    if not is_constant:
        return planes
    inside = from_numpy(np.pad(np.ones(sizes, bool), borders), None, device)
    return where(
        inside, planes, from_numpy(np.reshape(colour(fill, img, "pad"), (-1, 1, 1)), img.dtype, device)
    )


def _flipped(img: Image, axis: int, op: str) -> Image:
    if axis and holds_bytes(img):
        return on_bytes(mirror_pixels, img.shape, img)
    size_of(img, op)
    if isinstance(img, np.ndarray):
        return (img[:, ::-1] if axis else img[::-1]).copy()
    if isinstance(img, Tensor):
        return clone(flip(img, axis - 2))
    return img.transpose(pillow().Transpose["FLIP_LEFT_RIGHT" if axis else "FLIP_TOP_BOTTOM"])


@api
def hflip(img: Image) -> Image:
    """Swap left and right."""
    return _flipped(img, 1, "hflip")


@api
def vflip(img: Image) -> Image:
    """Swap top and bottom."""
    return _flipped(img, 0, "vflip")


@api
def erase(
    img: Image, i: int, j: int, h: int, w: int, v: Numbers | Sequence[Any], inplace: bool = False
) -> Image:
    """Write `v`, which is laid out like the image, into the h by w rectangle at row `i` and column `j`."""
    size_of(img, "erase")
    box = _box(img, parse_int(i, "erase", "i"), parse_int(j, "erase", "j"), h, w, "erase")
    if isinstance(img, Tensor):
        out = img if inplace else clone(img)
        out[box] = (
            v if isinstance(v, Tensor) else from_numpy(as_array(v, "erase", "v"), img.dtype, img._device)
        )
        return out
    pixels, v = img if inplace and not is_pil(img) else np.array(img), as_array(v, "erase", "v")
    region = np.atleast_3d(pixels)[box]
    try:
        region[...] = np.atleast_3d(v) if v.ndim == 2 else v
    except ValueError:
        raise InvalidArgumentError(
            f"erase: v must broadcast to the rectangle, {list(region.shape)}, but it is {list(v.shape)}."
        ) from None
    if not is_pil(img):
        return pixels
    if inplace:
        img.paste(pil_like(pixels, img))
    return img if inplace else pil_like(pixels, img)
