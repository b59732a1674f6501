"""The three kinds of image: Pillow's, NumPy arrays (HWC or HW), and tensors (CHW or NCHW)."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dygrad._binding.numbers import real
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, UnavailableError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.nn.functional._interpolation import as_list

Image = Any  # Pillow is optional, so its class cannot be named.
Numbers = float | Sequence[float] | NDArray[Any] | Tensor
Fill = Numbers | str | None


def pillow(module: str = "Image") -> Any:
    try:
        return import_module(f"PIL.{module}")
    except ImportError as error:
        raise UnavailableError(
            "Image files and the 'pil' backend need Pillow: pip install pillow. Without it, MNIST "
            "gives NumPy arrays under backend='cv2'."
        ) from error


def is_pil(img: object) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(img, module.Image)


def size_of(img: Image, op: str) -> tuple[int, int]:
    """The height and the width. This is also the check that `img` is an image."""
    if isinstance(img, np.ndarray) and img.ndim in (2, 3):
        return img.shape[:2]
    if isinstance(img, Tensor) and img.ndim in (3, 4):
        return img._shape[-2], img._shape[-1]
    if is_pil(img):
        return img.height, img.width
    found = f" of shape {list(img.shape)}" if isinstance(img, np.ndarray | Tensor) else ""
    raise InvalidTypeError(
        f"{op}: img must be a PIL image, an HW or HWC array, or a CHW or NCHW tensor, but it is a "
        f"{type(img).__name__}{found}."
    )


def channels_of(img: Image) -> int:
    if isinstance(img, Tensor):
        return img._shape[-3]
    return len(img.getbands()) if is_pil(img) else img.shape[2] if img.ndim == 3 else 1


def on_planes(function: Callable[[Tensor], Tensor], img: Image) -> Image:
    """Apply a function of NCHW tensors to an array or a tensor, and return the same kind of image."""
    if isinstance(img, Tensor):
        return function(img) if img.ndim == 4 else function(img[None])[0]
    planes = np.atleast_3d(img).transpose(2, 0, 1)[None]
    out = function(from_numpy(planes, None, CPU))[0].numpy()
    if img.dtype.kind == "u" and out.dtype.kind == "i":  # The tensor had a wider, signed dtype.
        out = out.clip(0, min(np.iinfo(img.dtype).max, 2**63 - 1)).astype(img.dtype.name)
    return out[0] if img.ndim == 2 and len(out) == 1 else np.ascontiguousarray(out.transpose(1, 2, 0))


def pil_like(array: NDArray[Any], img: Image) -> Image:
    """`array` as a PIL image with the mode and the palette of `img`."""
    if img.mode == "1":
        return pillow().fromarray(array)
    out = pillow().frombytes(img.mode, array.shape[1::-1], array.tobytes())
    if img.palette is not None:
        out.putpalette(img.getpalette(img.palette.mode), img.palette.mode)
    out.info.update(img.info)
    return out


def numbers(value: object, op: str, arg: str) -> list[float]:
    """One number or several, as a list."""
    return [x if type(x) is float and x == x else real(x, op, arg) for x in as_list(value)]


def colour(fill: Fill, img: Image, op: str) -> list[float]:
    """A value for each channel."""
    values, channels = numbers(0 if fill is None else fill, op, "fill"), channels_of(img)
    if len(values) not in (1, channels):
        raise InvalidArgumentError(f"{op}: fill must be one number or {channels}, but it is {fill!r}.")
    return values * (channels // len(values))
