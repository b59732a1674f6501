"""The functions behind the layers."""

from dygrad.nn._exports import star_names as _star_names
from dygrad.nn.functional._linear import *
from dygrad.nn.functional.activation import *
from dygrad.nn.functional.dropout import *
from dygrad.nn.functional.input import *
from dygrad.nn.functional.loss import *
from dygrad.nn.functional.softmax import *

__all__ = _star_names(globals())
