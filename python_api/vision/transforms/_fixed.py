"""Transforms that treat every image alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dygrad._binding.numbers import choice
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.view import transpose
from dygrad.nn.functional._windows import Sizes, per_axis
from dygrad.vision._images import Fill, Image, size_of
from dygrad.vision.transforms import functional
from dygrad.vision.transforms._base import BaseTransform, Keys
from dygrad.vision.transforms._colours import grey_channels
from dygrad.vision.transforms._frames import FILTERS, PADDING_MODES, parse_borders


class ToTensor(BaseTransform):
    """Turns a PIL image or an `[H, W, C]` array into a tensor.

    uint8 pixels become float32 in `[0, 1]`. Other values stay as they are.

    Args:
        data_format: The result's layout, "CHW" or "HWC".
        keys: What each item of an input tuple is, by default `("image",)`.

    Examples:
        >>> dygrad.vision.transforms.ToTensor()(np.array([[[0, 255]]], "uint8")).tolist()
        [[[0.0]], [[1.0]]]
    """

    def __init__(self, data_format: str = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, img: Image) -> Tensor:
        return functional.to_tensor(img, self.data_format)


class Normalize(BaseTransform):
    """Computes `(image - mean) / std` for each channel of a tensor, an array or a PIL image.

    Args:
        mean: A number for each channel. A single number stands for three, so give a grey image a list.
        std: The divisors, likewise.
        data_format: The image's layout, "CHW" or "HWC".
        to_rgb: Whether to reverse the channels first.
        keys: What each item of an input tuple is, by default `("image",)`.

    Examples:
        >>> dygrad.vision.transforms.Normalize([0.5], [0.5])(dygrad.to_tensor([[[0.0, 1.0]]])).tolist()
        [[[-1.0, 1.0]]]
    """

    def __init__(
        self,
        mean: float | Sequence[float] = 0.0,
        std: float | Sequence[float] = 1.0,
        data_format: str = "CHW",
        to_rgb: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.mean: Any = [mean] * 3 if np.isscalar(mean) else mean
        self.std: Any = [std] * 3 if np.isscalar(std) else std
        self.data_format, self.to_rgb = data_format, to_rgb

    def _apply_image(self, img: Image) -> Image:
        return functional.normalize(img, self.mean, self.std, self.data_format, self.to_rgb)


class Transpose(BaseTransform):
    """Reorders the axes, by default from HWC to CHW. A PIL image becomes an array."""

    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, img: Image) -> Image:
        size_of(img, "Transpose")
        if isinstance(img, Tensor):
            return transpose(img, tuple(self.order))
        return np.atleast_3d(np.asarray(img)).transpose(self.order)


class Resize(BaseTransform):
    """`resize` as a transform."""

    def __init__(self, size: Sizes, interpolation: str = "bilinear", keys: Keys = None) -> None:
        super().__init__(keys)
        per_axis(size, 2, "Resize", "size")
        self.size, self.interpolation = size, choice(interpolation, "Resize", "interpolation", *FILTERS)

    def _apply_image(self, img: Image) -> Image:
        return functional.resize(img, self.size, self.interpolation)


class CenterCrop(BaseTransform):
    """`center_crop` as a transform."""

    def __init__(self, size: Sizes, keys: Keys = None) -> None:
        super().__init__(keys)
        self.size = per_axis(size, 2, "CenterCrop", "size")

    def _apply_image(self, img: Image) -> Image:
        return functional.center_crop(img, self.size)


class Pad(BaseTransform):
    """`pad` as a transform."""

    def __init__(
        self, padding: Sizes, fill: Fill = 0, padding_mode: str = "constant", keys: Keys = None
    ) -> None:
        super().__init__(keys)
        self.padding, self.fill = parse_borders(padding, "Pad"), fill
        self.padding_mode = choice(padding_mode, "Pad", "padding_mode", *PADDING_MODES)

    def _apply_image(self, img: Image) -> Image:
        return functional.pad(img, self.padding, self.fill, self.padding_mode)


class Grayscale(BaseTransform):
    """`to_grayscale` as a transform."""

    def __init__(self, num_output_channels: int = 1, keys: Keys = None) -> None:
        super().__init__(keys)
        self.num_output_channels = grey_channels(num_output_channels, "Grayscale")

    def _apply_image(self, img: Image) -> Image:
        return functional.to_grayscale(img, self.num_output_channels)
