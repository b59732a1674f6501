from dygrad._binding.operands import in_dtype
from dygrad.distribution.distribution import (
    Distribution,
    Parameter,
    Shape,
    as_value,
    parameters,
    same_kind,
    wide,
)
from dygrad.distribution.exponential_family import ExponentialFamily
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.math import log
from dygrad.kernels.ops.sampling import draw_gamma, log_gamma_density
from dygrad.kernels.ops.special import digamma, lgamma
from dygrad.tensor._algorithms.draws import above_zero, within

__all__ = ["Gamma"]


class Gamma(ExponentialFamily):
    """The density in proportion to x^(concentration - 1) * exp(-rate * x), for positive x."""

    def __init__(self, concentration: Parameter, rate: Parameter) -> None:
        (a, rate), shape = parameters("Gamma", concentration=concentration, rate=rate)
        self.concentration, self.rate = within(a, "Gamma", "concentration"), within(rate, "Gamma", "rate")
        self.dtype = a.dtype.name
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, shape: Shape = ()) -> Tensor:
        return above_zero(
            draw_gamma(self.concentration, self._extend_shape(shape)) / self.rate, self.rate.dtype
        )

    def entropy(self) -> Tensor:
        a = wide(self.concentration)
        return in_dtype(a + lgamma(a) + (1 - a) * digamma(a), self.rate.dtype) - log(self.rate)

    def log_prob(self, value: Tensor) -> Tensor:
        return log_gamma_density(self.concentration, self.rate * as_value(value, self.rate)) + log(self.rate)

    def kl_divergence(self, other: Distribution) -> Tensor:
        other = same_kind(other, Gamma)
        a, b, ratio = wide(self.concentration), wide(other.concentration), wide(other.rate) / self.rate
        return in_dtype(divergence_at_one_rate(a, b) + a * (ratio - 1) - b * log(ratio), self.rate.dtype)


def divergence_at_one_rate(a: Tensor, b: Tensor) -> Tensor:
    return lgamma(b) - lgamma(a) + (a - b) * digamma(a)
