"""RMSProp."""

from __future__ import annotations

from typing import Any

from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import zeros_like
from dygrad.kernels.ops.optimizer_adaptive import rmsprop
from dygrad.optimizer._plan import Batch, Entry, ParameterState
from dygrad.optimizer._planner import GroupSettings, Setting
from dygrad.optimizer.lr import LRScheduler
from dygrad.optimizer.optimizer import Clip, Optimizer, Parameters, WeightDecay

__all__ = ["RMSProp"]


class RMSProp(Optimizer):
    """`velocity = momentum * velocity + learning_rate * gradient / sqrt(mean_square + epsilon)`.

    The parameter moves by the velocity. `rho` is the decay of the gradient's mean square, and `centered`
    uses its variance instead.
    """

    _kernel = rmsprop
    _rho = Setting("rho")
    _epsilon = Setting("epsilon")
    _momentum = Setting("momentum")
    _centered = Setting("centered")
    _saved_slots = ("momentum", "mean_square", "mean_grad")

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        rho: float | Tensor = 0.95,
        epsilon: float | Tensor = 1e-6,
        momentum: float | Tensor = 0.0,
        centered: bool = False,
        parameters: Parameters = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate,
            parameters,
            weight_decay,
            grad_clip,
            name,
            rho=rho,
            epsilon=epsilon,
            momentum=momentum,
            centered=centered,
        )

    def _slots(self, settings: GroupSettings) -> tuple[str, ...]:
        return self._saved_slots if settings.get("centered") else self._saved_slots[:2]

    def _options(self, settings: GroupSettings) -> tuple[Any, ...]:
        return (
            settings.number("rho", 0.0, 1.0),
            settings.number("epsilon", 0.0),
            settings.number("momentum", 0.0),
        )

    def _update(self, batch: Batch, grads: list[Tensor], rate: float) -> None:
        moments = [batch.moments.get(slot, ()) for slot in self._saved_slots]
        batch.call(rmsprop, grads, rate, *moments, *batch.options)

    def _export(self, entry: Entry, state: ParameterState) -> dict[str, Tensor]:
        if "mean_grad" in state.moments:
            return state.moments
        return state.moments | {"mean_grad": zeros_like(state.moments["momentum"])}  # Paddle always loads it
