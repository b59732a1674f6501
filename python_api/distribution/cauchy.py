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
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.math import (
    atan2,
    hypot,
    log,
    log1p,
    square,
    tan,
)
from dygrad.kernels.ops.random import draw_open_unit

__all__ = ["Cauchy"]


class Cauchy(Distribution):
    """The density in proportion to 1 / (1 + ((x - loc) / scale)^2). It has no moments."""

    def __init__(self, loc: Parameter, scale: Parameter, name: str | None = None) -> None:
        given, shape = parameters("Cauchy", loc=loc, scale=scale)
        super().__init__(shape)
        self.loc, self.scale = map(self._for_each, given)
        self.name, self.dtype = name or "Cauchy", self.loc.dtype

    @property
    def mean(self) -> Tensor:
        """Raises, since this distribution has no moments."""
        raise InvalidArgumentError("Cauchy has no mean, variance or stddev: its tails are too heavy.")

    variance = stddev = mean

    def sample(self, shape: Shape = (), name: str | None = None) -> Tensor:
        return super().sample(shape)

    def rsample(self, shape: Shape = (), name: str | None = None) -> Tensor:
        unit = draw_open_unit(self._extend_shape(shape), self.dtype, self.loc._device)
        return in_dtype(self.loc + self.scale * tan(math.pi * (unit - 0.5)), self.dtype)

    def entropy(self) -> Tensor:
        return log(self.scale * (4 * math.pi))

    def log_prob(self, value: Tensor) -> Tensor:
        return log(self.scale / math.pi) - 2 * log(hypot(as_value(value, self.loc) - self.loc, self.scale))

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        return atan2(self.scale, self.loc - as_value(value, self.loc)) / math.pi

    def kl_divergence(self, other: Distribution) -> Tensor:
        other = same_kind(other, Cauchy)
        distance = square(self.loc - other.loc) + square(self.scale - other.scale)
        return log1p(distance / (4 * self.scale * other.scale))
