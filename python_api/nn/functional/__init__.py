"""The functions behind the layers."""

from dygrad.nn._exports import star_names as _star_names

__all__ = _star_names(globals())
