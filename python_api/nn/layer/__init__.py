"""The layers, a module for each family."""

from dygrad.nn._exports import star_names as _star_names
from dygrad.nn.layer.activation import *
from dygrad.nn.layer.common import *
from dygrad.nn.layer.container import *
from dygrad.nn.layer.layers import *
from dygrad.nn.layer.loss import *

__all__ = _star_names(globals())
