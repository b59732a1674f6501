"""Paddle's paths to recompute, and to averaging gradients by hand."""

from dygrad._binding import lazy as _lazy
from dygrad.autograd import recompute as recompute
from dygrad.distributed.fleet.utils import hybrid_parallel_util as hybrid_parallel_util

_lazy.finish_module(__name__, also="hybrid_parallel_util")
