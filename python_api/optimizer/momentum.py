"""Gradient descent with momentum."""

from __future__ import annotations

from typing import Any

from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import optimizer as ops
from dygrad.optimizer._plan import Batch
from dygrad.optimizer._planner import GroupSettings, Setting
from dygrad.optimizer.lr import LRScheduler
from dygrad.optimizer.optimizer import Clip, Optimizer, Parameters, WeightDecay

__all__ = ["Momentum"]


class Momentum(Optimizer):
    """Gradient descent with momentum, like PyTorch's `SGD(momentum=...)`.

    Each step sets `velocity = momentum * velocity + gradient`, and takes `learning_rate * velocity` off the
    parameter.

    Args:
        learning_rate: A number or an `lr.LRScheduler`.
        momentum: The share of the velocity that each step keeps.
        parameters: The tensors to update, or groups of them, as in `Optimizer`.
        use_nesterov: Whether to move by `gradient + momentum * velocity` instead.
        weight_decay: An L2 coefficient or a regularizer, whose term is added to the gradient.
        grad_clip: A clipper such as `nn.ClipGradByGlobalNorm`, applied in each step.
        multi_precision: Whether half-precision parameters get float32 master weights.
        rescale_grad: A factor for the gradient, applied before weight decay is added.
        use_multi_tensor: Has no effect, as the step is always fused.
        name: Unused.

    Examples:
        >>> w = dygrad.zeros([1], requires_grad=True)
        >>> optimizer = dygrad.optimizer.Momentum(1.0, 0.5, parameters=[w])
        >>> for _ in range(2):
        ...     w.sum().backward()
        ...     optimizer.step()
        ...     optimizer.clear_grad()
        >>> w.tolist()
        [-2.5]
    """

    _kernel = ops.momentum
    _momentum = Setting("momentum")
    _use_nesterov = Setting("use_nesterov")
    _rescale_grad = Setting("rescale_grad")
    _saved_slots = ("velocity",)

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        momentum: float | Tensor = 0.9,
        parameters: Parameters = None,
        use_nesterov: bool = False,
        weight_decay: WeightDecay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        rescale_grad: float | Tensor = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate,
            parameters,
            weight_decay,
            grad_clip,
            name,
            momentum=momentum,
            use_nesterov=use_nesterov,
            multi_precision=multi_precision,
            rescale_grad=rescale_grad,
        )

    def _options(self, settings: GroupSettings) -> tuple[Any, ...]:
        return (
            settings.number("momentum", 0.0),
            bool(settings.get("use_nesterov")),
            settings.number("rescale_grad"),
        )

    def _update(self, batch: Batch, grads: list[Tensor], rate: float) -> None:
        momentum, nesterov, rescale = batch.options
        ops.momentum(
            batch.params,
            grads,
            batch.masters,
            rate,
            batch.rate_scales,
            batch.l1,
            batch.l2,
            batch.moments["velocity"],
            momentum,
            nesterov,
            rescale,
        )
