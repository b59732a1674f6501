"""Adam with the infinity norm."""

from __future__ import annotations

from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.optimizer_adaptive import adamax
from dygrad.optimizer._plan import Batch
from dygrad.optimizer._planner import GroupSettings
from dygrad.optimizer._watch import next_steps
from dygrad.optimizer.adam import AdamBase
from dygrad.optimizer.lr import LRScheduler
from dygrad.optimizer.optimizer import Clip, Parameters, WeightDecay

__all__ = ["Adamax"]


class Adamax(AdamBase):
    """Adam that divides by `norm = max(abs(gradient), beta2 * norm + epsilon)` (Kingma and Ba, 2015)."""

    _kernel = adamax
    _saved_slots = ("moment", "inf_norm", "beta1_pow_acc")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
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
            beta1=beta1,
            beta2=beta2,
            epsilon=epsilon,
        )

    def _slots(self, settings: GroupSettings) -> tuple[str, ...]:
        return self._saved_slots[:2]

    def _update(self, batch: Batch, grads: list[Tensor], rate: float) -> None:
        batch.call(adamax, grads, rate, *batch.moments.values(), next_steps(batch.steps), *batch.options)
