"""Gradient descent along an average of gradients."""

from __future__ import annotations

from dygrad._binding.numbers import integer
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import cast, full
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import choose
from dygrad.kernels.ops.optimizer import GatedRate, put_rows, true_count
from dygrad.kernels.ops.optimizer_adaptive import asgd
from dygrad.kernels.ops.view import reshape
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
        steps, n = [true_count(count.value, rate) for count in batch.steps], self._n
        scales = batch.rate_scales or [1.0] * len(steps)
        scales = [scale / choose(step < n, step + 1, n) for scale, step in zip(scales, steps)]
        tables, is_gated = batch.moments["y"], isinstance(rate, GatedRate)
        slots = [reshape(cast(step % n, int64), (1,)) if is_gated else step % n for step in steps]
        oldest = [take(kept, slot, 0)[0] if is_gated else kept[slot] for kept, slot in zip(tables, slots)]
        asgd(batch.params, grads, batch.masters, rate, scales, batch.l1, batch.l2, batch.moments["d"], oldest)
        for kept, slot, newest in zip(tables, slots, oldest) if is_gated else ():
            put_rows(kept, slot, newest[None])

    def _export(self, entry: Entry, state: ParameterState) -> dict[str, Tensor]:
        return state.moments | {"m": full((1,), state.steps.value, int64, CPU)}

    def _import(self, entry: Entry, record: Record, state: ParameterState) -> None:
        state.steps.value = saved_count("ASGD.set_state_dict", record, "m", entry.param.name)
