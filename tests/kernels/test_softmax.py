"""The softmax kernels on long, short and strided lines, and at the extremes."""

import numpy as np
import pytest

import dygrad
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.ops import loss
from dygrad.kernels.ops.softmax import log_softmax, logsumexp, softmax

LAYOUTS = [
    *[((19, length), 1) for length in (1, 4, 10, 16, 56, 57, 129)],
    ((3, 50_000), 1),
    ((9000, 9), 0),
    ((5000, 10), 1),
    ((300, 70), 0),
    ((3000, 2), 0),
    ((7, 21, 5), 1),
]


def reference_log_softmax(x, axis):
    shifted = x.astype(np.longdouble) - x.max(axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def problem(shape, axis, dtype):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, shape[axis], [1 if i == axis else size for i, size in enumerate(shape)])
    return rng.standard_normal(shape).astype(dtype), labels


def assert_close(tensor, expected, ulps=16):
    tolerance = ulps * np.finfo(tensor.dtype.numpy).eps
    np.testing.assert_allclose(tensor.numpy(), expected.astype(np.float64), tolerance, tolerance)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("shape", "axis"), LAYOUTS, ids=str)
def test_values(shape, axis, dtype):
    array, labels = problem(shape, axis, dtype)
    x, expected = from_numpy(array), reference_log_softmax(array, axis)
    losses = -np.take_along_axis(expected, labels, axis)
    assert_close(log_softmax(x, axis), expected)
    assert_close(logsumexp(x, axis, False), (array - expected).take(0, axis))
    assert_close(loss.cross_entropy(x, from_numpy(labels), axis, -100, loss.NONE), losses)
    assert_close(loss.cross_entropy(x, from_numpy(labels), axis, -100, loss.MEAN), losses.mean())
    np.testing.assert_allclose(
        softmax(x, axis).numpy(), np.exp(expected).astype(float), 16 * np.finfo(dtype).eps
    )


@pytest.mark.training
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("shape", "axis"), LAYOUTS, ids=str)
def test_gradients(shape, axis, dtype):
    array, labels = problem(shape, axis, dtype)
    p = np.exp(reference_log_softmax(array, axis))
    seed = np.cos(array * 7)
    line_seed = seed.take([0], axis)
    target = np.zeros(shape)
    np.put_along_axis(target, labels, 1, axis)
    x = dygrad.to_tensor(array, stop_gradient=False)
    losses = loss.cross_entropy(x, from_numpy(labels), axis, 0, loss.NONE)
    for out, g, expected in [
        (softmax(x, axis), seed, p * (seed - (p * seed).sum(axis, keepdims=True))),
        (log_softmax(x, axis), seed, seed - p * seed.sum(axis, np.longdouble, keepdims=True)),
        (logsumexp(x, axis, True), line_seed, p * line_seed),
        (losses, line_seed, (p - target) * line_seed * (labels != 0)),
    ]:
        assert_close(dygrad.grad(out, x, from_numpy(g))[0], expected)


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize("level", [3e38, -3e38, 1e8])
def test_huge_equal_logits(level, rows):
    x = from_numpy(np.full((rows, 4), level, np.float32))
    assert (softmax(x, 1).numpy() == 0.25).all()
    assert_close(log_softmax(x, 1), np.full((rows, 4), -np.log(4)), 1)
    assert_close(
        loss.cross_entropy(x, from_numpy(np.zeros(rows, np.int64)), 1, -100, loss.MEAN), np.log(4), 1
    )
    assert (logsumexp(x, 1, False).numpy() == np.float32(level)).all()


def test_one_very_long_line_is_accurate():
    array = np.tile(np.float32([0, -0.3, -0.7]), 1_000_000)
    assert_close(logsumexp(from_numpy(array), 0, False), np.log(np.exp(array.astype(float)).sum()), 2)


@pytest.mark.parametrize(
    ("shape", "axis"), [((5000, 10), 1), ((40, 3000), 1), ((300, 700), 0), ((1, 150_001), 1)], ids=str
)
def test_results_do_not_depend_on_the_thread_count(shape, axis):
    x, labels = map(from_numpy, problem(shape, axis, "float32"))
    previous, results = dygrad.get_num_threads(), set()
    try:
        for count in (1, 2, 5):
            dygrad.set_num_threads(count)
            outputs = [softmax(x, axis), loss.cross_entropy(x, labels, axis, -100, loss.MEAN)]
            results.add(b"".join(output.numpy().tobytes() for output in outputs))
    finally:
        dygrad.set_num_threads(previous)
    assert len(results) == 1
