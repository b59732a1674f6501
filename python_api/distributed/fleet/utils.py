"""Paddle's path to recompute."""

from dygrad.autograd import recompute

__all__ = ["recompute"]
