"""Saving a model as a program that runs without its code, and Paddle's decorators for static graphs."""

import typing as _typing

from dygrad._binding import lazy as _lazy
from dygrad.jit.api import *

if _typing.TYPE_CHECKING:  # It needs dygrad.nn, and the predictor does not.
    from dygrad.jit._translated import TranslatedLayer as TranslatedLayer


_lazy.finish_module(__name__, {"TranslatedLayer": "dygrad.jit._translated"}, also="TranslatedLayer")
