"""The loss as a function of one flat vector, for an optimizer that evaluates it several times in a step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dygrad._saved import load_saved
from dygrad.eager.accumulation.node import gradients
from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.modes import current_autocast, swap_autocast
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import set_grad_mode
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.write import overwrite
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.copy import concat, zeros_like
from dygrad.kernels.ops.math import sign
from dygrad.kernels.ops.view import reshape, subscript
from dygrad.optimizer._plan import Plan
from dygrad.optimizer._signals import SignalsHeld
from dygrad.optimizer._watch import prepare_update


def _flat(tensors: list[Tensor]) -> Tensor:
    return concat(*[reshape(widen(tensor), (tensor._numel,)) for tensor in tensors], 0)


def _as_loss(result: Any) -> float:
    try:
        return float(result)
    except (TypeError, ValueError):
        raise InvalidTypeError(
            f"LBFGS.step: the closure must return the loss, but gave {result!r}."
        ) from None


class Objective:
    """Its methods run with recording and autocast off. It turns them back on for the closure."""

    def __init__(self, plan: Plan, closure: Callable[[], Any]) -> None:
        self.plan, self.closure, self.autocast = plan, closure, current_autocast()
        self.evaluations = 0
        self.first_result: Any = None

    def position(self) -> Tensor:
        return _flat(self.plan.params)

    def move_to(self, position: Tensor) -> None:
        start, values = 0, []
        for param in self.plan.params:
            part = subscript(position, (slice(start, start + param._numel),))
            values.append(load_saved(reshape(part, param._shape), param.dtype, param._device))
            start += param._numel
        prepare_update("LBFGS", self.plan.params, values)
        with SignalsHeld():
            for param, value in zip(self.plan.params, values):
                overwrite(param, value)

    def call_closure(self) -> Any:
        with Swapped((set_grad_mode, True), (swap_autocast, self.autocast)):
            return self.closure()

    def evaluate(self) -> tuple[float, Tensor]:
        """The loss and its gradient where the parameters now are, with clipping and weight decay."""
        result = self.call_closure()
        if not self.evaluations:
            self.first_result = result
        self.evaluations += 1
        loss, parts = _as_loss(result), []
        for entry, grad in zip(self.plan.entries, self.plan.clip(gradients(self.plan.params)), strict=True):
            grad = zeros_like(entry.param) if grad is None else grad
            grad = widen(grad if isinstance(grad, Tensor) else grad.to_dense())
            if entry.l1 or entry.l2:
                weight = widen(entry.param)
                penalty = abs(weight) * entry.l1 + weight * weight * (entry.l2 / 2)
                loss += float(reduction.sum(penalty, None, False))
                grad = grad + sign(weight) * entry.l1 + weight * entry.l2
            parts.append(grad)
        return loss, _flat(parts)
