"""Normalization of each channel of `axis`, then optionally a residual added and a ReLU, in one pass."""

from functools import partial

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.general import General
from dygrad.kernels.ops import activation
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._normalization import (
    average,
    by_channel,
    centered,
    channel_shape,
    check_operand,
    check_settings,
    computed_in,
    scaled_and_shifted,
)
from dygrad.kernels.ops.math import rsqrt
from dygrad.kernels.ops.view import reshape

_ATTRS, _DATA = "axis: Axis, epsilon", "x, residual"


def check_channels(op: str, x: Tensor, axis: int, epsilon: float, **operands: Tensor | None) -> Spec:
    """Checks operands that have a value per channel, and returns the shape and dtype of a statistic."""
    shape, dtype = x._shape, x.dtype
    check_settings(op, shape, axis, epsilon)
    channels = (shape[axis],)
    for arg, operand in operands.items():
        check_operand(op, arg, operand, channels, dtype)
    return channels, computed_in(dtype)


def _finished(
    deviations: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    axis: int,
    epsilon: float,
    relu: bool,
) -> Tensor:
    factor = rsqrt(variance + epsilon)
    scale = factor if weight is None else factor * weight
    out = scaled_and_shifted(deviations, scale, bias, channel_shape(deviations._shape, axis))
    if residual is not None:
        out = out + residual
    return activation.relu(out) if relu else out


def _infer_batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    axis: int,
    epsilon: float,
) -> list[Spec]:
    statistic = check_channels("batch_norm", x, axis, epsilon, weight=weight, bias=bias)
    check_operand("batch_norm", "residual", residual, x._shape, x.dtype)
    return [(x._shape, x.dtype), statistic, statistic]


def _batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    axis: int,
    epsilon: float,
    relu: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    channels = (x._shape[axis],)
    deviations, mean = centered(by_channel(x, axis), (0, 2))
    variance = reshape(average(deviations * deviations, (0, 2)), channels)
    out = _finished(reshape(deviations, x._shape), variance, weight, bias, residual, axis, epsilon, relu)
    return out, reshape(mean, channels), variance


def _infer_fixed(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    axis: int,
    epsilon: float,
) -> Spec:
    check_channels("batch_norm", x, axis, epsilon, mean=mean, variance=variance, weight=weight, bias=bias)
    check_operand("batch_norm", "residual", residual, x._shape, x.dtype)
    return x._shape, x.dtype


def _fixed(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    residual: Tensor | None,
    axis: int,
    epsilon: float,
    relu: bool,
) -> Tensor:
    deviations = x - reshape(mean, channel_shape(x._shape, axis))
    return _finished(deviations, variance, weight, bias, residual, axis, epsilon, relu)


def _by_batch(name: str, relu: bool) -> General:
    """By the mean and the biased variance of the batch, which it also returns."""
    inputs, composite = "x, weight?, bias?, residual?", partial(_batch_norm, relu=relu)
    outputs = "out, mean, variance"
    return general(
        name,
        inputs,
        _ATTRS,
        FLOATS,
        infer=_infer_batch_norm,
        composite=composite,
        outputs=outputs,
        data=_DATA,
    )


def _by_given(name: str, relu: bool) -> General:
    inputs, composite = "x, mean, variance, weight?, bias?, residual?", partial(_fixed, relu=relu)
    return general(name, inputs, _ATTRS, FLOATS, infer=_infer_fixed, composite=composite, data=_DATA)


# With a ReLU it is a separate op, because only then does the gradient need the result to be saved.
batch_norm = _by_batch("batch_norm", relu=False)
batch_norm_relu = _by_batch("batch_norm_relu", relu=True)
fixed_batch_norm = _by_given("fixed_batch_norm", relu=False)
fixed_batch_norm_relu = _by_given("fixed_batch_norm_relu", relu=True)
