"""The sort kernel at the sizes where it changes method, against NumPy."""

import numpy as np
import pytest

import dygrad

RNG = np.random.default_rng(0)


def values(dtype, size):
    """Any bit pattern, NaNs of both signs included, and many repeats."""
    pool = RNG.integers(0, 256, (size // 2 + 1) * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    return RNG.choice(pool, (3, size))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("size", [1, 48, 49, 257, 4096, 9001])
def test_sorting_selecting_and_searching_match_numpy(dtype, size):
    array = values(dtype, size)
    x, ranks = dygrad.to_tensor(array), np.searchsorted(np.unique(array), array)
    for largest in False, True:
        expected = np.argsort(-ranks if largest else ranks, kind="stable")
        np.testing.assert_array_equal(x.argsort(descending=largest).numpy(), expected)
        for k in {1, min(size, 30), size // 3}:
            np.testing.assert_array_equal(x.topk(k, largest=largest).indices.numpy(), expected[:, :k])
    for side in "left", "right":
        found = dygrad.searchsorted(x[0].sort(), x, side=side)
        np.testing.assert_array_equal(found.numpy(), np.searchsorted(np.sort(array[0]), array, side))


def test_topk_where_every_element_beats_those_before_it():
    assert dygrad.arange(100000).topk(3).values.tolist() == [99999, 99998, 99997]
