"""Schedules that fall and rise."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

from dygrad._binding.numbers import choice, integer, positive, real
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.optimizer.lr._base import LRScheduler


def _cosine(start: float, end: float, done: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * done)) / 2


def _linear(start: float, end: float, done: float) -> float:
    return start + (end - start) * done


class CosineAnnealingDecay(LRScheduler):
    """Follows a cosine down to `eta_min` in `T_max` epochs, and then up again.

    Args:
        learning_rate: The rate at epoch 0.
        T_max: The number of calls to `step` that reach the lowest rate.
        eta_min: The lowest rate.
        last_epoch: The epoch to resume after. -1 starts from epoch 0.
        verbose: Whether to print the rate at each step.

    Examples:
        >>> scheduler = dygrad.optimizer.lr.CosineAnnealingDecay(1.0, T_max=2)
        >>> scheduler.step()
        >>> round(scheduler(), 6)
        0.5
    """

    def __init__(
        self,
        learning_rate: float,
        T_max: float,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.T_max = positive(T_max, self._op, "T_max")
        self.eta_min = real(eta_min, self._op, "eta_min")
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return _cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Follows a cosine down to `eta_min` in `T_0` epochs, and restarts, each time `T_mult` times slower."""

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.T_0 = integer(T_0, self._op, "T_0", 1)
        self.T_mult = integer(T_mult, self._op, "T_mult", 1)
        self.eta_min = real(eta_min, self._op, "eta_min")
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        period, epoch = self.T_0, self.last_epoch
        while self.T_mult > 1 and epoch >= period:
            period, epoch = period * self.T_mult, epoch - period
        return _cosine(self.base_lr, self.eta_min, epoch % period / period)


class OneCycleLR(LRScheduler):
    """Rises from `max_learning_rate / divide_factor` for `phase_pct` of the steps, then falls to the end.

    With `three_phase`, it first falls back to where it started, as fast as it rose.
    """

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        peak = real(max_learning_rate, self._op, "max_learning_rate", 0.0)
        start = peak / positive(divide_factor, self._op, "divide_factor")
        end = real(end_learning_rate, self._op, "end_learning_rate", 0.0)
        self.total_steps = integer(total_steps, self._op, "total_steps", 1)
        rise = real(phase_pct, self._op, "phase_pct", 0.0, 0.5 if three_phase else 1.0) * self.total_steps
        is_cosine = choice(anneal_strategy, self._op, "anneal_strategy", "cos", "linear") == "cos"
        self._anneal = _cosine if is_cosine else _linear
        back = [(2 * rise - 2, start)] if three_phase else []
        self._corners = [(0.0, start), (rise - 1, peak), *back, (self.total_steps - 1, end)]
        super().__init__(start, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch > self.total_steps:
            raise InvalidArgumentError(
                f"{self._op}: step {self.last_epoch} is past total_steps, {self.total_steps}."
            )
        for (first, start), (last, end) in itertools.pairwise(self._corners):
            if first < last and self.last_epoch <= last:
                return self._anneal(start, end, (self.last_epoch - first) / (last - first))
        return self._corners[-1][1]


class CyclicLR(LRScheduler):
    """Rises for `step_size_up` steps and falls for `step_size_down`, again and again.

    "triangular2" halves the height each cycle, and "exp_range" multiplies it by `exp_gamma` each step. In
    their place `scale_fn` may give the height's factor, from the cycle or the step as `scale_mode` says.
    """

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.max_lr = real(max_learning_rate, self._op, "max_learning_rate", 0.0)
        self.step_size_up = integer(step_size_up, self._op, "step_size_up", 1)
        down = step_size_up if step_size_down is None else step_size_down
        self.step_size_down = integer(down, self._op, "step_size_down", 1)
        if scale_fn is None:
            choice(mode, self._op, "mode", "triangular", "triangular2", "exp_range")
        elif not callable(scale_fn):
            raise InvalidTypeError(f"{self._op}: scale_fn must be a function, but is {scale_fn!r}.")
        self.mode, self.scale_fn = mode, scale_fn
        self.gamma = real(exp_gamma, self._op, "exp_gamma", 0.0)
        self.scale_mode = choice(scale_mode, self._op, "scale_mode", "cycle", "iterations")
        super().__init__(base_learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        cycles, position = divmod(self.last_epoch, self.step_size_up + self.step_size_down)
        height = min(position / self.step_size_up, 1 - (position - self.step_size_up) / self.step_size_down)
        if self.scale_fn is not None:
            height *= self.scale_fn(cycles + 1 if self.scale_mode == "cycle" else self.last_epoch)
        elif self.mode == "triangular2":
            height *= 0.5**cycles
        elif self.mode == "exp_range":
            height *= self.gamma**self.last_epoch
        return _linear(self.base_lr, self.max_lr, height)
