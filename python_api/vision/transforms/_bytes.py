"""The quick way for arrays of bytes, which is what image files give."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops._host import blend_pixels, halve_pixels, pick_pixels
from dygrad.kernels.ops.resampling import METHODS
from dygrad.vision._images import Fill, Image, colour

_BYTE = np.dtype(np.uint8)


@lru_cache(maxsize=256)
def fits(shape: Shape) -> bool:
    """Whether the kernels take an image of `shape`. They count its bytes in 32 bits."""
    return len(shape) in (2, 3) and 0 not in shape and max(shape) < 2**14 and sum(shape[2:]) <= 4


def holds_bytes(img: Image) -> bool:
    return isinstance(img, np.ndarray) and img.dtype == _BYTE and fits(img.shape)


def on_bytes(kernel: Callable[..., None], shape: Shape, img: Image, *args: object) -> Image:
    out = np.empty(shape, _BYTE)
    kernel(out, img, *args)
    return out


def byte_colour(fill: Fill, img: Image, op: str) -> list[int] | None:
    """A byte for each channel, or None if `fill` has other values."""
    if type(fill) is int and 0 <= fill <= 255:
        return [fill] * (img.shape[2] if img.ndim == 3 else 1)
    values = colour(fill, img, op)
    return list(map(int, values)) if all(0 <= value <= 255 and not value % 1 for value in values) else None


@lru_cache(maxsize=2048)  # Random crops come in many sizes.
def _taps(method: str, size: int, count: int) -> tuple[Any, ...]:
    positions, weights = METHODS[method](size, count, size / count)
    if method == "nearest":
        return (positions[0].astype(np.int32),)
    weights = np.ones(positions.shape) if weights is None else weights
    return positions.T.astype(np.int32, "C"), weights.T.astype(np.float32, "C")


def resizing(shape: Shape, size: Shape, method: str) -> tuple[Callable[..., None], tuple[Any, ...]]:
    """The kernel that makes an image of `shape` one of `size`, and its tables."""
    if shape[:2] == (2 * size[0], 2 * size[1]) and method in ("linear_centred", "area"):
        return halve_pixels, ()
    taps = _taps(method, shape[0], size[0]) + _taps(method, shape[1], size[1])
    return pick_pixels if method == "nearest" else blend_pixels, taps
