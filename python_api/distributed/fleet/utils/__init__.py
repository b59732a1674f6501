"""Paddle's paths to recompute, and to averaging gradients by hand."""

from dygrad._binding import lazy as _lazy
from dygrad.autograd import recompute
from dygrad.distributed.fleet.utils import hybrid_parallel_util

__all__ = ["hybrid_parallel_util", "recompute"]

_lazy.finish_module(__name__)
