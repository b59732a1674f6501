"""Layers that add borders. `padding` is one amount, or (before, after) pairs from the last axis backwards."""

from __future__ import annotations

from dygrad._binding.arguments import Integers
from dygrad._binding.numbers import choice
from dygrad.kernels.core.layout import parse_ints
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.functional._padding import MODES, pad
from dygrad.nn.functional._windows import FORMATS
from dygrad.nn.layer._spatial import spatial
from dygrad.nn.layer.layers import Layer

__all__ = [
    "Pad1D",
    "Pad2D",
    "Pad3D",
    "ZeroPad1D",
    "ZeroPad1d",
    "ZeroPad2D",
    "ZeroPad2d",
    "ZeroPad3D",
    "ZeroPad3d",
]


class _Pad(Layer):
    _rank: int

    def __init__(
        self,
        padding: Integers,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        op, formats = type(self).__name__, FORMATS[self._rank]
        amounts = list(parse_ints(padding, op, "padding"))
        self._pad = amounts * (2 * self._rank) if len(amounts) == 1 else amounts
        self._mode, self._value, self._name = choice(mode, op, "mode", *MODES), value, name
        self._data_format = choice(data_format or formats[0], op, "data_format", *formats)

    def forward(self, x: Tensor) -> Tensor:
        return pad(x, self._pad, self._mode, self._value, self._data_format)

    def extra_repr(self) -> str:
        return f"padding={self._pad}, mode={self._mode}, value={self._value}, data_format={self._data_format}"


@spatial(1)
class Pad1D(_Pad):
    """Pads signals by [left, right]. `data_format` is "NCL" unless given."""


@spatial(2)
class Pad2D(_Pad):
    """Pads images by [left, right, top, bottom]. `data_format` is "NCHW" unless given."""


@spatial(3)
class Pad3D(_Pad):
    """Pads volumes by [left, right, top, bottom, front, back]. `data_format` is "NCDHW" unless given."""


class _ZeroPad(_Pad):
    def __init__(self, padding: Integers, data_format: str | None = None, name: str | None = None) -> None:
        super().__init__(padding, "constant", 0.0, data_format, name)


@spatial(1)
class ZeroPad1D(_ZeroPad):
    """`Pad1D` with zeros."""


@spatial(2)
class ZeroPad2D(_ZeroPad):
    """`Pad2D` with zeros."""


@spatial(3)
class ZeroPad3D(_ZeroPad):
    """`Pad3D` with zeros."""


ZeroPad1d, ZeroPad2d, ZeroPad3d = ZeroPad1D, ZeroPad2D, ZeroPad3D
