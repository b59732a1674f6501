import math

from dygrad._binding.operands import in_dtype
from dygrad.distribution.distribution import (
    Distribution,
    Parameter,
    Shape,
    as_value,
    parameters,
    same_kind,
)
from dygrad.distribution.exponential_family import ExponentialFamily
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import (
    clip,
    expm1,
    log,
    log1p,
    square,
)
from dygrad.kernels.ops.random import draw_open_unit
from dygrad.tensor._algorithms.draws import within

__all__ = ["Exponential"]


class Exponential(ExponentialFamily):
    """The exponential distribution, with density `rate * exp(-rate * x)` for x >= 0."""

    def __init__(self, rate: Parameter) -> None:
        (rate,), shape = parameters("Exponential", rate=rate)
        self.rate, self.dtype = within(rate, "Exponential", "rate"), rate.dtype.name
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def variance(self) -> Tensor:
        return square(self.mean)

    def rsample(self, shape: Shape = ()) -> Tensor:
        unit = draw_open_unit(self._extend_shape(shape), self.rate.dtype, self.rate._device)
        return in_dtype(log(unit) / -self.rate, self.rate.dtype)

    def entropy(self) -> Tensor:
        return 1 - log(self.rate)

    def log_prob(self, value: Tensor) -> Tensor:
        value = as_value(value, self.rate)
        return where(value < 0, -math.inf, log(self.rate) - self.rate * value)

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        return -expm1(-self.rate * clip(as_value(value, self.rate), 0, math.inf))

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        return log1p(-as_value(value, self.rate)) / -self.rate

    def kl_divergence(self, other: Distribution) -> Tensor:
        ratio = same_kind(other, Exponential).rate / self.rate
        return ratio - 1 - log(ratio)
