"""Metrics that accumulate over batches, and top-k accuracy as a function."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import dygrad
from dygrad._binding.api import api
from dygrad._binding.numbers import choice, integer
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.memory import require_room
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.core.values import as_array

__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]

Values = Tensor | NDArray[Any] | Sequence[Any] | float


@api
class Metric(ABC):
    """The base class of metrics. `update` it with what `compute` gives for each batch, then `accumulate`."""

    @abstractmethod
    def reset(self) -> None:
        """Forget all batches so far."""

    @abstractmethod
    def update(self, *args: Any, **kwargs: Any) -> Any:
        """Add one batch."""

    @abstractmethod
    def accumulate(self) -> Any:
        """The metric over all batches since the last `reset`."""

    @abstractmethod
    def name(self) -> Any:
        """The metric's name in logs, or a list of names."""

    def compute(self, *args: Any, **kwargs: Any) -> Any:
        """Turn outputs and labels into the arguments of `update`. By default they pass through."""
        return args


def _hits(op: str, scores: Tensor, label: Tensor, k: int) -> Tensor:
    """[..., k]: 1 where the class of that rank is the label's. A row that holds NaN has no such class."""
    scores, label = require_tensor(scores, op, "the prediction").detach(), require_tensor(label, op, "label")
    if not scores.ndim or k > scores.shape[-1]:
        raise InvalidArgumentError(
            f"{op}: the top {k} classes are asked for, but the prediction is {scores.shape}."
        )
    if scores.shape[-1] == 1 or (scores.ndim == 1 and label.shape == scores.shape):
        raise InvalidArgumentError(
            f"{op}: the prediction must have a score for each class on its last axis, but it is "
            f"{scores.shape}: one for each sample. For probabilities p of shape [N, 1], pass "
            "concat([1 - p, p], axis=1)."
        )
    rows, counts = scores.shape[:-1], ~scores.isnan().any(-1, keepdim=True)
    if label.shape == rows:
        label = label.unsqueeze(-1)
    elif label.shape == scores.shape:
        counts = counts & (label > 0).any(-1, keepdim=True)  # a row of zeros names no class
        label = label.argmax(-1, keepdim=True)
    elif label.shape != [*rows, 1]:
        raise InvalidArgumentError(
            f"{op}: label must have shape {rows} or {[*rows, 1]}, or be one-hot, but has {label.shape}."
        )
    return ((scores.topk(k)[1] == label) & counts).astype("float32")


@api
def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The share of samples whose label is among the `k` highest scores. A row with NaN is a miss.

    Args:
        input: Scores of shape `[N, classes]`.
        label: Class numbers of shape `[N]` or `[N, 1]`, or one-hot rows.
        k: How many of the highest scores count.
        correct: A tensor to receive the number of hits.
        total: A tensor to receive the number of samples.
        name: Unused.

    Returns:
        A 0-d float32 tensor.

    Examples:
        >>> scores = dygrad.to_tensor([[0.1, 0.9], [0.8, 0.2]])
        >>> dygrad.metric.accuracy(scores, dygrad.to_tensor([1, 1])).item()
        0.5
    """
    hits = _hits("accuracy", input, label, integer(k, "accuracy", "k", 1)).astype("int64").sum(-1)
    for arg, target, count in (("correct", correct, hits.sum()), ("total", total, hits.size)):
        if target is not None:
            require_tensor(target, "accuracy", arg).copy_(dygrad.zeros_like(target) + count)
    return (hits.sum() / max(hits.size, 1)).astype("float32")


class Accuracy(Metric):
    """Top-k accuracy for each k of `topk`."""

    def __init__(self, topk: Sequence[int] = (1,), name: str | None = None) -> None:
        self.topk = tuple(integer(k, "Accuracy", "topk", 1) for k in topk)
        if not self.topk:
            raise InvalidArgumentError("Accuracy: topk must not be empty.")
        self.maxk = max(self.topk)
        name = name or "acc"
        self._name = [name] if self.maxk == 1 else [f"{name}_top{k}" for k in self.topk]
        self.reset()

    def reset(self) -> None:
        self.total = [0.0] * len(self.topk)
        self.count = [0] * len(self.topk)

    def compute(self, pred: Tensor, label: Tensor, *args: object) -> Tensor:
        """For each sample and each of the top ranks, 1 if the class at that rank is the label, else 0."""
        return _hits("Accuracy.compute", pred, label, self.maxk)

    def update(self, correct: Values, *args: object) -> Any:
        """Add the result of `compute`, and return this batch's accuracy."""
        hits = as_array(correct, "Accuracy.update", "correct", np.float64)
        if hits.shape[-1:] != (self.maxk,):
            raise InvalidArgumentError(
                f"Accuracy.update: correct must be [..., {self.maxk}], but is {list(hits.shape)}."
            )
        if not ((hits == 0) | (hits == 1)).all():
            raise InvalidArgumentError(
                "Accuracy.update: correct must hold only 0 and 1. Pass the result of compute(pred, label)."
            )
        rows = hits.size // self.maxk
        found = [hits[..., :k].sum() for k in self.topk]
        self.total = [before + new for before, new in zip(self.total, found)]
        self.count = [before + rows for before in self.count]
        return _shares(found, [rows] * len(found))

    def accumulate(self) -> Any:
        return _shares(self.total, self.count)

    def name(self) -> list[str]:
        return self._name


def _shares(parts: list[float], wholes: list[int]) -> Any:
    shares = [np.float64(part) / max(whole, 1) for part, whole in zip(parts, wholes)]
    return shares[0] if len(shares) == 1 else shares


def _binary(op: str, preds: Values, labels: Values) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The probabilities, and which samples are positive."""
    probabilities = as_array(preds, op, "preds", np.float64).reshape(-1)
    classes = as_array(labels, op, "labels", np.float64).reshape(-1)
    if len(probabilities) != len(classes):
        raise InvalidArgumentError(
            f"{op}: preds has {len(probabilities)} samples, but labels has {len(classes)}."
        )
    if not ((probabilities >= 0) & (probabilities <= 1)).all():
        raise InvalidArgumentError(
            f"{op}: preds must lie in [0, 1], but range from {probabilities.min()} to {probabilities.max()}."
        )
    if not ((classes == 0) | (classes == 1)).all():
        raise InvalidArgumentError(
            f"{op}: labels must be 0 or 1, but hold {np.unique(classes)[:5].tolist()}."
        )
    return probabilities, classes == 1


class _Named(Metric):
    def __init__(self, name: str) -> None:
        self._name = name
        self.reset()

    def name(self) -> str:
        return self._name


class Precision(_Named):
    """The share of predicted positives, those of probability 0.5 or more, that are right."""

    def __init__(self, name: str = "precision") -> None:
        super().__init__(name)

    def reset(self) -> None:
        self.tp = self.fp = 0

    def update(self, preds: Values, labels: Values) -> None:
        probabilities, positive = _binary("Precision.update", preds, labels)
        self.tp += int((probabilities[positive] >= 0.5).sum())
        self.fp += int((probabilities[~positive] >= 0.5).sum())

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)


class Recall(_Named):
    """The share of positives that get a probability above 0.5."""

    def __init__(self, name: str = "recall") -> None:
        super().__init__(name)

    def reset(self) -> None:
        self.tp = self.fn = 0

    def update(self, preds: Values, labels: Values) -> None:
        probabilities, positive = _binary("Recall.update", preds, labels)
        self.tp += int((probabilities[positive] > 0.5).sum())
        self.fn += int((probabilities[positive] <= 0.5).sum())

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)


class Auc(_Named):
    """The area under the ROC curve, from a histogram of probabilities. It is 0 without both classes."""

    def __init__(self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc") -> None:
        self._curve = choice(curve, "Auc", "curve", "ROC")
        self._num_thresholds = integer(num_thresholds, "Auc", "num_thresholds", 1)
        require_room(self._num_thresholds, 16, "Auc", "num_thresholds")
        super().__init__(name)

    def reset(self) -> None:
        self._stat_pos = np.zeros(self._num_thresholds + 1)
        self._stat_neg = np.zeros(self._num_thresholds + 1)

    def update(self, preds: Values, labels: Values) -> None:
        """Add a batch. `preds` is [samples, 2]: the probabilities of class 0 and class 1."""
        preds = as_array(preds, "Auc.update", "preds")
        if preds.ndim != 2 or preds.shape[1] != 2:
            raise InvalidArgumentError(f"Auc.update: preds must be [samples, 2], but is {list(preds.shape)}.")
        probabilities, positive = _binary("Auc.update", preds[:, 1], labels)
        # A float32 product can round up into the next bin, and does so in Paddle.
        bins = (
            probabilities.astype(np.promote_types(preds.dtype, np.float32)) * self._num_thresholds
        ).astype(np.int64)
        np.add.at(self._stat_pos, bins[positive], 1)
        np.add.at(self._stat_neg, bins[~positive], 1)

    def accumulate(self) -> float:
        negatives_below = np.cumsum(self._stat_neg) - self._stat_neg / 2
        return float(self._stat_pos @ negatives_below / max(self._stat_pos.sum() * self._stat_neg.sum(), 1))
