"""Schedules that lower the rate."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

from dygrad._binding.numbers import integer, positive, real
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.optimizer.lr._base import LRScheduler


def _epochs(epochs: Sequence[float], op: str, arg: str) -> list[float]:
    if not isinstance(epochs, Sequence) or isinstance(epochs, str):
        raise InvalidTypeError(f"{op}: {arg} must be a list of epochs, but is {epochs!r}.")
    for epoch in epochs:
        real(epoch, op, arg)
    return list(epochs)


class StepDecay(LRScheduler):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(
        self,
        learning_rate: float,
        step_size: int,
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.step_size = integer(step_size, self._op, "step_size", 1)
        self.gamma = real(gamma, self._op, "gamma", 0.0)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return float(self.base_lr * self.gamma ** (self.last_epoch // self.step_size))


class MultiStepDecay(LRScheduler):
    """Multiplies the rate by `gamma` at each milestone."""

    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[float],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.milestones = _epochs(milestones, self._op, "milestones")
        if self.milestones != sorted(self.milestones):
            raise InvalidArgumentError(f"{self._op}: milestones must ascend, but is {self.milestones}.")
        self.gamma = real(gamma, self._op, "gamma", 0.0)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        passed: int = sum(self.last_epoch >= milestone for milestone in self.milestones)
        return self.base_lr * self.gamma**passed


class PiecewiseDecay(LRScheduler):
    """A rate that is constant between given epochs.

    Args:
        boundaries: The epochs at which the next value takes over, in rising order.
        values: The rates, one more than there are boundaries.
        last_epoch: The epoch to resume after. -1 starts from epoch 0.
        verbose: Whether to print the rate at each step.

    Examples:
        >>> scheduler = dygrad.optimizer.lr.PiecewiseDecay([30, 60], [0.1, 0.01, 0.001])
        >>> scheduler.step(30)
        >>> scheduler()
        0.01
    """

    def __init__(
        self,
        boundaries: Sequence[float],
        values: Iterable[float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.boundaries = _epochs(boundaries, self._op, "boundaries")
        self.values = [real(value, self._op, "values") for value in values]
        if len(self.values) <= len(self.boundaries):
            raise InvalidArgumentError(
                f"{self._op}: {len(boundaries)} boundaries need {len(boundaries) + 1} values, "
                f"but there are {len(self.values)}."
            )
        super().__init__(0.1, last_epoch, verbose)

    def get_lr(self) -> float:
        spans = zip(self.boundaries, self.values, strict=False)
        return next((value for boundary, value in spans if self.last_epoch < boundary), self.values[-1])


class _GammaDecay(LRScheduler):
    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.gamma = real(gamma, self._op, "gamma", 0.0)
        super().__init__(learning_rate, last_epoch, verbose)


class ExponentialDecay(_GammaDecay):
    """`learning_rate * gamma ** epoch`."""

    def get_lr(self) -> float:
        return float(self.base_lr * self.gamma**self.last_epoch)


class NaturalExpDecay(_GammaDecay):
    """`learning_rate * exp(-gamma * epoch)`."""

    def get_lr(self) -> float:
        return self.base_lr * math.exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(_GammaDecay):
    """`learning_rate / (1 + gamma * epoch)`."""

    def get_lr(self) -> float:
        return float(self.base_lr / (1 + self.gamma * self.last_epoch))


class PolynomialDecay(LRScheduler):
    """Falls to `end_lr` over `decay_steps`. With `cycle`, that span then grows by `decay_steps` at a time."""

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.decay_steps = integer(decay_steps, self._op, "decay_steps", 1)
        self.end_lr = real(end_lr, self._op, "end_lr")
        self.power = positive(power, self._op, "power")
        self.cycle = cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        spans = max(math.ceil(self.last_epoch / self.decay_steps), 1) if self.cycle else 1
        left = max(1 - self.last_epoch / (self.decay_steps * spans), 0.0)
        return float((self.base_lr - self.end_lr) * left**self.power + self.end_lr)


class _FunctionDecay(LRScheduler):
    def __init__(
        self,
        learning_rate: float,
        lr_lambda: Callable[[int], float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if not callable(lr_lambda):
            raise InvalidTypeError(
                f"{self._op}: lr_lambda must be a function of the epoch, but is {lr_lambda!r}."
            )
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)


class LambdaDecay(_FunctionDecay):
    """`learning_rate * lr_lambda(epoch)`."""

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(_FunctionDecay):
    """Multiplies the rate by `lr_lambda(epoch)` at each epoch after the first."""

    _product = (0, 1.0)  # an epoch, and the product of the factors up to it

    def get_lr(self) -> float:
        epoch = int(self.last_epoch)
        known, product = self._product if self._product[0] <= epoch else (0, 1.0)
        for later in range(known + 1, epoch + 1):
            product *= self.lr_lambda(later)
        self._product = (epoch, product)
        return self.base_lr * product
