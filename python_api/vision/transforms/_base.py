"""What all transforms share, and their composition."""

from __future__ import annotations

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError
from dygrad.vision._images import Image, numbers

Keys = Sequence[str] | None


@api
class BaseTransform:
    """The base class of image transforms.

    A subclass defines `_apply_image`, and `_apply_<key>` for any other key, such as "mask" or "boxes". `keys`
    says what each item of an input tuple is. Items beyond the keys pass through. `_get_params` runs once for
    each call, and its result is `self.params`. The random transforms make one draw for all images.
    """

    def __init__(self, keys: Keys = None) -> None:
        keys = ("image",) if keys is None else keys
        if isinstance(keys, str) or not isinstance(keys, Sequence):
            raise InvalidTypeError(
                f"{type(self).__name__}: keys must be a list of names, but it is {keys!r}."
            )
        for key in keys:
            if self._get_apply(key) is None:
                raise UnimplementedError(
                    f"{type(self).__name__}: keys has {key!r}, but no _apply_{key} exists."
                )
        self.keys = keys
        self.params: Any = None

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        return None

    def _get_apply(self, key: str) -> Any:
        return getattr(self, f"_apply_{key}", None)

    def _apply_image(self, img: Image) -> Any:
        raise UnimplementedError(f"{type(self).__name__}: a transform must define _apply_image.")

    def _draws_at_random(self) -> bool:
        """A subclass with an `_apply_image` of its own decides for itself what its images share."""
        return type(self)._apply_image.__module__.startswith("dygrad.vision.transforms._random")

    def _apply_alike(self, pairs: list[tuple[str, Any]]) -> tuple[Any, ...]:
        """Each image gets the same random numbers, so that paired ones stay aligned."""
        python_state, numpy_state, outputs = random.getstate(), np.random.get_state(), []
        for key, item in pairs:
            if key == "image":
                random.setstate(python_state)
                np.random.set_state(numpy_state)
            outputs.append(self._get_apply(key)(item))
        return tuple(outputs)

    def __call__(self, inputs: Any) -> Any:
        items = inputs if isinstance(inputs, tuple) else (inputs,)
        self.params = self._get_params(items)
        if len(items) == 1 and self.keys:
            return self._get_apply(self.keys[0])(items[0])
        pairs = list(zip(self.keys, items))
        if len(pairs) > 1 and self._draws_at_random():
            outputs = self._apply_alike(pairs)
        else:
            outputs = tuple([self._get_apply(key)(item) for key, item in pairs])
        outputs += items[len(outputs) :]
        return outputs[0] if len(outputs) == 1 else outputs


@api
class Compose:
    """Applies transforms one after another.

    Args:
        transforms: A list of transforms, or of any functions of one argument.

    Examples:
        >>> from dygrad.vision.transforms import CenterCrop, Compose, ToTensor
        >>> Compose([CenterCrop(4), ToTensor()])(np.zeros((8, 8, 3), "uint8")).shape
        [3, 4, 4]
    """

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data

    def __repr__(self) -> str:
        return "Compose(" + "".join(f"\n    {transform}" for transform in self.transforms) + "\n)"


def interval(
    value: object, op: str, arg: str, low: float, high: float, around: float | None = None
) -> tuple[float, float]:
    """A (least, greatest) pair within [low, high]. If `around` is given, a number is a distance from it."""
    ends = numbers(value, op, arg)
    if len(ends) == 1 and around is not None and ends[0] >= 0:
        ends = [max(around - ends[0], low), around + ends[0]]
    if len(ends) != 2 or not low <= ends[0] <= ends[1] <= high:
        number = "" if around is None else "a distance that is not negative, or "
        raise InvalidArgumentError(
            f"{op}: {arg} must be {number}(least, greatest), within [{low:g}, {high:g}], but it is {value!r}."
        )
    return ends[0], ends[1]
