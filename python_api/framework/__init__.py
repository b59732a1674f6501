"""Settings that apply to the whole program."""

from dygrad._binding import lazy as _lazy
from dygrad.framework.dtypes import *
from dygrad.framework.printing import *
from dygrad.framework.runtime import *

__all__ = [
    "build_info",
    "disable_static",
    "finfo",
    "get_default_dtype",
    "get_flags",
    "get_num_threads",
    "iinfo",
    "in_dynamic_mode",
    "set_default_dtype",
    "set_flags",
    "set_num_threads",
    "set_printoptions",
]

_lazy.finish_module(__name__, {name: _lazy.MODULE_OF[name] for name in ("load", "save", "ParamAttr")})
