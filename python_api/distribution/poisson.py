import math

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
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.checks import greatest
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import (
    ceil,
    exp,
    floor,
    log,
    maximum,
    minimum,
    sqrt,
)
from dygrad.kernels.ops.sampling import draw_poisson, log_gamma_density
from dygrad.tensor._algorithms.draws import within

__all__ = ["Poisson"]

_POINTS = 128


def likely_counts(mean: Tensor, variance: Tensor, most: Tensor | float = math.inf) -> tuple[Tensor, Tensor]:
    """Counts along a new first axis that cover a Poisson or binomial distribution, and their spacing.

    A wide distribution is smooth, so a sum over every n-th count, times n, is exact to rounding.
    """
    mean, reach = mean.detach(), 9 * sqrt(variance.detach()) + 9
    first = maximum(floor(mean - reach), 0)
    width = minimum(mean + reach, most) - first + 1
    points = _POINTS
    if current_tracer() is None and width.size:  # Fewer points give the same sum, sooner.
        points = greatest(where(width < _POINTS, ceil(width), _POINTS))
    steps = dygrad.arange(points, dtype=mean.dtype, device=mean.place).reshape([-1] + [1] * mean.ndim)
    spacing = ceil(width / _POINTS)
    return first + steps * spacing, spacing


def expected(logs: Tensor, values: Tensor, spacing: Tensor) -> Tensor:
    """The mean of values at `likely_counts`, whose probabilities have the logarithms `logs`."""
    return (exp(logs) * where(logs == -math.inf, 0, values)).sum(0) * spacing


def count_divergence(mean: Tensor, other: Tensor) -> Tensor:
    """The divergence between Poisson distributions of two means."""
    is_zero = mean == 0
    return mean * log(where(is_zero, 1, mean) / where(is_zero, 1, other)) + (other - mean)


class Poisson(Distribution):
    """The number of independent events, of which `rate` are expected. A plain number makes a batch of one."""

    def __init__(self, rate: Parameter) -> None:
        (rate,), shape = parameters("Poisson", rate=[rate] if isinstance(rate, (int, float)) else rate)
        self.rate, self.dtype = within(rate, "Poisson", "rate"), rate.dtype.name
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return self.rate

    variance = mean

    def sample(self, shape: Shape = ()) -> Tensor:
        return in_dtype(draw_poisson(self.rate, self._extend_shape(shape)), self.rate.dtype)

    def entropy(self) -> Tensor:
        rate = wide(self.rate)
        counts, spacing = likely_counts(rate, rate)
        logs = log_gamma_density(counts + 1, rate)
        return in_dtype(expected(logs, -logs, spacing), self.rate.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return log_gamma_density(as_value(value, self.rate) + 1, self.rate)

    def kl_divergence(self, other: Distribution) -> Tensor:
        other = same_kind(other, Poisson)
        return in_dtype(count_divergence(wide(self.rate), wide(other.rate)), self.rate.dtype)
