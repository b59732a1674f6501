"""Layer and RMS normalization over the axes from `axis` on. Weight and bias are flat."""

import math

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._normalization import (
    average,
    by_row,
    centered,
    check_operand,
    check_settings,
    computed_in,
    scaled_and_shifted,
)
from dygrad.kernels.ops.math import rsqrt
from dygrad.kernels.ops.view import reshape


def check_rows(op: str, x: Tensor, weight: Tensor | None, axis: int, epsilon: float) -> tuple[int]:
    """Returns the shape of the weight."""
    shape = x._shape
    check_settings(op, shape, axis, epsilon)
    row = (math.prod(shape[axis:]),)
    check_operand(op, "weight", weight, row, x.dtype)
    return row


def standardized(x: Tensor, axis: int, epsilon: float, centers: bool) -> tuple[Tensor, Tensor]:
    """The normalized rows of x, and the column of factors that scaled them."""
    rows = by_row(x, axis)
    if centers:
        rows = centered(rows, (1,))[0]
    factor = rsqrt(average(rows * rows, (1,)) + epsilon)
    return rows * factor, factor


def _infer_layer_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, axis: int, epsilon: float
) -> Spec:
    check_operand("layer_norm", "bias", bias, check_rows("layer_norm", x, weight, axis, epsilon), x.dtype)
    return x._shape, x.dtype


def _layer_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, axis: int, epsilon: float) -> Tensor:
    rows = standardized(x, axis, epsilon, True)[0]
    return reshape(scaled_and_shifted(rows, weight, bias, rows._shape[1:]), x._shape)


def _infer_rms_norm(x: Tensor, weight: Tensor | None, axis: int, epsilon: float) -> list[Spec]:
    check_rows("rms_norm", x, weight, axis, epsilon)
    return [(x._shape, x.dtype), (x._shape[:axis], computed_in(x.dtype))]


def _rms_norm(x: Tensor, weight: Tensor | None, axis: int, epsilon: float) -> tuple[Tensor, Tensor]:
    rows, factor = standardized(x, axis, epsilon, False)
    return reshape(rows if weight is None else rows * weight, x._shape), reshape(factor, x._shape[:axis])


layer_norm = general(
    "layer_norm",
    "x, weight?, bias?",
    "axis: Axis, epsilon",
    FLOATS,
    infer=_infer_layer_norm,
    composite=_layer_norm,
    precision=FLOAT32_AT_O1,
    data="x",
)
rms_norm = general(
    "rms_norm",
    "x, weight?",
    "axis: Axis, epsilon",
    FLOATS,
    infer=_infer_rms_norm,
    composite=_rms_norm,
    outputs="out, inverse_rms",
    precision=FLOAT32_AT_O1,
    data="x",
)
