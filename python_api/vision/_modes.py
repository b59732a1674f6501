"""Pillow's modes in which its own filters and conversions give wrong pixels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.nn.functional._interpolation import as_list
from dygrad.vision._images import Fill, Image, colour, numbers, pil_like, pillow


def is_16_bit(img: Image) -> bool:
    return bool(img.mode.startswith("I;16"))


def is_deep(img: Image) -> bool:
    """Whether the image is grey, with more than a byte for each pixel."""
    return img.mode in ("I", "F") or is_16_bit(img)


def in_rgb(img: Image, op: str) -> Image:
    """The colours that the image shows. Of 16-bit pixels, as in OpenCV, the high bytes are kept."""
    if is_deep(img):  # Pillow would clip at 255.
        pixels = np.asarray(img)
        if is_16_bit(img) or (img.mode == "I" and img.format in ("PNG", "PPM")):
            img = pillow().fromarray((pixels >> 8).astype(np.uint8))
        elif not 0 <= pixels.min() <= pixels.max() <= 255 or (img.mode == "F" and 0 < pixels.max() <= 1):
            raise InvalidArgumentError(
                f"{op}: the image has mode {img.mode} and values from {pixels.min()} to {pixels.max()}, "
                "which do not say what white is. Load it with image_load(path, 'pil'), and scale it."
            )
    # Pillow warns if a palette with transparency goes straight to RGB.
    return (img.convert("RGBA") if img.mode == "P" else img).convert("RGB")


def resampled(img: Image, name: str, function: Callable[[Image, Any], Image]) -> Image:
    """`function(img, filter)`, where the filter blends the values of pixels, and not their bytes."""
    method = pillow().Resampling["NEAREST" if img.mode == "PA" else name.upper()]
    if not is_16_bit(img):
        return function(img, method)
    pixels = np.asarray(img)
    out = function(pillow().fromarray(pixels.astype(np.int32)), method)
    return pil_like(np.asarray(out).clip(0, 65535).astype(pixels.dtype), img)


def recoloured(img: Image, change: Callable[[Image], Image]) -> Image:
    """Apply a change that takes only grey or RGB bytes, with or without alpha, to an image of any bytes."""
    if img.mode in ("L", "LA", "RGB", "RGBA"):
        return change(img)
    if img.mode == "1":
        return change(img.convert("L"))
    if img.mode not in ("P", "PA"):
        return change(img.convert("RGB")).convert(img.mode)
    out, layout = img.copy(), img.palette.mode
    palette = np.zeros((256, len(layout)), np.uint8)
    known = img.getpalette(layout)
    palette.flat[: len(known)] = known
    palette[np.atleast_3d(np.asarray(img))[..., 0], :3] = np.asarray(change(img.convert("RGBA")))[..., :3]
    out.putpalette(palette.tobytes(), layout)
    return out


def with_fill(img: Image, fill: Fill, op: str) -> tuple[Image, Any]:
    """The image, copied if its palette needs another colour, and `fill` as a pixel of it.

    A fill is a value for each channel, or one for all; or else a colour, by its name or in RGB.
    """
    if isinstance(fill, str):
        try:
            rgb = pillow("ImageColor").getrgb(fill)
        except ValueError:
            raise InvalidArgumentError(f"{op}: fill is {fill!r}, which names no colour.") from None
    elif img.mode in ("P", "PA", "RGBA", "CMYK") and len(as_list(fill)) == 3:
        rgb = tuple(map(int, numbers(fill, op, "fill")))
    else:
        values = [value if img.mode == "F" else int(value) for value in colour(fill, img, op)]
        return img, values[0] if len(values) == 1 else tuple(values)
    if img.mode in ("P", "PA"):
        img = img.copy()
        try:
            index = img.palette.getcolor(rgb[:3], img)
        except ValueError:
            raise InvalidArgumentError(
                f"{op}: the image's palette has no room for the fill {fill!r}. Convert the image to RGB."
            ) from None
        return img, index if img.mode == "P" else (index, 255)
    dot = pillow().new("RGBA", (1, 1), rgb)
    if is_16_bit(img):
        return img, dot.convert("L").getpixel((0, 0)) * 257
    return img, (dot if img.mode in ("RGBA", "LA") else dot.convert("RGB")).convert(img.mode).getpixel((0, 0))
