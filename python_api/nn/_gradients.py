"""Arithmetic on gradients, dense or sparse, for clipping. Nothing here waits for a device."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from dygrad import _variant
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.device import CPU, Device
from dygrad.kernels.core.dtype import DType, float32, float64
from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.modes import current_tracer, swap_autocast
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.state import set_grad_mode
from dygrad.kernels.core.tensor import Tensor, empty
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops.copy import cast, full, on_device
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import add, clip, hypot, maximum
from dygrad.kernels.table import all_ops

if TYPE_CHECKING:
    from dygrad.eager.accumulation.selected_rows import SelectedRows

Gradient: TypeAlias = "Tensor | SelectedRows"


def clipping(op: str) -> Swapped:
    if _variant.INFERENCE_ONLY:
        raise _variant.unavailable(op)
    return Swapped((set_grad_mode, False), (swap_autocast, None))


def merged(grad: Gradient, op: str) -> Any:
    """The gradient with its repeated rows summed, which must happen before a norm is taken."""
    if not isinstance(grad, Tensor) and not hasattr(grad, "merged"):
        raise InvalidTypeError(f"{op}: a gradient must be a Tensor, but is a {type(grad).__name__}.")
    if not grad.dtype.is_floating_point:
        raise InvalidTypeError(f"{op}: a gradient must be floating-point, but is {grad.dtype.name}.")
    return grad if isinstance(grad, Tensor) else grad._summed()


def all_merged(grads: list[Any], op: str) -> list[Any]:
    return [grad if type(grad) is Tensor and grad.dtype is float32 else merged(grad, op) for grad in grads]


def values_of(grad: Gradient) -> Tensor:
    return grad if isinstance(grad, Tensor) else grad.values


def map_values(grad: Gradient, function: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(grad, Tensor):
        return function(grad)
    return type(grad)(grad.indices, function(grad.values), grad.height)


def _wide(dtype: DType) -> DType:
    return float64 if dtype is float64 else float32


def scaled(grad: Gradient, factor: Tensor | float) -> Any:
    """`grad * factor` in the gradient's dtype, rounded once. It may be `grad` itself."""
    if not isinstance(factor, Tensor):
        return grad if factor == 1 else grad * factor

    def scale(values: Tensor) -> Tensor:
        wide = _wide(values.dtype)
        return in_dtype(
            in_dtype(values, wide) * in_dtype(on_device(factor, values._device), wide), values.dtype
        )

    return map_values(grad, scale)


def l2_norm(grads: list[Gradient]) -> Tensor:
    """The 2-norm of all the elements of merged gradients, on the first one's device."""
    alike: dict[tuple[DType, Device], list[Tensor]] = {}
    dtype = device = None
    for grad in grads:
        values = grad if isinstance(grad, Tensor) else grad.values
        if values.dtype is not dtype or values._device is not device:
            dtype, device = values.dtype, values._device
            tensors = alike.setdefault((dtype, device), [])
        tensors.append(values)
    norms: list[Tensor] = []
    for (dtype, device), tensors in alike.items():
        norm = empty((), _wide(dtype), device)
        all_ops()["l2_norm"](tensors, norm)
        norms.append(on_device(norm, norms[0]._device) if norms else norm)
    return functools.reduce(hypot, norms)


def p_norm(grads: list[Gradient], order: float) -> Tensor:
    """Like `l2_norm`, for any positive order or infinity."""
    if order == 2:
        return l2_norm(grads)
    first = values_of(grads[0])
    sizes = [abs(cast(values, _wide(values.dtype))) for values in map(values_of, grads) if values._numel]
    peaks = [on_device(reduction.max(size, None, False), first._device) for size in sizes]
    largest: Tensor = functools.reduce(maximum, peaks, full((), 0.0, _wide(first.dtype), first._device))
    if order == math.inf or not sizes:
        return largest
    unit: Tensor = where((largest > 0) & (largest < math.inf), largest, 1.0)  # keeps the powers in range
    sums = [reduction.sum((size / on_device(unit, size._device)) ** order, None, False) for size in sizes]
    total: Tensor = functools.reduce(add, [on_device(part, first._device) for part in sums])
    return total ** (1 / order) * unit


def shrink_factor(norm: Tensor, limit: float) -> Tensor | float:
    """min(1, limit / norm), which is exactly one where nothing is clipped, and NaN for a NaN norm."""
    if norm._device is CPU and current_tracer() is None:
        size = float(norm)
        return 1.0 if size <= limit else limit / size
    fits = norm <= limit
    # A zero norm is not divided by, which FLAGS_check_nan_inf would report.
    return where(fits, 1.0, limit / where(fits, 1.0, norm))


def clamped(grad: Gradient, low: float, high: float) -> Any:
    """The gradient with its elements held within [low, high]."""
    if not isinstance(grad, Tensor) and not low <= 0 <= high:
        grad = grad.to_dense()  # the zeros in the other rows change too
    return map_values(grad, lambda values: clip(values, low, high))
