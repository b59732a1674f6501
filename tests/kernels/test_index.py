"""The indexing kernels at sizes where they prefetch and use threads."""

import numpy as np
import pytest

import dygrad
from dygrad.kernels.ops import along_axis, index as ops

LAYOUTS = [
    ((50_000,), 0, 70_000),
    ((9_000, 8), 0, 20_000),
    ((300, 77), 0, 5_000),
    ((30_000, 4), 1, 3),
    ((40, 30, 5), 1, 700),
    ((2, 9, 300), 1, 600),
]


@pytest.mark.parametrize(("shape", "axis", "count"), LAYOUTS)
def test_results_are_those_of_one_pass_in_order(threads, shape, axis, count):
    rng = np.random.default_rng(0)
    x, index = rng.standard_normal(shape, np.float32), rng.integers(-shape[axis], shape[axis], count)
    key = (slice(None),) * axis + (index,)
    values = rng.standard_normal(x[key].shape, np.float32)
    args = [dygrad.to_tensor(array) for array in (x, index, values)]
    np.testing.assert_array_equal(ops.take(*args[:2], axis).numpy(), x[key])

    added = x.copy()
    np.add.at(added, key, values)
    np.testing.assert_array_equal(ops.index_add(*args, axis).numpy(), added)

    rows, from_end = np.unique(index[::-1] % shape[axis], return_index=True)
    written = x.copy()
    written[(*key[:-1], rows)] = np.take(values, count - 1 - from_end, axis)
    np.testing.assert_array_equal(ops.index_put(*args, axis).numpy(), written)

    halves = [x.astype(np.float16), values.astype(np.float16)]
    added = halves[0].astype(np.float32)
    np.add.at(added, key, halves[1].astype(np.float32))
    result = ops.index_add(dygrad.to_tensor(halves[0]), args[1], dygrad.to_tensor(halves[1]), axis)
    np.testing.assert_array_equal(result.numpy(), added.astype(np.float16))


# The shapes of x and of the index, and the axis.
ALONG = [
    ((700,), (60_000,), 0),
    ((90, 500), (90, 400), 1),
    ((50, 70), (900, 70), 0),
    ((900, 70), (4_000, 1), 0),
    ((9_000, 8), (9_000, 3), 1),
    ((1, 40), (9_000, 3), 1),
    ((3, 20, 5, 33), (1, 300, 5, 1), 1),
]


@pytest.mark.parametrize("order", ["random", "sorted", "skewed", "expanded"])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize(("shape", "counts", "axis"), ALONG)
def test_updates_along_an_axis_are_those_of_one_pass_in_order(threads, shape, counts, axis, dtype, order):
    rng, size = np.random.default_rng(0), shape[axis]
    index = rng.integers(0, size // 9 + 1, counts) if order == "skewed" else rng.integers(-size, size, counts)
    key = list(np.indices(shape, sparse=True))
    key[axis] = index = np.sort(index, axis) if order == "sorted" else index
    key = tuple(np.broadcast_arrays(*key))
    if order == "expanded":
        index = key[axis].copy()
    x, values = (rng.normal(0, 1.5, sizes).astype(dtype) for sizes in (shape, key[0].shape))
    args = [*(dygrad.to_tensor(array) for array in (x, index, values)), axis]
    np.testing.assert_array_equal(along_axis.take_along(*args[:2], axis).numpy(), x[key])
    for ufunc, result in [
        (np.add, along_axis.add_along(*args)),
        (np.multiply, along_axis.multiply_along(*args)),
        (np.maximum, along_axis.extreme_along(*args, True, True)),
    ]:
        expected = x.copy()
        with np.errstate(all="ignore"):
            ufunc.at(expected, key, values)
        np.testing.assert_array_equal(result.numpy(), expected)
    np.testing.assert_array_equal(
        along_axis.put_along(*args).numpy(), along_axis.put_along.composite(*args).numpy()
    )


@pytest.mark.training
@pytest.mark.parametrize(("shape", "counts", "axis"), ALONG)
def test_only_the_last_value_of_a_place_gets_its_gradient(threads, shape, counts, axis):
    from dygrad.kernels.ops.along_axis_grad import put_along_grad

    args = dygrad.randn(shape), dygrad.randint(0, shape[axis], counts), axis
    for found, expected in zip(put_along_grad(*args), put_along_grad.composite(*args), strict=True):
        np.testing.assert_array_equal(found.numpy(), expected.numpy())


@pytest.mark.training
def test_values_that_tie_for_an_extreme_share_its_gradient():
    x, values = (dygrad.to_tensor(data, stop_gradient=False) for data in ([2.0, 5, 7], [2.0, 2, 1, 2, 5]))
    for include_self, expected in (
        (True, [[3, 6, 12], [3, 3, 0, 3, 6]]),
        (False, [[0, 0, 12], [4, 4, 0, 4, 12]]),
    ):
        out = x.put_along_axis(dygrad.to_tensor([0, 0, 0, 0, 1]), values, 0, "amax", include_self)
        assert [g.tolist() for g in dygrad.grad(12 * out.sum(), [x, values])] == expected


@pytest.mark.parametrize("reduce", ["assign", "add", "mean", "amax"])
def test_an_expanded_index_is_a_copy_even_if_it_is_never_made(reduce):
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 50, (9000, 1))
    x, values, source = (dygrad.to_tensor(a) for a in (rng.random((50, 64)), rng.random((9000, 64)), rows))
    stored = dygrad.to_tensor(rows.repeat(64, 1))
    expected = x.put_along_axis(stored, values, 0, reduce).numpy()
    index = source.expand([-1, 64])
    np.testing.assert_array_equal(x.put_along_axis(index, values, 0, reduce).numpy(), expected)
    for part in lambda t: t, lambda t: t[::-1], lambda t: t[1:]:
        np.testing.assert_array_equal(x.take_along_axis(part(index), 0).numpy(), x.numpy()[part(rows)[:, 0]])
    source.zero_()
    np.testing.assert_array_equal(x.put_along_axis(index, values, 0, reduce).numpy(), expected)


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
def test_nonzero_across_tasks(threads, share):
    mask = np.random.default_rng(0).random((7, 301, 53)) < share
    np.testing.assert_array_equal(dygrad.to_tensor(mask).nonzero().numpy(), np.argwhere(mask))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_types_round_once(dtype):
    total = ops.index_add(
        dygrad.zeros([2], dtype), dygrad.ones([4096], "int64"), dygrad.ones([4096], dtype), 0
    )
    assert total.tolist() == [0, 4096]


@pytest.mark.parametrize("op", [ops.index_add, ops.index_put])
def test_a_late_bad_index_leaves_the_target_alone(threads, op):
    x, index = dygrad.zeros([10, 64]), dygrad.arange(9000) % 10
    index[-1] = 10
    with pytest.raises(IndexError, match="10"):
        op.inplace(x, index, dygrad.ones([9000, 64]), 0)
    assert not x.numpy().any()


@pytest.mark.parametrize("reduce", ["assign", "add", "amax"])
def test_a_late_bad_index_along_an_axis_leaves_the_target_alone(threads, reduce):
    x, index = dygrad.zeros([300, 10]), dygrad.zeros([200, 600], "int32").t()[::2]
    index[-1, -1] = -11
    with pytest.raises(IndexError, match="-11"):
        x.put_along_axis_(index, 1, 1, reduce)
    assert not x.numpy().any()


def test_ravel_index_across_tasks(threads):
    rng = np.random.default_rng(0)
    indices = [rng.integers(0, 9, shape) for shape in [(37, 1, 1), (37, 401, 7), (401, 1)]]
    tensors = [dygrad.to_tensor(index) for index in indices]
    np.testing.assert_array_equal(
        ops.ravel_index(*tensors, (9, 9, 9)).numpy(), np.ravel_multi_index(indices, (9, 9, 9))
    )
    tensors[1][30, 5, 2] = -10
    with pytest.raises(IndexError, match="-10"):
        ops.ravel_index(*tensors, (9, 9, 9))


def test_positions_beyond_32_bits():
    """Only the pages that are touched take memory."""
    x, index = dygrad.empty([2**31 + 9], "uint8"), dygrad.to_tensor([2**31 + 8, 3])
    ops.index_put.inplace(x, index, dygrad.to_tensor([7, 9], "uint8"), 0)
    assert ops.take(x, dygrad.to_tensor([-1, 3], "int32"), 0).tolist() == [7, 9]


@pytest.mark.parametrize("mask", [np.ones(30, bool), np.zeros(3, bool)])
def test_true_positions_refuses_a_wrong_count(mask):
    with pytest.raises(ValueError, match="count"):
        ops.true_positions(dygrad.to_tensor(mask), 3)


def test_embedding_names_a_negative_id():
    with pytest.raises(IndexError, match="-1"):
        ops.embedding(dygrad.ones([5, 3]), dygrad.to_tensor([-1]), -1, False)
