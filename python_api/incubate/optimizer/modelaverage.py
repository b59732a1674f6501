"""An average of the recent values of parameters."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dygrad._binding.numbers import integer, real
from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import UnimplementedError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._normalization import computed_in
from dygrad.kernels.ops.copy import full
from dygrad.optimizer._plan import Entry
from dygrad.optimizer._planner import GroupSettings
from dygrad.optimizer.optimizer import Optimizer, Parameters

__all__ = ["ModelAverage"]

# The newest terms, the rest of the open window, and the last closed window.
_SUMS = ("sum_1", "sum_2", "sum_3")
# The steps in the open window, in the closed one, and in all.
_COUNTS = ("num_accumulates", "old_num_accumulates", "num_updates")
_MOST_TERMS = 16384  # in sum_1, so that it keeps its precision


class ModelAverage(Optimizer):
    """Notes the parameters at each `step()`, and inside `apply()` gives them their recent average.

    That is over the open window of steps and the one before it. A window closes at `average_window_rate` of
    all steps so far, kept between `min_average_window` and `max_average_window`.
    """

    def __init__(
        self,
        average_window_rate: float,
        parameters: Parameters = None,
        min_average_window: int = 10000,
        max_average_window: int = 10000,
        name: str | None = None,
    ) -> None:
        op = "ModelAverage"
        self.average_window = real(average_window_rate, op, "average_window_rate", 0)
        self.min_average_window = integer(min_average_window, op, "min_average_window", 0)
        self.max_average_window = integer(
            max_average_window, op, "max_average_window", self.min_average_window
        )
        self._replaced: list[Tensor] = []
        super().__init__(0.0, parameters, name=name)

    def _configure(self, entry: Entry, settings: GroupSettings) -> None:
        entry.lazy = True  # the gradient is never read

    def _create_accumulators(self, block: object, parameters: Any) -> None:
        for param in self._update_param_group(parameters):
            if param.name not in self._accumulators["restore"]:
                for slot in (*_SUMS, "restore"):
                    self._add_accumulator(slot, param, computed_in(param.dtype))
                for slot in _COUNTS:  # on the host, which reads them at each step
                    self._added[slot][param.name] = full((1,), 0, int64, CPU)

    def _append_optimize_op(self, block: object, param_and_grad: Any) -> None:
        param = self._update_param_group(param_and_grad)[0]
        newest, rest, closed, in_open, in_closed, in_all = (
            self._get_accumulator(slot, param) for slot in _SUMS + _COUNTS
        )
        newest.add_(param)
        length, steps = in_open.add_(1).item(), in_all.add_(1).item()
        closes = length >= max(
            self.min_average_window, int(min(self.max_average_window, steps * self.average_window))
        )
        if closes or steps % _MOST_TERMS == 0:
            rest.add_(newest)
            newest.zero_()
        if closes:
            for old, new in ((closed, rest), (in_closed, in_open)):
                old.set_value(new)
                new.zero_()

    @contextmanager
    def apply(self, executor: None = None, need_restore: bool = True) -> Iterator[None]:
        """A context in which each parameter holds its average. One that no step has noted is left alone."""
        _refuse(executor)
        self._replaced = []
        for param in dict.fromkeys(self._parameter_list):
            own = self._added_to(param)
            if own and (steps := sum(own[slot].item() for slot in _COUNTS[:2])):
                own["restore"].set_value(param)
                self._replaced.append(param)
                param.set_value(sum(own[slot] for slot in _SUMS) / steps)
        try:
            yield
        finally:
            if need_restore:
                self.restore()

    def restore(self, executor: None = None) -> None:
        """Give the parameters the values from before the last `apply()`."""
        _refuse(executor)
        for param in self._replaced:
            param.set_value(self._get_accumulator("restore", param))


def _refuse(executor: None) -> None:
    if executor is not None:
        raise UnimplementedError("ModelAverage: executor is for static graphs.")
