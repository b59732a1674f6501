"""Ops that make a tensor from nothing."""

from dygrad.kernels.core.device import CPU, Device
from dygrad.kernels.core.dtype import ALL, NUMBERS, DType, float64
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops.copy import cast, on_device
from dygrad.kernels.ops.logic import where


def _infer_arange(count: int, dtype: DType, device: Device) -> Spec:
    return parse_shape((count,), "arange", "count"), dtype


arange = general("arange", "", "count: Shape, dtype: DType, device: Device", NUMBERS, infer=_infer_arange)


def steps(count: int, dtype: DType, device: Device) -> Tensor:
    """0, 1, 2 and so on. The host makes them for a device that lacks the dtype, as some lack float64."""
    return arange(count, dtype, device if arange.has_kernel(device, dtype) else CPU)


def _infer_linspace(first: float, last: float, count: int, dtype: DType, device: Device) -> Spec:
    return parse_shape((count,), "linspace", "num"), dtype


def _linspace(first: float, last: float, count: int, dtype: DType, device: Device) -> Tensor:
    places, gaps = steps(count, float64, device), max(count - 1, 1)
    # Each half counts from its own end. Halving first keeps the difference finite.
    half_step = (last / 2 - first / 2) / gaps
    values = where(places * 2 < count, places * 2 * half_step + first, (places - gaps) * 2 * half_step + last)
    return on_device(cast(values, dtype), device)


linspace = general(
    "linspace",
    "",
    "first, last, count: Shape, dtype: DType, device: Device",
    ALL,
    infer=_infer_linspace,
    composite=_linspace,
)


def _progression(first: float, step: float, count: int, dtype: DType, device: Device) -> Tensor:
    return on_device(cast(steps(count, float64, device) * step + first, dtype), device)


# first, first + step and so on, computed in float64.
progression = general(
    "progression",
    "",
    "first, step, count: Shape, dtype: DType, device: Device",
    ALL,
    infer=lambda first, step, *rest: _infer_arange(*rest),
    composite=_progression,
)
