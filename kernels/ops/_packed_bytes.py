"""Integer products as the inference passes emit them. As in _fused.py, `infer` only gives the shapes."""

import math
from functools import lru_cache
from typing import Any

from dygrad.kernels.core.dtype import uint8
from dygrad.kernels.core.layout import broadcast_shapes
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops._unlisted import fused
from dygrad.kernels.ops.convolution import SETTINGS, convolved_shape
from dygrad.kernels.ops.quantized import BYTES

NO_WINDOWS = ((), (), (), 1)  # the settings of a matrix product


def _infer_pack(weight: Tensor, stride: Shape, padding: Shape, dilation: Shape, groups: int) -> Spec:
    """Enough for any ISA."""
    columns, inputs, *window = weight._shape
    groups = 1 if inputs == 1 and columns == groups else groups
    width = columns // groups
    unit = 16 if width <= 32 else 64
    return (4 * (math.prod(window) * -(-inputs // 4) + 1) * (16 + groups * -(-width // unit) * unit),), uint8


@lru_cache(maxsize=4096)
def _result_shape(x: Shape, residual: Shape | None, attrs: tuple[Any, ...]) -> Shape:
    weight, *settings, pool = attrs
    shape = (*x[:-1], weight[0])
    if pool:
        batch, columns, *counts = convolved_shape("packed_integer_conv", x, weight, *settings)
        shape = (batch, *[count // window for count, window in zip(counts, pool)], columns)
    return shape if residual is None else broadcast_shapes("add", shape, residual)


def _infer(*args: Any) -> Spec:
    residual = args[8]
    return _result_shape(args[0]._shape, None if residual is None else residual._shape, args[9:15]), args[-1]


# weight is [columns, inputs of a group, *window].
pack_bytes = fused("pack_bytes", "weight", SETTINGS, _infer_pack, dtypes=BYTES)

# activation((max_pool(sums) + offset) * (x_scale * scale) + bias + residual), with the channels last in the
# residual and the result. `pool` is both the window and the stride. A `dtype` of bytes quantizes that.
# With no scale, the result is the int32 sums.
packed_integer_linear, packed_integer_conv = (
    fused(
        name,
        "x, packed, x_zero?, weight_zero?, offset?, x_scale?, scale?, bias?, residual?",
        f"weight_shape, {SETTINGS}, pool, activation, out_scale, out_zero, dtype",
        _infer,
        dtypes=BYTES,
    )
    for name in ("packed_integer_linear", "packed_integer_conv")
)
