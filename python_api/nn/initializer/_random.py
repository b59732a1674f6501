"""Initializers that draw from one given distribution. `dygrad.seed` makes them repeat."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from dygrad._binding.numbers import positive, real
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import float64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import host_view
from dygrad.kernels.ops.random import draw_normal, draw_uniform
from dygrad.nn.initializer._base import Initializer

_MOST_PROPOSALS = 1 << 20  # at a time, which bounds the temporary memory


class RandomInitializer(Initializer):
    def forward(self, var: Tensor, block: None = None) -> None:
        if not var.dtype.is_floating_point:
            raise InvalidTypeError(f"{self._op}: the tensor must be floating-point, but is {var.dtype.name}.")
        if var._numel:
            super().forward(var, block)


class Normal(RandomInitializer):
    """Draws from a normal distribution.

    Args:
        mean: Its mean.
        std: Its standard deviation.
        name: Unused.

    Examples:
        >>> round(nn.Linear(200, 100, nn.initializer.Normal(std=0.02)).weight.std().item(), 2)
        0.02
    """

    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        if self._is_misused(mean):
            return
        self._mean = real(mean, self._op, "mean")
        self._std = real(std, self._op, "std", 0.0)

    def _values(self, like: Tensor) -> object:
        return draw_normal(like._shape, self._mean, self._std, like.dtype, like._device)


class Uniform(RandomInitializer):
    """Draws uniformly from `[low, high)`.

    Args:
        low: The lower bound.
        high: The upper bound.
        name: Unused.

    Examples:
        >>> round(nn.Linear(200, 100, nn.initializer.Uniform(0, 0.5)).weight.max().item(), 2)
        0.5
    """

    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        self._low = real(low, self._op, "low")
        self._high = real(high, self._op, "high", self._low)

    def _values(self, like: Tensor) -> object:
        if self._low == self._high:
            return self._low
        return draw_uniform(like._shape, self._low, self._high, like.dtype, like._device)


def _normal(*shape: int) -> NDArray[np.float64]:
    return host_view(draw_normal(shape, 0.0, 1.0, float64, CPU))


def _uniform(count: int) -> NDArray[np.float64]:
    return host_view(draw_uniform((count,), 0.0, 1.0, float64, CPU))


def _some_between(low: float, high: float, proposals: int) -> NDArray[np.float64]:
    """Standard normal values in [low, high], by rejection. At least a third of the proposals are kept."""
    if high <= 0:
        return -_some_between(-high, -low, proposals)
    nearest = max(low, 0.0)
    if low < 0 and high - low > 2:
        values = _normal(proposals)
        return values[(low <= values) & (values <= high)]
    if low < 0 or (high - low) * (high + low) <= 2:  # the density is nearly flat
        values = low + (high - low) * _uniform(proposals)
        return values[_uniform(proposals) <= np.exp((nearest - values) * (nearest + values) / 2)]
    rate = (low + math.hypot(low, 2)) / 2  # of the exponential that best covers the tail
    values = low - np.log1p(-_uniform(proposals)) / rate
    return values[(values <= high) & (_uniform(proposals) <= np.exp(-((values - rate) ** 2) / 2))]


class TruncatedNormal(RandomInitializer):
    """Draws from a normal distribution that is cut to `[a, b]`.

    Args:
        mean: The mean before the cut.
        std: The standard deviation before the cut.
        a: The lower bound. It is a value, not a multiple of `std`.
        b: The upper bound, likewise.
        name: Unused.

    Examples:
        >>> round(nn.Linear(200, 100, nn.initializer.TruncatedNormal()).weight.max().item(), 1)
        2.0
    """

    def __init__(
        self, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0, name: str | None = None
    ) -> None:
        if self._is_misused(mean):
            return
        self._mean = real(mean, self._op, "mean")
        self._std = positive(std, self._op, "std")
        self._a, self._b = real(a, self._op, "a"), real(b, self._op, "b")
        self._low, self._high = (self._a - self._mean) / self._std, (self._b - self._mean) / self._std
        if not (self._low < self._high and self._low < 1e8 and self._high > -1e8):
            raise InvalidArgumentError(
                f"TruncatedNormal: a must be less than b, and within reach of the mean, but a is {a}, "
                f"b is {b}, mean is {mean} and std is {std}."
            )

    def _values(self, like: Tensor) -> object:
        values = np.empty(like._numel, np.float64 if like.dtype is float64 else np.float32)
        filled = 0
        while filled < len(values):
            wanted = len(values) - filled
            some = _some_between(self._low, self._high, min(wanted + 64, _MOST_PROPOSALS))[:wanted]
            values[filled : filled + len(some)] = np.clip(self._mean + self._std * some, self._a, self._b)
            filled += len(some)
        return values.reshape(like._shape)


class Orthogonal(RandomInitializer):
    """A random matrix with orthonormal rows or columns, times `gain`. Later axes count as one."""

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        if self._is_misused(gain):
            return
        self._gain = real(gain, self._op, "gain")

    def _values(self, like: Tensor) -> object:
        if like.ndim < 2:
            raise InvalidArgumentError(f"Orthogonal: the tensor needs at least 2 axes, but is {like.shape}.")
        rows, columns = like._shape[0], math.prod(like._shape[1:])
        q, r = np.linalg.qr(_normal(max(rows, columns), min(rows, columns)))
        q *= np.where(np.diagonal(r) < 0, -self._gain, self._gain)  # QR's own signs are biased
        return (q.T if rows < columns else q).reshape(like._shape)
