"""Transforms that change the values of pixels at random."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dygrad._binding.numbers import choice, real
from dygrad.kernels.core.tensor import Tensor
from dygrad.vision._images import Fill, Image, channels_of, colour, size_of
from dygrad.vision.transforms import functional
from dygrad.vision.transforms._base import BaseTransform, Keys, interval

Range = float | Sequence[float]


class _Jitter(BaseTransform):
    _adjust: Callable[[Image, float], Image]
    _limits, _neutral = (0.0, math.inf), 1.0

    def __init__(self, value: Range, keys: Keys = None) -> None:
        super().__init__(keys)
        ends = interval(value, type(self).__name__, "value", *self._limits, around=self._neutral)
        self.value = None if ends == (self._neutral, self._neutral) else ends

    def _apply_image(self, img: Image) -> Image:
        return img if self.value is None else self._adjust(img, random.uniform(*self.value))


class BrightnessTransform(_Jitter):
    """Scales the brightness by a factor within `value` of 1, or from a (least, greatest) pair."""

    _adjust = staticmethod(functional.adjust_brightness)


class ContrastTransform(_Jitter):
    """Scales the contrast by a factor within `value` of 1, or from a (least, greatest) pair."""

    _adjust = staticmethod(functional.adjust_contrast)


class SaturationTransform(_Jitter):
    """Scales the saturation by a factor within `value` of 1, or from a (least, greatest) pair."""

    _adjust = staticmethod(functional.adjust_saturation)


class HueTransform(_Jitter):
    """Moves the hues by up to `value` turns either way, or by turns from a (least, greatest) pair."""

    _adjust = staticmethod(functional.adjust_hue)
    _limits, _neutral = (-0.5, 0.5), 0.0


class ColorJitter(BaseTransform):
    """The brightness, contrast, saturation and hue transforms, in a random order."""

    def __init__(
        self,
        brightness: Range = 0,
        contrast: Range = 0,
        saturation: Range = 0,
        hue: Range = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        kinds = BrightnessTransform, ContrastTransform, SaturationTransform, HueTransform
        values = brightness, contrast, saturation, hue
        self._steps = [kind(value) for kind, value in zip(kinds, values) if value is not None]

    def _apply_image(self, img: Image) -> Image:
        steps = self._steps.copy()
        random.shuffle(steps)
        for step in steps:
            img = step(img)
        return img


class RandomErasing(BaseTransform):
    """With probability `prob`, fills a rectangle with `value`: a number, one for each channel, or "random".

    `scale` bounds its share of the area, and `ratio` its height over its width.
    """

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Fill = 0,
        inplace: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        op = "RandomErasing"
        self.prob, self.inplace = real(prob, op, "prob", 0, 1), inplace
        self.scale, self.ratio = interval(scale, op, "scale", 0, 1), interval(ratio, op, "ratio", 1e-9, 1e9)
        self.value = choice(value, op, "value", "random") if isinstance(value, str) else value

    def _filling(self, img: Image, height: int, width: int) -> Any:
        is_tensor, channels = isinstance(img, Tensor), channels_of(img)
        if not isinstance(self.value, str):
            return np.reshape(colour(self.value, img, "RandomErasing"), (-1, 1, 1) if is_tensor else -1)
        shape = (channels, height, width) if is_tensor else (height, width, channels)
        levels = {"uint8": 2**8, "uint16": 2**16}.get((img if is_tensor else np.asarray(img)).dtype.name)
        return np.random.randint(levels, size=shape) if levels else np.random.normal(size=shape)

    def _apply_image(self, img: Image) -> Image:
        height, width = size_of(img, "RandomErasing")
        for _ in range(10 if random.random() < self.prob else 0):
            area = np.random.uniform(*self.scale) * height * width
            ratio = math.exp(np.random.uniform(math.log(self.ratio[0]), math.log(self.ratio[1])))
            rows, columns = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if rows < height and columns < width:
                filling = self._filling(img, rows, columns)
                top, left = np.random.randint(height - rows + 1), np.random.randint(width - columns + 1)
                return functional.erase(img, top, left, rows, columns, filling, self.inplace)
        return img
