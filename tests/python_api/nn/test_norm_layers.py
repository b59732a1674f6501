import copy
import pickle
import warnings

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import nn
from tests.support import assert_values, const, leaf

X = [[1.0, 2.0], [3.0, 8.0]]


def test_batch_norm_tracks_the_biased_variance():
    norm = nn.BatchNorm1D(2, momentum=0.75, epsilon=0.0)
    assert list(norm.state_dict()) == ["weight", "bias", "_mean", "_variance"]
    assert_values(norm(const(X)), [[-1, -1], [1, 1]])
    assert_values(norm._mean, [0.5, 1.25])
    assert_values(norm._variance, [1, 3])
    assert norm._mean.stop_gradient
    assert_values(norm.eval()(const(X)), (np.array(X) - [0.5, 1.25]) / np.sqrt([1, 3]))
    assert_values(norm._mean, [0.5, 1.25])


@pytest.mark.parametrize(
    ("build", "learns"),
    [
        (lambda: nn.BatchNorm1D(2, use_global_stats=True), (False, False)),
        (lambda: nn.BatchNorm1D(2, use_global_stats=False), (True, True)),
        (lambda: nn.BatchNorm(2), (True, False)),
        (lambda: nn.BatchNorm(2, trainable_statistics=True), (True, True)),
    ],
)
def test_which_statistics_serve_in_training_and_in_evaluation(build, learns):
    for training, expected in zip((True, False), learns):
        norm = build().train(training)
        assert bool(norm(const(X))[0, 0] < 0) is expected
        assert bool(norm._mean.numpy().any()) is expected


def test_is_test_starts_in_evaluation_mode():
    assert_values(nn.BatchNorm(2, is_test=True, epsilon=0.0)(const(X)), X)


@pytest.mark.training
def test_new_statistics_leave_earlier_graphs_as_they_were():
    norm, x = nn.BatchNorm1D(2, epsilon=0.0), leaf(X)
    fixed = norm.eval()(x)
    first = norm.train()(x)
    norm(x * 3)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        first.sum().backward()
        assert_values(dygrad.grad(fixed.sum(), x)[0], np.ones((2, 2)))


@pytest.mark.training
@pytest.mark.parametrize("norm", [lambda: nn.BatchNorm1D(2), lambda: nn.LayerNorm(2)])
def test_a_result_may_be_changed_in_place(norm):
    layer = norm()
    F.relu_(layer(leaf([[1.0, 2.0], [3.0, 0.0]]))).sum().backward()
    assert_values(layer.bias.grad, [1, 1])


def test_a_refused_or_empty_batch_leaves_the_statistics():
    norm = nn.BatchNorm2D(2)
    assert norm(dygrad.zeros([0, 2, 3, 3])).shape == [0, 2, 3, 3]
    with pytest.raises(ValueError, match="BatchNorm2D: input must have 4 axes"):
        norm(const(X))
    with pytest.raises(ValueError, match="BatchNorm2D.*3 channels"):
        norm(dygrad.ones([1, 3, 2, 2]))
    assert_values(norm._mean, [0, 0])
    assert_values(norm._variance, [1, 1])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_float32_parameters_serve_any_float_input(dtype):
    x = dygrad.randn([4, 2, 3]).astype(dtype)
    for norm in (nn.BatchNorm1D(2), nn.LayerNorm(3), nn.RMSNorm(3), nn.GroupNorm(1, 2), nn.InstanceNorm1D(2)):
        out = norm(x)
        assert out.dtype is x.dtype
        np.testing.assert_allclose(
            out.astype("float32").numpy(), norm(x.astype("float32")).numpy(), 8e-3, 1e-5
        )


def test_instance_norm_follows_and_uses_running_statistics():
    x, mean, variance = const([X, X]), const([0.0, 0.0]), const([1.0, 1.0])
    F.instance_norm(x, mean, variance, momentum=0.5)
    assert_values(mean, [0.75, 2.75])
    assert_values(variance, [0.625, 3.625])
    expected = (np.array([X, X]) - [[0.75], [2.75]]) / np.sqrt([[0.625], [3.625]])
    assert_values(F.instance_norm(x, mean, variance, use_input_stats=False, eps=0.0), expected)


def test_group_norm_takes_pytorch_order():
    x, weight, bias = dygrad.randn([2, 4, 3]), dygrad.randn([4]), dygrad.randn([4])
    expected = F.group_norm(x, 2, 0.5, weight, bias).numpy()
    assert_values(F.group_norm(x, 2, weight, bias, 0.5), expected)
    assert_values(F.group_norm(x, 2, weight, bias=bias, eps=0.5), expected)


@pytest.mark.training
def test_zero_vectors_have_finite_gradients():
    x, y = leaf([[0.0, 0.0]]), leaf([[3.0, 4.0]])
    (F.cosine_similarity(x, y, eps=0.5).sum() + F.normalize(x, epsilon=0.5).sum()).backward()
    assert_values(x.grad, [[8, 10]])
    assert_values(y.grad, [[0, 0]])


def test_weight_norm_keeps_the_function_and_can_be_removed():
    layer, x = nn.Linear(3, 4), dygrad.randn([2, 3])
    expected = layer(x).numpy()
    nn.utils.weight_norm(layer, dim=1)
    assert {key: value.shape for key, value in layer.state_dict().items()} == {
        "bias": [4],
        "weight_v": [3, 4],
        "weight_g": [4],
    }
    layer.weight_v.set_value(layer.weight_v * 5)
    layer.weight_g.set_value(layer.weight_g * 2)
    for twin in (layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        np.testing.assert_allclose(twin(x).numpy(), 2 * expected, atol=1e-5)
    with pytest.raises(ValueError, match="no parameter 'weight'"):
        nn.utils.weight_norm(layer)
    nn.utils.remove_weight_norm(layer)
    assert list(layer.state_dict()) == ["bias", "weight"]
    np.testing.assert_allclose(layer(x).numpy(), 2 * expected, atol=1e-5)
    with pytest.raises(ValueError, match="no weight norm"):
        nn.utils.remove_weight_norm(layer)


def test_spectral_norm_converges_and_rests_in_evaluation():
    layer = nn.Linear(3, 2)
    layer.weight.set_value(np.array([[3, 0], [0, 1], [4, 0]], "float32"))
    nn.utils.spectral_norm(layer, n_power_iterations=10)
    start = layer.weight_u.numpy()
    layer.eval()(dygrad.ones([1, 3]))
    assert_values(layer.weight_u, start)
    layer.train()(dygrad.ones([1, 3]))
    assert_values(layer.weight, [[0.6, 0], [0, 0.2], [0.8, 0]])
    assert_values(nn.SpectralNorm([3, 2], power_iters=10)(layer.weight_orig), layer.weight.numpy())


@pytest.mark.training
def test_spectral_norm_allows_two_passes_before_backward():
    layer, x = nn.utils.spectral_norm(nn.Linear(3, 2)), dygrad.randn([4, 3])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        (layer(x) - layer(x * 2)).sum().backward()
    # Scaling the weight changes nothing, so its gradient is at right angles to it.
    assert abs(float((layer.weight_orig.grad * layer.weight_orig).sum())) < 1e-4


@pytest.mark.training
@pytest.mark.parametrize("act", [None, "relu"])
def test_a_lone_value_passes_through_batch_norm(act):
    norm = nn.BatchNorm(
        2, act, param_attr=nn.initializer.Constant(3.0), bias_attr=nn.initializer.Constant(5.0)
    )
    x = dygrad.to_tensor([[[2.0], [-1.0]]], stop_gradient=False)
    y = norm(x)
    y.sum().backward()
    assert (y.flatten().tolist(), x.grad.flatten().tolist()) == (
        ([2, 0], [1, 0]) if act else ([2, -1], [1, 1])
    )
    assert norm.weight.grad.tolist() == norm.bias.grad.tolist() == [0, 0]
    F.instance_norm(dygrad.ones([3, 2, 1]), norm._mean, norm._variance)
    assert (norm._mean.tolist(), norm._variance.tolist()) == ([0, 0], [1, 1])


def test_a_parameter_assigned_over_a_computed_weight_is_refused():
    layer = nn.utils.weight_norm(nn.Linear(2, 2))
    layer.weight = dygrad.create_parameter([2, 2], "float32")
    with pytest.raises(RuntimeError, match="would have no effect"):
        layer(dygrad.ones([1, 2]))


def test_spectral_norm_is_not_rounded_by_auto_cast():
    norm, weight = nn.SpectralNorm([3, 4]).eval(), dygrad.randn([3, 4])
    expected = copy.deepcopy(norm)(weight)
    with dygrad.amp.auto_cast(dtype="bfloat16"):
        assert norm(weight).tolist() == expected.tolist()
