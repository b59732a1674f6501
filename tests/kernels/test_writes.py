import numpy as np
import pytest

import dygrad
from tests.support import assert_values, const


@pytest.mark.parametrize("size", [5, 100_000])
def test_overlapping_reads_see_the_old_values(size):
    expected = np.arange(float(size))
    x = dygrad.to_tensor(expected)
    for array in (x, expected):
        array[1:] = array[:-1]
        array[:] = array[::-1]
    x.add_(x[::-1]).add_(x[:1]).add_(x)
    expected = expected + expected[::-1]
    assert_values(x, (expected + expected[0]) * 2)


def test_assignment_broadcasts_and_casts():
    x = dygrad.zeros([2, 2], "int32")
    x[0] = [[1.9, 2.9]]
    x[1] = const(7.0)
    assert x.tolist() == [[1, 2], [7, 7]]


@pytest.mark.parametrize(
    ("write", "error"),
    [
        (lambda x: x.__setitem__(0, [1, 2, 3]), ValueError),
        (lambda x: x.__setitem__(0, 1000), ValueError),
        (lambda x: x.__setitem__(0, "text"), TypeError),
        (lambda x: x.add_(dygrad.ones([3, 2, 2], "int8")), ValueError),
        (lambda x: x.add_(const([0.5])), TypeError),
        (lambda x: x.set_value(np.zeros(2)), ValueError),
    ],
)
def test_a_refused_write_changes_nothing(write, error):
    x = dygrad.ones([2, 2], "int8")
    with pytest.raises(error):
        write(x)
    assert x.tolist() == [[1, 1], [1, 1]]


def test_reshape_aliases_whenever_numpy_can():
    rng = np.random.default_rng(0)
    for _ in range(500):
        array = np.arange(48.0).reshape(rng.permutation([2, 4, 1, 6]))
        order, key = rng.permutation(4).tolist(), (slice(None, None, int(rng.choice([1, -1, 2]))),)
        x, array = dygrad.to_tensor(array).transpose(order)[key], array.transpose(order)[key]
        first = int(rng.choice([n for n in range(1, 25) if array.size % n == 0]))
        shape = [first, 1, -1]
        result = x.reshape(shape)
        assert_values(result, array.reshape(shape))
        assert (result._storage is x._storage) == np.shares_memory(array, array.reshape(shape))
