"""Ops that make a tensor from nothing."""

from dygrad.kernels.core.declare import general
from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import NUMBERS, DType
from dygrad.kernels.core.layout import parse_shape


def _infer_arange(count: int, dtype: DType, device: Device) -> tuple[tuple[int, ...], DType]:
    return parse_shape((count,), "arange", "count"), dtype


arange = general("arange", "", "count, dtype, device", NUMBERS, infer=_infer_arange)
