"""The normalizations."""

import math
from typing import Any, Literal

from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import float32
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import math as ops, reduction
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.batch_norm import batch_norm, fixed_batch_norm
from dygrad.kernels.ops.group_norm import group_norm
from dygrad.kernels.ops.layer_norm import layer_norm, rms_norm
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.norm import euclidean_norm
from dygrad.kernels.ops.pooling import avg_pool
from dygrad.kernels.ops.view import broadcast, reshape
from dygrad.onnx._ops.common import at, axis_of, flat, require
from dygrad.onnx._ops.table import maps

_EPSILON = 9.999999747378752e-06  # ONNX's default, a float32


def _as_parameter(x: Tensor, operand: Tensor) -> Tensor:
    """In the dtype of x, except that the fused ops take float32 parameters with a half-precision x."""
    return operand if operand.dtype is float32 and x.dtype.itemsize == 2 else in_dtype(operand, x.dtype)


@maps("BatchNormalization")
def batch_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = _EPSILON,
    momentum: float = 0.9,
    spatial: Literal[1] = 1,
    training_mode: int = 0,
) -> tuple[Tensor, ...]:
    require(x.ndim > 0, "the input must have an axis")
    if x.ndim == 1:  # It has one channel.
        options: dict[str, Any] = {"epsilon": epsilon, "momentum": momentum, "training_mode": training_mode}
        out, *running = batch_normalization(x[:, None], scale, bias, mean, variance, **options)
        return out[:, 0], *running
    weights = _as_parameter(x, scale), _as_parameter(x, bias)
    if not training_mode:
        return (
            fixed_batch_norm(
                x, _as_parameter(x, mean), _as_parameter(x, variance), *weights, None, 1, epsilon
            ),
        )
    out, *current = batch_norm(x, *weights, None, 1, epsilon)
    pairs = zip((mean, variance), current)
    return out, *[in_dtype(old * momentum + new * (1 - momentum), old.dtype) for old, new in pairs]


@maps("InstanceNormalization")
def instance_normalization(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = _EPSILON) -> Tensor:
    return group_norm(x, scale, bias, math.prod(scale.shape), epsilon)


@maps("GroupNormalization")
def group_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    epsilon: float = _EPSILON,
    num_groups: int,
    stash_type: Literal[1] = 1,
    version: int,
) -> Tensor:
    if version < 21:  # They had a value for each group.
        shape = (num_groups, x.shape[1] // num_groups)
        scale, bias = (flat(broadcast(at(each, 1, None), shape)) for each in (scale, bias))
    return group_norm(x, scale, bias, num_groups, epsilon)


def _is_row(operand: Tensor | None, x: Tensor, axis: int) -> bool:
    return operand is None or (operand.shape == x.shape[axis:] and operand.dtype is x.dtype)


@maps("LayerNormalization")
def layer_normalization(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = _EPSILON,
    stash_type: Literal[1] = 1,
    outputs: int,
) -> tuple[Tensor, ...]:
    axis = axis_of(axis, x.ndim)
    if _is_row(scale, x, axis) and _is_row(bias, x, axis):
        out = layer_norm(x, flat(scale), None if bias is None else flat(bias), axis, epsilon)
    else:
        out = ops.multiply_add(layer_norm(x, None, None, axis, epsilon), scale, 0 if bias is None else bias)
    if outputs == 1:
        return (out,)
    axes, wide = tuple(range(axis, x.ndim)), in_dtype(x, float32)
    mean = reduction.mean(wide, axes, True)
    return out, mean, ops.rsqrt(reduction.mean(ops.square(wide - mean), axes, True) + epsilon)


@maps("RMSNormalization")
def rms_normalization(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = _EPSILON, stash_type: Literal[1] = 1
) -> Tensor:
    axis = axis_of(axis, x.ndim)
    if _is_row(scale, x, axis):
        return rms_norm(x, flat(scale), axis, epsilon)[0]
    return in_dtype(rms_norm(x, None, axis, epsilon)[0], scale.dtype) * scale


@maps("LpNormalization")
def norm_normalization(x: Tensor, *, axis: int = -1, p: Literal[1, 2] = 2) -> Tensor:
    axes, wide = (axis_of(axis, x.ndim),), widen(x)
    norm = euclidean_norm(wide, axes, True) if p == 2 else reduction.sum(ops.abs(wide), axes, True)
    return in_dtype(wide / where(norm == 0, 1.0, norm), x.dtype)


@maps("LRN")
def local_response(
    x: Tensor, *, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0, size: int
) -> Tensor:
    require(x.ndim > 1 and size > 0, "the input must have an axis of channels, and size must be positive")
    wide = widen(x)
    squares = reshape(ops.square(wide), (x.shape[0], 1, x.shape[1], math.prod(x.shape[2:])))
    padding = ((size - 1) // 2, 0, size // 2, 0)
    means = reshape(avg_pool(squares, (size, 1), (1, 1), padding, (1, 1), False, False, size), tuple(x.shape))
    return in_dtype(wide / ops.pow(ops.multiply_add(means, alpha, bias), beta), x.dtype)
