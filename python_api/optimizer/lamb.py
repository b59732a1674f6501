"""Adam with a step size for each layer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.optimizer_adaptive import lamb
from dygrad.optimizer._plan import Batch, Entry
from dygrad.optimizer._planner import GroupSettings, Setting
from dygrad.optimizer._watch import next_steps
from dygrad.optimizer.adam import AdamBase
from dygrad.optimizer.lr import LRScheduler
from dygrad.optimizer.optimizer import Clip, Parameters

__all__ = ["Lamb"]


class Lamb(AdamBase):
    """AdamW whose update of each parameter is scaled to that parameter's norm (You et al., 2020).

    A parameter without decay, such as one for which `exclude_from_weight_decay_fn(parameter)` is true, gets
    Adam's update as it is, unless `always_adapt` is set.
    """

    _kernel = lamb
    _lamb_weight_decay = Setting("lamb_weight_decay")
    always_adapt = Setting("always_adapt")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        lamb_weight_decay: float | Tensor = 0.01,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-6,
        parameters: Parameters = None,
        grad_clip: Clip = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate,
            parameters,
            None,
            grad_clip,
            name,
            lamb_weight_decay=lamb_weight_decay,
            beta1=beta1,
            beta2=beta2,
            epsilon=epsilon,
            exclude_from_weight_decay_fn=exclude_from_weight_decay_fn,
            multi_precision=multi_precision,
            always_adapt=always_adapt,
        )

    def _slots(self, settings: GroupSettings) -> tuple[str, ...]:
        return self._saved_slots[:2]

    def _options(self, settings: GroupSettings) -> tuple[Any, ...]:
        return *super()._options(settings), bool(settings.get("always_adapt"))

    def _configure(self, entry: Entry, settings: GroupSettings) -> None:
        super()._configure(entry, settings)
        decay = settings.number("lamb_weight_decay", 0.0)
        excludes = settings.get("exclude_from_weight_decay_fn")
        entry.decay = 0.0 if excludes is not None and settings.watch.call(excludes, entry.param) else decay

    def _update(self, batch: Batch, grads: list[Tensor], rate: float) -> None:
        batch.call(
            lamb, grads, rate, *batch.moments.values(), next_steps(batch.steps), batch.decays, *batch.options
        )
