"""What `Model.fit`, `evaluate` and `predict` call as they go."""

from __future__ import annotations

import math
import os
import time
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from dygrad._binding.api import api
from dygrad._binding.numbers import choice, integer, real
from dygrad._mpi.job import placement
from dygrad._paths import as_path
from dygrad.hapi.progressbar import ProgressBar
from dygrad.kernels.core.errors import InvalidArgumentError

if TYPE_CHECKING:
    from dygrad.hapi.model import Model

__all__ = [
    "Callback",
    "EarlyStopping",
    "LRScheduler",
    "ModelCheckpoint",
    "ProgBarLogger",
    "ReduceLROnPlateau",
]

Logs = dict[str, Any] | None


def _say(text: str) -> None:
    if placement().rank == 0:
        print(text)


@api
class Callback:
    """The base class of the callbacks of `Model`. A subclass overrides the events that it needs.

    `model` and `params` are set before the first event. After a batch, `logs` holds its "loss" as a list,
    each metric so far, "step" and "batch_size".
    """

    model: Model
    params: dict[str, Any]

    def __init__(self) -> None:
        self.model, self.params = None, {}  # type: ignore[assignment]

    def set_params(self, params: dict[str, Any]) -> None:
        """Keep the run's settings as `params`."""
        self.params = params

    def set_model(self, model: Model) -> None:
        """Keep the `Model` as `model`."""
        self.model = model

    def on_train_begin(self, logs: Logs = None) -> None:
        """Called when `fit` starts."""

    def on_train_end(self, logs: Logs = None) -> None:
        """Called when `fit` ends."""

    def on_eval_begin(self, logs: Logs = None) -> None:
        """Called when an evaluation starts."""

    def on_eval_end(self, logs: Logs = None) -> None:
        """Called when an evaluation ends."""

    def on_predict_begin(self, logs: Logs = None) -> None:
        """Called when `predict` starts."""

    def on_predict_end(self, logs: Logs = None) -> None:
        """Called when `predict` ends."""

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        """Called before each training epoch."""

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        """Called after each training epoch."""

    def on_train_batch_begin(self, step: int, logs: Logs = None) -> None:
        """Called before each training batch."""

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        """Called after each training batch."""

    def on_eval_batch_begin(self, step: int, logs: Logs = None) -> None:
        """Called before each evaluation batch."""

    def on_eval_batch_end(self, step: int, logs: Logs = None) -> None:
        """Called after each evaluation batch."""

    def on_predict_batch_begin(self, step: int, logs: Logs = None) -> None:
        """Called before each batch of `predict`."""

    def on_predict_batch_end(self, step: int, logs: Logs = None) -> None:
        """Called after each batch of `predict`."""


class ProgBarLogger(Callback):
    """Prints every `log_freq` steps. `verbose` is 1 for a bar, 2 for lines, and 3 for lines with timings."""

    def __init__(self, log_freq: int = 1, verbose: int = 2) -> None:
        super().__init__()
        self.log_freq, self.verbose = integer(log_freq, "ProgBarLogger", "log_freq", 1), verbose
        self._begin("", None)

    def _begin(self, title: str, plan: Logs) -> None:
        plan = plan or {}
        self._shows = title and self.verbose and placement().rank == 0
        self._steps, self._metrics = plan.get("steps"), plan.get("metrics", [])
        self._bar = ProgressBar(self._steps, verbose=self.verbose)
        self._done = self._samples = 0
        self._reading = self._computing = 0.0
        self._mark = time.perf_counter()
        if self._shows:
            print(title)

    def _lap(self) -> float:
        earlier, self._mark = self._mark, time.perf_counter()
        return self._mark - earlier

    def _show(self, logs: Logs) -> None:
        values = [(key, logs[key]) for key in self._metrics if logs and key in logs]
        if self.verbose == 3 and self._done:
            values += [
                ("avg_reader_cost", f"{self._reading / self._done:.5f} sec"),
                ("avg_batch_cost", f"{self._computing / self._done:.5f} sec"),
                ("ips", f"{self._samples / (self._reading + self._computing):.5f} samples/sec"),
            ]
        self._bar.update(self._done, values)

    def on_epoch_begin(self, epoch: int, logs: Logs = None) -> None:
        self._begin(f"Epoch {epoch + 1}/{self.params.get('epochs')}", self.params)

    def on_eval_begin(self, logs: Logs = None) -> None:
        self._begin("Eval begin...", logs)

    def on_predict_begin(self, logs: Logs = None) -> None:
        self._begin("Predict begin...", logs)

    def on_train_batch_begin(self, step: int, logs: Logs = None) -> None:
        self._reading += self._lap()

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        self._computing += self._lap()
        self._done += 1
        self._samples += (logs or {}).get("batch_size", 1)
        if self._shows and self._done % self.log_freq == 0 and self._done != self._steps:
            self._show(logs)

    on_eval_batch_begin = on_predict_batch_begin = on_train_batch_begin
    on_eval_batch_end = on_predict_batch_end = on_train_batch_end

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        self._end(logs, "")

    def on_eval_end(self, logs: Logs = None) -> None:
        self._end(logs, f"Eval samples: {self._samples}\n")

    def on_predict_end(self, logs: Logs = None) -> None:
        self._end(logs, f"Predict samples: {self._samples}\n")

    def _end(self, logs: Logs, text: str) -> None:
        if self._shows:
            if self._done == self._steps or self._done % self.log_freq:
                self._show(logs)
            print("\n" * (self.verbose == 1 and self._done < (self._steps or 0)) + text, end="")


class ModelCheckpoint(Callback):
    """Saves `<save_dir>/<epoch>` for epoch 0 and every `save_freq` after it, and `<save_dir>/final`."""

    def __init__(self, save_freq: int = 1, save_dir: str | os.PathLike[str] | None = None) -> None:
        super().__init__()
        self.save_freq, self.save_dir = integer(save_freq, "ModelCheckpoint", "save_freq", 1), save_dir

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if epoch % self.save_freq == 0:
            self._save(str(epoch))

    def on_train_end(self, logs: Logs = None) -> None:
        self._save("final")

    def _save(self, name: str) -> None:
        if self.save_dir:
            path = os.path.abspath(os.path.join(as_path(self.save_dir, "ModelCheckpoint"), name))
            _say(f"Saving a checkpoint at {path}")
            self.model.save(path)


def _rate_of(model: Model) -> Any:
    """The optimizer's float or scheduler."""
    optimizer = getattr(model, "_optimizer", None)
    return getattr(getattr(optimizer, "inner_optimizer", optimizer), "_learning_rate", None)


class LRScheduler(Callback):
    """Advances the optimizer's scheduler after each batch, or each epoch. `fit` always has one."""

    def __init__(self, by_step: bool = True, by_epoch: bool = False) -> None:
        if by_step and by_epoch:
            raise InvalidArgumentError("LRScheduler: by_epoch=True needs by_step=False.")
        super().__init__()
        self.by_step, self.by_epoch = by_step, by_epoch

    def on_epoch_end(self, epoch: int, logs: Logs = None) -> None:
        if self.by_epoch and hasattr(rate := _rate_of(self.model), "step"):
            rate.step()

    def on_train_batch_end(self, step: int, logs: Logs = None) -> None:
        if self.by_step and hasattr(rate := _rate_of(self.model), "step"):
            rate.step()


class _Monitor(Callback):
    """Follows one entry of each evaluation's logs."""

    def __init__(self, monitor: str, mode: str, patience: int, verbose: int, min_delta: float) -> None:
        super().__init__()
        op = type(self).__name__
        self.monitor, self.mode, self.verbose = (
            monitor,
            choice(mode, op, "mode", "auto", "min", "max"),
            verbose,
        )
        self.patience, self.min_delta = (
            real(patience, op, "patience", 0),
            abs(real(min_delta, op, "min_delta")),
        )
        self._sign = 1 if mode == "max" or (mode == "auto" and "acc" in monitor) else -1

    def _read(self, logs: Logs) -> float | None:
        if not logs or self.monitor not in logs:
            warnings.warn(f"{type(self).__name__}: monitor must be one of {list(logs or ())}.", stacklevel=2)
            return None
        return float(np.ravel(logs[self.monitor])[0])

    def _beats(self, value: float, best: float) -> bool:
        return self._sign * (value - best) > self.min_delta


class EarlyStopping(_Monitor):
    """Ends `fit` when `patience` evaluations in a row fail to beat the best, or `baseline`, by `min_delta`.

    In "auto" mode, more is better for a name with "acc" in it. The best model is saved as `best_model` in
    `fit`'s `save_dir`.
    """

    def __init__(
        self,
        monitor: str = "loss",
        mode: str = "auto",
        patience: int = 0,
        verbose: int = 1,
        min_delta: float = 0,
        baseline: float | None = None,
        save_best_model: bool = True,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, min_delta)
        self.baseline = None if baseline is None else real(baseline, "EarlyStopping", "baseline")
        self.save_best_model = save_best_model
        self.save_dir: str | os.PathLike[str] | None = None
        EarlyStopping.on_train_begin(self)

    def on_train_begin(self, logs: Logs = None) -> None:
        self.wait_epoch = self.stopped_epoch = 0
        self.best_value = -self._sign * math.inf if self.baseline is None else self.baseline

    def on_eval_end(self, logs: Logs = None) -> None:
        if (value := self._read(logs)) is None:
            return
        self.stopped_epoch += 1
        if self._beats(value, self.best_value):
            self.best_value, self.wait_epoch = value, 0
            if self.save_best_model and self.save_dir is not None:
                self.model.save(os.path.join(self.save_dir, "best_model"))
            return
        self.wait_epoch += 1
        if self.wait_epoch >= self.patience:
            self.model.stop_training = True
            if self.verbose:
                _say(f"Stopping early, after {self.stopped_epoch} evaluations.")


class ReduceLROnPlateau(_Monitor):
    """Multiplies the rate by `factor`, down to `min_lr`, after `patience` evaluations without progress.

    It then lets `cooldown` evaluations pass. The other arguments are those of `EarlyStopping`.
    """

    def __init__(
        self,
        monitor: str = "loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: int = 1,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        super().__init__(monitor, mode, patience, verbose, min_delta)
        op = "ReduceLROnPlateau"
        self.factor, self.min_lr = real(factor, op, "factor", 0), real(min_lr, op, "min_lr")
        if self.factor >= 1:
            raise InvalidArgumentError(f"{op}: factor must be less than 1, but is {factor}.")
        self.cooldown = integer(cooldown, op, "cooldown", 0)
        ReduceLROnPlateau.on_train_begin(self)

    def on_train_begin(self, logs: Logs = None) -> None:
        self.best, self.wait, self.cooldown_counter = -self._sign * math.inf, 0, 0

    def in_cooldown(self) -> bool:
        """Whether it is still waiting after a reduction."""
        return self.cooldown_counter > 0

    def on_eval_end(self, logs: Logs = None) -> None:
        rate = _rate_of(self.model)
        if not isinstance(rate, float) or (optimizer := self.model._optimizer) is None:
            warnings.warn("ReduceLROnPlateau: the optimizer's learning_rate must be a float.", stacklevel=2)
            return
        if (value := self._read(logs)) is None:
            return
        self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        if self._beats(value, self.best):
            self.best, self.wait = value, 0
        elif not self.in_cooldown():
            self.wait += 1
            if self.wait >= self.patience and rate > self.min_lr:
                optimizer.set_lr(max(rate * self.factor, self.min_lr))
                self.wait, self.cooldown_counter = 0, self.cooldown
                if self.verbose:
                    _say(f"Reducing the learning rate to {optimizer.get_lr():g}.")
