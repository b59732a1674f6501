"""Slow weights that follow another optimizer's."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from dygrad._binding.numbers import integer, real
from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops._normalization import computed_in
from dygrad.optimizer._plan import Entry
from dygrad.optimizer._planner import GroupSettings
from dygrad.optimizer.lr import LRScheduler
from dygrad.optimizer.optimizer import Optimizer

__all__ = ["LookAhead"]

_INNER, _STEPS = "inner_optimizer", "lookahead_step"


class LookAhead(Optimizer):
    """Lets `inner_optimizer` take `k` steps, then keeps the share `alpha` of the way (Zhang et al., 2019).

    The slow weights start from those after the first step. The learning rate is the inner optimizer's, and
    `state_dict` includes its state.
    """

    def __init__(
        self, inner_optimizer: Optimizer, alpha: float = 0.5, k: int = 5, name: str | None = None
    ) -> None:
        if not isinstance(inner_optimizer, Optimizer):
            raise InvalidTypeError(
                f"LookAhead: inner_optimizer must be an Optimizer, but is {inner_optimizer!r}."
            )
        self.inner_optimizer = inner_optimizer
        self.alpha, self.k = real(alpha, "LookAhead", "alpha", 0, 1), integer(k, "LookAhead", "k", 1)
        self._steps = 0
        super().__init__(self.alpha, inner_optimizer._parameter_list, name=name)

    def get_lr(self) -> float:
        return self.inner_optimizer.get_lr()

    def set_lr(self, value: float) -> None:
        self.inner_optimizer.set_lr(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        self.inner_optimizer.set_lr_scheduler(scheduler)

    def step(self) -> None:
        self.inner_optimizer.step()
        self._follow(super().step)

    def apply_gradients(self, params_grads: Iterable[tuple[Tensor, Any]]) -> list[Any]:
        pairs = list(params_grads)
        self.inner_optimizer.apply_gradients(pairs)
        self._follow(lambda: Optimizer.apply_gradients(self, pairs))
        return []

    def _follow(self, visit_parameters: Callable[[], object]) -> None:
        self._steps += 1
        if self._steps == 1 or self._steps % self.k == 0:
            visit_parameters()

    def _configure(self, entry: Entry, settings: GroupSettings) -> None:
        entry.lazy = True  # the gradient is never read

    def _create_accumulators(self, block: object, parameters: list[Tensor]) -> None:
        for param in parameters:
            if param.name not in self._accumulators["slow"]:
                self._add_accumulator("slow", param, computed_in(param.dtype)).set_value(param)

    def _append_optimize_op(self, block: object, param_and_grad: tuple[Tensor, Any]) -> None:
        param = param_and_grad[0]
        slow = self._get_accumulator("slow", param)
        slow.lerp_(widen(param), 1.0 if self._steps == 1 else self.alpha)
        param.set_value(slow)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {_INNER: self.inner_optimizer.state_dict(), _STEPS: self._steps}

    def _load_records(self, op: str, state_dict: Mapping[str, Any]) -> None:
        own = dict(state_dict)
        inner, self._steps = own.pop(_INNER, None), integer(own.pop(_STEPS, 0), op, _STEPS, 0)
        super()._load_records(op, own)
        if inner is not None:
            self.inner_optimizer.set_state_dict(inner)
