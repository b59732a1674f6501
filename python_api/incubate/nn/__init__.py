"""Fused layers, and the functions behind them."""

from dygrad._binding import lazy as _lazy
from dygrad.incubate.nn import functional
from dygrad.incubate.nn._linear import FusedLinear

__all__ = ["FusedLinear", "functional"]

_lazy.finish_module(__name__)
