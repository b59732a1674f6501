"""What NAdam and RAdam share: Adam's moments, with other corrections for the number of steps."""

from __future__ import annotations

from typing import Any

from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.optimizer import Count, true_count
from dygrad.kernels.ops.optimizer_adaptive import blended_adam
from dygrad.optimizer._checkpoint import Record, saved_count
from dygrad.optimizer._plan import Batch, Entry, ParameterState
from dygrad.optimizer._watch import next_steps
from dygrad.optimizer.adam import AdamBase

Blend = tuple[Any, Any, Any, Any]  # floats, or tensors where the count is one


class BlendedAdam(AdamBase):
    _kernel = blended_adam

    def _blend(self, step: Count, options: tuple[float, ...]) -> Blend:
        """The four numbers that the kernel takes."""
        raise NotImplementedError

    def _counts(self, step: int, options: tuple[float, ...]) -> dict[str, float]:
        """Paddle's forms of the step count, by slot. It keeps each for every element."""
        raise NotImplementedError

    def _update(self, batch: Batch, grads: list[Tensor], rate: float) -> None:
        steps = next_steps(batch.steps)
        known = {step: self._blend(true_count(step, rate), batch.options) for step in set(steps)}
        blends = [number for step in steps for number in known[step]]
        batch.call(blended_adam, grads, rate, *batch.moments.values(), blends, *batch.options[:2])

    def _export(self, entry: Entry, state: ParameterState) -> dict[str, Tensor]:
        param, step = entry.param, state.steps.value
        counts = {
            slot: full(param._shape, value, self._moment_dtype(param), param._device)
            for slot, value in self._counts(step, entry.options).items()
        }
        return state.moments | counts | {"step": full((1,), step, int64, CPU)}  # the powers underflow

    def _import(self, entry: Entry, record: Record, state: ParameterState) -> None:
        if "step" in record:
            state.steps.value = saved_count(f"{self._op}.set_state_dict", record, "step", entry.param.name)
        else:
            bases = self._counts(1, entry.options)
            base, slot = max((base, slot) for slot, base in bases.items() if slot.endswith("_pow"))
            state.steps.value = self._exponent(entry, record, slot, base, entry.param._numel)
