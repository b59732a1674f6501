"""Reading image files."""

from __future__ import annotations

import os

import numpy as np

from dygrad._numbers import choice
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.interop import from_numpy
from dygrad.vision._images import Image, pillow

__all__ = ["get_image_backend", "image_load", "set_image_backend"]

_BACKENDS = ("pil", "cv2", "tensor")
_backend = "pil"


def set_image_backend(backend: str) -> None:
    """Choose what images are loaded as: "pil" images, "cv2" arrays (OpenCV is not used), or "tensor"s."""
    global _backend
    _backend = choice(backend, "set_image_backend", "backend", *_BACKENDS)


def get_image_backend() -> str:
    """The choice of `set_image_backend`."""
    return _backend


def image_load(path: str | os.PathLike[str], backend: str | None = None) -> Image:
    """An image file as a PIL image; as an HWC array in OpenCV's BGR order; or as a CHW tensor in RGB."""
    backend = _backend if backend is None else choice(backend, "image_load", "backend", *_BACKENDS)
    images = pillow()
    with open(os.fspath(path), "rb") as file:
        try:
            img = images.open(file)
            img.load()
        except (OSError, ValueError, SyntaxError, EOFError, images.DecompressionBombError) as error:
            raise InvalidArgumentError(f"image_load: {path} is not a readable image: {error}") from error
    if backend == "pil":
        return img
    pixels = np.asarray(pillow("ImageOps").exif_transpose(img).convert("RGB"))
    return pixels[..., ::-1].copy() if backend == "cv2" else from_numpy(pixels.transpose(2, 0, 1))
