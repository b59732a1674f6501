"""The tiled kernels of attention, at sizes that span several blocks of queries and keys."""

import numpy as np
import pytest

import dygrad
from dygrad.kernels.ops import attention as ops
from tests.ops.attention import DROPOUT, attention
from tests.support import at_thread_counts, run_python

rng = np.random.default_rng(0)

# Batch, queries, keys, heads, heads of key and value, width, and width of value.
SIZES = [
    (1, 300, 300, 1, 1, 16, 16),
    (2, 131, 531, 4, 2, 7, 19),
    (1, 531, 263, 2, 1, 33, 8),
    (1, 800, 40, 8, 8, 4, 4),
    (2, 1, 600, 3, 1, 24, 24),
    (1, 4, 259, 2, 2, 9, 5),
]


def problem(size, variant, dtype):
    batch, queries, keys, heads, groups, width, value_width = size
    shapes = (queries, heads, width), (keys, groups, width), (keys, groups, value_width)
    arrays = [rng.standard_normal((batch, *shape)).astype(dtype) for shape in shapes]
    mask = None
    if variant == "bool":  # whole blocks are hidden, before and after the keys that are seen
        mask = np.abs(np.arange(keys) - rng.integers(-50, keys, (batch, 1, queries, 1))) < 30
    elif variant == "added":
        mask = rng.standard_normal((heads, queries, keys)).astype(dtype)
    causal = variant in ("causal", "added", "dropout")
    return [*arrays, mask], (width**-0.5, causal, *(DROPOUT if variant == "dropout" else ops.NO_DROPOUT))


def tensors(arrays):
    return [None if x is None else dygrad.to_tensor(x) for x in arrays]


def widened(arrays):
    return [x if x is None or x.dtype == bool else x.astype(np.float64) for x in arrays]


def check(actual, expected, dtype):
    for tensor, array in zip(actual, expected, strict=True):
        tolerance = 20 * np.finfo(dtype).eps * np.abs(array).max(initial=1)
        np.testing.assert_allclose(tensor.numpy(), array, rtol=0, atol=tolerance)


each_problem = pytest.mark.parametrize(
    ("size", "variant", "dtype"),
    [
        (size, variant, (np.float32, np.float64)[(i + j) % 2])
        for i, size in enumerate(SIZES)
        for j, variant in enumerate(["plain", "causal", "bool", "added", "dropout"])
    ],
)


@each_problem
def test_values(size, variant, dtype):
    arrays, settings = problem(size, variant, dtype)
    check(ops.attention(*tensors(arrays), *settings), attention(*widened(arrays), *settings), dtype)


@pytest.mark.training
@each_problem
def test_gradients(size, variant, dtype):
    from dygrad.kernels.ops.attention_grad import attention_grad
    from tests.ops.attention_grad import reference

    arrays, settings = problem(size, variant, dtype)
    results = ops.attention(*tensors(arrays), *settings)
    arrays.insert(0, rng.standard_normal(results[0].shape).astype(dtype))
    wants_scores = variant == "added"
    expected = reference(*widened(arrays), None, None, None, wants_scores, *settings)
    check(attention_grad(*tensors(arrays), *results, wants_scores, *settings), expected, dtype)


def result_and_gradients(arrays, settings):
    *inputs, mask = tensors(arrays)
    for x in inputs:
        x.stop_gradient = False
    out = ops.attention(*inputs, mask, *settings)[0]
    return [x.numpy() for x in (out, *dygrad.grad((out * out).sum(), inputs))]


@pytest.mark.training
@pytest.mark.parametrize("size", SIZES[:3])
def test_bits_do_not_depend_on_the_thread_count(size):
    arrays, settings = problem(size, "dropout", np.float32)
    found = at_thread_counts(lambda: [x.tobytes() for x in result_and_gradients(arrays, settings)], 1, 3)
    assert found[0] == found[1]


@pytest.mark.training
def test_a_row_masked_by_a_large_number_is_uniform_in_both_directions():
    arrays, settings = problem((1, 9, 300, 1, 1, 4, 4), "plain", np.float32)
    arrays[3] = np.full((1, 1), -1e9, np.float32)
    out, _, _, value_grad = result_and_gradients(arrays, settings)
    np.testing.assert_allclose(out, np.broadcast_to(arrays[2].mean(1, keepdims=True), out.shape), atol=1e-6)
    np.testing.assert_allclose(value_grad, np.broadcast_to(2 * out.sum(1) / 300, value_grad.shape), atol=1e-7)


def test_nan_reaches_only_the_queries_that_see_it():
    arrays, settings = problem(SIZES[0], "causal", np.float32)
    arrays[1][0, 270, 0, 3] = np.nan
    out = ops.attention(*tensors(arrays), *settings)[0].numpy()
    assert np.isfinite(out[:, :270]).all() and np.isnan(out[:, 270:]).all()


def test_scores_far_apart_do_not_overflow():
    key = np.linspace(-1e4, 1e4, 600, dtype=np.float32).reshape(1, 600, 1, 1)
    query = np.array([30, -30] * 4, np.float32).reshape(1, 8, 1, 1)
    out = ops.attention(*tensors([query, key, key, None]), 1.0, False, *ops.NO_DROPOUT)[0]
    assert out.numpy().ravel().tolist() == [1e4, -1e4] * 4


@pytest.mark.training
def test_memory_is_linear_in_the_length():
    result = run_python("""
import dygrad
x = dygrad.randn([1, 6000, 1, 4]).requires_grad_()
dygrad.nn.functional.scaled_dot_product_attention(x, x, x, dropout_p=0.1, is_causal=True).sum().backward()
print(dygrad.device.max_memory_allocated())
""")
    assert int(result.stdout) < 6000 * 6000 // 10, result.stderr
