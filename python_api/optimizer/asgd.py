"""Gradient descent along an average of gradients."""

from __future__ import annotations

from dygrad._binding.numbers import integer
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.optimizer_adaptive import asgd
from dygrad.optimizer._checkpoint import Record, saved_count
from dygrad.optimizer._plan import Batch, Entry, ParameterState
from dygrad.optimizer._planner import GroupSettings
from dygrad.optimizer.lr import LRScheduler
from dygrad.optimizer.optimizer import Clip, Optimizer, Parameters, WeightDecay

__all__ = ["ASGD"]


class ASGD(Optimizer):
    """Steps along the mean of the last `batch_num` gradients, all of which it keeps (Schmidt et al., 2017).

    PyTorch's optimizer of this name is another method.
    """

    _kernel = asgd
    _saved_slots = ("d", "y", "m")  # the sum, the gradients, and the step count

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        batch_num: int = 1,
        parameters: Parameters = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        self._n = integer(batch_num, "ASGD", "batch_num", 1)
        super().__init__(
            learning_rate, parameters, weight_decay, grad_clip, name, multi_precision=multi_precision
        )

    def _slots(self, settings: GroupSettings) -> tuple[str, ...]:
        return self._saved_slots[:2]

    def _moment_shape(self, param: Tensor, slot: str) -> tuple[int, ...]:
        return (self._n, *param._shape) if slot == "y" else param._shape

    def _update(self, batch: Batch, grads: list[Tensor], rate: float) -> None:
        steps = [count.value for count in batch.steps]
        scales = batch.rate_scales or [1.0] * len(steps)
        scales = [scale / min(step + 1, self._n) for scale, step in zip(scales, steps)]
        oldest = [kept[step % self._n] for kept, step in zip(batch.moments["y"], steps)]
        asgd(batch.params, grads, batch.masters, rate, scales, batch.l1, batch.l2, batch.moments["d"], oldest)

    def _export(self, entry: Entry, state: ParameterState) -> dict[str, Tensor]:
        return state.moments | {"m": full((1,), state.steps.value, int64, CPU)}

    def _import(self, entry: Entry, record: Record, state: ParameterState) -> None:
        state.steps.value = saved_count("ASGD.set_state_dict", record, "m", entry.param.name)
