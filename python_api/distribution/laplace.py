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
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import (
    exp,
    log,
    square,
)
from dygrad.kernels.ops.random import draw_open_unit

__all__ = ["Laplace"]


class Laplace(Distribution):
    """The density in proportion to exp(-|x - loc| / scale)."""

    def __init__(self, loc: Parameter, scale: Parameter) -> None:
        given, shape = parameters("Laplace", loc=loc, scale=scale)
        super().__init__(shape)
        self.loc, self.scale = map(self._for_each, given)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * square(self.scale)

    @property
    def stddev(self) -> Tensor:
        """The standard deviation."""
        return math.sqrt(2) * self.scale

    def rsample(self, shape: Shape = ()) -> Tensor:
        unit = draw_open_unit(self._extend_shape(shape), self.loc.dtype, self.loc._device)
        return in_dtype(self._quantile(unit), self.loc.dtype)

    def entropy(self) -> Tensor:
        return 1 + log(2 * self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        return -log(2 * self.scale) - abs(as_value(value, self.loc) - self.loc) / self.scale

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        z = (as_value(value, self.loc) - self.loc) / self.scale
        tail = exp(where(z < 0, z, -z)) / 2
        return where(z < 0, tail, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        return self._quantile(as_value(value, self.loc))

    def kl_divergence(self, other: Distribution) -> Tensor:
        other = same_kind(other, Laplace)
        distance, ratio = abs(self.loc - other.loc), self.scale / other.scale
        return ratio * exp(-distance / self.scale) - 1 + distance / other.scale - log(ratio)

    def _quantile(self, unit: Tensor) -> Tensor:
        is_low = unit < 0.5
        depth = log(2 * where(is_low, unit, 1 - unit))
        return self.loc + self.scale * where(is_low, depth, -depth)
