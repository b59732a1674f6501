import math

import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.nn import initializer as init


def drawn(initializer, shape=(400, 100), dtype="float32"):
    dygrad.seed(0)
    return dygrad.create_parameter(shape, dtype, default_initializer=initializer).astype("float64").numpy()


@pytest.mark.parametrize(
    ("initializer", "shape", "mean", "variance", "is_uniform"),
    [
        (init.Normal(1, 2), (400, 100), 1, 4, False),
        (init.Uniform(1, 4), (400, 100), 2.5, 0.75, True),
        (init.XavierNormal(), (400, 100), 0, 2 / 500, False),
        (init.XavierNormal(10, gain=2), (400, 100), 0, 8 / 110, False),
        (init.XavierUniform(), (80, 20, 5, 5), 0, 2 / 2500, True),
        (init.XavierUniform(), (40000,), 0, 1 / 40000, True),
        (init.KaimingNormal(), (400, 100), 0, 2 / 400, False),
        (init.KaimingNormal(mode="fan_out"), (80, 20, 5, 5), 0, 2 / 2000, False),
        (init.KaimingUniform(), (80, 20, 5, 5), 0, 2 / 500, True),
        (init.KaimingUniform(7, 2.0, "leaky_relu"), (400, 100), 0, 0.4 / 7, True),
    ],
)
def test_distributions(initializer, shape, mean, variance, is_uniform):
    standard = (drawn(initializer, shape) - mean) / math.sqrt(variance)
    assert abs(standard.mean()) < 0.02 and standard.std() == pytest.approx(1, abs=0.015)
    assert np.abs(standard).max() == (
        pytest.approx(3**0.5, abs=0.001) if is_uniform else pytest.approx(4.5, abs=1)
    )


@pytest.mark.parametrize(
    ("low", "high"), [(-2, 2), (-0.5, 1), (0, 1), (0, math.inf), (1, 2), (8, 9), (-7, -6.99), (-math.inf, -1)]
)
def test_truncated_normal_has_the_right_distribution(low, high):
    def tail(x):  # measured from the nearer end, which keeps far tails accurate
        return math.erfc(math.copysign(1, high) * x / math.sqrt(2))

    standard = (
        np.sort(drawn(init.TruncatedNormal(1, 2, 1 + 2 * low, 1 + 2 * high), (10000,), "float64")) - 1
    ) / 2
    assert low <= standard[0] and standard[-1] <= high
    shares = [(tail(x) - tail(low)) / (tail(high) - tail(low)) for x in standard[::50]]
    np.testing.assert_allclose(shares, np.arange(200) / 200, atol=0.02)


@pytest.mark.parametrize("shape", [(6, 3), (3, 6), (4, 2, 2)])
def test_orthogonal(shape):
    matrix = drawn(init.Orthogonal(2.0), shape).reshape(shape[0], -1)
    gram = matrix.T @ matrix if len(matrix) > matrix.shape[1] else matrix @ matrix.T
    np.testing.assert_allclose(gram, 4 * np.eye(len(gram)), atol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
@pytest.mark.parametrize("kind", [init.Normal, init.TruncatedNormal, init.KaimingUniform, init.Orthogonal])
def test_the_seed_repeats_and_empty_shapes_work(kind, dtype):
    first = drawn(kind(), (4, 3), dtype)
    np.testing.assert_array_equal(drawn(kind(), (4, 3), dtype), first)
    assert first.any() and drawn(kind(), (0, 3), dtype).shape == (0, 3)


def test_constant_and_assign():
    assert drawn(init.Constant(3), (2,), "int32").tolist() == [3, 3]
    for value in ([1, 2, 3, 4], np.array([[1.0, 2], [3, 4]]), dygrad.to_tensor([[1, 2], [3, 4]])):
        assert drawn(init.Assign(value), (2, 2)).tolist() == [[1, 2], [3, 4]]
    assert drawn(init.Assign([0.1]), (1,), "float64").tolist() == [0.1]


def test_an_initializer_fills_a_parameter_in_place():
    class Ramp(init.Initializer):
        def __call__(self, param, block=None):
            param.set_value(np.arange(2, dtype="float32"))

    layer = nn.Linear(2, 2, bias_attr=Ramp())
    init.Constant(5.0)(layer.weight)
    assert layer(dygrad.ones([2])).tolist() == [10, 11] and layer.weight.is_leaf and layer.weight.trainable


def test_the_global_initializer_yields_only_to_a_param_attr():
    init.set_global_initializer(init.Constant(5), init.Constant(6))
    try:
        values = [float(param) for param in nn.Linear(1, 1).parameters()]
        values += [float(nn.Linear(1, 1, init.Constant(7)).weight), drawn(init.Constant(8), ())]
    finally:
        init.set_global_initializer(None)
    assert values == [5, 6, 7, 5] and float(nn.Linear(1, 1).bias) == 0


def test_calculate_gain():
    gains = [init.calculate_gain(name) for name in ("conv2d_transpose", "tanh", "relu", "selu", "leaky_relu")]
    assert gains == pytest.approx([1, 5 / 3, 2**0.5, 0.75, (2 / 1.0001) ** 0.5])


@pytest.mark.parametrize(
    ("kind", "match", "action"),
    [
        (ValueError, "std", lambda: init.Normal(0, -1)),
        (ValueError, "high", lambda: init.Uniform(1, 0)),
        (ValueError, "less than b", lambda: init.TruncatedNormal(a=1, b=1)),
        (ValueError, "mode", lambda: init.KaimingNormal(mode="both")),
        (ValueError, "nonlinearity", lambda: init.calculate_gain("gelu")),
        (ValueError, "2 axes", lambda: drawn(init.Orthogonal(), (3,))),
        (ValueError, "Assign", lambda: drawn(init.Assign(np.ones((3, 2))), (2, 3))),
        (ValueError, "Assign", lambda: drawn(init.Assign([1.0]), (2,))),
        (TypeError, "floating-point", lambda: drawn(init.Normal(), (2,), "int64")),
        (TypeError, "weight_init", lambda: init.set_global_initializer(0.5)),
    ],
)
def test_bad_arguments(kind, match, action):
    with pytest.raises(kind, match=match):
        action()


@pytest.mark.parametrize(
    ("kind", "rest"),
    [
        ("XavierUniform", (-10, 10)),
        ("KaimingNormal", ()),
        ("Normal", (0.01,)),
        ("TruncatedNormal", ()),
        ("Orthogonal", ()),
        ("Constant", ()),
    ],
)
def test_a_weight_in_the_place_of_a_setting_fails_only_when_the_initializer_is_used(kind, rest):
    weight = dygrad.zeros([2, 3])
    with pytest.warns(UserWarning, match="does not initialize"):
        initializer = getattr(dygrad.nn.initializer, kind)(weight, *rest)
    with pytest.raises(TypeError, match="must be numbers"):
        initializer(weight)
    assert not weight.numpy().any()
