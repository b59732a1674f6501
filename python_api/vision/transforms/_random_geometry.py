"""Transforms that move pixels at random."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence

import numpy as np

from dygrad._binding.numbers import choice, real
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.nn.functional._windows import Sizes, per_axis
from dygrad.vision._images import Fill, Image, numbers, size_of
from dygrad.vision.transforms import functional
from dygrad.vision.transforms._base import BaseTransform, Keys, interval
from dygrad.vision.transforms._frames import FILTERS, PADDING_MODES, parse_borders
from dygrad.vision.transforms._warps import WARP_FILTERS, Pair, pair


def _degrees(value: float | Pair, op: str, arg: str) -> tuple[float, float]:
    return interval(value, op, arg, -math.inf, math.inf, around=0)


class _Flip(BaseTransform):
    def __init__(self, prob: float = 0.5, keys: Keys = None) -> None:
        super().__init__(keys)
        self.prob = real(prob, type(self).__name__, "prob", 0, 1)


class RandomHorizontalFlip(_Flip):
    """Swaps left and right with probability `prob`."""

    def _apply_image(self, img: Image) -> Image:
        return functional.hflip(img) if random.random() < self.prob else img


class RandomVerticalFlip(_Flip):
    """Swaps top and bottom with probability `prob`."""

    def _apply_image(self, img: Image) -> Image:
        return functional.vflip(img) if random.random() < self.prob else img


class RandomCrop(BaseTransform):
    """A window of `size` from the image, after `padding`. `pad_if_needed` also pads one that is too small."""

    def __init__(
        self,
        size: Sizes,
        padding: Sizes | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        op = "RandomCrop"
        self.size, self.pad_if_needed, self.fill = per_axis(size, 2, op, "size"), pad_if_needed, fill
        self.padding = None if padding is None else parse_borders(padding, op)
        self.padding_mode = choice(padding_mode, op, "padding_mode", *PADDING_MODES)

    def _get_param(self, img: Image, output_size: Sequence[int]) -> tuple[int, ...]:
        """A window's top, left, height and width. Subclasses call this by Paddle's name."""
        size = size_of(img, "RandomCrop")
        rooms = [side - wanted for side, wanted in zip(size, output_size)]
        if min(rooms) < 0:
            raise InvalidArgumentError(
                f"RandomCrop: size is {list(output_size)}, but the image is only {list(size)}. Set "
                "pad_if_needed=True."
            )
        return *(random.randint(0, room) if any(rooms) else 0 for room in rooms), *output_size

    def _apply_image(self, img: Image) -> Image:
        if self.padding is not None:
            img = functional.pad(img, self.padding, self.fill, self.padding_mode)
        lacking = [max(wanted - side, 0) for side, wanted in zip(size_of(img, "RandomCrop"), self.size)]
        if self.pad_if_needed and any(lacking):
            img = functional.pad(img, lacking[::-1], self.fill, self.padding_mode)
        return functional.crop(img, *self._get_param(img, self.size))


class RandomResizedCrop(BaseTransform):
    """A window, resized to `size`. `scale` bounds its share of the area, `ratio` its width over height."""

    def __init__(
        self,
        size: Sizes,
        scale: Pair = (0.08, 1.0),
        ratio: Pair = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        op = "RandomResizedCrop"
        self.size, self.scale = per_axis(size, 2, op, "size"), interval(scale, op, "scale", 0, 1e9)
        self.ratio = interval(ratio, op, "ratio", 1e-9, 1e9)
        self.interpolation = choice(interpolation, op, "interpolation", *FILTERS)

    def _window(self, height: int, width: int) -> tuple[int, int, int, int]:
        for _ in range(10):
            area = np.random.uniform(*self.scale) * height * width
            ratio = math.exp(np.random.uniform(math.log(self.ratio[0]), math.log(self.ratio[1])))
            rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < rows <= height and 0 < columns <= width:
                return random.randint(0, height - rows), random.randint(0, width - columns), rows, columns
        # The largest window, in the middle, whose ratio is allowed.
        rows = min(height, max(round(width / self.ratio[0]), 1))
        columns = min(width, max(round(height * self.ratio[1]), 1))
        return (height - rows) // 2, (width - columns) // 2, rows, columns

    def _apply_image(self, img: Image) -> Image:
        window = functional.crop(img, *self._window(*size_of(img, "RandomResizedCrop")))
        return functional.resize(window, self.size, self.interpolation)


class _Warp(BaseTransform):
    def __init__(self, interpolation: str, fill: Fill, center: Pair | None, keys: Keys) -> None:
        super().__init__(keys)
        op = type(self).__name__
        self.interpolation, self.fill = choice(interpolation, op, "interpolation", *WARP_FILTERS), fill
        self.center = None if center is None else pair(center, op, "center")


class RandomRotation(_Warp):
    """Rotates by up to `degrees` either way, or by an angle from a (least, greatest) pair."""

    def __init__(
        self,
        degrees: float | Pair,
        interpolation: str = "nearest",
        expand: bool = False,
        center: Pair | None = None,
        fill: Fill = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(interpolation, fill, center, keys)
        self.degrees, self.expand = _degrees(degrees, "RandomRotation", "degrees"), expand

    def _apply_image(self, img: Image) -> Image:
        angle = random.uniform(*self.degrees)
        return functional.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(_Warp):
    """`affine` with random arguments.

    `translate` holds the largest shifts, as shares of the width and the height. `shear` bounds the shear
    along x as `degrees` bounds the angle, or is four numbers, the last two for y.
    """

    def __init__(
        self,
        degrees: float | Pair,
        translate: Pair | None = None,
        scale: Pair | None = None,
        shear: float | Sequence[float] | None = None,
        interpolation: str = "nearest",
        fill: Fill = 0,
        center: Pair | None = None,
        keys: Keys = None,
    ) -> None:
        super().__init__(interpolation, fill, center, keys)
        op = "RandomAffine"
        self.degrees = _degrees(degrees, op, "degrees")
        shares = [] if translate is None else pair(translate, op, "translate")
        self.translate = [real(share, op, "translate", 0, 1) for share in shares]
        self.scale = None if scale is None else interval(scale, op, "scale", 1e-9, 1e9)
        ends = [] if shear is None else numbers(shear, op, "shear")
        self.shear = [_degrees(part, op, "shear") for part in (ends[:2], ends[2:]) if part]

    def _apply_image(self, img: Image) -> Image:
        angle = random.uniform(*self.degrees)
        reaches = [share * size for share, size in zip(self.translate, size_of(img, "RandomAffine")[::-1])]
        shift = [int(random.uniform(-reach, reach)) for reach in reaches] or [0, 0]
        scale = 1.0 if self.scale is None else random.uniform(*self.scale)
        shear = [random.uniform(*ends) for ends in self.shear] or [0.0]
        return functional.affine(img, angle, shift, scale, shear, self.interpolation, self.fill, self.center)


class RandomPerspective(_Warp):
    """With probability `prob`, moves each corner inwards, by up to `distortion_scale` of half the image."""

    def __init__(
        self,
        prob: float = 0.5,
        distortion_scale: float = 0.5,
        interpolation: str = "nearest",
        fill: Fill = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(interpolation, fill, None, keys)
        self.prob = real(prob, "RandomPerspective", "prob", 0, 1)
        self.distortion_scale = real(distortion_scale, "RandomPerspective", "distortion_scale", 0, 1)

    def _moved(self, size: int, is_far: bool) -> int:
        reach = int(self.distortion_scale * (size // 2))
        return int(random.uniform(size - reach - 1, size) if is_far else random.uniform(0, reach + 1))

    def _apply_image(self, img: Image) -> Image:
        height, width = size_of(img, "RandomPerspective")
        if random.random() >= self.prob:
            return img
        corners = [(False, False), (True, False), (True, True), (False, True)]
        starts = [(right * (width - 1), low * (height - 1)) for right, low in corners]
        ends = [(self._moved(width, right), self._moved(height, low)) for right, low in corners]
        return functional.perspective(img, starts, ends, self.interpolation, self.fill)
