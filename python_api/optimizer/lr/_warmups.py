"""Schedules that start by raising the rate."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from dygrad._binding.numbers import integer, positive, real
from dygrad.optimizer.lr._base import LRScheduler
from dygrad.optimizer.lr._plateau import ReduceOnPlateau

_INNER_STATE = "LinearWarmup_LR"


class NoamDecay(LRScheduler):
    """Rises linearly for `warmup_steps`, then falls as the inverse square root of the epoch."""

    def __init__(
        self,
        d_model: float,
        warmup_steps: float,
        learning_rate: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.d_model = positive(d_model, self._op, "d_model")
        self.warmup_steps = positive(warmup_steps, self._op, "warmup_steps")
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        rising = self.last_epoch * self.warmup_steps**-1.5
        falling = self.last_epoch**-0.5 if self.last_epoch else math.inf
        return float(self.base_lr * self.d_model**-0.5 * min(rising, falling))


class LinearLR(LRScheduler):
    """Moves the rate's factor from `start_factor` to `end_factor` over `total_steps`."""

    def __init__(
        self,
        learning_rate: float,
        total_steps: int,
        start_factor: float = 1.0 / 3,
        end_factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.total_steps = integer(total_steps, self._op, "total_steps", 1)
        self.start_factor = real(start_factor, self._op, "start_factor", 0.0, 1.0)
        self.end_factor = real(end_factor, self._op, "end_factor", 0.0, 1.0)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        done: float = min(self.last_epoch / self.total_steps, 1.0)
        return self.base_lr * (self.start_factor + (self.end_factor - self.start_factor) * done)


class LinearWarmup(LRScheduler):
    """Moves the rate in a straight line at first, and then follows another rate or scheduler.

    Args:
        learning_rate: What follows the warm-up. A scheduler starts from its epoch 0 then, and is stepped by
            this one. Only a `ReduceOnPlateau` needs its own `step`.
        warmup_steps: The number of calls to `step` that the warm-up takes.
        start_lr: The rate at the start.
        end_lr: The rate that the line reaches at `warmup_steps`.
        last_epoch: The epoch to resume after. -1 starts from epoch 0.
        verbose: Whether to print the rate at each step.

    Examples:
        >>> scheduler = dygrad.optimizer.lr.LinearWarmup(1.0, 4, start_lr=0.0, end_lr=1.0)
        >>> scheduler.step()
        >>> scheduler()
        0.25
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.learning_rate = (
            learning_rate
            if isinstance(learning_rate, LRScheduler)
            else real(learning_rate, self._op, "learning_rate", 0.0)
        )
        self.warmup_steps = integer(warmup_steps, self._op, "warmup_steps", 0)
        self.start_lr = real(start_lr, self._op, "start_lr", 0.0)
        self.end_lr = real(end_lr, self._op, "end_lr", 0.0)
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            return float(self.start_lr + (self.end_lr - self.start_lr) * self.last_epoch / self.warmup_steps)
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        if not isinstance(self.learning_rate, ReduceOnPlateau):  # the script steps that one, with a metric
            self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if isinstance(self.learning_rate, LRScheduler):
            state[_INNER_STATE] = self.learning_rate.state_dict()
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if isinstance(self.learning_rate, LRScheduler):
            self._require_keys(state_dict, list(self.state_dict()))
            self.learning_rate.set_state_dict(state_dict[_INNER_STATE])
        super().set_state_dict(state_dict)
