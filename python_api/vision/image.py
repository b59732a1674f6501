"""Reading image files."""

from __future__ import annotations

import io
import os
import struct

import numpy as np

from dygrad._binding.api import api
from dygrad._binding.numbers import choice
from dygrad._paths import as_path
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.vision._images import Image, pillow
from dygrad.vision._modes import in_rgb

__all__ = ["get_image_backend", "image_load", "set_image_backend"]

_BACKENDS = ("pil", "cv2", "tensor")
_backend = "pil"
_ORIENTATION = 274  # EXIF's tag, and what each of its values asks for.
_TURNS = {
    2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE", 6: "ROTATE_270",
    7: "TRANSVERSE", 8: "ROTATE_90",
}  # fmt: skip


@api
def set_image_backend(backend: str) -> None:
    """Choose what images are loaded as: "pil" images, "cv2" arrays (OpenCV is not used), or "tensor"s."""
    global _backend
    _backend = choice(backend, "set_image_backend", "backend", *_BACKENDS)


@api
def get_image_backend() -> str:
    """The choice of `set_image_backend`."""
    return _backend


def _upright_rgb(img: Image) -> Image:
    # Not ImageOps.exif_transpose, which writes the tags back, and fails on any that has a wrong type.
    try:
        turn = _TURNS.get(img.getexif().get(_ORIENTATION))
    except (SyntaxError, ValueError, struct.error):  # The tags are damaged, but the pixels are fine.
        turn = None
    rgb = in_rgb(img, "image_load")
    return rgb if turn is None else rgb.transpose(pillow().Transpose[turn])


@api
def image_load(path: str | os.PathLike[str], backend: str | None = None) -> Image:
    """An image file as a PIL image; as an HWC array in OpenCV's BGR order; or as a CHW tensor in RGB."""
    backend = _backend if backend is None else choice(backend, "image_load", "backend", *_BACKENDS)
    images = pillow()
    with open(as_path(path, "image_load"), "rb") as file:
        try:
            img = images.open(file)
            if backend == "pil" and getattr(img, "is_animated", False):  # Later pages are read on demand.
                file.seek(0)
                img = images.open(io.BytesIO(file.read()))
            img.load()
        except (OSError, ValueError, SyntaxError, EOFError, images.DecompressionBombError) as error:
            raise InvalidArgumentError(f"image_load: {path} is not a readable image: {error}") from error
    if backend == "pil":
        return img
    pixels = np.asarray(_upright_rgb(img))
    return pixels[..., ::-1].copy() if backend == "cv2" else from_numpy(pixels.transpose(2, 0, 1))
