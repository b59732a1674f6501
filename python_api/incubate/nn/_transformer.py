"""The steps of a transformer block that Paddle fuses: residual sums with norms, and rotary positions."""

import math

from dygrad._binding.api import api
from dygrad._binding.arguments import existing_axis
from dygrad._binding.numbers import positive, real
from dygrad._binding.operands import floating, in_dtype
from dygrad.kernels.core.dtype import int8
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import math as ops
from dygrad.kernels.ops._axes import flip, widen
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.view import reshape
from dygrad.nn.functional.input import embedding
from dygrad.nn.functional.norm import layer_norm, rms_norm

Quantization = tuple[float, float, float, float]


def _summed(op: str, x: Tensor, bias: Tensor | None, residual: Tensor | None, alpha: float = 1.0) -> Tensor:
    total = floating(x, op, "x")
    if residual is not None:
        if require_tensor(residual, op, "residual")._shape != x._shape:
            raise InvalidArgumentError(f"{op}: residual must be {x.shape}, but it is {residual.shape}.")
        total = total + (residual if alpha == 1 else residual * alpha)
    return in_dtype(_biased(op, "bias", total, bias), x.dtype)


def _biased(op: str, arg: str, x: Tensor, bias: Tensor | None) -> Tensor:
    """Adds a bias that covers the last axes of x, in their shape or flat."""
    if bias is None:
        return x
    for axis in reversed(range(x.ndim)):
        if math.prod(x._shape[axis:]) == require_tensor(bias, op, arg)._numel:
            return in_dtype(x + reshape(bias, x._shape[axis:]), x.dtype)
    raise InvalidArgumentError(f"{op}: {arg} must cover the last axes of {x.shape}, but it is {bias.shape}.")


def _quantized(op: str, x: Tensor, options: Quantization) -> Tensor:
    scale, rounding, high, low = options
    if real(scale, op, "quant_scale") <= 0:
        return x
    high, low = real(high, op, "quant_max_bound", 0, 127), real(low, op, "quant_min_bound", -128, 0)
    x = widen(x.detach()) * (high * scale)
    whole = ops.trunc(x + ops.copysign(0.5, x)) if rounding else x.round()
    return in_dtype(ops.clip(whole, low, high), int8)


@api(owns_errors=True)
def fused_layer_norm(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    epsilon: float,
    residual_alpha: float = 1.0,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: float = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor | None, Tensor, Tensor]:
    """The layer norm of x + bias + residual_alpha * residual, and given a residual that sum.

    The last two results are each row's mean and the inverse of its standard deviation.

    With neither `norm_weight` nor `norm_bias`, the sum is not normalized. A positive `quant_scale` gives
    int8: the result times it and `quant_max_bound`, rounded and clipped. Halves round to even, or with
    `quant_round_type` away from zero.
    """
    op = "fused_layer_norm"
    out = total = _summed(op, x, bias, residual, real(residual_alpha, op, "residual_alpha"))
    axis = existing_axis(x, begin_norm_axis, op)
    if norm_weight is not None or norm_bias is not None:
        out = layer_norm(total, x._shape[axis:], norm_weight, norm_bias, epsilon)
    rows = reshape(widen(total.detach()), (math.prod(x._shape[:axis]), math.prod(x._shape[axis:])))
    out = _quantized(op, out, (quant_scale, quant_round_type, quant_max_bound, quant_min_bound))
    inverse_deviation = ops.rsqrt(rows.var(1, unbiased=False) + epsilon)
    return out, None if residual is None else total, rows.mean(1), inverse_deviation


@api(owns_errors=True)
def fused_rms_norm(
    x: Tensor,
    norm_weight: Tensor,
    norm_bias: Tensor | None,
    epsilon: float,
    begin_norm_axis: int = 1,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    quant_scale: float = -1,
    quant_round_type: float = 0,
    quant_max_bound: float = 0,
    quant_min_bound: float = 0,
) -> tuple[Tensor, Tensor | None]:
    """The RMS norm of x + bias + residual, and given a residual that sum. See `fused_layer_norm`."""
    op = "fused_rms_norm"
    total = _summed(op, x, bias, residual)
    out, _ = rms_norm(total, x._shape[existing_axis(x, begin_norm_axis, op) :], norm_weight, epsilon)
    options = quant_scale, quant_round_type, quant_max_bound, quant_min_bound
    return _quantized(
        op, _biased(op, "norm_bias", out, norm_bias), options
    ), None if residual is None else total


@api(owns_errors=True)
def fused_rms_norm_ext(
    x: Tensor, scale: Tensor, epsilon: float = 1e-5, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """`nn.functional.rms_norm` over the last axis."""
    return rms_norm(x, x._shape[existing_axis(x, -1, "fused_rms_norm_ext") :], scale, epsilon)


def _rows_of(op: str, table: Tensor, positions: Tensor | None, length: int, width: int) -> Tensor:
    """The sines or cosines as [batch or 1, time, 1, width]."""
    shape = floating(table, op, "sin and cos")._shape
    if len(shape) == 2:
        shape = (1, shape[0], 1, shape[1])
    if shape[2:] != (1, width) or (shape[1] < length if positions is None else shape[0] != 1):
        raise InvalidArgumentError(
            f"{op}: sin and cos must be [time, {width}] or [1, time, 1, {width}], with a row for each "
            f"position, but one is {table.shape}."
        )
    table = reshape(widen(table), shape)
    return table[:, :length] if positions is None else embedding(positions, table[0, :, 0])[:, :, None]


@api(owns_errors=True)
def fused_rotary_position_embedding(
    q: Tensor,
    k: Tensor | None = None,
    v: Tensor | None = None,
    sin: Tensor | None = None,
    cos: Tensor | None = None,
    position_ids: Tensor | None = None,
    use_neox_rotary_style: bool = True,
    time_major: bool = False,
    rotary_emb_base: float = 10000.0,
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Turn pairs of features by angles that depend on the position, in each of q, k and v that is given.

    They are [batch, time, heads, width], or with `time_major` [time, batch, ...]. A pair is two neighbours,
    or without `use_neox_rotary_style` one feature of each half. `position_ids`, [batch, time], picks rows of
    `sin` and `cos`. Without those, pair i turns by position / rotary_emb_base ** (2 * i / width).
    """
    op = "fused_rotary_position_embedding"
    shape = floating(q, op, "q")._shape
    if len(shape) != 4 or shape[3] % 2:
        raise InvalidArgumentError(f"{op}: q must have 4 axes, the last of them even, but it is {q.shape}.")
    (batch, length), width = shape[1::-1] if time_major else shape[:2], shape[3]
    if position_ids is not None and require_tensor(position_ids, op, "position_ids")._shape not in (
        (batch, length),
        (1, length),
    ):
        raise InvalidArgumentError(f"{op}: position_ids must be {[batch, length]}, not {position_ids.shape}.")
    pairs, side = ((width // 2, 2), -1) if use_neox_rotary_style else ((2, width // 2), -2)
    if sin is None and cos is None:
        wide = widen(q[:0]).dtype
        rates = positive(rotary_emb_base, op, "rotary_emb_base") ** (
            arange(width // 2, wide, q._device) * -2 / width
        )
        places = arange(length, wide, q._device)[None] if position_ids is None else position_ids
        rates = rates.repeat_interleave(2) if use_neox_rotary_style else concat(rates, rates, 0)
        angles = in_dtype(places, wide)[:, :, None, None] * rates
        sin, cos = ops.sin(angles), ops.cos(angles)
    elif sin is None or cos is None:
        raise InvalidArgumentError(f"{op}: give both sin and cos, or neither.")
    else:
        sin, cos = (_rows_of(op, table, position_ids, length, width) for table in (sin, cos))
    if sin._shape[0] not in (1, batch) or cos._shape[0] not in (1, batch):
        raise InvalidArgumentError(f"{op}: sin and cos must serve all {batch} sequences.")
    signs = reshape(arange(2, sin.dtype, q._device) * 2 - 1, (2,) if use_neox_rotary_style else (2, 1))
    sines, cosines = reshape(reshape(sin, (*sin._shape[:3], *pairs)) * signs, sin._shape), cos
    if time_major:
        sines, cosines = sines.transpose([1, 0, 2, 3]), cosines.transpose([1, 0, 2, 3])

    def turned(x: Tensor) -> Tensor:
        if floating(x, op, "k and v")._shape[:2] != shape[:2] or x._shape[3:] != (width,):
            raise InvalidArgumentError(
                f"{op}: k and v may differ from q only in heads, but one is {x.shape}."
            )
        partners = reshape(flip(reshape(x, (*x._shape[:3], *pairs)), side), x._shape)
        return in_dtype(x * cosines + partners * sines, x.dtype)

    return turned(q), None if k is None else turned(k), None if v is None else turned(v)
