"""Rectified Adam."""

from __future__ import annotations

from typing import Any

from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.logic import choose
from dygrad.kernels.ops.optimizer import Count, root_of
from dygrad.optimizer._blended import Blend, BlendedAdam
from dygrad.optimizer.lr import LRScheduler
from dygrad.optimizer.optimizer import Clip, Parameters, WeightDecay

__all__ = ["RAdam"]


def _shortfall(step: Count, beta2: float) -> Any:
    """Half of what the second moment's average still lacks of its final length."""
    return step * beta2**step / (1 - beta2**step)


class RAdam(BlendedAdam):
    """Rectified Adam (Liu et al., 2020), which damps the adaptive step while there are few steps to go by.

    The first few steps use the first moment alone.
    """

    _saved_slots = ("moment1", "moment2", "beta1_pow", "beta2_pow", "rho", "step")

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        settings = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **settings)

    def _blend(self, step: Count, options: tuple[float, ...]) -> Blend:
        beta1, beta2, epsilon = options
        of_mean, limit = 1 / (1 - beta1**step), 2 / (1 - beta2) - 1
        if limit <= 5:
            return of_mean, 0.0, 0.0, 1.0
        length = limit - 2 * _shortfall(step, beta2)
        is_early = length <= 5
        length = choose(is_early, limit, length)
        trust = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
        rectified = of_mean * root_of(trust * (1 - beta2**step))
        of_root = choose(is_early, 0 * length, 1.0)
        return choose(is_early, of_mean, rectified), 0.0, of_root, choose(is_early, 1.0, of_root * epsilon)

    def _counts(self, step: int, options: tuple[float, ...]) -> dict[str, float]:
        beta1, beta2, _ = options
        return {
            "beta1_pow": beta1**step,
            "beta2_pow": beta2**step,
            "rho": _shortfall(step, beta2) if step else 1.0,
        }
