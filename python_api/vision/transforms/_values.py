"""From pixels to a network's input."""

from __future__ import annotations

import numpy as np

from dygrad._binding.api import api
from dygrad._binding.numbers import choice
from dygrad.kernels.core.dtype import float32
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.ops._axes import flip
from dygrad.kernels.ops.copy import contiguous
from dygrad.kernels.ops.view import transpose
from dygrad.vision._images import Image, Numbers, is_pil, numbers, size_of


def is_channels_first(data_format: str, op: str) -> bool:
    return choice(str(data_format).upper(), op, "data_format", "CHW", "HWC") == "CHW"


@api
def to_tensor(pic: Image, data_format: str = "CHW") -> Tensor:
    """A PIL image or an array as a tensor. uint8 becomes float32 in [0, 1]; other values stay as they are."""
    size_of(pic, "to_tensor")
    channels_first = is_channels_first(data_format, "to_tensor")
    if isinstance(pic, Tensor):
        return pic if channels_first else contiguous(transpose(pic, (*range(pic.ndim - 3), -2, -1, -3)))
    pixels = np.atleast_3d(np.asarray(pic.convert("L") if is_pil(pic) and pic.mode == "1" else pic))
    pixels = pixels.transpose(2, 0, 1) if channels_first else pixels
    if pixels.dtype == np.uint8:
        pixels = np.divide(pixels, np.float32(255), dtype=np.float32, order="C")
    return from_numpy(pixels)


@api
def normalize(
    img: Image, mean: Numbers, std: Numbers, data_format: str = "CHW", to_rgb: bool = False
) -> Image:
    """(img - mean) / std, for each channel. `to_rgb` first reverses the channels. PIL gives an array."""
    op = "normalize"
    size_of(img, op)
    shape = (-1, 1, 1) if is_channels_first(data_format, op) else (1, 1, -1)
    axis = shape.index(-1) - 3
    if not isinstance(img, Tensor):
        img = np.asarray(img)
        img = np.expand_dims(img, axis) if img.ndim == 2 else img
    means, deviations = (
        np.array(numbers(np.ravel(value) if isinstance(value, np.ndarray) else value, op, arg)).reshape(shape)
        for value, arg in ((mean, "mean"), (std, "std"))
    )
    if len({img.shape[axis], means.size, deviations.size} - {1}) > 1 or not deviations.all():
        raise InvalidArgumentError(
            f"{op}: mean and std must have a number for each channel of the {data_format} image, which is "
            f"{list(img.shape)}, and std no zero, but they are {mean} and {std}."
        )
    if isinstance(img, Tensor):
        dtype = img.dtype if img.dtype.is_floating_point else float32
        shifted = (flip(img, axis) if to_rgb else img) - from_numpy(means, dtype, img._device)
        return shifted / from_numpy(deviations, dtype, img._device)
    precision = np.float64 if img.dtype == np.float64 else np.float32
    centred = np.subtract(np.flip(img, axis) if to_rgb else img, means, dtype=precision)
    return centred / deviations.astype(precision)
