"""Paddle's older paths to names that live elsewhere."""

from dygrad._binding import lazy as _lazy
from dygrad.base import framework, param_attr
from dygrad.device import CPUPlace, CUDAPlace, CustomPlace, is_compiled_with_cuda
from dygrad.framework import get_flags, set_flags
from dygrad.nn.param_attr import ParamAttr
from dygrad.utils import unique_name

__all__ = [
    "CPUPlace",
    "CUDAPlace",
    "CustomPlace",
    "ParamAttr",
    "get_flags",
    "is_compiled_with_cuda",
    "set_flags",
    "unique_name",
]

_lazy.finish_module(__name__)
