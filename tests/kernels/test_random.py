"""The random kernels. These run on every ISA, so the digests show that all give the same bits."""

import hashlib

import numpy as np
import pytest

import dygrad
from dygrad.kernels.core.device import CPU
from dygrad.kernels.ops import random as ops
from tests.ops.random import philox

DRAWS = {
    "uniform32": lambda: dygrad.uniform([70_001], "float32", -0.3, 1.1),
    "uniform64": lambda: dygrad.uniform([70_001], "float64", -0.3, 1.1),
    "normal32": lambda: dygrad.normal(0.1, 1.7, [70_001]),
    "normal64": lambda: dygrad.randn([70_001], "float64"),
    "integers": lambda: dygrad.randint(-5, 10**15, [70_001]),
    "dropout": lambda: dygrad.nn.functional.dropout(dygrad.ones([70_001]), 0.3),
}
DIGESTS = {
    "uniform32": "8b03354a2147",
    "uniform64": "467255dc1cf0",
    "normal32": "e45fe5766dc8",
    "normal64": "7fe972488eb7",
    "integers": "ae866c2ba46d",
    "dropout": "fc6a67258c72",
}


def test_published_philox_vectors():
    """From Random123's known answers. The op table compares the kernels with this `philox`."""
    zeros = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert philox(0, 0) == zeros == ops.random_words((4,), 0, 0, CPU).tolist()
    assert philox(2**128 - 1, 2**64 - 1) == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", DRAWS)
def test_a_seed_always_gives_the_same_bits(name, threads):
    before = dygrad.get_num_threads()
    dygrad.set_num_threads(threads)
    try:
        dygrad.seed(2024)
        digest = hashlib.sha256(DRAWS[name]().numpy().tobytes()).hexdigest()[:12]
    finally:
        dygrad.set_num_threads(before)
    assert digest == DIGESTS[name]


def test_a_longer_draw_extends_a_shorter_one():
    long = ops.random_normal((1500,), 0.0, 1.0, dygrad.float32, 1, 2, CPU).numpy()
    for count in (1, 15, 33, 511, 513):
        np.testing.assert_array_equal(
            ops.random_normal((count,), 0.0, 1.0, dygrad.float32, 1, 2, CPU).numpy(), long[:count]
        )
