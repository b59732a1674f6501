"""The parts of paddle.static that eager code uses."""

from dygrad.nn.parameter import create_parameter
from dygrad.static.input import InputSpec

__all__ = ["InputSpec", "create_parameter"]
