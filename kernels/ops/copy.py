"""Ops that copy, cast, fill and join."""

from dygrad.kernels.core.copies import Cast, Clone, Concat, Embed, Full, Transfer
from dygrad.kernels.core.declare import declare
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.tensor import Tensor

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


def on_device(x: Tensor, device: Device) -> Tensor:
    return x if x._device is device else transfer(x, device)
