import math
from collections.abc import Callable

import dygrad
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
from dygrad.distribution.poisson import count_divergence, expected, likely_counts
from dygrad.kernels.core.layout import broadcast_shapes
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.checks import any_of
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import (
    maximum,
)
from dygrad.kernels.ops.sampling import draw_binomial, log_gamma_density
from dygrad.tensor._algorithms.draws import trials, within

__all__ = ["Binomial"]


def log_mass(k: Tensor, n: Tensor, p: Tensor) -> Tensor:
    """Two Poisson counts are binomial, given their sum. In this form no large terms cancel."""
    both = log_gamma_density(k + 1, n * p) + log_gamma_density(n - k + 1, n * (1 - p))
    return both - log_gamma_density(n + 1, n)


def binomial_mean(function: Callable[[Tensor, Tensor], Tensor], n: Tensor, p: Tensor) -> Tensor:
    """The mean of `function(k, log_mass(k))` over the binomial counts k."""
    counts, spacing = likely_counts(n * p, n * p * (1 - p), n)
    logs = log_mass(counts, n, p)
    return expected(logs, function(counts, logs), spacing)


class Binomial(Distribution):
    """The number of successes in `total_count` trials, each of probability `probs`."""

    probs: Tensor  # type: ignore[assignment]

    def __init__(self, total_count: Parameter, probs: Parameter) -> None:
        (probs,), shape = parameters("Binomial", probs=probs)
        if not isinstance(total_count, Tensor):
            total_count = as_value(total_count, wide(probs.detach()))
        super().__init__(broadcast_shapes("Binomial", total_count._shape, shape))
        self._trials = self._for_each(trials(total_count, "Binomial", "total_count"))
        self.total_count, self.dtype = in_dtype(self._trials, probs.dtype), probs.dtype
        self.probs = self._for_each(within(probs, "Binomial", "probs", 1))

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: Shape = ()) -> Tensor:
        return in_dtype(draw_binomial(self._trials, self.probs, self._extend_shape(shape)), self.dtype)

    def entropy(self) -> Tensor:
        return in_dtype(binomial_mean(lambda _, logs: -logs, self._trials, wide(self.probs)), self.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return log_mass(as_value(value, self.probs), self.total_count, self.probs)

    def kl_divergence(self, other: Distribution) -> Tensor:
        other = same_kind(other, Binomial)
        n, p, m, q = dygrad.broadcast_tensors(
            [self._trials, wide(self.probs), other._trials, wide(other.probs)]
        )
        total = count_divergence(n * p, n * q) + count_divergence(n * (1 - p), n * (1 - q))
        if any_of(n != m):
            unequal = binomial_mean(lambda k, logs: logs - log_mass(k, maximum(m, n * (p > 0)), q), n, p)
            total = where(n == m, total, where((n > m) & (p > 0), math.inf, unequal))
        return in_dtype(total, self.dtype)
