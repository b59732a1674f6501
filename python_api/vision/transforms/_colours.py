"""Changes of colour. In an array or a tensor, white is 255 for uint8 and 1 for floats."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from dygrad._numbers import integer, real
from dygrad.kernels.core.dtype import uint8
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import clip, maximum, minimum
from dygrad.nn.functional._interpolation import as_floats, rounded_to
from dygrad.vision._images import Image, channels_of, is_pil, on_planes, pillow, size_of


def _recolour(img: Image, op: str, change: Callable[[Tensor, float], Tensor]) -> Image:
    """`change` gets floating-point planes, and the value of white."""
    if channels_of(img) not in (1, 3):
        raise InvalidArgumentError(f"{op}: img must have 1 or 3 channels, but it is {list(img.shape)}.")

    def apply(planes: Tensor) -> Tensor:
        if planes.dtype is not uint8 and not planes.dtype.is_floating_point:
            raise InvalidTypeError(f"{op}: img must be uint8 or floating-point, but it is {img.dtype}.")
        return rounded_to(change(as_floats(planes), 255 if planes.dtype is uint8 else 1), planes.dtype)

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
    if is_pil(img):
        return getattr(pillow("ImageEnhance"), enhancer)(img).enhance(factor)
    return _recolour(img, op, lambda x, white: clip(x * factor + dull(x) * (1 - factor), 0, white))


def adjust_brightness(img: Image, brightness_factor: float) -> Image:
    """0 gives black, and 1 the image as it is."""
    return _enhance(img, brightness_factor, "brightness", "Brightness", lambda x: x[:, :1] * 0)


def adjust_contrast(img: Image, contrast_factor: float) -> Image:
    """0 gives an even grey, and 1 the image as it is."""
    return _enhance(
        img, contrast_factor, "contrast", "Contrast", lambda x: reduction.mean(_luma(x), (2, 3), True)
    )


def adjust_saturation(img: Image, saturation_factor: float) -> Image:
    """0 gives shades of grey, and 1 the image as it is."""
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


def adjust_hue(img: Image, hue_factor: float) -> Image:
    """Move every hue round the colour wheel, by between -0.5 and 0.5 turns."""
    size_of(img, "adjust_hue")
    turns = real(hue_factor, "adjust_hue", "hue_factor", -0.5, 0.5)
    if not is_pil(img):
        return _recolour(img, "adjust_hue", lambda planes, _: _turn_hue(planes, turns))
    if pillow().getmodebase(img.mode) == "L":
        return img.copy()
    hue, *others = img.convert("RGB").convert("HSV").split()
    hue = pillow().fromarray(np.asarray(hue) + np.uint8(int(turns * 255) % 256))
    out = pillow().merge("HSV", (hue, *others)).convert("RGB").convert(img.mode)
    if img.mode == "RGBA":
        out.putalpha(img.getchannel("A"))
    return out


def grey_channels(count: int, op: str) -> int:
    if integer(count, op, "num_output_channels", 1) not in (1, 3):
        raise InvalidArgumentError(f"{op}: num_output_channels must be 1 or 3, but it is {count}.")
    return int(count)


def to_grayscale(img: Image, num_output_channels: int = 1) -> Image:
    """The image's luma, in one channel or in three equal ones."""
    size_of(img, "to_grayscale")
    count = grey_channels(num_output_channels, "to_grayscale")
    if is_pil(img):
        return img.convert("L") if count == 1 else img.convert("L").convert("RGB")
    return _recolour(img, "to_grayscale", lambda planes, _: concat(*[_luma(planes)] * count, 1))
