import math
from collections.abc import Sequence

import dygrad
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
    clip,
    exp,
    expm1,
    log,
    log1p,
    sinh,
    square,
)
from dygrad.kernels.ops.random import draw_open_unit
from dygrad.tensor._algorithms.draws import within

__all__ = ["ContinuousBernoulli"]

# log(sinh(t / 2) / (t / 2)), in powers of t^2 from the first on.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_SERIES = [b / (2 * k * math.factorial(2 * k)) for k, b in enumerate(_BERNOULLI, 1)]


def _cumulant(t: Tensor, order: int) -> Tensor:
    """log((e^t - 1) / t), which normalises exp(t * x) on [0, 1], or its first or second derivative."""
    is_near = abs(t) < 1
    near, far = where(is_near, t, 0), where(is_near, 1, t)
    series = near * 0
    for k, coefficient in reversed(list(enumerate(_SERIES, 1))):
        series = series * square(near) + coefficient * math.perm(2 * k, order)
    if order == 0:
        return where(is_near, (0.5 + series * near) * near, log(expm1(far) / far))
    if order == 1:
        return where(is_near, 0.5 + series * near, -1 / expm1(-far) - 1 / far)
    return where(is_near, series, 1 / square(far) - 0.25 / square(sinh(far / 2)))


class ContinuousBernoulli(Distribution):
    """The density in proportion to probs^x * (1 - probs)^(1 - x), between 0 and 1.

    As in Paddle, `probs` is kept one epsilon from 0 and 1, and a plain number makes a batch of one. Results
    are accurate around `probs` of a half, whatever `lims` says.
    """

    probs: Tensor  # type: ignore[assignment]

    def __init__(self, probs: Parameter, lims: Sequence[float] = (0.499, 0.501)) -> None:
        op = "ContinuousBernoulli"
        (probs,), shape = parameters(op, probs=[probs] if isinstance(probs, (int, float)) else probs)
        epsilon = dygrad.finfo(probs.dtype).eps
        self.probs = clip(within(probs, op, "probs", 1), epsilon, 1 - epsilon)
        self.lims, self.dtype = as_value(lims, probs), probs.dtype
        self._logits = log(self.probs / (1 - self.probs))
        super().__init__(shape)

    @property
    def mean(self) -> Tensor:
        return _cumulant(self._logits, 1)

    @property
    def variance(self) -> Tensor:
        return _cumulant(self._logits, 2)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.icdf(draw_open_unit(self._extend_shape(shape), self.dtype, self.probs._device))

    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)

    def log_prob(self, value: Tensor) -> Tensor:
        """As in Paddle, a value outside [0, 1] goes through the same formula."""
        return self._logits * as_value(value, self.probs) - _cumulant(self._logits, 0)

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of at most `value`."""
        value = clip(as_value(value, self.probs), 0, 1)
        return value * exp(_cumulant(self._logits * value, 0) - _cumulant(self._logits, 0))

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        u, t = as_value(value, self.probs), self._logits
        is_near = abs(t) < dygrad.finfo(self.dtype).eps ** 0.25
        far, spread = where(is_near, 1, t), u * (1 - u)
        near = u + spread * t * (0.5 + t * ((1 - 2 * u) / 6 + t * (1 - 6 * spread) / 24))
        return where(is_near, near, log1p(u * expm1(far)) / far)

    def kl_divergence(self, other: Distribution) -> Tensor:
        mean = self.mean
        return self.log_prob(mean) - same_kind(other, ContinuousBernoulli).log_prob(mean)
