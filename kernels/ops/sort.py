"""Sorting along the last axis."""

import numpy as np

from dygrad.kernels.core.declare import general
from dygrad.kernels.core.dtype import INTEGERS, REALS, DType, bool_, float32, float64, int64
from dygrad.kernels.core.errors import AxisError
from dygrad.kernels.core.interop import host_view
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import clone
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import broadcast


def _infer_argsort(x: Tensor, stable: bool) -> tuple[tuple[int, ...], DType]:
    if x.ndim == 0:
        raise AxisError("argsort: x must have an axis to sort, but it is 0-d.")
    return x._shape, int64


def _bitonic(x: Tensor, stable: bool) -> Tensor:
    """A network whose comparators all ascend, so that those reaching past the end can be left out."""
    axis, size = x.ndim - 1, x._shape[-1]
    places = arange(size, int64, x._device)
    order: Tensor = clone(broadcast(places, x._shape))
    for level in range(max(size - 1, 0).bit_length()):
        for distance in [(2 << level) - 1, *(1 << bit for bit in reversed(range(level)))]:
            partners = where((places ^ distance) < size, places ^ distance, places)
            other, other_order = take(x, partners, axis), take(order, partners, axis)
            less, greater = (
                (other < x) | ((x != x) & (other == other)),
                (x < other) | ((other != other) & (x == x)),
            )
            swap = (less | (~greater & (other_order < order))) == (places < partners)
            x, order = where(swap, other, x), where(swap, other_order, order)
    return order


def _with_numpy(out: Tensor, x: Tensor, stable: bool) -> None:
    host_view(out)[...] = np.argsort(host_view(x), kind="stable" if stable else None)


# The positions that put each row in ascending order, with NaN last. If `stable`, ties keep their order.
argsort = general("argsort", "x", "stable", REALS, infer=_infer_argsort, composite=_bitonic)
argsort.register("cpu", (bool_, *INTEGERS, float32, float64), _with_numpy)
