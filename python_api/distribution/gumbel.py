import math

import numpy as np

from dygrad._binding.operands import in_dtype
from dygrad.distribution.distribution import Distribution, Parameter, Shape, as_value, parameters
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.math import exp, log, square
from dygrad.kernels.ops.random import draw_gumbel

__all__ = ["Gumbel"]


class Gumbel(Distribution):
    """The distribution of a maximum, whose cdf is exp(-exp(-(x - loc) / scale))."""

    def __init__(self, loc: Parameter, scale: Parameter) -> None:
        (self.loc, self.scale), shape = parameters("Gumbel", loc=loc, scale=scale)
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * np.euler_gamma

    @property
    def variance(self) -> Tensor:
        return square(self.stddev)

    @property
    def stddev(self) -> Tensor:
        """The standard deviation."""
        return self._for_each(self.scale * (math.pi / math.sqrt(6)))

    def rsample(self, shape: Shape = ()) -> Tensor:
        noise = draw_gumbel(self._extend_shape(shape), self.loc.dtype, self.loc._device)
        return in_dtype(self.loc + self.scale * noise, self.loc.dtype)

    def entropy(self) -> Tensor:
        return self._for_each(log(self.scale) + (1 + np.euler_gamma))

    def log_prob(self, value: Tensor) -> Tensor:
        shortfall = self._shortfall(value)
        return shortfall - exp(shortfall) - log(self.scale)

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        return exp(-exp(self._shortfall(value)))

    def _shortfall(self, value: Tensor) -> Tensor:
        return (self.loc - as_value(value, self.loc)) / self.scale
