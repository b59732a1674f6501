"""Convolution over 1 to 3 axes, and its transpose. Channels come first; _windows.py has the geometry.

Of conv, conv_transpose and conv_weight_grad, each one's gradients are the other two.
"""

import math
from functools import lru_cache

from dygrad.kernels.core.dtype import FLOATS, DType
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import HALF
from dygrad.kernels.ops import _windows as windows
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.view import reshape

SETTINGS = "stride, padding, dilation, groups"


def _check_shapes(
    op: str, x: Shape, weight: Shape, stride: Shape, padding: Shape, dilation: Shape, groups: int
) -> None:
    if len(weight) != len(x):
        raise InvalidArgumentError(
            f"{op}: x and weight must have the same number of axes, but x is {list(x)} and weight is "
            f"{list(weight)}."
        )
    windows.check_settings(op, x, weight[2:], stride, padding, dilation)
    if not 0 < groups < windows.LIMIT or weight[0] % groups:
        raise InvalidArgumentError(
            f"{op}: groups must be positive and divide the first axis of weight, but it is {groups} and "
            f"weight is {list(weight)}."
        )


@lru_cache(maxsize=1024)
def convolved_shape(
    op: str, x: Shape, weight: Shape, stride: Shape, padding: Shape, dilation: Shape, groups: int
) -> Shape:
    _check_shapes(op, x, weight, stride, padding, dilation, groups)
    if x[1] != weight[1] * groups:
        raise InvalidArgumentError(
            f"{op}: x must have {weight[1] * groups} channels, as weight is {list(weight)} and groups is "
            f"{groups}, but it has {x[1]}. Check data_format too."
        )
    return (x[0], weight[0], *windows.window_counts(op, x[2:], weight[2:], stride, padding, dilation))


@lru_cache(maxsize=1024)
def transposed_shape(
    x: Shape, weight: Shape, stride: Shape, padding: Shape, dilation: Shape, groups: int
) -> Shape:
    op = "conv_transpose"
    _check_shapes(op, x, weight, stride, padding, dilation, groups)
    if x[1] != weight[0]:
        raise InvalidArgumentError(
            f"{op}: x must have {weight[0]} channels, as weight is {list(weight)}, but it has {x[1]}. Check "
            "data_format too."
        )
    size = windows.padded(windows.covered(x[2:], weight[2:], stride, dilation), tuple(-n for n in padding))
    if min(x[2:]) < 1 or min(size) < 0:
        raise InvalidArgumentError(
            f"{op}: x must not be empty along a convolved axis, and padding must not exceed the result, but "
            f"x is {list(x)} and the result would be {list(size)}."
        )
    return (x[0], weight[1] * groups, *size)


def same_dtype(op: str, x: Tensor, other: Tensor, arg: str) -> DType:
    dtype = x.dtype
    if other.dtype is not dtype:
        raise InvalidTypeError(f"{op}: {arg} must be {dtype.name}, like x, but it is {other.dtype.name}.")
    return dtype


def _result(op: str, shape: Shape, x: Tensor, weight: Tensor, bias: Tensor | None) -> Spec:
    if bias is not None:
        if bias._shape != shape[1:2]:
            raise InvalidArgumentError(
                f"{op}: bias must be [{shape[1]}], one for each output channel, but it is {bias.shape}."
            )
        same_dtype(op, x, bias, "bias")
    return shape, same_dtype(op, x, weight, "weight")


def _infer_conv(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: object) -> Spec:
    return _result("conv", convolved_shape("conv", x._shape, weight._shape, *settings), x, weight, bias)


def _infer_transpose(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: object) -> Spec:
    return _result("conv_transpose", transposed_shape(x._shape, weight._shape, *settings), x, weight, bias)


def _filters(weight: Tensor, groups: int) -> Tensor:
    shape = weight._shape
    return reshape(weight, (groups, shape[0] // groups, math.prod(shape[1:])))


def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    groups: int,
) -> Tensor:
    shape = convolved_shape("conv", x._shape, weight._shape, stride, padding, dilation, groups)
    filters = _filters(weight, groups)
    taps = windows.gather_windows(x, shape[2:], weight._shape[2:], stride, padding, dilation)
    columns = reshape(taps, (shape[0], groups, filters._shape[2], math.prod(shape[2:])))
    addend = None if bias is None else reshape(bias, (*filters._shape[:2], 1))
    return reshape(matmul(filters, columns, addend, False, False, 1.0, 1.0), shape)


def _conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    groups: int,
) -> Tensor:
    shape = transposed_shape(x._shape, weight._shape, stride, padding, dilation, groups)
    filters, counts = _filters(weight, groups), x._shape[2:]
    rows = reshape(x, (shape[0], *filters._shape[:2], math.prod(counts)))
    taps = reshape(matmul(filters, rows, None, True, False, 1.0, 0.0), shape[:2] + weight._shape[2:] + counts)
    out = windows.scatter_windows(taps, shape[2:], stride, padding, dilation)
    return out if bias is None else out + reshape(bias, shape[1:2] + (1,) * len(counts))


# weight is [out channels, in channels / groups, *window].
conv = general(
    "conv", "x, weight, bias?", SETTINGS, FLOATS, infer=_infer_conv, composite=_conv, precision=HALF
)

# The adjoint of conv with the same weight and settings. Its result ends where the last window does, less the
# padding, so a negative `after` makes it longer.
conv_transpose = general(
    "conv_transpose",
    "x, weight, bias?",
    SETTINGS,
    FLOATS,
    infer=_infer_transpose,
    composite=_conv_transpose,
    precision=HALF,
)
