import dygrad
from dygrad._binding.operands import in_dtype
from dygrad.distribution.distribution import Distribution, Parameter, Shape, parameters, split_classes, wide
from dygrad.distribution.exponential_family import ExponentialFamily
from dygrad.distribution.gamma import divergence_at_one_rate
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.math import clip, log, maximum, square
from dygrad.kernels.ops.sampling import draw_gamma, log_gamma_density
from dygrad.kernels.ops.softmax import softmax
from dygrad.kernels.ops.special import digamma, lgamma
from dygrad.tensor._algorithms.draws import within

__all__ = ["Dirichlet"]


class Dirichlet(ExponentialFamily):
    """Shares that add up to 1 along the last axis, with means in proportion to `concentration`."""

    def __init__(self, concentration: Parameter) -> None:
        (a,), shape = parameters("Dirichlet", concentration=concentration)
        self.concentration = within(a, "Dirichlet", "concentration")
        super().__init__(*split_classes(shape, "Dirichlet", "concentration"))

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def variance(self) -> Tensor:
        a = wide(self.concentration)
        total = a.sum(-1, keepdim=True)
        return in_dtype(a * (total - a) / (square(total) * (total + 1)), self.concentration.dtype)

    def rsample(self, shape: Shape = ()) -> Tensor:
        logs = draw_gamma(self.concentration, self._extend_shape(shape), logarithm=True)
        return inside_unit(softmax(logs, -1), self.concentration)

    def entropy(self) -> Tensor:
        a, count = wide(self.concentration), self._event_shape[0]
        total = a.sum(-1)
        parts = (lgamma(a) - (a - 1) * digamma(a)).sum(-1)
        return in_dtype(parts - lgamma(total) + (total - count) * digamma(total), self.concentration.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        a, value = self.concentration, self._as_event(value, self.concentration)
        total = a.sum(-1, keepdim=True)
        # Gamma densities near their peaks, where no large terms cancel. The result does not depend on `size`.
        size = maximum(total.detach(), 1)
        rest = size * (value.sum(-1, keepdim=True) - 1) + (self._event_shape[0] - 1) * log(size)
        return log_gamma_density(a, size * value).sum(-1) + (rest - log_gamma_density(total, size)).squeeze(
            -1
        )

    def kl_divergence(self, other: Distribution) -> Tensor:
        a, b = wide(self.concentration), wide(self._same_events(other, Dirichlet).concentration)
        total = divergence_at_one_rate(a, b).sum(-1) - divergence_at_one_rate(a.sum(-1), b.sum(-1))
        return in_dtype(total, self.concentration.dtype)


def inside_unit(shares: Tensor, like: Tensor) -> Tensor:
    """Rounded to neither 0 nor 1, where a density may be infinite."""
    limits = dygrad.finfo(like.dtype)
    return clip(in_dtype(shares, like.dtype), limits.tiny, 1 - limits.eps / 2)
