"""Layers with PyTorch's parameters and weights."""

from dygrad._binding import lazy as _lazy
from dygrad.compat.nn import functional as functional
from dygrad.compat.nn._layers import *
from dygrad.compat.nn.transformer import *

_lazy.finish_module(__name__, also="functional")
