"""Gradients of pooling. `shape` is that of the pooled input."""

import math
from typing import Any

from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import FLOATS, DType
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops._gradients import check_gradient
from dygrad.kernels.ops.copy import cast, full
from dygrad.kernels.ops.index import index_add, require_index
from dygrad.kernels.ops.pooling import SETTINGS, divisors, plane_starts, pooled_shape, sliding_taps
from dygrad.kernels.ops.taps import remembered, tap_spread
from dygrad.kernels.ops.view import reshape


def _infer_max(g: Tensor, positions: Tensor, shape: Shape) -> Spec:
    require_index(positions, "max_pool_grad", "positions")
    if len(shape) < 3 or g.ndim != len(shape) or g._shape[:2] != shape[:2] or g._shape != positions._shape:
        raise InvalidArgumentError(
            f"max_pool_grad: g and positions must have one shape, with the planes of {list(shape)}, but "
            f"they are {g.shape} and {positions.shape}."
        )
    return shape, g.dtype


def _max_pool_grad(g: Tensor, positions: Tensor, shape: Shape) -> Tensor:
    zeros = full((math.prod(shape),), 0, g.dtype, g._device)
    return reshape(index_add(zeros, positions + plane_starts(shape, g._device), g, 0), shape)


def _infer_avg(g: Tensor, shape: Shape, *settings: object) -> Spec:
    check_gradient("avg_pool_grad", g, pooled_shape("avg_pool_grad", shape, *settings[:5]), g.dtype)
    return shape, g.dtype


@remembered
def _shares(size: Shape, counts: Shape, settings: Any, dtype: DType, device: Device) -> tuple[Any, list[Any]]:
    window, stride, padding, dilation = settings[:4]
    axes = sliding_taps(size, counts, window, stride, padding, dilation, device)
    return divisors(dtype, size, axes, settings), [
        (taps.positions, cast(taps.is_own, dtype)) for taps in axes
    ]


def _avg_pool_grad(g: Tensor, shape: Shape, *settings: Any) -> Tensor:
    divisor, tables = _shares(shape[2:], g._shape[2:], settings, g.dtype, g._device)
    g = g / divisor
    for axis in range(g.ndim - 1, 1, -1):  # The innermost axis costs most, so it goes while g is small.
        g = tap_spread(g, *tables[axis - 2], axis, shape[axis])
    return g


max_pool_grad = general(
    "max_pool_grad",
    "g, positions",
    "shape: Shape",
    FLOATS,
    infer=_infer_max,
    composite=_max_pool_grad,
    linear=True,
    training=True,
)
avg_pool_grad = general(
    "avg_pool_grad",
    "g",
    f"shape: Shape, {SETTINGS}, exclusive, divisor",
    FLOATS,
    infer=_infer_avg,
    composite=_avg_pool_grad,
    linear=True,
    training=True,
)
