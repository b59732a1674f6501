"""Paddle's older paths to the parameter class and the mode."""

from dygrad._binding import lazy as _lazy
from dygrad.framework import in_dynamic_mode as in_dygraph_mode
from dygrad.nn.parameter import Parameter as EagerParamBase

__all__ = ["EagerParamBase", "in_dygraph_mode"]

_lazy.finish_module(__name__)
