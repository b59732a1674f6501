"""Adadelta."""

from __future__ import annotations

from typing import Any

from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.optimizer_adaptive import adadelta
from dygrad.optimizer._plan import Batch
from dygrad.optimizer._planner import GroupSettings, Setting
from dygrad.optimizer.lr import LRScheduler
from dygrad.optimizer.optimizer import Clip, Optimizer, Parameters, WeightDecay

__all__ = ["Adadelta"]


class Adadelta(Optimizer):
    """Adadelta (Zeiler, 2012): scales the gradient by RMS(recent updates) / RMS(recent gradients).

    `rho` is the decay of both running means. The paper's method has a `learning_rate` of 1.
    """

    _kernel = adadelta
    _epsilon = Setting("epsilon")
    _rho = Setting("rho")
    _saved_slots = ("_avg_squared_grad", "_avg_squared_update")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        epsilon: float | Tensor = 1e-6,
        rho: float | Tensor = 0.95,
        parameters: Parameters = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, epsilon=epsilon, rho=rho)

    def _options(self, settings: GroupSettings) -> tuple[Any, ...]:
        return settings.number("rho", 0.0, 1.0), settings.number("epsilon", 0.0)

    def _update(self, batch: Batch, grads: list[Tensor], rate: float) -> None:
        batch.call(adadelta, grads, rate, *batch.moments.values(), *batch.options)
