"""Indexing and assignment against NumPy, on seeded random keys."""

import math
import warnings

import numpy as np
import pytest

import dygrad
from dygrad.kernels.core.errors import DygradError


def random_item(rng, shape, axis, index_shape):
    """A key item that usually fits the axes from `axis` on, and how many it uses."""
    size = shape[axis] if axis < len(shape) else 2
    reach = size + (rng.random() < 0.05) if size else 1
    kind = rng.choice(
        ["int", "slice", "new", "ellipsis", "index", "mask"], p=[0.15, 0.25, 0.08, 0.07, 0.3, 0.15]
    )
    if kind == "int":
        return int(rng.integers(-reach, reach)), 1
    if kind == "slice":
        start, stop = (None if rng.random() < 0.6 else int(rng.integers(-5, 6)) for _ in range(2))
        return slice(start, stop, [None, 1, 2, -1, -2][rng.integers(5)]), 1
    if kind == "index":
        own = [1 if rng.random() < 0.3 else size for size in index_shape[rng.integers(2) :]]
        return np.asarray(rng.integers(-reach, reach, own)).astype(rng.choice(["int8", "int32", "int64"])), 1
    if kind == "mask":
        own = shape[axis : axis + rng.integers(3)]
        return np.asarray(rng.random(own) < 0.6), len(own)
    return (None, 0) if kind == "new" else (..., int(rng.integers(2)))


def random_key(rng, shape):
    index_shape = [int(size) for size in rng.choice(4, rng.integers(1, 3), p=[0.05, 0.2, 0.45, 0.3])]
    key, axis = [], 0
    while (axis < len(shape) and rng.random() < 0.85) or rng.random() < 0.1:
        item, used = random_item(rng, shape, axis, index_shape)
        key.append(item)
        axis += used
    return tuple(key)


def respelled(rng, key):
    """The key with each array as a tensor, a list or itself."""

    def spell(item):
        if not isinstance(item, np.ndarray):
            return item
        forms = [dygrad.to_tensor(item), item, item.tolist() if item.size else item]
        return forms[rng.integers(3)]

    return tuple(map(spell, key))


def random_view(rng):
    """An array and a function that gives the same strided view of it, or of a tensor."""
    shape = tuple(int(size) for size in rng.choice(5, rng.integers(5), p=[0.03, 0.12, 0.3, 0.3, 0.25]))
    perm = [int(axis) for axis in (rng.permutation(len(shape)) if rng.random() < 0.4 else range(len(shape)))]
    steps = (*(slice(None, None, [1, 1, 1, -1, 2][rng.integers(5)]) for _ in shape), ...)
    return np.arange(1.0, math.prod(shape) + 1).reshape(shape), lambda x: x.transpose(perm)[steps]


def numpy_result(array, key):
    with warnings.catch_warnings():
        # Older NumPy only warns about an index out of range when the result is empty.
        warnings.simplefilter("error")
        try:
            return np.asarray(array[key])
        except (IndexError, DeprecationWarning):
            return None


def trials(seed, count):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        base, view = random_view(rng)
        key = random_key(rng, view(base).shape)
        yield rng, base, view, key, numpy_result(view(base), key)


def random_value(rng, shape):
    own = [
        1 if rng.random() < 0.2 else size
        for size in shape[rng.integers(len(shape) + 1) if rng.random() < 0.4 else 0 :]
    ]
    return -np.arange(1.0, math.prod(own) + 1).reshape(own)


def written(array, key, value):
    """array[key] = value, one element after the other, so that the last write wins."""
    places = np.arange(array.size).reshape(array.shape)[key]
    for place, element in zip(np.ravel(places), np.broadcast_to(value, np.shape(places)).flat, strict=True):
        array.flat[place] = element


def test_reads_match_numpy():
    valid = 0
    for rng, base, view, key, expected in trials(0, 2000):
        x = view(dygrad.to_tensor(base))
        if expected is None:
            with pytest.raises(IndexError) as raised:
                x[respelled(rng, key)]
                pytest.fail(f"no error for {key} on {x.shape}")
            assert isinstance(raised.value, DygradError)
            continue
        valid += 1
        np.testing.assert_array_equal(
            x[respelled(rng, key)].numpy(), expected, f"{key} on {x.shape}", strict=True
        )
    assert valid > 1200


def test_writes_match_numpy_or_change_nothing():
    for rng, base, view, key, selected in trials(1, 2000):
        tensor = dygrad.to_tensor(base)
        if selected is None:
            with pytest.raises(IndexError):
                view(tensor)[respelled(rng, key)] = 0.0
        else:
            value = random_value(rng, selected.shape)
            view(tensor)[respelled(rng, key)] = dygrad.to_tensor(value) if value.ndim else float(value)
            written(view(base), key, value)
        np.testing.assert_array_equal(tensor.numpy(), base, f"{key} on {view(base).shape}")


def counted(labels, weights, size):
    return np.bincount(np.ravel(labels).astype(int), np.ravel(weights), size)


@pytest.mark.training
def test_gradients_follow_the_elements():
    """Each element holds its own number, so a result says where each of its gradients belongs."""
    for rng, base, view, key, selected in trials(2, 700):
        if selected is None:
            continue
        value = random_value(rng, selected.shape)
        x, v = (dygrad.to_tensor(array, stop_gradient=False) for array in (base, value))
        y = x + 0
        view(y)[respelled(rng, key)] = v
        out = dygrad.concat([y.flatten(), view(x)[respelled(rng, key)].flatten()])
        labels, seed = out.numpy(), rng.integers(1, 9, out.shape).astype(float)
        gradients = dygrad.grad(out, [x, v], dygrad.to_tensor(seed), allow_unused=True)
        for gradient, sign, array in zip(gradients, (1, -1), (base, value), strict=True):
            expected = counted(np.maximum(sign * labels, 0), seed, array.size + 1)[1:]
            actual = np.zeros(array.size) if gradient is None else gradient.numpy().ravel()
            np.testing.assert_array_equal(actual, expected, f"{key} on {view(base).shape}")


@pytest.mark.parametrize(
    "key",
    [
        range(2, 0, -1),
        [],
        [[]],
        ((0, 2), 1),
        True,
        (False, 0),
        np.True_,
        np.uint8([2, 0]),
        [True, False, True],
    ],
)
def test_other_spellings(key):
    array = np.arange(6).reshape(3, 2)
    np.testing.assert_array_equal(dygrad.to_tensor(array)[key].numpy(), array[key], strict=True)


def test_list_of_tensors_is_an_index():
    x = dygrad.arange(5)
    assert x[[x[3], x[1]]].tolist() == [3, 1]


@pytest.mark.parametrize(
    "key",
    [1.0, "a", [0.5], [[0], [0, 1]], [None], {0}, np.uint64([2**64 - 1]), [2**70], dygrad.ones([1]), [True]],
)
def test_bad_keys(key):
    with pytest.raises(IndexError, match="indexing: ") as raised:
        dygrad.zeros([3])[key]
    assert isinstance(raised.value, DygradError)


def test_value_of_the_wrong_shape_changes_nothing():
    x = dygrad.zeros([3, 2])
    with pytest.raises(ValueError, match=r"\[2, 2\], but it is \[3\]"):
        x[[0, 1]] = dygrad.ones([3])
    assert not x.numpy().any()


def test_index_and_value_may_be_views_of_the_target():
    x = dygrad.to_tensor([3, 0, 1, 2])
    x[x] = x
    assert x.tolist() == [0, 1, 2, 3]
    x[[1, 2, 3]] = x[:3]
    assert x.tolist() == [0, 0, 1, 2]


def test_value_is_cast_to_the_target():
    x = dygrad.zeros([3], "int32")
    x[[0, 2]] = dygrad.to_tensor([[1.9, -2.9]])
    x[x == 0] = 7.5
    assert (x.tolist(), x.dtype) == ([1, 7, -2], dygrad.int32)
