"""Paddle's path to PyLayer."""

from dygrad.autograd._engine import PyLayer, PyLayerContext

__all__ = ["PyLayer", "PyLayerContext"]
