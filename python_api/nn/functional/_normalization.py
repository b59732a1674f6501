"""Argument handling for the norms, and batch normalization with its running statistics."""

from __future__ import annotations

from typing import Any

from dygrad._binding.numbers import choice, real
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.core.state import is_grad_enabled
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.write import overwrite
from dygrad.kernels.ops import batch_norm as ops
from dygrad.kernels.ops._normalization import computed_in
from dygrad.kernels.ops.checks import all_examples
from dygrad.kernels.ops.copy import cast, clone, full
from dygrad.kernels.ops.math import lerp
from dygrad.nn.functional._windows import CHANNELS_FIRST, CHANNELS_LAST


def require_floating(x: Tensor, op: str, arg: str = "x") -> Tensor:
    if not require_tensor(x, op, arg).dtype.is_floating_point:
        raise InvalidTypeError(f"{op}: {arg} must have a float dtype, but it is {x.dtype.name}.")
    return x


def non_negative(value: object, op: str, arg: str) -> float:
    return value if type(value) is float and 0 <= value <= 1 else real(value, op, arg, 0, 1e300)


def as_operand(x: Tensor, operand: Tensor | None, op: str, arg: str) -> Any:
    """An optional operand, in a dtype that the kernels take together with x."""
    if operand is None:
        return None
    dtype = require_tensor(operand, op, arg).dtype
    if dtype is x.dtype or dtype is computed_in(x.dtype):
        return operand
    return cast(require_floating(operand, op, arg), computed_in(x.dtype))


def channel_axis(x: Tensor, data_format: str, op: str) -> int:
    """As in Paddle, the format only says whether channels come second or last, whatever the rank."""
    if require_floating(x, op).ndim < 2:
        raise InvalidArgumentError(f"{op}: x needs a batch axis and a channel axis, but it is {x.shape}.")
    if data_format in CHANNELS_FIRST:
        return 1
    choice(data_format, op, "data_format", *CHANNELS_FIRST, *CHANNELS_LAST)
    return x.ndim - 1


def check_running(op: str, x: Tensor, axis: int, mean: Tensor, variance: Tensor) -> None:
    channels = (x._shape[axis],)
    for arg, running in (("running_mean", mean), ("running_var", variance)):
        if require_floating(running, op, arg)._shape != channels:
            raise InvalidArgumentError(
                f"{op}: x is {x.shape}, with {channels[0]} channels, but {arg} is {running.shape}."
            )
        if running._device.real is not x._device.real:
            raise InvalidArgumentError(
                f"{op}: {arg} is on {running._device.name}, but x is on {x._device.name}. Move one with to()."
            )


def update_running(running: Tensor, observed: Tensor, momentum: float) -> None:
    """Moves a running statistic towards a batch's, with no history."""
    if observed._device.level and all_examples(observed).ndim > all_examples(running).ndim:
        raise PreconditionNotMetError(
            "vmap: each example has batch statistics of its own, which cannot update running statistics that "
            "all share. Call eval(), use GroupNorm or LayerNorm, or batch the running statistics too."
        )
    overwrite(running, lerp(observed.detach(), running.detach(), momentum))


def normalize_channels(
    op: str,
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    uses_batch: bool,
    momentum: float,
    epsilon: float,
    data_format: str,
    residual: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    """Batch normalization. With `uses_batch`, it uses the batch's statistics and updates the running ones."""
    axis = channel_axis(x, data_format, op)
    check_running(op, x, axis, running_mean, running_var)
    weight, bias = as_operand(x, weight, op, "weight"), as_operand(x, bias, op, "bias")
    epsilon = non_negative(epsilon, op, "epsilon")
    with_fixed_statistics = ops.fixed_batch_norm_relu if relu else ops.fixed_batch_norm
    if uses_batch:
        momentum = real(momentum, op, "momentum", 0, 1)
        if x._numel <= running_mean._numel:
            # A single value has no variance, so it passes through. Weight and bias get gradients of zero.
            zeros = full(running_mean._shape, 0.0, computed_in(x.dtype), x._device)
            weight, bias = None if weight is None else weight * 0 + 1, None if bias is None else bias * 0
            return with_fixed_statistics(x, zeros, zeros + 1, weight, bias, residual, axis, 0.0)
        with_batch_statistics = ops.batch_norm_relu if relu else ops.batch_norm
        out, mean, variance = with_batch_statistics(x, weight, bias, residual, axis, epsilon)
        update_running(running_mean, mean, momentum)
        update_running(running_var, variance, momentum)
        return out
    mean, variance = (
        as_operand(x, running_mean, op, "running_mean"),
        as_operand(x, running_var, op, "running_var"),
    )
    if is_grad_enabled():  # a later training step overwrites the statistics, which backward still needs
        mean, variance = clone(mean), clone(variance)
    return with_fixed_statistics(x, mean, variance, weight, bias, residual, axis, epsilon)
