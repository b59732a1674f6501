"""Adam with Nesterov momentum."""

from __future__ import annotations

import math
from typing import Any

from dygrad.kernels.core.dtype import float64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.optimizer import Count
from dygrad.kernels.ops.reduction import prod
from dygrad.optimizer._blended import Blend, BlendedAdam
from dygrad.optimizer._planner import GroupSettings, Setting
from dygrad.optimizer.lr import LRScheduler
from dygrad.optimizer.optimizer import Clip, Parameters, WeightDecay

__all__ = ["NAdam"]

_BASE = 0.96


def _momentum(step: Count, beta1: float, decay: float) -> Any:
    return beta1 * (1 - 0.5 * _BASE ** (step * decay))


def _momentum_product(steps: Count, beta1: float, decay: float) -> Any:
    """That of all steps so far, or zero if subtracting it from 1 would change nothing."""
    if isinstance(steps, Tensor):  # Later factors change nothing, or there are more than a million.
        count = min(math.ceil(math.log(1e-17) / math.log(max(beta1, 0.5))), 1 << 20)
        each = arange(count, float64, steps._device) + 1
        return prod(where(each <= steps, _momentum(each, beta1, decay), 1.0), None, False)
    if beta1**steps < 1e-17:
        return 0.0
    product = 1.0
    for step in range(1, steps + 1):
        if (product := product * _momentum(step, beta1, decay)) < 1e-17:
            return 0.0
    return product


class NAdam(BlendedAdam):
    """Adam with Nesterov momentum (Dozat, 2016), which rises to `beta1` at the pace of `momentum_decay`."""

    _momentum_decay = Setting("momentum_decay")
    _saved_slots = ("moment1", "moment2", "momentum_decay_pow", "beta2_pow", "mu_product", "step")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.002,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float = 1e-8,
        momentum_decay: float = 0.004,
        parameters: Parameters = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        settings = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "momentum_decay": momentum_decay}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **settings)

    def _options(self, settings: GroupSettings) -> tuple[Any, ...]:
        return *super()._options(settings), settings.number("momentum_decay", 0.0)

    def _blend(self, step: Count, options: tuple[float, ...]) -> Blend:
        beta1, beta2, epsilon, decay = options
        now, ahead = _momentum(step, beta1, decay), _momentum(step + 1, beta1, decay)
        product = _momentum_product(step, beta1, decay)
        return ahead / (1 - product * ahead), (1 - now) / (1 - product), (1 - beta2**step) ** -0.5, epsilon

    def _counts(self, step: int, options: tuple[float, ...]) -> dict[str, float]:
        beta1, beta2, _, decay = options
        product = _momentum_product(step, beta1, decay)
        return {"momentum_decay_pow": _BASE**step, "beta2_pow": beta2**step, "mu_product": product}
