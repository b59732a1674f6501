"""Initializers. Pass one to a layer or a ParamAttr, or call it on a tensor to fill that in place."""

from dygrad._binding import lazy as _lazy
from dygrad.nn.initializer._base import (
    Initializer as Initializer,
    set_global_initializer as set_global_initializer,
)
from dygrad.nn.initializer._fans import (
    KaimingNormal as KaimingNormal,
    KaimingUniform as KaimingUniform,
    XavierNormal as XavierNormal,
    XavierUniform as XavierUniform,
    calculate_gain as calculate_gain,
)
from dygrad.nn.initializer._fixed import (
    Assign as Assign,
    Bilinear as Bilinear,
    Constant as Constant,
    Dirac as Dirac,
)
from dygrad.nn.initializer._random import (
    Normal as Normal,
    Orthogonal as Orthogonal,
    TruncatedNormal as TruncatedNormal,
    Uniform as Uniform,
)

_lazy.finish_module(__name__)
