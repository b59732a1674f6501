"""Changes of colour. White is the largest uint8 or uint16. In floats it is 1 or 255, judged by the values."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from dygrad._binding.api import api
from dygrad._binding.numbers import integer, real
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._host import recolour_pixels, scale_pixels
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import clip, maximum, minimum
from dygrad.nn.functional._interpolation import as_floats, rounded_to
from dygrad.vision._images import Image, channels_of, is_pil, on_planes, pil_like, pillow, size_of
from dygrad.vision._modes import in_rgb, is_deep, recoloured
from dygrad.vision.transforms._bytes import holds_bytes, on_bytes

_SATURATION, _HUE, _GREY = range(3)  # as in colours_simd.c


def _black_and_white(planes: Tensor) -> tuple[Tensor, Tensor]:
    """Each float image's bounds. A resize may overshoot them a little, and a normalized image has none."""
    low, high = (extreme(planes.detach(), (1, 2, 3), True) for extreme in (reduction.min, reduction.max))
    white = where(high <= 1.25, 1, where(high <= 1.25 * 255, 255, high * math.inf))
    return where(low >= -high / 4, 0, low * math.inf), white


def _recolour(img: Image, op: str, change: Callable[[Tensor], Tensor], saturates: bool = False) -> Image:
    """`change` gets floating-point planes."""
    if is_pil(img):
        pixels = np.asarray(img)
        return pil_like(_recolour(pixels, op, change, saturates).astype(pixels.dtype), img)
    if channels_of(img) not in (1, 3):
        raise InvalidArgumentError(f"{op}: img must have 1 or 3 channels, but it is {list(img.shape)}.")

    def apply(planes: Tensor) -> Tensor:
        is_float = planes.dtype.is_floating_point
        if not is_float and img.dtype.name not in ("uint8", "uint16"):
            raise InvalidTypeError(
                f"{op}: img must be uint16, uint8 or floating-point, but it is {img.dtype}."
            )
        values = as_floats(planes)
        out = change(values)
        # Integers are clipped by rounded_to.
        return rounded_to(
            clip(out, *_black_and_white(values)) if saturates and is_float else out, planes.dtype
        )

    return on_planes(apply, img)


def _luma(planes: Tensor) -> Tensor:
    if planes._shape[1] == 1:
        return planes
    return 0.299 * planes[:, :1] + 0.587 * planes[:, 1:2] + 0.114 * planes[:, 2:]


def _enhance(img: Image, factor: float, what: str, enhancer: str, dull: Callable[[Tensor], Tensor]) -> Image:
    """Blend from the `dull` version of the image, at a factor of 0, through the image itself, at 1."""
    op = f"adjust_{what}"
    size_of(img, op)
    factor = real(factor, op, f"{what}_factor", 0)
    if holds_bytes(img) and (channels := channels_of(img)) in (1, 3):
        if what != "saturation":
            return on_bytes(scale_pixels, img.shape, img, factor, what == "contrast")
        return on_bytes(recolour_pixels, img.shape, img, _SATURATION, factor) if channels == 3 else img.copy()
    if is_pil(img) and not is_deep(img):
        return recoloured(img, lambda img: getattr(pillow("ImageEnhance"), enhancer)(img).enhance(factor))
    return _recolour(img, op, lambda x: x * factor + dull(x) * (1 - factor), saturates=True)


@api
def adjust_brightness(img: Image, brightness_factor: float) -> Image:
    """Scale the brightness. A factor of 0 gives black, and 1 the image as it is."""
    return _enhance(img, brightness_factor, "brightness", "Brightness", lambda x: x[:, :1] * 0)


@api
def adjust_contrast(img: Image, contrast_factor: float) -> Image:
    """Scale the contrast. A factor of 0 gives an even grey, and 1 the image as it is."""
    return _enhance(
        img, contrast_factor, "contrast", "Contrast", lambda x: reduction.mean(_luma(x), (2, 3), True)
    )


@api
def adjust_saturation(img: Image, saturation_factor: float) -> Image:
    """Scale the saturation. A factor of 0 gives shades of grey, and 1 the image as it is."""
    return _enhance(img, saturation_factor, "saturation", "Color", _luma)


def _turn_hue(planes: Tensor, turns: float) -> Tensor:
    if planes._shape[1] == 1:
        return planes * 1
    red, green, blue = planes[:, :1], planes[:, 1:2], planes[:, 2:]
    value = maximum(maximum(red, green), blue)
    chroma = value - minimum(minimum(red, green), blue)
    scaled = where(
        value == red, green - blue, where(value == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    )
    sixths = scaled / where(chroma > 0, chroma, 1) + 6 * turns
    phases = concat(sixths + 5, sixths + 3, sixths + 1, 1) % 6
    return value - chroma * clip(minimum(phases, 4 - phases), 0, 1)


def _turn_pil_hue(img: Image, turns: float) -> Image:
    hue, *others = img.convert("RGB").convert("HSV").split()
    hue = pillow().fromarray(np.asarray(hue) + np.uint8(int(turns * 255) % 256))
    out = pillow().merge("HSV", (hue, *others)).convert("RGB")
    if img.mode == "RGBA":
        out.putalpha(img.getchannel("A"))
    return out


@api
def adjust_hue(img: Image, hue_factor: float) -> Image:
    """Move every hue round the colour wheel, by between -0.5 and 0.5 turns."""
    size_of(img, "adjust_hue")
    turns = real(hue_factor, "adjust_hue", "hue_factor", -0.5, 0.5)
    if holds_bytes(img) and (channels := channels_of(img)) in (1, 3):
        return on_bytes(recolour_pixels, img.shape, img, _HUE, turns) if channels == 3 else img.copy()
    if not is_pil(img):
        return _recolour(img, "adjust_hue", lambda planes: _turn_hue(planes, turns))
    is_grey = img.mode not in ("P", "PA") and pillow().getmodebase(img.mode) == "L"
    return img.copy() if is_grey else recoloured(img, lambda img: _turn_pil_hue(img, turns))


def grey_channels(count: int, op: str) -> int:
    if integer(count, op, "num_output_channels", 1) not in (1, 3):
        raise InvalidArgumentError(f"{op}: num_output_channels must be 1 or 3, but it is {count}.")
    return int(count)


@api
def to_grayscale(img: Image, num_output_channels: int = 1) -> Image:
    """The image's luma, in one channel or in three equal ones."""
    size, count = size_of(img, "to_grayscale"), grey_channels(num_output_channels, "to_grayscale")
    if holds_bytes(img) and img.shape[2:] == (3,):
        return on_bytes(recolour_pixels, (*size, count), img, _GREY, 0.0)
    if is_pil(img):
        if is_deep(img) and count == 1:
            return img.copy()
        grey = in_rgb(img, "to_grayscale").convert("L")
        return grey if count == 1 else grey.convert("RGB")
    return _recolour(img, "to_grayscale", lambda planes: concat(*[_luma(planes)] * count, 1))
