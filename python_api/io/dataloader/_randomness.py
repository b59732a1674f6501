"""Where shuffling gets its random numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from dygrad.kernels.core.generator import default_generator


def random_source() -> Any:
    """NumPy's global generator once a script has seeded it, and otherwise one that follows dygrad.seed.

    Paddle shuffles with NumPy's, so a script that seeds NumPy sees its samples in the same order on both.
    """
    # numpy.random.seed() drops the seed sequence that the generator starts with.
    if np.random.get_bit_generator().seed_seq is None:  # type: ignore[attr-defined,unused-ignore]
        return np.random
    return own_source()


def own_source() -> np.random.RandomState:
    """A NumPy generator that follows dygrad.seed."""
    return np.random.RandomState(np.random.PCG64(default_generator._next_key()))
