"""Clipping the gradients that parameters hold."""

from __future__ import annotations

import math
from collections.abc import Iterable

from dygrad._binding.api import api
from dygrad._binding.numbers import positive, real
from dygrad.kernels.core.device import current_device
from dygrad.kernels.core.dtype import float32
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.copy import full
from dygrad.nn._gradients import Gradient, clamped, clipping, merged, p_norm, scaled, shrink_factor


def _gradients_of(parameters: Tensor | Iterable[Tensor], op: str) -> dict[Tensor, Gradient]:
    from dygrad.eager.accumulation.node import gradients

    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    params = list(dict.fromkeys(require_tensor(param, op, "each parameter") for param in listed))
    return {
        p: merged(grad, op) for p, grad in zip(params, gradients(params), strict=True) if grad is not None
    }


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
        grads = _gradients_of(parameters, op)
        norm: Tensor = (
            p_norm(list(grads.values()), order) if grads else full((), 0.0, float32, current_device())
        )
        if error_if_nonfinite and not math.isfinite(float(norm)):
            raise PreconditionNotMetError(
                f"{op}: the gradients' norm is non-finite ({float(norm)}), so they cannot be clipped."
            )
        factor = shrink_factor(norm + 1e-6, limit)  # Paddle's margin, and PyTorch's
        for param, grad in grads.items():
            param.grad = scaled(grad, factor)
    return norm


@api
def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Hold each element of the gradients within `clip_value` of zero."""
    op = "clip_grad_value_"
    limit = real(clip_value, op, "clip_value", 0.0)
    with clipping(op):
        for param, grad in _gradients_of(parameters, op).items():
            param.grad = clamped(grad, -limit, limit)
