"""Saving a model as a program that runs without its code, and Paddle's decorators for static graphs."""

import typing as _typing

from dygrad._missing import missing_name as _missing_name
from dygrad.jit.api import *

if _typing.TYPE_CHECKING:
    from dygrad.jit._translated import TranslatedLayer
else:

    def __getattr__(name: str) -> _typing.Any:
        if name != "TranslatedLayer":
            raise _missing_name(__name__, name)
        from dygrad.jit._translated import TranslatedLayer  # it needs dygrad.nn, and the predictor does not

        return TranslatedLayer


__all__ = [
    "TranslatedLayer",
    "enable_to_static",
    "ignore_module",
    "load",
    "not_to_static",
    "save",
    "to_static",
]
