"""Weighted sums along one axis, which resizing and uneven pooling are made of.

`positions` and `weights` are [outputs, taps]. A tap of no weight is left out, so it spreads no NaN.
"""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar

from dygrad.kernels.core.dtype import FLOATS, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.modes import current_tracer, swap_autocast
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.index import index_add, take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape

_Tables = TypeVar("_Tables")


def remembered(make: Callable[..., _Tables]) -> Callable[..., _Tables]:
    """Keeps the tables that `make` builds. Its last argument is the device."""

    @lru_cache(maxsize=64)
    def cached(*args: Any) -> _Tables:
        with Swapped((swap_autocast, None)):
            return make(*args)

    @wraps(make)
    def tables(*args: Any) -> _Tables:
        return make(*args) if args[-1].level or current_tracer() is not None else cached(*args)

    return tables


def _infer(op: str, x: Tensor, positions: Tensor, weights: Tensor, axis: int, size: Any = None) -> Spec:
    shape, table = x._shape, positions._shape
    fits = (
        len(table) == 2 and weights._shape == table and positions.dtype is int64 and weights.dtype is x.dtype
    )
    if not (
        fits
        and type(axis) is int
        and 0 <= axis < len(shape)
        and (op == "tap_sums" or shape[axis] == table[0])
    ):
        raise InvalidArgumentError(
            f"{op}: int64 positions and {x.dtype.name} weights must be [outputs, taps] for axis {axis!r} of "
            f"{x.shape}, but they are {positions.dtype.name} {positions.shape} and {weights.dtype.name} "
            f"{weights.shape}."
        )
    return (*shape[:axis], table[0] if op == "tap_sums" else size, *shape[axis + 1 :]), x.dtype


def _weighted(values: Tensor, weights: Tensor, axis: int) -> Tensor:
    weights = reshape(weights.detach(), weights._shape + (1,) * (values.ndim - axis - 2))
    return where(weights == 0, 0, values * weights)


def _sums(x: Tensor, positions: Tensor, weights: Tensor, axis: int) -> Tensor:
    return reduction.sum(_weighted(take(x, positions, axis), weights, axis), axis + 1, False)


def _spread(x: Tensor, positions: Tensor, weights: Tensor, axis: int, size: int) -> Tensor:
    before, after = x._shape[:axis], x._shape[axis + 1 :]
    shares = _weighted(reshape(x, (*before, x._shape[axis], 1, *after)), weights, axis)
    return index_add(full((*before, size, *after), 0, x.dtype, x._device), positions, shares, axis)


tap_sums = general(
    "tap_sums",
    "x, positions, weights",
    "axis: Axis",
    FLOATS,
    infer=lambda *args: _infer("tap_sums", *args),
    composite=_sums,
    precision=UNTOUCHED,
)

# The adjoint: each element of x is shared out among `size` positions.
tap_spread = general(
    "tap_spread",
    "x, positions, weights",
    "axis: Axis, size",
    FLOATS,
    infer=lambda *args: _infer("tap_spread", *args),
    composite=_spread,
    precision=UNTOUCHED,
)
