"""Resilient backpropagation."""

from __future__ import annotations

from typing import Any

from dygrad._binding.numbers import real
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.optimizer_adaptive import rprop
from dygrad.optimizer._plan import Batch, Entry
from dygrad.optimizer._planner import GroupSettings, Setting
from dygrad.optimizer.optimizer import Clip, Optimizer, Parameters

__all__ = ["Rprop"]


class Rprop(Optimizer):
    """Moves each element against its gradient's sign, by a step of its own (Riedmiller and Braun, 1993).

    The steps start at `learning_rate`, and stay in `learning_rate_range`. One is multiplied by `etas[1]`
    while the sign stays, and by `etas[0]` when it changes. The method suits gradients without noise.
    """

    _kernel = rprop
    _learning_rate_range = Setting("learning_rate_range")
    _etas = Setting("etas")
    _saved_slots = ("prevs", "learning_rates")

    def __init__(
        self,
        learning_rate: float = 0.001,
        learning_rate_range: tuple[float, float] = (1e-5, 50),
        parameters: Parameters = None,
        etas: tuple[float, float] = (0.5, 1.2),
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        self._initial_learning_rate = real(learning_rate, "Rprop", "learning_rate")
        settings = {
            "learning_rate_range": learning_rate_range,
            "etas": etas,
            "multi_precision": multi_precision,
        }
        super().__init__(self._initial_learning_rate, parameters, None, grad_clip, name, **settings)

    def _options(self, settings: GroupSettings) -> tuple[Any, ...]:
        (least, most), (shrink, grow) = _pair(settings, "learning_rate_range"), _pair(settings, "etas")
        if not 0 < least <= self._initial_learning_rate <= most:
            raise InvalidArgumentError(
                f"Rprop: learning_rate_range must be positive and hold {self._initial_learning_rate}, the "
                f"learning_rate, but is {least, most}."
            )
        if not 0 < shrink < 1 < grow:
            raise InvalidArgumentError(f"Rprop: etas must lie in (0, 1) and above 1, but are {shrink, grow}.")
        return least, most, shrink, grow

    def _initial_moment(self, entry: Entry, slot: str) -> float:
        return self._initial_learning_rate if slot == "learning_rates" else 0.0

    def _update(self, batch: Batch, grads: list[Tensor], rate: float) -> None:
        batch.call(rprop, grads, rate, *batch.moments.values(), *batch.options)


def _pair(settings: GroupSettings, key: str) -> list[float]:
    pair = settings.get(key)
    if not isinstance(pair, (tuple, list)) or len(pair) != 2:
        raise InvalidTypeError(f"Rprop: {key} must be two numbers, but is {pair!r}.")
    return [real(number, "Rprop", key) for number in pair]
