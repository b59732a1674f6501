"""The quick way for arrays of bytes, which is what image files give."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.dlpack import from_dlpack
from dygrad.kernels.dispatch.interop import from_numpy, host_view
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops._host import blend_pixels, fits_pixel_ops, pick_pixels
from dygrad.kernels.ops.resampling import METHODS
from dygrad.vision._images import Image


def holds_bytes(img: Image, size: Shape) -> bool:
    """Whether the functions here can make `img` an image of `size`."""
    return isinstance(img, np.ndarray) and img.dtype == np.uint8 and fits_pixel_ops((*img.shape, 1)[:3], size)


def on_bytes(op: Callable[..., Tensor], img: Image, *args: object) -> Image:
    pixels = img if img.ndim == 3 else img[..., None]
    # A copy would take as long as a flip.
    out = host_view(op(from_dlpack(pixels) if pixels.flags.carray else from_numpy(pixels, None, CPU), *args))
    return out if img.ndim == 3 else out[..., 0]


@lru_cache(maxsize=64)
def _places(*limits: int) -> Tensor:
    return from_numpy(np.arange(*limits), "int32", CPU)


def mirrored(img: Image) -> Image:
    return on_bytes(pick_pixels, img, _places(img.shape[0]), _places(img.shape[1] - 1, -1, -1))


@lru_cache(maxsize=2048)  # Random crops come in many sizes.
def _taps(method: str, size: int, count: int) -> tuple[Tensor, ...]:
    positions, weights = METHODS[method](size, count, size / count)
    if method == "nearest":
        return (from_numpy(positions[0], "int32", CPU),)
    weights = np.ones(positions.shape) if weights is None else weights
    return from_numpy(positions.T, "int32", CPU), from_numpy(weights.T, "float32", CPU)


def resized(img: Image, size: Shape, method: str) -> Image:
    taps = _taps(method, img.shape[0], size[0]) + _taps(method, img.shape[1], size[1])
    return on_bytes(pick_pixels if method == "nearest" else blend_pixels, img, *taps)
