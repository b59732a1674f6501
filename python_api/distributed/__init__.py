"""Paddle's distributed package, for the parts of it that apply to one process."""

from dygrad.distributed import fleet

__all__ = ["fleet"]
