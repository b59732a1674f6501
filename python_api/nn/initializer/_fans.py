"""Initializers whose spread depends on how many inputs and outputs a weight connects."""

from __future__ import annotations

import math

from dygrad._binding.api import api
from dygrad._binding.numbers import choice, positive, real
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.initializer._random import Normal, RandomInitializer, Uniform

_CONVOLUTIONS = [name for n in "123" for name in (f"conv{n}d", f"conv{n}d_transpose", f"conv_transpose{n}d")]
_GAINS = {
    **dict.fromkeys(["linear", "sigmoid", *_CONVOLUTIONS], 1.0),
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 0.75,
}


@api
def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's deviation that suits an activation. `param` is the slope of "leaky_relu"."""
    choice(nonlinearity, "calculate_gain", "nonlinearity", *_GAINS, "leaky_relu")
    slope = 0.01 if param is None else real(param, "calculate_gain", "param")
    return math.sqrt(2 / (1 + slope * slope)) if nonlinearity == "leaky_relu" else _GAINS[nonlinearity]


def _fans(shape: tuple[int, ...]) -> tuple[int, int]:
    """A matrix is [in, out], and a convolution's weight is [out, in, *window]."""
    if len(shape) < 2:
        return math.prod(shape), math.prod(shape)
    if len(shape) == 2:
        return shape[0], shape[1]
    window = math.prod(shape[2:])
    return shape[1] * window, shape[0] * window


class _Scaled(RandomInitializer):
    _is_uniform = False

    def _deviation(self, fan_in: float, fan_out: float) -> float:
        raise NotImplementedError

    def _optional_fan(self, fan: float | None, arg: str) -> float | None:
        return None if fan is None else positive(fan, self._op, arg)

    def _values(self, like: Tensor) -> object:
        deviation = self._deviation(*_fans(like._shape))
        bound = math.sqrt(3) * deviation
        return (Uniform(-bound, bound) if self._is_uniform else Normal(0.0, deviation))._values(like)


class _Xavier(_Scaled):
    def __init__(
        self,
        fan_in: float | None = None,
        fan_out: float | None = None,
        gain: float = 1.0,
        name: str | None = None,
    ) -> None:
        if self._is_misused(fan_in):
            return
        self._fan_in = self._optional_fan(fan_in, "fan_in")
        self._fan_out = self._optional_fan(fan_out, "fan_out")
        self._gain = real(gain, self._op, "gain", 0.0)

    def _deviation(self, fan_in: float, fan_out: float) -> float:
        return self._gain * math.sqrt(2 / ((self._fan_in or fan_in) + (self._fan_out or fan_out)))


class XavierNormal(_Xavier):
    """Draws normal values with mean 0 and standard deviation `gain * sqrt(2 / (fan_in + fan_out))`.

    Args:
        fan_in: Overrides the one from the shape.
        fan_out: Overrides the one from the shape.
        gain: A factor for the spread, such as one from `calculate_gain`.
        name: Unused.

    Examples:
        >>> round(nn.Linear(100, 100, nn.initializer.XavierNormal()).weight.std().item(), 2)
        0.1
    """


class XavierUniform(_Xavier):
    """Draws uniformly within `gain * sqrt(6 / (fan_in + fan_out))` of zero.

    A matrix counts as `[fan_in, fan_out]`. A convolution's fans are its channels times the size of its
    window.

    Args:
        fan_in: Overrides the one from the shape.
        fan_out: Overrides the one from the shape.
        gain: A factor for the spread, such as one from `calculate_gain`.
        name: Unused.

    Examples:
        >>> round(nn.Linear(400, 200, nn.initializer.XavierUniform()).weight.max().item(), 2)
        0.1
    """

    _is_uniform = True


class _Kaiming(_Scaled):
    def __init__(
        self,
        fan_in: float | None = None,
        negative_slope: float = 0.0,
        nonlinearity: str = "relu",
        mode: str = "fan_in",
    ) -> None:
        if self._is_misused(fan_in):
            return
        self._fan_in = self._optional_fan(fan_in, "fan_in")
        self._gain = calculate_gain(nonlinearity, negative_slope)
        self._mode = choice(
            mode, self._op, "mode", *(["fan_in", "fan_out"] if fan_in is None else ["fan_in"])
        )

    def _deviation(self, fan_in: float, fan_out: float) -> float:
        return self._gain / math.sqrt(fan_out if self._mode == "fan_out" else self._fan_in or fan_in)


class KaimingNormal(_Kaiming):
    """Draws normal values with mean 0 and standard deviation `gain / sqrt(fan)`.

    The gain is `calculate_gain(nonlinearity, negative_slope)`. Unlike in PyTorch, a matrix counts as
    `[fan_in, fan_out]`.

    Args:
        fan_in: Overrides the one from the shape.
        negative_slope: The slope of "leaky_relu". Other nonlinearities ignore it.
        nonlinearity: The activation that follows. "relu" has a gain of `sqrt(2)`.
        mode: Whether the fan is "fan_in" or "fan_out".

    Examples:
        >>> round(nn.Linear(200, 100, nn.initializer.KaimingNormal()).weight.std().item(), 2)
        0.1
    """


class KaimingUniform(_Kaiming):
    """Draws uniformly within `gain * sqrt(3 / fan)` of zero, with the gain and fan of `KaimingNormal`.

    Args:
        fan_in: Overrides the one from the shape.
        negative_slope: The slope of "leaky_relu". Other nonlinearities ignore it.
        nonlinearity: The activation that follows. "relu" has a gain of `sqrt(2)`.
        mode: Whether the fan is "fan_in" or "fan_out".

    Examples:
        >>> round(nn.Linear(600, 100, nn.initializer.KaimingUniform()).weight.max().item(), 2)
        0.1
    """

    _is_uniform = True
