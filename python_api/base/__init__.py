"""Paddle's older paths to names that live elsewhere."""

from dygrad._binding import lazy as _lazy
from dygrad.base import framework, param_attr
from dygrad.device import (
    CPUPlace as CPUPlace,
    CUDAPlace as CUDAPlace,
    CustomPlace as CustomPlace,
    is_compiled_with_cuda as is_compiled_with_cuda,
)
from dygrad.framework import get_flags as get_flags, set_flags as set_flags
from dygrad.nn.param_attr import ParamAttr as ParamAttr
from dygrad.utils import unique_name as unique_name

_lazy.finish_module(__name__, also="unique_name")
