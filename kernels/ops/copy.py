"""Ops that copy, cast, fill and join."""

from collections.abc import Sequence

from dygrad.kernels.core.copies import Cast, Clone, Concat, Embed, Full, Transfer
from dygrad.kernels.core.declare import declare
from dygrad.kernels.core.op import OPS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.view import reshape

cast = declare(Cast("cast", "x", "dtype"))
clone = declare(Clone("clone", "x", ""))
transfer = declare(Transfer("transfer", "x", "device"))
full = declare(Full("full", "", "shape, value, dtype, device"))
embed = declare(Embed("embed", "x", "shape, key"))
concat = declare(Concat("concat", "*xs", "axis"))


def contiguous(x: Tensor) -> Tensor:
    return x if x.is_contiguous() else clone(x)


def zeros_like(x: Tensor) -> Tensor:
    return full(x._shape, 0, x.dtype, x._device)


def sum_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Sum over the axes along which `shape` was broadcast to give x's shape."""
    sizes = x._shape
    added = len(sizes) - len(shape)
    axes = [axis for axis, size in enumerate(sizes) if axis < added or shape[axis - added] != size]
    return reshape(OPS["sum"](x, axes, True), shape) if axes else x
