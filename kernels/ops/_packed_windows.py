"""Convolution and pooling as the inference passes emit them, for float32 and float64 on the CPU."""

import math
from functools import lru_cache

from dygrad.kernels.core.dtype import float32, float64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cpu.native import Activation, Packings
from dygrad.kernels.dispatch.general import General
from dygrad.kernels.ops import convolution, pooling
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops._unlisted import fused
from dygrad.kernels.ops.copy import clone
from dygrad.kernels.ops.view import reshape, transpose

DTYPES = (float32, float64)


def to_last(rank: int) -> Shape:
    """The permutation that moves the channels from axis 1 to the end."""
    return (0, *range(2, rank), 1)


def to_second(rank: int) -> Shape:
    return (0, rank - 1, *range(1, rank - 1))


def packings_for(
    weight: Tensor, stride: Shape, dilation: Shape, groups: int, is_transposed: bool
) -> Packings:
    """Room for the packed forms of a weight that never changes."""
    return Packings((weight, (weight._shape, weight.dtype, stride, dilation, groups, is_transposed)))


@lru_cache(maxsize=4096)
def _result_shape(
    x: Shape,
    weight: Shape,
    bias: Shape | None,
    residual: Shape | None,
    is_transposed: bool,
    channels_last: bool,
    *settings: object,
) -> Shape:
    if is_transposed:
        shape = convolution.transposed_shape(x, weight, *settings)
    else:
        shape = convolution.convolved_shape("conv", x, weight, *settings)
    if bias not in (None, shape[1:2]):
        raise InvalidArgumentError(f"packed_conv: bias must be [{shape[1]}], but it is {list(bias or ())}.")
    if residual is not None:
        pairs = list(zip(shape, residual, strict=False))
        if len(residual) != len(shape) or any(a != b and 1 not in (a, b) for a, b in pairs):
            raise InvalidArgumentError(
                f"packed_conv: residual must have the axes of the result, {list(shape)}, and broadcast with "
                f"it, but it is {list(residual)}."
            )
        shape = tuple([b if a == 1 else a for a, b in pairs])
    return (shape[0], *shape[2:], shape[1]) if channels_last else shape


def _infer_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    groups: int,
    is_transposed: bool,
    channels_last: bool,
    activation: Activation,
    packings: Packings,
) -> Spec:
    dtype, filters = x.dtype, weight._shape
    if not (
        type(activation) is Activation
        and type(packings) is Packings
        and packings.key[0] is weight
        and packings.key[1] == (filters, dtype, stride, dilation, groups, is_transposed)
        and activation.dtype is weight.dtype is dtype
        and (bias is None or bias.dtype is dtype)
        and (residual is None or residual.dtype is dtype)
    ):
        raise InvalidArgumentError(
            f"packed_conv: all inputs must be {dtype.name}, like x, and the activation and the packings must "
            "have been made for this call."
        )
    return _result_shape(
        x._shape,
        filters,
        None if bias is None else bias._shape,
        None if residual is None else residual._shape,
        is_transposed,
        channels_last,
        stride,
        padding,
        dilation,
        groups,
    ), dtype


@lru_cache(maxsize=1024)
def _pooled_shape(x: Shape, *settings: object) -> Shape:
    shape = pooling.pooled_shape("pool_channels_last", x[:1] + x[-1:] + x[1:-1] if x[1:] else x, *settings)
    return (shape[0], *shape[2:], shape[1])


def _infer_spread(x: Tensor, window: Shape) -> Spec:
    batch, channels, *sizes = x._shape
    return (batch, channels // math.prod(window), *[n * k for n, k in zip(sizes, window)]), x.dtype


def _spread(x: Tensor, window: Shape) -> Tensor:
    shape, rank = _infer_spread(x, window)[0], len(window)
    order = (0, 1, *[2 + axis + side for axis in range(rank) for side in (rank, 0)])
    return reshape(clone(transpose(reshape(x, (*shape[:2], *window, *x._shape[2:])), order)), shape)


# A pixel shuffle, of any rank and window.
spread_patches = General("spread_patches", "x", "window", DTYPES, _infer_spread, _spread, "out", False)

# activation(conv(x, weight, bias) + residual), or the same with conv_transpose. The inputs have any strides,
# and their channels on axis 1. With `channels_last` the result is transposed, so that they come last.
packed_conv = fused(
    "packed_conv",
    "x, weight, bias?, residual?",
    f"{convolution.SETTINGS}, is_transposed, channels_last, activation, packings",
    _infer_conv,
    dtypes=DTYPES,
)

# avg_pool, or the values of max_pool, with the channels last in x and in the result.
pool_channels_last = fused(
    "pool_channels_last",
    "x",
    f"{pooling.SETTINGS}, exclusive, divisor, is_maximum",
    lambda x, *attrs: (_pooled_shape(x._shape, *attrs[:5]), x.dtype),
    dtypes=DTYPES,
)
