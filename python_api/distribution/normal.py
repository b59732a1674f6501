import math

from dygrad.distribution.distribution import Distribution, Parameter, Shape, as_value, parameters, same_kind
from dygrad.kernels.core.generator import parse_seed
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.math import log, normal_cdf, square
from dygrad.kernels.ops.random import draw_normal

__all__ = ["Normal"]

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class Normal(Distribution):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    def __init__(self, loc: Parameter, scale: Parameter, name: str | None = None) -> None:
        (self.loc, self.scale), shape = parameters("Normal", loc=loc, scale=scale)
        self.name, self.dtype = name or "Normal", self.loc.dtype.name
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return self._for_each(self.loc)

    @property
    def variance(self) -> Tensor:
        return self._for_each(square(self.scale))

    def sample(self, shape: Shape = (), seed: int = 0) -> Tensor:
        """Random values. As in Paddle they are differentiable. A `seed` other than 0 fixes them."""
        key = (parse_seed(seed, "sample"), 0) if seed else None
        noise = draw_normal(self._extend_shape(shape), 0.0, 1.0, self.loc.dtype, self.loc._device, key)
        return self.loc + noise * self.scale

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.sample(shape)

    def entropy(self) -> Tensor:
        return self._for_each(log(self.scale) + (0.5 + _LOG_ROOT_TWO_PI))

    def log_prob(self, value: Tensor) -> Tensor:
        return -0.5 * square(self._standardised(value)) - (log(self.scale) + _LOG_ROOT_TWO_PI)

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        return normal_cdf(self._standardised(value))

    def kl_divergence(self, other: Distribution) -> Tensor:
        other = same_kind(other, Normal)
        ratio = self.scale / other.scale
        return 0.5 * (square(ratio) - 1 + square((self.loc - other.loc) / other.scale)) - log(ratio)

    def _standardised(self, value: Tensor) -> Tensor:
        return (as_value(value, self.loc) - self.loc) / self.scale
