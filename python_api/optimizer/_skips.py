"""Steps that a GPU skips by itself, for GradScaler. The host counts them all, and is corrected on demand."""

from __future__ import annotations

from typing import Any

from dygrad.kernels.core.dtype import float64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.optimizer import GatedRate
from dygrad.optimizer._plan import Batch
from dygrad.optimizer._watch import StepCount, update_all


class Skips:
    def __init__(self) -> None:
        self.next: Tensor | None = None  # whether to skip the step that is being taken
        self._count: Tensor | None = None  # by which each of `_steps` is too high
        self._steps: list[StepCount] = []

    def settle(self) -> None:
        """Correct the host's counts. This waits for the GPU."""
        if self._count is not None:
            skipped, self._count = int(self._count), None
            for steps in self._steps:
                steps.value -= skipped

    def update_all(self, optimizer: Any, batches: list[Batch], grads: list[Any], rate: float) -> None:
        skip, steps = self.next, [steps for batch in batches for steps in batch.steps]
        if (
            skip is None
            or steps != self._steps
            or (self._count is not None and self._count._device is not skip._device)
        ):
            self.settle()
        if skip is None or not steps:
            return update_all(optimizer, batches, grads, rate)
        count = full((), 0, float64, skip._device) if self._count is None else self._count
        before, after = steps[0].value, count + skip
        try:
            update_all(optimizer, batches, grads, GatedRate(rate, skip, count))
        finally:
            if steps[0].value != before:
                self._count, self._steps = after, steps
