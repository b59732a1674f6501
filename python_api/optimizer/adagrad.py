"""Adagrad."""

from __future__ import annotations

from typing import Any

from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.optimizer_adaptive import adagrad
from dygrad.optimizer._plan import Batch, Entry
from dygrad.optimizer._planner import GroupSettings, Setting
from dygrad.optimizer.lr import LRScheduler
from dygrad.optimizer.optimizer import Clip, Optimizer, Parameters, WeightDecay

__all__ = ["Adagrad"]


class Adagrad(Optimizer):
    """Divides the gradient by `epsilon` plus the root of the sum of its squares so far (Duchi et al., 2011).

    That sum starts at `initial_accumulator_value`. Without decay, a sparse gradient costs only its rows.
    """

    _kernel = adagrad
    _epsilon = Setting("epsilon")
    initial_accumulator_value = Setting("initial_accumulator_value")
    _saved_slots = ("moment",)

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        epsilon: float | Tensor = 1e-6,
        parameters: Parameters = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(
            learning_rate,
            parameters,
            weight_decay,
            grad_clip,
            name,
            epsilon=epsilon,
            initial_accumulator_value=initial_accumulator_value,
        )

    def _options(self, settings: GroupSettings) -> tuple[Any, ...]:
        return settings.number("epsilon", 0.0), settings.number("initial_accumulator_value", 0.0)

    def _initial_moment(self, entry: Entry, slot: str) -> float:
        return float(entry.options[1])

    def _configure(self, entry: Entry, settings: GroupSettings) -> None:
        super()._configure(entry, settings)
        entry.lazy = not (entry.l1 or entry.l2)

    def _update(self, batch: Batch, grads: list[Tensor], rate: float) -> None:
        batch.call(adagrad, grads, rate, batch.moments["moment"], batch.options[0])
