import dygrad
from dygrad._binding.numbers import integer
from dygrad._binding.operands import in_dtype
from dygrad.distribution.binomial import binomial_mean
from dygrad.distribution.distribution import (
    Distribution,
    Parameter,
    Shape,
    as_value,
    parameters,
    split_classes,
    wide,
)
from dygrad.kernels.core.dtype import float64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.sampling import draw_binomial, log_gamma_density
from dygrad.tensor._algorithms.draws import within

__all__ = ["Multinomial"]


class Multinomial(Distribution):
    """How often each class is drawn in `total_count` trials, by the weights on the last axis of `probs`."""

    probs: Tensor  # type: ignore[assignment]

    def __init__(self, total_count: int, probs: Parameter) -> None:
        (weights,), shape = parameters("Multinomial", probs=probs)
        super().__init__(*split_classes(shape, "Multinomial", "probs"))
        self.total_count = integer(total_count, "Multinomial", "total_count", 1)
        total = within(weights, "Multinomial", "probs").sum(-1, keepdim=True)
        self.probs = weights / checked(
            total, total == 0, "Multinomial: each row of probs needs a positive weight."
        )

    @property
    def mean(self) -> Tensor:
        return self.probs * self.total_count

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: Shape = ()) -> Tensor:
        """Random counts for each class, which add up to `total_count`."""
        *rows, _ = self._extend_shape(shape)
        weights, halves = wide(self.probs.detach()), []
        while weights._shape[-1] > 1:
            size = weights._shape[-1]
            padded = dygrad.concat([weights, dygrad.zeros_like(weights[..., : size % 2])], -1)
            first, second = padded.chunk(2, -1)
            weights = first + second
            halves.append((where(weights == 0, 1, first / weights), size))
        counts = dygrad.full([*rows, 1], self.total_count, float64, device=weights.place)
        for share, size in reversed(halves):
            first = draw_binomial(counts, share, counts._shape)
            counts = dygrad.concat([first, counts - first], -1)[..., :size]
        return in_dtype(counts, self.probs.dtype).contiguous()

    def entropy(self) -> Tensor:
        p = wide(self.probs)
        p, n = p / p.sum(-1, keepdim=True), as_value(self.total_count, p)
        parts = binomial_mean(lambda k, _: log_gamma_density(k + 1, n * p), n, p)
        return in_dtype(log_gamma_density(n + 1, n) - parts.sum(-1), self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        """As in Paddle, the number of trials is the sum of `value`."""
        value = self._as_event(value, self.probs)
        n = value.sum(-1, keepdim=True)
        return log_gamma_density(value + 1, n * self.probs).sum(-1) - log_gamma_density(n + 1, n).squeeze(-1)
