import math

import dygrad
from dygrad.distribution.distribution import Distribution, Parameter, Shape, parameters, same_kind
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.index import require_index, take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import exp, log
from dygrad.kernels.ops.softmax import log_softmax, softmax

__all__ = ["Categorical"]


class Categorical(Distribution):
    """A choice among the entries on the last axis of `logits`.

    As in Paddle, `sample`, `entropy` and `kl_divergence` use softmax(logits), but `probs` and `log_prob` read
    the same numbers as weights, and use logits / sum(logits).
    """

    def __init__(self, logits: Parameter, name: str | None = None) -> None:
        (self.logits,), shape = parameters("Categorical", logits=logits)
        if not shape or shape[-1] == 0:
            raise InvalidArgumentError(
                f"Categorical: logits needs an axis of classes, but it is {list(shape)}."
            )
        self.name, self.dtype = name or "Categorical", self.logits.dtype.name
        super().__init__(shape[:-1])

    def sample(self, shape: Shape = ()) -> Tensor:
        """int64 classes."""
        whole, count = self._extend_shape(shape), math.prod(parse_shape(shape, "sample"))
        if 0 in whole:
            return dygrad.zeros(whole, "int64", device=self.logits.place)
        weights = softmax(self.logits.detach(), -1).reshape([-1, self.logits._shape[-1]])
        return dygrad.multinomial(weights, count, True).T.reshape(whole).contiguous()

    def entropy(self) -> Tensor:
        logs = log_softmax(self.logits, -1)
        return -dygrad.sum(exp(logs) * where(logs == -math.inf, 0, logs), -1)

    def kl_divergence(self, other: Distribution) -> Tensor:
        """KL(self || other), with a last axis of size 1."""
        logs, other_logs = log_softmax(self.logits, -1), log_softmax(same_kind(other, Categorical).logits, -1)
        return dygrad.sum(exp(logs) * where(logs == -math.inf, 0, logs - other_logs), -1, keepdim=True)

    def prob(self, value: Tensor) -> Tensor:
        """The share of each class in `value`, whose last axis lists classes for one distribution.

        A vector lists the same classes for the whole batch.
        """
        shares = self.logits / dygrad.sum(self.logits, -1, keepdim=True)
        if require_index(value, "Categorical", "value").ndim <= 1 or shares.ndim == 1:
            return take(shares, value, shares.ndim - 1)
        return dygrad.take_along_axis(shares, value, -1)

    def log_prob(self, value: Tensor) -> Tensor:
        return log(self.prob(value))
