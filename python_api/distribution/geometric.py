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
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import (
    exp,
    expm1,
    floor,
    log,
    log1p,
    maximum,
    sqrt,
)
from dygrad.kernels.ops.random import draw_open_unit
from dygrad.tensor._algorithms.draws import within

__all__ = ["Geometric"]


class Geometric(Distribution):
    """The number of failures before the first success, where each trial succeeds with probability `probs`."""

    probs: Tensor  # type: ignore[assignment]

    def __init__(self, probs: Parameter) -> None:
        (probs,), shape = parameters("Geometric", probs=probs)
        self.probs = within(probs, "Geometric", "probs", 1)
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return (1 - self.probs) / self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    @property
    def stddev(self) -> Tensor:
        """The standard deviation."""
        return sqrt(self.variance)

    def rsample(self, shape: Shape = ()) -> Tensor:
        """Random values. They are whole numbers, so their gradient is zero."""
        unit = draw_open_unit(self._extend_shape(shape), self.probs.dtype, self.probs._device)
        return in_dtype(floor(log(unit) / log1p(-widen(self.probs))), self.probs.dtype)

    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)

    def log_prob(self, value: Tensor | int) -> Tensor:
        k = as_value(value, self.probs)
        return where(k < 0, -math.inf, self._log_failures(k) + log(self.probs))

    def log_pmf(self, k: Tensor | int) -> Tensor:
        """The same as `log_prob`."""
        return self.log_prob(k)

    def pmf(self, k: Tensor | int) -> Tensor:
        """The probability of `k` failures."""
        return exp(self.log_prob(k))

    def cdf(self, k: Tensor | int) -> Tensor:
        """The probability of at most `k` failures."""
        return -expm1(self._log_failures(maximum(floor(as_value(k, self.probs)) + 1, 0)))

    def kl_divergence(self, other: Distribution) -> Tensor:
        return self.log_prob(self.mean) - same_kind(other, Geometric).log_prob(self.mean)

    def _log_failures(self, k: Tensor) -> Tensor:
        return k * log1p(-where(k == 0, 0, self.probs))
