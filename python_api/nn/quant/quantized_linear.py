"""Linear layers whose weight is stored in 8 or 4 bits.

`arch` picks a GPU's order of the bytes in Paddle. dygrad has one order, so it changes nothing.
"""

from __future__ import annotations

from dygrad._binding.api import api
from dygrad._binding.numbers import choice, integer, real
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import FLOATS, DTypeLike, as_dtype, float32, int8
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import math, quantized as ops, reduction
from dygrad.kernels.ops.copy import clone
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape

__all__ = [
    "apply_per_channel_scale",
    "llm_int8_linear",
    "weight_dequantize",
    "weight_only_linear",
    "weight_quantize",
]

_BITS = {"weight_only_int8": 8, "weight_only_int4": 4, "llm.int8": 8}


def _group(op: str, group_size: int) -> int:
    if integer(group_size, op, "group_size", -1) != -1 and (not group_size or group_size % 16):
        raise InvalidArgumentError(
            f"{op}: group_size must be -1 or a multiple of 16, but it is {group_size}."
        )
    return max(int(group_size), 0)


def _floats(op: str, name: str, x: Tensor | None) -> Tensor:
    x = require_tensor(x, op, name)
    if x.dtype not in FLOATS:
        raise InvalidTypeError(f"{op}: {name} must be floating-point, but it is {x.dtype.name}.")
    return in_dtype(x, float32)


def _whole_steps(x: Tensor, scale: Tensor, limit: int) -> Tensor:
    return math.clip(where(scale > 0, math.round(x / scale), 0.0), -limit, limit)


@api
def weight_quantize(
    x: Tensor, algo: str = "weight_only_int8", arch: int | None = None, group_size: int = -1
) -> tuple[Tensor, Tensor]:
    """A weight of [K, N] as int8 of [N, K], or of [N / 2, K] with 4 bits, and its scale.

    The scale is [N], or has such a row for each `group_size` of the K inputs.
    """
    op = "weight_quantize"
    bits, group = _BITS[choice(algo, op, "algo", *_BITS)], _group(op, group_size)
    values, limit = _floats(op, "x", x).detach(), 2 ** (bits - 1) - 1
    if x.ndim != 2 or 0 in x.shape or x.shape[0] % (group or 1) or x.shape[1] % (8 // bits):
        raise InvalidArgumentError(
            f"{op}: x must be [K, N] with elements, where group_size divides K, and N is even for 4 bits, "
            f"but it is {x.shape}, with a group_size of {group_size}."
        )
    inner, columns = x.shape
    groups = reshape(values, (-1, group or inner, columns))
    scale = reduction.max(math.abs(groups), (1,), True) / limit
    scale = scale if algo == "llm.int8" else in_dtype(scale, x.dtype)
    steps = reshape(_whole_steps(groups, in_dtype(scale, float32), limit), (inner, columns))
    if bits == 4:
        steps = steps[:, ::2] % 16 + 16 * steps[:, 1::2]
    return clone(in_dtype(steps, int8).T), reshape(scale, (-1, columns) if group else (columns,))


@api
def weight_dequantize(
    x: Tensor,
    scale: Tensor,
    algo: str = "weight_only_int8",
    out_dtype: DTypeLike | None = None,
    group_size: int = -1,
) -> Tensor:
    """The [K, N] weight that the results of `weight_quantize` stand for, by default in the scale's dtype."""
    op = "weight_dequantize"
    settings = _BITS[choice(algo, op, "algo", *_BITS)], _group(op, group_size)
    ops.weight_shape(op, require_tensor(x, op, "x"), require_tensor(scale, op, "scale"), *settings)
    values = ops.widened_weight(x, in_dtype(scale, float32), *settings)
    return clone(in_dtype(values, scale.dtype if out_dtype is None else as_dtype(out_dtype)).T)


@api
def weight_only_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    weight_scale: Tensor | None = None,
    weight_dtype: DTypeLike = "int8",
    arch: int | None = None,
    group_size: int = -1,
) -> Tensor:
    """`x @ weight + bias` for the results of `weight_quantize`. x stays as it is, and sums are float32."""
    op = "weight_only_linear"
    kind = choice("int8" if weight_dtype is int8 else weight_dtype, op, "weight_dtype", "int8", "int4")  # type: ignore[arg-type]
    scale, bias = (
        _floats(op, "weight_scale", weight_scale),
        None if bias is None else _floats(op, "bias", bias),
    )
    return ops.weight_only_linear(x, weight, scale, bias, int(kind[3:]), _group(op, group_size))


@api(owns_errors=True)
def llm_int8_linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    weight_scale: Tensor | None = None,
    threshold: float = 6.0,
) -> Tensor:
    """LLM.int8(): each row of x is quantized too, but for the features that reach beyond `threshold`."""
    op = "llm_int8_linear"
    values, scale = _floats(op, "x", x), _floats(op, "weight_scale", weight_scale)
    beyond = math.abs(values[None]) > real(threshold, op, "threshold", 0)
    is_outlier = beyond.any(list(range(x.ndim)))
    out = weight_only_linear(where(is_outlier, values, 0.0), weight, bias, scale)
    rest = where(is_outlier, 0.0, values).detach()
    step = reduction.max(math.abs(rest), (-1,), True) / 127
    sums = ops.integer_matmul(in_dtype(_whole_steps(rest, step, 127), int8), weight.T, None, None)
    return in_dtype(out + in_dtype(sums, float32) * step * scale, x.dtype)


@api(owns_errors=True)
def apply_per_channel_scale(x: Tensor, scales: Tensor) -> Tensor:
    """x times a scale for each of its features, as SmoothQuant needs before a quantized layer."""
    return in_dtype(x * scales, x.dtype)
