"""Fused layers, and the functions behind them."""

from dygrad._binding import lazy as _lazy
from dygrad.incubate.nn import functional as functional
from dygrad.incubate.nn._linear import FusedLinear as FusedLinear

_lazy.finish_module(__name__, also="functional")
