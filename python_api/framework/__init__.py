"""Settings that apply to the whole program."""

from dygrad._binding import lazy as _lazy
from dygrad.framework.dtypes import *
from dygrad.framework.printing import *
from dygrad.framework.runtime import *

_lazy.finish_module(__name__, {name: _lazy.MODULE_OF[name] for name in ("load", "save", "ParamAttr")})
