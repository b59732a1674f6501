import math

from dygrad.distribution.distribution import Distribution, Parameter, Shape, as_value, parameters, same_kind
from dygrad.kernels.core.generator import parse_seed
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import log, square
from dygrad.kernels.ops.random import draw_uniform

__all__ = ["Uniform"]


class Uniform(Distribution):
    """The uniform distribution from `low` up to, but not including, `high`."""

    def __init__(self, low: Parameter, high: Parameter, name: str | None = None) -> None:
        (self.low, self.high), shape = parameters("Uniform", low=low, high=high)
        self.name, self.dtype = name or "Uniform", self.low.dtype.name
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return square(self.high - self.low) / 12

    def sample(self, shape: Shape = (), seed: int = 0) -> Tensor:
        """Random values. As in Paddle they are differentiable. A `seed` other than 0 fixes them."""
        key = (parse_seed(seed, "sample"), 0) if seed else None
        unit = draw_uniform(self._extend_shape(shape), 0.0, 1.0, self.low.dtype, self.low._device, key)
        values = self.low + unit * (self.high - self.low)
        return where(values == self.high, self.low, values)  # rounding can reach the open end

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.sample(shape)

    def entropy(self) -> Tensor:
        return log(self.high - self.low)

    def log_prob(self, value: Tensor) -> Tensor:
        value = as_value(value, self.low)
        return where((self.low <= value) & (value < self.high), -self.entropy(), -math.inf)

    def kl_divergence(self, other: Distribution) -> Tensor:
        other = same_kind(other, Uniform)
        is_inside = (other.low <= self.low) & (self.high <= other.high)
        return where(is_inside, other.entropy() - self.entropy(), math.inf)
