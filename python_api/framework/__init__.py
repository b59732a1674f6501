"""Settings that apply to the whole program."""

from dygrad.framework.dtypes import *
from dygrad.framework.io import *
from dygrad.framework.printing import *
from dygrad.framework.runtime import *
from dygrad.nn.param_attr import ParamAttr

__all__ = [
    "ParamAttr",
    "build_info",
    "disable_static",
    "finfo",
    "get_default_dtype",
    "get_flags",
    "get_num_threads",
    "iinfo",
    "in_dynamic_mode",
    "load",
    "save",
    "set_default_dtype",
    "set_flags",
    "set_num_threads",
    "set_printoptions",
]
