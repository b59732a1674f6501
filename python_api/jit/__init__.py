"""Paddle's decorators for static graphs. Functions run eagerly with or without them."""

from dygrad.jit.api import *

__all__ = ["not_to_static", "to_static"]
