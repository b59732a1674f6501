"""Fused layers, and the functions behind them."""

from dygrad.incubate.nn import functional
from dygrad.incubate.nn._linear import FusedLinear

__all__ = ["FusedLinear", "functional"]
