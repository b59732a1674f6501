import math

import numpy as np
import pytest

import dygrad
from dygrad import nn

pytestmark = pytest.mark.training


def with_gradients(*grads, dtype="float32"):
    params = [dygrad.create_parameter(np.shape(grad), dtype) for grad in grads]
    for param, grad in zip(params, grads, strict=True):
        param.grad = dygrad.to_tensor(np.array(grad, np.float64)).astype(dtype)
    return params


def clipped(clip, params):
    return [grad.astype("float64").tolist() for _, grad in clip([(param, param.grad) for param in params])]


def sparse_weight():
    """Its gradient is [[3], [0], [4]], from rows that repeat."""
    table = nn.Embedding(3, 1, sparse=True)
    table(dygrad.to_tensor([0, 2, 0, 2, 0, 2, 2])).sum().backward()
    return table.weight


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@pytest.mark.parametrize(
    ("clip", "expected"),
    [
        (nn.ClipGradByValue(3.5), [[3, -3.5], [3.5]]),
        (nn.ClipGradByValue(5, -1), [[3, -1], [5]]),
        (nn.ClipGradByNorm(6), [[3, -4], [6]]),
        (nn.ClipGradByGlobalNorm(6.5), [[1.5, -2], [6]]),
        (nn.ClipGradByGlobalNorm(14), [[3, -4], [12]]),
    ],
)
def test_clipped_values(clip, expected, dtype):
    params = with_gradients([3, -4], [12], [100], dtype=dtype)
    params[2].need_clip = False
    assert clipped(clip, params) == [*expected, [100]]
    assert params[1].grad.astype("float32").tolist() == [12]


@pytest.mark.parametrize(
    ("clip", "expected"),
    [
        (nn.ClipGradByValue(2), [2, 0, 2]),
        (nn.ClipGradByNorm(2.5), [1.5, 0, 2]),
        (nn.ClipGradByGlobalNorm(2.5), [1.5, 0, 2]),
    ],
)
def test_repeated_rows_are_merged_first(clip, expected):
    weight = sparse_weight()
    ((_, grad),) = clip([(weight, weight.grad)])
    assert grad.is_selected_rows() and grad.numpy().ravel().tolist() == expected


@pytest.mark.parametrize(("dtype", "size"), [("float16", 6e4), ("float32", 1e30), ("float64", 1e300)])
def test_squares_do_not_overflow(dtype, size):
    (grad,) = clipped(nn.ClipGradByGlobalNorm(2), with_gradients([size] * 4, dtype=dtype))
    assert grad == pytest.approx([1] * 4, rel=1e-6)


def test_zero_nan_mixed_dtypes_and_no_gradients():
    clip = nn.ClipGradByGlobalNorm(2.5)
    assert clipped(clip, with_gradients([0, 0])) == [[0, 0]] and clip([]) == []
    assert np.isnan(clipped(clip, with_gradients([1], [math.nan]))).all()
    assert clipped(clip, with_gradients([3], dtype="float16") + with_gradients([4], dtype="float64")) == [
        [1.5],
        [2],
    ]


def test_a_long_norm_is_accurate_and_the_same_at_any_thread_count():
    values = np.random.default_rng(0).random(500_001, np.float32)
    params, before, norms = with_gradients(values), dygrad.get_num_threads(), []
    try:
        for threads in (1, 3):
            dygrad.set_num_threads(threads)
            norms.append(float(nn.utils.clip_grad_norm_(params, 1e9)))
    finally:
        dygrad.set_num_threads(before)
    assert norms[0] == norms[1] == np.float32(np.linalg.norm(values.astype(np.float64)))


@pytest.mark.parametrize("order", [1, 2, 3.5, math.inf])
def test_clip_grad_norm(order):
    dense, sparse = with_gradients([-12, 1])[0], sparse_weight()
    params = [dense, sparse, dense, dygrad.create_parameter([1], "float32")]
    everything = np.array([-12, 1, 3, 0, 4])
    norm = np.linalg.norm(everything, order)
    assert float(nn.utils.clip_grad_norm_(iter(params), 2.0, order)) == pytest.approx(norm)
    np.testing.assert_allclose(
        np.append(dense.grad.numpy(), sparse.grad.numpy()), everything * 2 / norm, 1e-5
    )
    assert sparse.grad.is_selected_rows() and params[3].grad is None


def test_clip_grad_value_and_errors():
    (param,) = with_gradients([-12, 1, math.inf])
    with pytest.raises(RuntimeError, match="non-finite"):
        nn.utils.clip_grad_norm_(param, 1.0, error_if_nonfinite=True)
    nn.utils.clip_grad_value_(param, 2.0)
    assert param.grad.tolist() == [-2, 1, 2] and float(nn.utils.clip_grad_norm_([], 1.0)) == 0
    for make in (
        lambda: nn.ClipGradByValue(-1),
        lambda: nn.ClipGradByValue(1, 2),
        lambda: nn.ClipGradByNorm(-1),
    ):
        with pytest.raises(ValueError, match="must lie in"):
            make()


@pytest.mark.parametrize("clip", [nn.utils.clip_grad_norm_, nn.utils.clip_grad_value_])
def test_a_gradient_that_the_script_holds_is_not_rewritten(clip):
    params = with_gradients([4.0], [0.0], [0.0, 0.0])
    held, view = params[0].grad, params[0].grad[:]
    clip(params, 2.0)
    assert (held.item(), view.item(), params[0].grad.item()) == (4, 4, pytest.approx(2))
    del held, view
    clip(params, 1.0)
    assert params[0].grad.item() == pytest.approx(1)


def test_an_unclipped_gradient_is_still_a_copy():
    (param,) = with_gradients([1.0])
    nn.ClipGradByGlobalNorm(5.0)([(param, param.grad)])[0][1].zero_()
    assert param.grad.item() == 1
