"""The layers, a module for each family."""

from dygrad.nn._exports import star_names as _star_names

__all__ = _star_names(globals())
