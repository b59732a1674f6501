"""Copies at the sizes where they use vectors, blocks and threads, which the op table's samples are below."""

import itertools
import math

import numpy as np
import pytest

import dygrad
from dygrad.kernels.ops import copy, padding
from dygrad.kernels.ops.split import split
from tests.ops.padding import pad

EACH_SIZE = pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64", "complex128"])


def numbered(shape, dtype="float32"):
    array = np.random.default_rng(math.prod(shape)).integers(1, 256, shape).astype(dtype)
    return array, dygrad.to_tensor(array)


def assert_same(tensor, array):
    assert tensor.shape == list(array.shape)
    assert np.array_equal(tensor.numpy(), array)


@EACH_SIZE
def test_transposes_of_every_shape_near_a_vector(dtype):
    for shape in itertools.product([2, 3, 4, 5, 8, 15, 16, 17, 33, 64, 67, 200], repeat=2):
        array, x = numbered(shape, dtype)
        assert_same(x.T.clone(), array.T)
        assert_same(x[::-1, ::-1].T.clone(), array[::-1, ::-1].T)
        assert_same(x.T.astype("complex64"), array.T)


@EACH_SIZE
@pytest.mark.parametrize("step", [-2, -1, 2, 3, 4, 5])
def test_strided_rows_that_end_with_their_memory(dtype, step):
    for count in [2, 4, 7, 8, 16, 17, 32, 63, 64, 65, 131, 9001]:
        array, x = numbered((3, (count - 1) * abs(step) + 1), dtype)
        assert_same(x[:, ::step].clone(), array[:, ::step])


@EACH_SIZE
def test_repeated_elements(dtype):
    for length, count in itertools.product([5, 16, 70, 9001], [2, 3, 4, 5]):
        array, x = numbered((length,), dtype)
        assert_same(x.repeat_interleave(count), array.repeat(count))


@EACH_SIZE
@pytest.mark.parametrize(
    ("rows", "widths"),
    [(5000, [1] * 3), (70, [1] * 83), (3000, [3, 0, 1, 5]), (3, [20000, 1, 17000]), (40, [7, 30] * 80)],
)
def test_joining_and_splitting(dtype, rows, widths):
    array, x = numbered((rows, sum(widths)), dtype)
    expected = np.split(array, np.cumsum(widths)[:-1], 1)
    for whole in (x, x.T.clone().T):
        pieces = list(split(whole, tuple(widths), 1))
        for piece, values in zip(pieces, expected, strict=True):
            assert_same(piece, values)
    assert_same(dygrad.concat(pieces, 1), array)
    pieces[0], pieces[-1] = pieces[0].flip(1)[:, ::-1], dygrad.to_tensor(expected[-1].real.astype("uint8"))
    assert_same(dygrad.concat(pieces, 1), array)


@pytest.mark.parametrize(
    "key",
    [
        np.s_[:, :, 1:-1, 2:],
        np.s_[1:, ::2, ::-3],
        np.s_[::-1, 1:],
        np.s_[2],
        np.s_[:, 3, None],
        np.s_[1, 2:, :, ::-1],
        np.s_[..., 5],
        np.s_[:, 2:2],
        np.s_[1, 2, 3, 4],
    ],
)
def test_embedding_clears_all_the_rest(key):
    shape = (4, 21, 34, 35)
    expected = np.zeros(shape, "float32")
    expected[key], x = numbered(expected[key].shape)
    for source in (x, x.T.clone().T):
        dygrad.full(shape, 7.0).numpy()  # The allocator hands this memory out next.
        assert_same(copy.embed(source, shape, key if type(key) is tuple else (key,)), expected)


BORDERS = pytest.mark.parametrize(
    ("shape", "axes", "amounts"),
    [
        ((3, 30, 33, 35), (3, 2), (2, 3, 1, 5)),
        ((4, 50, 60, 7), (2, 1), (9, -4, 3, 3)),
        ((400, 300), (0, 1), (70, 1, 0, 20)),
        ((90000,), (0,), (5000, 17)),
    ],
)


@BORDERS
@pytest.mark.parametrize("mode", range(3))
def test_padding(shape, axes, amounts, mode):
    array, x = numbered(shape)
    assert_same(padding.pad(x, axes, amounts, mode), pad(array, axes, amounts, mode))


@pytest.mark.training
@BORDERS
@pytest.mark.parametrize("mode", range(3))
def test_the_gradient_of_padding(shape, axes, amounts, mode):
    x = dygrad.zeros(shape, requires_grad=True)
    shown = pad(np.arange(x.size).reshape(shape), axes, amounts, mode)
    array, g = numbered(shown.shape)
    padding.pad(x, axes, amounts, mode).backward(g)
    assert_same(x.grad, np.bincount(shown.ravel(), array.ravel(), x.size).reshape(shape))


def test_a_long_cast_to_bfloat16_rounds_as_a_short_one():
    """Only a long one uses the processor's instruction, which would flush subnormal numbers."""
    upper = np.arange(2**16, dtype="uint32")[:, None] << 16
    bits = (upper | np.array([0, 1, 0x7FFF, 0x8000, 0x8001], "uint32")).ravel()
    rounded = (
        np.where(np.isnan(bits.view("float32")), bits | 0x400000, bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    )
    narrowed = dygrad.to_tensor(bits.view("float32")).astype("bfloat16")
    assert_same(narrowed.view("int16"), rounded.astype("int16"))
