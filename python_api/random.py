"""The generator's seed."""

from dygrad._binding.api import api
from dygrad.kernels.core.generator import default_generator

__all__ = ["initial_seed"]


@api
def initial_seed() -> int:
    """The seed from which the random numbers last started."""
    return default_generator.initial_seed()
