"""Ops that copy, cast, fill and join."""

from dygrad.kernels.core.device import Device
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.copies import Cast, Clone, Concat, Embed, Full, Transfer
from dygrad.kernels.dispatch.declare import declare
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.dispatch.write import assign

declare(assign)
cast = declare(Cast("cast", "x", "dtype: DType"), precision=UNTOUCHED, linear=True)
clone = declare(Clone("clone", "x", ""), precision=UNTOUCHED, linear=True)
transfer = declare(Transfer("transfer", "x", "device: Device"), precision=UNTOUCHED, linear=True)
full = declare(Full("full", "", "shape: Shape, value, dtype: DType, device: Device"))
embed = declare(Embed("embed", "x", "shape: Shape, key"), precision=UNTOUCHED, linear=True)
concat = declare(Concat("concat", "*xs", "axis: Axis"), linear=True)


def contiguous(x: Tensor) -> Tensor:
    return x if x.is_contiguous() else clone(x)


def clone_for(x: Tensor, *operands: object) -> Tensor:
    """A copy of x for the operands to be written to, even if only they are inside a vmap or a jvp."""
    device = x._device
    for operand in operands:
        if isinstance(operand, Tensor) and operand._device.level > device.level:
            device = operand._device.backend.standing_for(device.real)
    return clone(x) if device is x._device else transfer(x, device)


def zeros_like(x: Tensor) -> Tensor:
    return full(x._shape, 0, x.dtype, x._device)


def on_device(x: Tensor, device: Device) -> Tensor:
    return x if x._device is device else transfer(x, device)
