"""Initializers. Pass one to a layer or a ParamAttr, or call it on a tensor to fill that in place."""

from dygrad._binding import lazy as _lazy
from dygrad.nn.initializer._base import Initializer, set_global_initializer
from dygrad.nn.initializer._fans import (
    KaimingNormal,
    KaimingUniform,
    XavierNormal,
    XavierUniform,
    calculate_gain,
)
from dygrad.nn.initializer._fixed import Assign, Bilinear, Constant, Dirac
from dygrad.nn.initializer._random import Normal, Orthogonal, TruncatedNormal, Uniform

__all__ = [
    "Assign",
    "Bilinear",
    "Constant",
    "Dirac",
    "Initializer",
    "KaimingNormal",
    "KaimingUniform",
    "Normal",
    "Orthogonal",
    "TruncatedNormal",
    "Uniform",
    "XavierNormal",
    "XavierUniform",
    "calculate_gain",
    "set_global_initializer",
]

_lazy.finish_module(__name__)
