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
    "ConstantPad1D",
    "ConstantPad1d",
    "ConstantPad2D",
    "ConstantPad2d",
    "ConstantPad3D",
    "ConstantPad3d",
    "CircularPad1D",
    "CircularPad1d",
    "CircularPad2D",
    "CircularPad2d",
    "CircularPad3D",
    "CircularPad3d",
    "ReflectionPad1D",
    "ReflectionPad1d",
    "ReflectionPad2D",
    "ReflectionPad2d",
    "ReflectionPad3D",
    "ReflectionPad3d",
    "ReplicationPad1D",
    "ReplicationPad1d",
    "ReplicationPad2D",
    "ReplicationPad2d",
    "ReplicationPad3D",
    "ReplicationPad3d",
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


class _ConstantPad(_Pad):
    def __init__(
        self, padding: Integers, value: float, data_format: str | None = None, name: str | None = None
    ) -> None:
        super().__init__(padding, "constant", value, data_format, name)


class _FixedPad(_Pad):
    _mode = "constant"

    def __init__(self, padding: Integers, data_format: str | None = None, name: str | None = None) -> None:
        super().__init__(padding, self._mode, 0.0, data_format, name)


@spatial(1)
class ZeroPad1D(_FixedPad):
    """`Pad1D` with zeros."""


@spatial(2)
class ZeroPad2D(_FixedPad):
    """`Pad2D` with zeros."""


@spatial(3)
class ZeroPad3D(_FixedPad):
    """`Pad3D` with zeros."""


@spatial(1)
class ConstantPad1D(_ConstantPad):
    """`Pad1D` with `value`."""


@spatial(2)
class ConstantPad2D(_ConstantPad):
    """`Pad2D` with `value`."""


@spatial(3)
class ConstantPad3D(_ConstantPad):
    """`Pad3D` with `value`."""


@spatial(1)
class CircularPad1D(_FixedPad):
    """`Pad1D` that wraps around."""

    _mode = "circular"


@spatial(2)
class CircularPad2D(_FixedPad):
    """`Pad2D` that wraps around."""

    _mode = "circular"


@spatial(3)
class CircularPad3D(_FixedPad):
    """`Pad3D` that wraps around."""

    _mode = "circular"


@spatial(1)
class ReflectionPad1D(_FixedPad):
    """`Pad1D` that mirrors, without the edge."""

    _mode = "reflect"


@spatial(2)
class ReflectionPad2D(_FixedPad):
    """`Pad2D` that mirrors, without the edge."""

    _mode = "reflect"


@spatial(3)
class ReflectionPad3D(_FixedPad):
    """`Pad3D` that mirrors, without the edge."""

    _mode = "reflect"


@spatial(1)
class ReplicationPad1D(_FixedPad):
    """`Pad1D` that repeats the edge."""

    _mode = "replicate"


@spatial(2)
class ReplicationPad2D(_FixedPad):
    """`Pad2D` that repeats the edge."""

    _mode = "replicate"


@spatial(3)
class ReplicationPad3D(_FixedPad):
    """`Pad3D` that repeats the edge."""

    _mode = "replicate"


ConstantPad1d, ConstantPad2d, ConstantPad3d = ConstantPad1D, ConstantPad2D, ConstantPad3D
CircularPad1d, CircularPad2d, CircularPad3d = CircularPad1D, CircularPad2D, CircularPad3D
ReflectionPad1d, ReflectionPad2d, ReflectionPad3d = ReflectionPad1D, ReflectionPad2D, ReflectionPad3D
ReplicationPad1d, ReplicationPad2d, ReplicationPad3d = ReplicationPad1D, ReplicationPad2D, ReplicationPad3D
ZeroPad1d, ZeroPad2d, ZeroPad3d = ZeroPad1D, ZeroPad2D, ZeroPad3D
