"""The schedule that follows a metric."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from dygrad._binding.numbers import choice, integer, real
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.values import as_array
from dygrad.optimizer.lr._base import LRScheduler


class ReduceOnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once the metric has not improved for more than `patience` epochs.

    An improvement must exceed `threshold`, a share of the best value ("rel") or an amount ("abs"). After a
    reduction, `cooldown` epochs are not counted. A reduction by less than `epsilon` is skipped.
    """

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        op = self._op
        self.base_lr = self.last_lr = real(learning_rate, op, "learning_rate", 0.0)
        self.mode = choice(str(mode).lower(), op, "mode", "min", "max")
        self.factor = real(factor, op, "factor", 0.0)
        if self.factor >= 1:
            raise InvalidArgumentError(f"{op}: factor must be less than 1, but is {factor}.")
        self.patience = integer(patience, op, "patience", 0)
        self.threshold = real(threshold, op, "threshold")
        self.threshold_mode = choice(str(threshold_mode).lower(), op, "threshold_mode", "rel", "abs")
        self.cooldown = integer(cooldown, op, "cooldown", 0)
        self.min_lr = real(min_lr, op, "min_lr")
        self.epsilon = real(epsilon, op, "epsilon")
        self.verbose = verbose
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self.best: float | None = None

    def state_keys(self) -> None:
        self.keys = ["cooldown_counter", "best", "num_bad_epochs", "last_epoch", "last_lr"]

    def get_lr(self) -> float:
        return self.last_lr

    def _improves(self, metric: float) -> bool:
        if self.best is None:
            return not math.isnan(metric)
        best = float(self.best)
        relative = self.threshold_mode == "rel" and math.isfinite(best)
        margin = self.threshold * abs(best) if relative else self.threshold
        return metric < best - margin if self.mode == "min" else metric > best + margin

    def step(self, metrics: ArrayLike | Tensor, epoch: float | None = None) -> None:  # type: ignore[override]
        """Take this epoch's metric: a number, or a tensor or array of one element."""
        if isinstance(metrics, (list, tuple)):
            metrics = as_array(metrics, "ReduceOnPlateau.step", "metrics")
        values = np.asarray(metrics.numpy() if isinstance(metrics, Tensor) else metrics)
        if values.size != 1 or values.dtype.kind in "OUSc":
            raise InvalidTypeError(f"{self._op}.step: metrics must be one number, but is {metrics!r}.")
        metric = float(values.item())
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
            return
        if self._improves(metric):
            self.best, self.num_bad_epochs = metric, 0
            return
        self.num_bad_epochs += 1
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            reduced = max(self.last_lr * self.factor, self.min_lr)
            if self.last_lr - reduced > self.epsilon:
                self.last_lr = reduced
                self._report()
