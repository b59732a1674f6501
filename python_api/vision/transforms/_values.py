"""From pixels to a network's input."""

from __future__ import annotations

import numpy as np

from dygrad._binding.api import api
from dygrad._binding.numbers import choice
from dygrad.kernels.core.device import Device, as_device
from dygrad.kernels.core.dtype import DType, float32
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_numpy, unfilled
from dygrad.kernels.ops._axes import flip
from dygrad.kernels.ops._host import normalize_pixels
from dygrad.kernels.ops.copy import contiguous, on_device
from dygrad.kernels.ops.taps import remembered
from dygrad.kernels.ops.view import transpose
from dygrad.vision._images import Image, Numbers, channels_of, is_pil, numbers, size_of
from dygrad.vision.transforms._bytes import holds_bytes


def is_channels_first(data_format: str, op: str) -> bool:
    return data_format == "CHW" or choice(str(data_format).upper(), op, "data_format", "CHW", "HWC") == "CHW"


@api
def to_tensor(pic: Image, data_format: str = "CHW") -> Tensor:
    """A PIL image or an array as a tensor. uint8 becomes float32 in [0, 1]; other values stay as they are."""
    size_of(pic, "to_tensor")
    channels_first = is_channels_first(data_format, "to_tensor")
    if isinstance(pic, Tensor):
        return pic if channels_first else contiguous(transpose(pic, (*range(pic.ndim - 3), -2, -1, -3)))
    pixels = np.asarray(pic.convert("L") if is_pil(pic) and pic.mode == "1" else pic)
    if channels_first and holds_bytes(pixels):
        out = unfilled((channels_of(pixels), *pixels.shape[:2]), float32)
        normalize_pixels(out, pixels, (0.0,), (255.0,))
        return on_device(out, as_device(None))
    pixels = np.atleast_3d(pixels).transpose(2, 0, 1) if channels_first else np.atleast_3d(pixels)
    if pixels.dtype == np.uint8:
        pixels = np.divide(pixels, np.float32(255), dtype=np.float32, order="C")
    return from_numpy(pixels)


@remembered
def _per_channel(values: tuple[float, ...], axis: int, dtype: DType, device: Device) -> Tensor:
    return from_numpy(np.reshape(values, (-1, 1, 1) if axis == -3 else -1), dtype, device)


@api
def normalize(
    img: Image, mean: Numbers, std: Numbers, data_format: str = "CHW", to_rgb: bool = False
) -> Image:
    """(img - mean) / std, for each channel. `to_rgb` first reverses the channels. PIL gives an array."""
    op = "normalize"
    size_of(img, op)
    axis = -3 if is_channels_first(data_format, op) else -1
    if not isinstance(img, Tensor):
        img = np.asarray(img)
        img = img if img.ndim == 3 else img[None] if axis == -3 else img[..., None]
    means = tuple(numbers(mean.ravel() if isinstance(mean, np.ndarray) else mean, op, "mean"))
    deviations = tuple(numbers(std.ravel() if isinstance(std, np.ndarray) else std, op, "std"))
    counts = {img.shape[axis], len(means), len(deviations)} - {1}
    if len(counts) > 1 or 0 in deviations:
        raise InvalidArgumentError(
            f"{op}: mean and std must have a number for each channel of the {data_format} image, which is "
            f"{list(img.shape)}, and std no zero, but they are {mean} and {std}."
        )
    if isinstance(img, Tensor):
        kind = axis, img.dtype if img.dtype.is_floating_point else float32, img._device
        return ((flip(img, axis) if to_rgb else img) - _per_channel(means, *kind)) / _per_channel(
            deviations, *kind
        )
    if (
        axis == -3
        and img.strides[0] == 1
        and counts <= {len(img)}
        and holds_bytes(pixels := img.transpose(1, 2, 0))
    ):
        out, step = np.empty(img.shape, np.float32), -1 if to_rgb else 1
        normalize_pixels(out[::step], pixels, means[::step], deviations[::step])
        return out
    precision, channels = np.float64 if img.dtype == np.float64 else np.float32, max(counts, default=1)

    def laid_out(values: tuple[float, ...]) -> Image:
        # NumPy is slow to repeat one pixel, so it gets a whole row.
        pixel = np.array(values * (channels if len(values) == 1 else 1), precision)
        return (
            pixel[:, None, None]
            if axis == -3
            else pixel
            if channels == 1
            else pixel[None].repeat(img.shape[1], 0)
        )

    out = np.subtract(np.flip(img, axis) if to_rgb else img, laid_out(means), dtype=precision, order="C")
    return np.divide(out, laid_out(deviations), out=out)
