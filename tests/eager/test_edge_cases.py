"""Corners of autograd where a plausible implementation gives a wrong value without complaint."""

import multiprocessing
import os

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F

INF, NAN = float("inf"), float("nan")


def constant(values, dtype="float32"):
    return dygrad.to_tensor(np.array(values, dtype))


def leaf(values, dtype="float32"):
    return dygrad.to_tensor(np.array(values, dtype), stop_gradient=False)


def assert_close(tensor, expected, rtol=1e-5, atol=1e-6):
    assert tensor.shape == list(np.shape(expected))
    np.testing.assert_allclose(tensor.numpy(), expected, rtol, atol)


def test_logsumexp_of_a_masked_row_is_minus_infinity():
    x = leaf([[0, -INF, np.log(3)], [-INF, -INF, -INF]])
    out = dygrad.logsumexp(x, axis=1)
    assert_close(out, [np.log(4), -INF])
    out[0].backward()
    assert_close(x.grad[0], [0.25, 0, 0.75])


def test_log_softmax_has_no_floor():
    assert_close(F.log_softmax(constant([[5, -195, -INF]]), axis=-1), [[0, -200, -INF]])


def test_prod_gives_each_factor_the_product_of_the_others_despite_zeros():
    x = leaf([[3, 0, -2], [0, 5, 0], [2, 4, 0.5]])
    dygrad.prod(x, axis=1).sum().backward()
    assert_close(x.grad, [[0, -6, 0], [0, 0, 0], [2, 1, 8]])


def test_pow_has_gradients_at_base_zero():
    base, power, x = leaf([0, 0, 0]), leaf([2, 2]), leaf([0, 7])
    dygrad.pow(base, constant([0, 1, 3])).sum().backward()
    assert_close(base.grad, [0, 1, 0])
    dygrad.pow(constant([0, 3]), power).sum().backward()
    assert_close(power.grad, [0, 9 * np.log(3)])
    (x**0).sum().backward()
    assert_close(x.grad, [0, 0])


def test_norm_has_the_zero_subgradient_at_zero():
    rows, matrix = leaf([[0, 0], [6, -8]]), leaf(np.zeros((2, 3)))
    dygrad.linalg.norm(rows, p=2, axis=1).sum().backward()
    assert_close(rows.grad, [[0, 0], [0.6, -0.8]])
    dygrad.linalg.norm(matrix, p="fro", axis=[0, 1]).backward()
    assert_close(matrix.grad, np.zeros((2, 3)))


def test_where_gives_the_unchosen_side_zero_even_for_an_infinite_gradient():
    x, y = leaf([0, 9]), leaf([NAN, 4])
    out = dygrad.sqrt(dygrad.where(constant([True, False], "bool"), x, y))
    assert_close(out, [0, 2])
    out.sum().backward()
    assert_close(x.grad, [INF, 0])
    assert_close(y.grad, [0, 0.25])


def test_a_write_to_a_view_reaches_the_gradient_of_its_base():
    x = leaf([1, 2, 3, 4])
    base = x + 0.0
    base[1:3].scale_(5.0)
    assert_close(base, [1, 10, 15, 4])
    base.sum().backward()
    assert_close(x.grad, [1, 5, 5, 1])


def test_overlapping_windows_sum_their_gradients():
    x = leaf(np.arange(6))
    (dygrad.unfold(x, 0, 3, 1) * constant([1, 10, 100])).sum().backward()
    assert_close(x.grad, [1, 11, 111, 111, 110, 100])


def test_a_scalar_written_through_a_mask_gets_the_summed_gradient():
    x, value = leaf(np.ones((2, 3))), leaf(4)
    y = x + 0.0
    y[constant([[True, False, True], [False, True, False]], "bool")] = value
    (y * constant([[1, 2, 4], [8, 16, 32]])).sum().backward()
    assert_close(value.grad, 21)
    assert_close(x.grad, [[0, 2, 0], [8, 0, 32]])


READERS = {
    "columns": lambda x, index: x[:, index],
    "rows and columns": lambda x, index: x[constant([[0], [1]], "int64"), index],
    "gather": lambda x, index: dygrad.gather(x, index, axis=1),
    "index_select": lambda x, index: dygrad.index_select(x, index, axis=1),
    "take_along_axis": lambda x, index: dygrad.take_along_axis(x, dygrad.stack([index, index]), axis=1),
}


@pytest.mark.parametrize("reader", READERS)
def test_repeated_indices_add_their_gradients(reader):
    x = leaf(np.zeros((2, 3)))
    (READERS[reader](x, constant([2, 0, 2, 2], "int64")) * constant([1, 2, 4, 8])).sum().backward()
    assert_close(x.grad, [[2, 0, 13], [2, 0, 13]])


@pytest.mark.parametrize(
    "read",
    [*READERS.values(), lambda x, index: x[0][index], lambda x, index: x[constant([0, 1], "int64"), index]],
    ids=[*READERS, "of a view", "pairs"],
)
def test_an_index_one_past_the_end_raises(read):
    with pytest.raises(IndexError, match="3"):
        read(constant(np.arange(6).reshape(2, 3)), constant([0, 3], "int64"))


def test_gradients_share_memory_with_neither_each_other_nor_the_seed():
    x, y, seed = leaf([1, 2]), leaf([3, 4]), constant([1, 10])
    (x + y).backward(seed)
    (x * 4.0).backward(seed)
    assert_close(y.grad, [1, 10])
    with dygrad.no_grad():
        y.grad.scale_(0.0)
    assert_close(x.grad, [5, 50])
    assert_close(seed, [1, 10])


def test_a_retained_graph_runs_again_and_a_released_one_raises():
    x, weight = leaf(np.ones((4, 3))), leaf(np.ones((3, 2)))
    loss = dygrad.matmul(x, weight).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()
    assert_close(weight.grad, np.full((3, 2), 8))


def test_third_derivative_through_a_broadcast():
    points = np.array([[0.3], [-0.7], [1.1]])
    x, gain = leaf(points, "float64"), leaf([2], "float64")
    (first,) = dygrad.grad((dygrad.sin(x) * (gain * x)).sum(), x, create_graph=True)
    (second,) = dygrad.grad(first.sum(), x, create_graph=True)
    curvature = 2 * np.cos(points) - points * np.sin(points)
    assert_close(second, 2 * curvature)
    second.sum().backward()
    assert_close(gain.grad, [curvature.sum()])


@pytest.mark.parametrize("order", ["together", "sparse first", "dense first"])
def test_sparse_and_dense_gradients_of_one_table_add(order):
    table = dygrad.nn.Embedding(4, 2, sparse=True)
    table.weight.set_value(np.zeros((4, 2), "float32"))
    sparse, dense = table(constant([3, 1, 3], "int64")).sum(), (table.weight * 10.0).sum()
    losses = {"together": [sparse + dense], "sparse first": [sparse, dense], "dense first": [dense, sparse]}
    for loss in losses[order]:
        loss.backward()
    dygrad.optimizer.SGD(learning_rate=1.0, parameters=table.parameters()).step()
    assert_close(table.weight, [[-10, -10], [-11, -11], [-10, -10], [-12, -12]])


def test_assignment_through_an_empty_index_changes_nothing():
    x, value = leaf([[1, 2], [3, 4]]), leaf([9, 9])
    y = x + 0.0
    y[constant([], "int64")] = value
    assert_close(y, [[1, 2], [3, 4]])
    (y * 2.0).sum().backward()
    assert_close(x.grad, np.full((2, 2), 2))
    assert value.grad is None or not value.grad.numpy().any()


def test_float32_stays_accurate_over_a_million_rows():
    x = constant(np.tile(np.float32([0.1, 0.7, 1.3]), (1_000_000, 1)))
    assert_close(x.mean(axis=0), [0.1, 0.7, 1.3])
    assert_close(x.sum(axis=0), [1e5, 7e5, 13e5])


def test_matmul_sums_the_gradient_of_an_operand_of_lower_rank():
    rng = np.random.default_rng(0)
    left, right, seed = (rng.normal(size=shape) for shape in [(5, 2, 3, 6), (2, 4, 6), (5, 2, 3, 4)])
    x, y = leaf(left), leaf(right)
    (dygrad.matmul(x, y, transpose_y=True) * constant(seed)).sum().backward()
    assert_close(x.grad, seed @ right, atol=1e-5)
    assert_close(y.grad, np.einsum("nhij,nhik->hjk", seed, left), atol=1e-5)


def test_amsgrad_keeps_the_maximum_of_the_uncorrected_second_moment():
    rate, beta1, beta2, epsilon, decay = 0.1, 0.8, 0.5, 1e-8, 0.2
    layer = dygrad.nn.Linear(1, 2, bias_attr=False)
    expected, moment1, moment2, peak = np.array([[1.0, -2.0]]), 0.0, 0.0, 0.0
    layer.weight.set_value(expected.astype("float32"))
    optimizer = dygrad.optimizer.AdamW(
        rate, beta1, beta2, epsilon, parameters=layer.parameters(), weight_decay=decay, amsgrad=True
    )
    for step, gradient in enumerate(np.array([[[8, 0.1]], [[0.5, 3]], [[-0.2, 0.1]], [[0.1, -0.3]]]), 1):
        (layer.weight * constant(gradient)).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        moment1 = beta1 * moment1 + (1 - beta1) * gradient
        moment2 = beta2 * moment2 + (1 - beta2) * gradient**2
        peak = np.maximum(peak, moment2)
        update = moment1 / (1 - beta1**step) / (np.sqrt(peak / (1 - beta2**step)) + epsilon)
        expected = expected * (1 - rate * decay) - rate * update
        assert_close(layer.weight, expected)


def test_a_deep_chain_is_differentiated_and_freed():
    x, step = leaf([0]), constant([1])
    y = x
    for _ in range(100_000):
        y = y + step
    y.backward(retain_graph=True)
    del y
    assert_close(x.grad, [1])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_backward_works_in_a_forked_child():
    def work():
        weight = leaf(np.ones((256, 256)))
        dygrad.matmul(weight, weight).sum().backward()
        assert_close(weight.grad, np.full((256, 256), 512))

    work()
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(timeout=60)
    assert child.exitcode == 0


def test_a_retained_convolution_adds_its_gradient_again_and_a_released_one_raises():
    image, kernel = leaf(np.ones((1, 1, 3, 3))), leaf(np.ones((1, 1, 2, 2)))
    loss = F.conv2d(image, kernel).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    assert_close(kernel.grad, np.full((1, 1, 2, 2), 8.0))
    with pytest.raises(RuntimeError, match="retain_graph"):
        loss.backward()


def test_ceil_mode_adds_no_window_that_starts_beyond_the_input():
    data = -1.0 - np.arange(30.0).reshape(1, 1, 5, 6)
    x = leaf(data)
    out = F.max_pool2d(x, kernel_size=2, stride=3, ceil_mode=True)
    assert_close(out, data[:, :, ::3, ::3])
    out.sum().backward()
    expected = np.zeros_like(data)
    expected[:, :, ::3, ::3] = 1.0
    assert_close(x.grad, expected)
