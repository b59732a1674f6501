"""Settings that apply to the whole program."""

from typing import Any as _Any

from dygrad import _lazy
from dygrad._missing import missing_name as _missing_name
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


def __getattr__(name: str) -> _Any:
    if name == "io":
        return _lazy.module(f"{__name__}.io")
    if name in ("load", "save", "ParamAttr"):
        return _lazy.load(name)
    raise _missing_name(__name__, name)
