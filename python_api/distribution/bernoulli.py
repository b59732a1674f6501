import dygrad
from dygrad._binding.numbers import positive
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
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import clip, log, log1p
from dygrad.kernels.ops.random import draw_open_unit

__all__ = ["Bernoulli"]


def _log_odds(p: Tensor) -> Tensor:
    return log(p) - log1p(-p)


class Bernoulli(Distribution):
    """1 with probability `probs`, and else 0.

    As in Paddle, the attribute `probs`, and so every logarithm, is kept one epsilon from 0 and 1.
    """

    probs: Tensor  # type: ignore[assignment]

    def __init__(self, probs: Parameter, name: str | None = None) -> None:
        (given,), shape = parameters("Bernoulli", probs=probs)
        message = "Bernoulli: probs must lie in [0, 1]. For logits, pass their sigmoid."
        self._exact = checked(given, (given < 0) | (given > 1), message)
        epsilon = dygrad.finfo(given.dtype).eps
        self.probs = clip(self._exact, epsilon, 1 - epsilon)
        self.logits = _log_odds(self.probs)
        self.name, self.dtype = name or "Bernoulli", given.dtype.name
        super().__init__(shape)

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update({"_exact": state["probs"]} | state)  # 0.2.0 kept only the clipped values

    @property
    def mean(self) -> Tensor:
        return self._exact

    @property
    def variance(self) -> Tensor:
        return self._exact * (1 - self._exact)

    def sample(self, shape: Shape = ()) -> Tensor:
        return cast(self._noise(shape) < self._exact, self.probs.dtype)

    def rsample(self, shape: Shape = (), temperature: float = 1.0) -> Tensor:
        """The logits of a relaxed sample: their sigmoid nears 0 or 1 as `temperature` falls."""
        noise = in_dtype(_log_odds(self._noise(shape)), self.probs.dtype)
        return (self.logits + noise) / positive(temperature, "rsample", "temperature")

    def entropy(self) -> Tensor:
        return -self.log_prob(self.probs)

    def log_prob(self, value: Tensor) -> Tensor:
        value = as_value(value, self.probs)
        return value * log(self.probs) + (1 - value) * log1p(-self.probs)

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        value = as_value(value, self.probs)
        return where(value < 0, 0, where(value < 1, 1 - self._exact, 1))

    def kl_divergence(self, other: Distribution) -> Tensor:
        return self.log_prob(self.probs) - same_kind(other, Bernoulli).log_prob(self.probs)

    def _noise(self, shape: Shape) -> Tensor:
        return draw_open_unit(self._extend_shape(shape), self.probs.dtype, self.probs._device)
