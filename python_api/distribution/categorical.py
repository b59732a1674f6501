import math

import dygrad
from dygrad._binding.operands import in_dtype
from dygrad.distribution.distribution import (
    Distribution,
    Parameter,
    Shape,
    parameters,
    same_kind,
    split_classes,
)
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.layout import broadcast_shapes, parse_shape
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.index import require_index
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import exp
from dygrad.kernels.ops.softmax import log_softmax, softmax

__all__ = ["Categorical"]


class Categorical(Distribution):
    """A choice among the entries on the last axis, with probabilities `softmax(logits)`."""

    def __init__(self, logits: Parameter, name: str | None = None) -> None:
        (self.logits,), shape = parameters("Categorical", logits=logits)
        self.name, self.dtype = name or "Categorical", self.logits.dtype.name
        super().__init__(split_classes(shape, "Categorical", "logits")[0])

    def sample(self, shape: Shape = ()) -> Tensor:
        """int64 classes."""
        whole, count = self._extend_shape(shape), math.prod(parse_shape(shape, "sample"))
        if 0 in whole:
            return dygrad.zeros(whole, "int64", device=self.logits.place)
        weights = softmax(widen(self.logits.detach()), -1).reshape([-1, self.logits._shape[-1]])
        return dygrad.multinomial(weights, count, True).T.reshape(whole).contiguous()

    def entropy(self) -> Tensor:
        logs = log_softmax(self.logits, -1)
        return -dygrad.sum(exp(logs) * where(logs == -math.inf, 0, logs), -1)

    def kl_divergence(self, other: Distribution) -> Tensor:
        """KL(self || other), with a last axis of size 1."""
        logs, other_logs = log_softmax(self.logits, -1), log_softmax(same_kind(other, Categorical).logits, -1)
        return dygrad.sum(exp(logs) * where(logs == -math.inf, 0, logs - other_logs), -1, keepdim=True)

    def log_prob(self, value: Tensor) -> Tensor:
        """One result for each class in `value`, which broadcasts against the batch, as samples do.

        A column, with the batch's shape and a last axis of size 1, gives a column.
        """
        value, batch = require_index(value, "Categorical", "value"), self._batch_shape
        value = checked(value, value < 0, "Categorical: value must hold classes, but one is negative.")
        logs = log_softmax(self.logits, -1)
        if value._shape == (*batch, 1):
            return dygrad.take_along_axis(logs, value, -1)
        broadcast_shapes("Categorical", value._shape, batch)
        rows = dygrad.meshgrid([dygrad.arange(size, device=logs.place) for size in batch]) if batch else []
        return logs[(*rows, in_dtype(value, int64))]
