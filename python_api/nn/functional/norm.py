"""Normalization over the batch, the features, groups of channels, and single vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.arguments import into, on_axis
from dygrad._binding.numbers import integer, real
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import promote
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import broadcast_shapes, parse_axis, parse_shape
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import layer_norm as ops, reduction
from dygrad.kernels.ops._axes import Shape, along, widen
from dygrad.kernels.ops._normalization import average, centered
from dygrad.kernels.ops.copy import embed
from dygrad.kernels.ops.group_norm import group_norm as group_op
from dygrad.kernels.ops.math import maximum, multiply_add
from dygrad.kernels.ops.norm import euclidean_norm
from dygrad.kernels.ops.view import broadcast, reshape, transpose
from dygrad.nn.functional._normalization import (
    as_operand,
    channel_axis,
    check_running,
    non_negative,
    normalize_channels,
    require_floating,
    update_running,
)
from dygrad.nn.functional._windows import restore_channels
from dygrad.tensor._norms import vector_norm

__all__ = [
    "batch_norm",
    "cosine_similarity",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "local_response_norm",
    "normalize",
    "rms_norm",
]


@api
def batch_norm(
    x: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    data_format: str = "NCHW",
    use_global_stats: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """Normalize each channel: while training by the batch's statistics, and otherwise by the running ones.

    A running statistic keeps `momentum` of its value and takes the rest from the batch. The variance is the
    biased one. `use_global_stats`, unless None, decides in the place of `training`. A batch of one value for
    each channel has no statistics: it passes through, and the running ones stay.
    """
    uses_batch = training if use_global_stats is None else not use_global_stats
    return normalize_channels(
        "batch_norm", x, running_mean, running_var, weight, bias, uses_batch, momentum, epsilon, data_format
    )


def _trailing(x: Tensor, normalized_shape: int | Sequence[int], op: str) -> tuple[int, Shape]:
    """The first of the normalized axes, and their sizes."""
    shape = require_floating(x, op)._shape
    sizes = parse_shape(normalized_shape, op, "normalized_shape")
    axis = len(shape) - len(sizes)
    if not sizes or axis < 0 or shape[axis:] != sizes:
        raise InvalidArgumentError(
            f"{op}: normalized_shape must be one or more last axes of x, but it is {list(sizes)} and x is "
            f"{x.shape}."
        )
    return axis, sizes


def _flat(x: Tensor, operand: Tensor | None, sizes: Shape, op: str, arg: str) -> Tensor | None:
    operand = as_operand(x, operand, op, arg)
    if len(sizes) > 1 and operand is not None and operand._shape == sizes:
        return reshape(operand, (operand._numel,))
    return operand


@api
def layer_norm(
    x: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    epsilon: float = 1e-5,
    name: str | None = None,
) -> Tensor:
    """Give the last axes a mean of 0 and a variance of 1. Weight and bias have their shape, or are flat."""
    axis, sizes = _trailing(x, normalized_shape, "layer_norm")
    weight = _flat(x, weight, sizes, "layer_norm", "weight")
    bias = _flat(x, bias, sizes, "layer_norm", "bias")
    return ops.layer_norm(x, weight, bias, axis, non_negative(epsilon, "layer_norm", "epsilon"))


@api
def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float = 1e-5,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Divide the last axes by their root mean square. Returns the result and the inverse of that root."""
    axis, sizes = _trailing(input, normalized_shape, "rms_norm")
    weight = _flat(input, weight, sizes, "rms_norm", "weight")
    out, inverse_rms = ops.rms_norm(input, weight, axis, non_negative(eps, "rms_norm", "eps"))
    return out, inverse_rms


def _normalize_groups(
    op: str, x: Tensor, axis: int, groups: int, weight: Tensor | None, bias: Tensor | None, epsilon: float
) -> Tensor:
    weight, bias = as_operand(x, weight, op, "weight"), as_operand(x, bias, op, "bias")
    first = x if axis == 1 else transpose(x, (0, axis, *range(1, axis)))
    return restore_channels(group_op(first, weight, bias, groups, epsilon), axis != 1)


@api
def group_norm(
    x: Tensor,
    num_groups: int,
    epsilon: float = 1e-5,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
    *,
    eps: float | None = None,
) -> Tensor:
    """Normalize each instance's groups of neighbouring channels, then scale and shift each channel.

    PyTorch's order, (x, num_groups, weight, bias, eps), is accepted too.
    """
    third: Any = epsilon
    if third is None or isinstance(third, Tensor):
        fifth: Any = bias
        if weight is None and isinstance(fifth, Tensor):  # the bias came by keyword
            weight, fifth = fifth, None
        weight, bias, epsilon = third, weight, 1e-5 if fifth is None else fifth
    axis = channel_axis(x, data_format, "group_norm")
    groups = integer(num_groups, "group_norm", "num_groups", 1)
    epsilon = non_negative(epsilon if eps is None else eps, "group_norm", "epsilon")
    return _normalize_groups("group_norm", x, axis, groups, weight, bias, epsilon)


@api(owns_errors=True)
def instance_norm(
    x: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.9,
    eps: float = 1e-5,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """Normalize each channel of each instance by itself.

    Running statistics, if given, track the average over the instances, and are used when `use_input_stats` is
    False.
    """
    op = "instance_norm"
    axis, eps = channel_axis(x, data_format, op), non_negative(eps, op, "eps")
    if use_input_stats and running_mean is None and running_var is None:
        return _normalize_groups(op, x, axis, max(x._shape[axis], 1), weight, bias, eps)
    if running_mean is None or running_var is None:
        raise InvalidTypeError(f"{op}: running_mean and running_var are both needed here, but one is None.")
    if not use_input_stats:
        return normalize_channels(op, x, running_mean, running_var, weight, bias, False, 1, eps, data_format)
    check_running(op, x, axis, running_mean, running_var)
    momentum = real(momentum, op, "momentum", 0, 1)
    out = _normalize_groups(op, x, axis, max(x._shape[axis], 1), weight, bias, eps)
    if x._numel > x._shape[0] * x._shape[axis]:  # a single value has no variance
        positions = tuple(other for other in range(1, x.ndim) if other != axis)
        deviations, mean = centered(widen(x.detach()), positions)
        for running, observed in ((running_mean, mean), (running_var, average(deviations**2, positions))):
            update_running(running, reshape(average(observed, (0,)), running._shape), momentum)
    return out


@api
def local_response_norm(
    x: Tensor,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """`x / (k + alpha * m) ** beta`, where m is the mean square over `size` neighbouring channels."""
    op = "local_response_norm"
    axis, size = channel_axis(x, data_format, op), integer(size, op, "size", 1)
    alpha, beta, k = real(alpha, op, "alpha"), real(beta, op, "beta"), real(k, op, "k")
    wide, shape = widen(x), x._shape
    channels = shape[axis]
    before, after = min(size // 2, channels), min((size - 1) // 2, channels)  # any more would add only zeros
    padded_shape = (*shape[:axis], before + channels + after, *shape[axis + 1 :])
    squares = embed(wide * wide, padded_shape, on_axis(axis, slice(before, before + channels)))
    total = along(squares, axis, 0, channels)
    for start in range(1, before + after + 1):
        total = total + along(squares, axis, start, start + channels)
    return in_dtype(wide * multiply_add(total, alpha / size, k) ** -beta, x.dtype)


@api(owns_errors=True)
def normalize(
    x: Tensor,
    p: float = 2,
    axis: int = 1,
    epsilon: float = 1e-12,
    out: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Scale vectors to unit length: `x / max(norm(x), epsilon)`.

    Args:
        x: The input.
        p: The order of the norm.
        axis: The axis that the vectors lie along.
        epsilon: The smallest divisor.
        out: A tensor to write the result into.
        name: Unused.

    Returns:
        A tensor shaped like `x`.

    Examples:
        >>> F.normalize(dygrad.to_tensor([[1.0, 3.0]]), p=1).tolist()
        [[0.25, 0.75]]
    """
    wide = widen(require_floating(x, "normalize"))
    length = maximum(vector_norm(wide, p, axis, True), non_negative(epsilon, "normalize", "epsilon"))
    return into(out, in_dtype(wide / length, x.dtype), "normalize")


@api
def cosine_similarity(x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-8) -> Tensor:
    """The dot product along `axis` over the product of the two lengths, or over `eps` if that is larger."""
    op = "cosine_similarity"
    shape = broadcast_shapes(op, require_floating(x1, op, "x1")._shape, require_floating(x2, op, "x2")._shape)
    axis = parse_axis(axis, len(shape), op)

    def aligned(x: Tensor) -> Tensor:
        """Only `axis` is broadcast, so that no length is computed twice."""
        sizes = (1,) * (len(shape) - x.ndim) + x._shape
        return broadcast(widen(x), (*sizes[:axis], *shape[axis : axis + 1], *sizes[axis + 1 :]))

    a, b = aligned(x1), aligned(x2)
    lengths = euclidean_norm(a, axis, False) * euclidean_norm(b, axis, False)
    cosine = reduction.sum(a * b, axis, False) / maximum(lengths, non_negative(eps, op, "eps"))
    return in_dtype(cosine, promote(x1.dtype, x2.dtype))
