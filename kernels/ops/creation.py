"""Ops that make a tensor from nothing."""

from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import NUMBERS, DType
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec


def _infer_arange(count: int, dtype: DType, device: Device) -> Spec:
    return parse_shape((count,), "arange", "count"), dtype


arange = general("arange", "", "count: Shape, dtype: DType, device: Device", NUMBERS, infer=_infer_arange)
