"""Gradients of reductions and losses where finite differences cannot go: ties, masks and zeros."""

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F

INF, NAN = np.inf, np.nan
both_paths = pytest.mark.parametrize("create_graph", [False, True], ids=["kernel", "composite"])


def leaf(values, dtype="float64"):
    return dygrad.to_tensor(np.array(values, dtype), stop_gradient=False)


def gradient(out, x, create_graph=False):
    return dygrad.grad(out, x, create_graph=create_graph)[0]


def assert_close(tensor, expected):
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(("function", "sign"), [(dygrad.max, 1), (dygrad.min, -1)])
def test_ties_share_the_gradient(function, sign):
    x = leaf(sign * np.array([[3, 1, 3], [INF, INF, INF], [NAN, 5, 0]]))
    assert_close(gradient(function(x, 1), x), [[0.5, 0, 0.5], [1 / 3] * 3, [1, 0, 0]])


def test_more_ties_than_float16_can_count():
    x = leaf(np.ones(2**17), "float16")
    assert (gradient(x.max(), x).numpy() == 2.0**-17).all()


def test_max_sends_an_infinite_gradient_to_the_winner_alone():
    x = leaf([0, -1])
    assert_close(gradient(x.max().sqrt(), x), [INF, 0])


@pytest.mark.parametrize(
    "function", [dygrad.prod, lambda x: dygrad.cumprod(x, 0)[-1]], ids=["prod", "cumprod"]
)
def test_products_of_zeros_to_the_third_order(function):
    x = leaf([0, 0, 7, 0])
    derivative = function(x)
    for position in (0, 1):
        derivative = gradient(derivative, x, create_graph=True)[position]
    assert_close(gradient(derivative, x), [0, 0, 0, 7])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_std_of_equal_values_is_zero_and_flat(dtype):
    x = leaf([[0.1] * 7, [1e6 / 3] * 7], dtype)
    assert x.std(1).tolist() == [0, 0]
    first = gradient(x.std(1), x, create_graph=True)
    assert not first.numpy().any()
    assert not gradient(first * x, x).numpy().any()


MASKED = [[0, -INF, np.log(3)], [-INF, -INF, -INF]]


@both_paths
@pytest.mark.parametrize("copies", [1, 9], ids=["lone lines", "interleaved"])
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: F.softmax(x)[0, 0], [3 / 16, 0, -3 / 16]),
        (lambda x: F.log_softmax(x)[0, 0], [0.75, 0, -0.75]),
        (lambda x: x.logsumexp(1)[0], [0.25, 0, 0.75]),
        (lambda x: F.cross_entropy(x, dygrad.to_tensor([0] * len(x)), reduction="none")[0], [-0.75, 0, 0.75]),
        (lambda x: F.cross_entropy(x, dygrad.to_tensor([0] + [-100] * (len(x) - 1))), [-0.75, 0, 0.75]),
        (
            lambda x: F.cross_entropy(x, dygrad.to_tensor([0] + [-100] * (len(x) - 1)), leaf([2, 1, 1])),
            [-0.75, 0, 0.75],
        ),
    ],
    ids=["softmax", "log_softmax", "logsumexp", "unused loss", "ignored label", "weighted"],
)
def test_masked_entries_and_unused_masked_rows_get_zero(function, expected, copies, create_graph):
    x = leaf(MASKED * copies)
    first = gradient(function(x), x, create_graph)
    assert_close(first, [expected] + [[0, 0, 0]] * (2 * copies - 1))
    if create_graph:
        second = gradient(first * first, x).numpy()
        assert np.isfinite(second).all()
        assert not second[1:].any()
        assert second[0, 1] == 0


@both_paths
def test_logsumexp_gives_a_fully_masked_row_zero_for_any_seed(create_graph):
    x = leaf(MASKED)
    assert_close(gradient(x.logsumexp(1), x, create_graph), [[0.25, 0, 0.75], [0, 0, 0]])


@both_paths
def test_logsumexp_gradient_of_huge_values(create_graph):
    x = leaf([1e30, 1e30], "float32")
    assert_close(gradient(x.logsumexp(), x, create_graph), [0.5, 0.5])


@both_paths
@pytest.mark.parametrize("function", [F.softmax, F.log_softmax, dygrad.logsumexp])
def test_nan_reaches_the_gradient(function, create_graph):
    x = leaf([1, NAN, 2])
    assert np.isnan(gradient(function(x), x, create_graph).numpy()).all()


@pytest.mark.parametrize("pos_weight", [None, 1.0])
def test_logistic_loss_at_zero_and_infinite_logits(pos_weight):
    x, label = leaf([0, 0, INF, -INF]), dygrad.to_tensor([0, 1, 1, 0], "float64")
    losses = F.binary_cross_entropy_with_logits(x, label, None, "none", pos_weight and leaf(pos_weight))
    assert_close(losses, [np.log(2), np.log(2), 0, 0])
    first = gradient(losses, x, create_graph=True)
    assert_close(first, [0.5, -0.5, 0, 0])
    assert_close(gradient(first, x), [0.25, 0.25, 0, 0])


def test_zero_probabilities_that_no_label_names_get_zero():
    p = leaf([[0.0, 1.0], [0.0, 1.0]])
    hard = F.cross_entropy(p, dygrad.to_tensor([1, -100]), use_softmax=False)
    soft = F.cross_entropy(p, p.detach(), soft_label=True, use_softmax=False, reduction="sum")
    assert_close(gradient(hard, p), [[0, -1], [0, 0]])
    assert_close(gradient(soft, p), [[0, -1], [0, -1]])


@pytest.mark.parametrize("function", [F.mse_loss, F.l1_loss, F.smooth_l1_loss])
def test_a_perfect_prediction_has_zero_gradient(function):
    x = leaf([1, -2])
    assert_close(gradient(function(x, x.detach()), x), [0, 0])
