"""The functions that Paddle keeps in this module, for scripts that import them from it."""

from dygrad.tensor import imag, is_complex, is_floating_point, is_integer, rank, real, shape

__all__ = ["imag", "is_complex", "is_floating_point", "is_integer", "rank", "real", "shape"]
