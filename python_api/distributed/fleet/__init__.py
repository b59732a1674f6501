"""The path under which Paddle scripts find recompute."""

from dygrad.distributed.fleet import utils

__all__ = ["utils"]
