"""Clipping the gradients that parameters hold."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.numbers import positive, real
from dygrad.autograd._engine import gradients, map_gradients
from dygrad.kernels.core.device import current_device
from dygrad.kernels.core.dtype import float32
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.math import clip, multiply
from dygrad.nn._gradients import Gradient, all_merged, clamped, clipping, p_norm, scaled, shrink_factor


def _with_gradients(parameters: Tensor | Iterable[Tensor], op: str) -> tuple[list[Tensor], list[Gradient]]:
    """The parameters that have a gradient, and those gradients, merged."""
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    params = list({require_tensor(param, op, "each parameter"): None for param in listed})
    params = [param for param, grad in zip(params, gradients(params)) if grad is not None]
    return params, all_merged(gradients(params), op)


def _rewrite(
    params: list[Tensor], grads: list[Gradient], of_rows: Callable[[Gradient], Any], op: Op, *operands: float
) -> None:
    """Give each parameter `op(gradient, *operands)`, or `of_rows(gradient)`. It empties `grads`."""
    dense = []
    for param in reversed(params):
        # No reference is kept, so that a dense gradient can be rewritten where it lies.
        if isinstance(grads[-1], Tensor):
            dense.append(param)
        else:
            param.grad = of_rows(grads[-1])
        grads.pop()
    map_gradients(dense, op, *operands)


@api
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scale the gradients so that their joint norm is at most `max_norm`. Returns the norm they had."""
    op = "clip_grad_norm_"
    limit, order = real(max_norm, op, "max_norm", 0.0), positive(norm_type, op, "norm_type")
    with clipping(op):
        params, grads = _with_gradients(parameters, op)
        norm: Tensor = p_norm(grads, order) if grads else full((), 0.0, float32, current_device())
        if error_if_nonfinite and not math.isfinite(float(norm)):
            raise PreconditionNotMetError(
                f"{op}: the gradients' norm is non-finite ({float(norm)}), so they cannot be clipped."
            )
        factor = shrink_factor(norm + 1e-6, limit)  # Paddle's margin, and PyTorch's
        if isinstance(factor, Tensor):
            for param, grad in zip(params, grads, strict=True):
                param.grad = scaled(grad, factor)
        elif factor != 1:
            _rewrite(params, grads, lambda rows: scaled(rows, factor), multiply, factor)
    return norm


@api
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Hold each element of the gradients within `clip_value` of zero."""
    op = "clip_grad_value_"
    limit = real(clip_value, op, "clip_value", 0.0)
    with clipping(op):
        params, grads = _with_gradients(parameters, op)
        _rewrite(params, grads, lambda rows: clamped(rows, -limit, limit), clip, -limit, limit)
