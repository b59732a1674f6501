"""Stochastic gradient descent."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from dygrad.eager.accumulation.selected_rows import SelectedRows
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.optimizer import GatedRate, add_rows, sgd
from dygrad.optimizer._plan import Batch, Entry
from dygrad.optimizer._planner import GroupSettings
from dygrad.optimizer.lr import LRScheduler
from dygrad.optimizer.optimizer import Clip, Optimizer, Parameters, WeightDecay

__all__ = ["SGD"]


class SGD(Optimizer):
    """Gradient descent: `parameter -= learning_rate * gradient`. For momentum, see `Momentum`.

    Unlike in PyTorch, the rate comes before the parameters. Without weight decay, a sparse gradient costs
    only its rows.

    Args:
        learning_rate: A number or an `lr.LRScheduler`.
        parameters: The tensors to update, or groups of them, as in `Optimizer`.
        weight_decay: An L2 coefficient or a regularizer, whose term is added to the gradient.
        grad_clip: A clipper such as `nn.ClipGradByGlobalNorm`, applied in each step.
        multi_precision: Whether half-precision parameters get float32 master weights.
        name: Unused.

    Examples:
        >>> w = dygrad.to_tensor([3.0], stop_gradient=False)
        >>> (w * w).backward()
        >>> dygrad.optimizer.SGD(0.25, parameters=[w]).step()
        >>> w.tolist()
        [1.5]
    """

    _kernel = sgd

    def __init__(
        self,
        learning_rate: float | LRScheduler = 0.001,
        parameters: Parameters = None,
        weight_decay: WeightDecay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate, parameters, weight_decay, grad_clip, name, multi_precision=multi_precision
        )

    def _configure(self, entry: Entry, settings: GroupSettings) -> None:
        super()._configure(entry, settings)
        entry.lazy = not (entry.l1 or entry.l2)

    def _update(self, batch: Batch, grads: list[Tensor], rate: float) -> None:
        sgd(batch.params, grads, batch.masters, rate, batch.rate_scales, batch.l1, batch.l2)

    def _prepare_rows(self, batch: Batch, grad: SelectedRows, rate: float) -> Callable[[], object]:
        indices, values = grad._joined()
        if batch.lazy and not batch.masters and values.dtype is batch.params[0].dtype:
            scale = batch.rate_scales[0] if batch.rate_scales else 1.0
            values = where(rate.skip, 0.0, values) if isinstance(rate, GatedRate) else values
            return partial(add_rows, batch.params[0], indices, values, -rate * scale)
        return super()._prepare_rows(batch, grad, rate)
