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
@pytest.mark.parametrize("size", [1, 16, 33, 64, 65, 257, 1000, 4096, 9001])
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


ROWS = {
    "normal": lambda size: RNG.standard_normal(size, "float32"),
    "equal": lambda size: np.full(size, -(2**63)),
    "two values": lambda size: RNG.choice([-(2**63), 2**63 - 1], size),
    "clusters": lambda size: (
        (RNG.integers(-3, 3, size) << 60) + (RNG.integers(0, 3, size) << 30) + np.arange(size) % 99
    ),
    "descending": lambda size: -np.arange(size, dtype="float64"),
}


@pytest.mark.parametrize("kind", ROWS)
def test_one_long_row_is_sorted_alike_by_any_number_of_threads(kind, threads):
    array = ROWS[kind](30011)
    x, expected = dygrad.to_tensor(array), np.argsort(array, kind="stable")
    for k in 3, 700, 20000, 30011:
        np.testing.assert_array_equal(x.topk(k, largest=False).indices.numpy(), expected[:k])
    found = dygrad.searchsorted(x.sort(), x[:5], right=True)
    np.testing.assert_array_equal(found.numpy(), np.searchsorted(np.sort(array), array[:5], "right"))


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [("int8", -128, 127), ("int32", 5, 900), ("int64", -(2**63), 99 - 2**63), ("int64", 0, 10**9)],
)
def test_unique_integers_match_numpy_whether_counted_or_sorted(threads, dtype, low, high):
    array = RNG.integers(low, high, 40_000, dtype, endpoint=True)
    found = dygrad.to_tensor(array).unique(return_inverse=True, return_counts=True)
    for tensor, expected in zip(
        found, np.unique(array, return_inverse=True, return_counts=True), strict=True
    ):
        np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)


def test_topk_where_every_element_beats_those_before_it():
    assert dygrad.arange(100000).topk(3).values.tolist() == [99999, 99998, 99997]
