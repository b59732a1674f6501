"""Functions and layers that behave as PyTorch's do, where Paddle's own of the same name do not."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from dygrad._binding import lazy as _lazy
from dygrad.compat._functions import *

if _TYPE_CHECKING:
    from dygrad.compat import nn as nn

_lazy.finish_module(__name__)
