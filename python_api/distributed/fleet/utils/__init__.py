"""Paddle's paths to recompute, and to averaging gradients by hand."""

from dygrad.autograd import recompute
from dygrad.distributed.fleet.utils import hybrid_parallel_util

__all__ = ["hybrid_parallel_util", "recompute"]
