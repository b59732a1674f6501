"""Layers, the functions behind them, initializers and gradient clipping."""

from dygrad.nn import functional as functional
from dygrad.nn import layer as _layer
from dygrad.nn.layer import *  # noqa: F403

__all__ = [*_layer.__all__]
