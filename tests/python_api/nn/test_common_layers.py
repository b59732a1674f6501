import numpy as np
import pytest

import dygrad
from dygrad import nn


@pytest.mark.parametrize("shape", [(3,), (2, 3), (4, 2, 3), (0, 3)])
@pytest.mark.parametrize("bias_attr", [False, nn.initializer.Normal()])
def test_linear(shape, bias_attr):
    layer, x = nn.Linear(3, 5, bias_attr=bias_attr), dygrad.randn(shape)
    expected = x.numpy() @ layer.weight.numpy() + (0 if bias_attr is False else layer.bias.numpy())
    assert layer(x).shape == list(expected.shape) and len(layer.parameters()) == 1 + bool(bias_attr)
    np.testing.assert_allclose(layer(x).numpy(), expected, atol=1e-5)


def test_linear_starts_xavier_uniform_in_the_default_dtype():
    dygrad.set_default_dtype("float64")
    try:
        layer = nn.Linear(200, 100)
    finally:
        dygrad.set_default_dtype("float32")
    assert layer.weight.dtype is dygrad.float64 and not layer.bias.numpy().any()
    assert np.abs(layer.weight.numpy()).max() == pytest.approx((6 / 300) ** 0.5, rel=0.01)


def test_param_attr_reaches_the_parameter():
    decay = dygrad.regularizer.L2Decay(0.1)
    attr = dygrad.ParamAttr("w", nn.initializer.Constant(3), 0.5, decay, trainable=False, need_clip=False)
    weight = nn.Linear(1, 1, attr).weight
    assert (weight.name, float(weight), weight.optimize_attr) == ("w", 3, {"learning_rate": 0.5})
    assert (
        weight.regularizer is decay and weight.stop_gradient and weight.persistable and not weight.need_clip
    )


def test_embedding():
    layer = nn.Embedding(4, 2, padding_idx=-1)
    table = layer.weight.numpy()
    assert table[:3].all() and not table[3].any()
    np.testing.assert_array_equal(layer(dygrad.to_tensor([[2, 3], [0, 2]])).numpy(), table[[[2, 3], [0, 2]]])
    given = nn.Embedding(2, 1, max_norm=1.0, _weight=dygrad.to_tensor([[0.5], [-4.0]]), _freeze=True)
    np.testing.assert_allclose(given(dygrad.to_tensor([0, 1])).numpy(), [[0.5], [-1]], rtol=1e-5)
    assert given.parameters()[0].stop_gradient


@pytest.mark.parametrize(
    ("layer", "rank", "shared_axes"),
    [
        (nn.Dropout(0.5), 2, ()),
        (nn.Dropout(0.5, axis=0), 2, (1,)),
        (nn.Dropout2D(0.5), 4, (2, 3)),
        (nn.Dropout2D(0.5, "NHWC"), 4, (1, 2)),
        (nn.Dropout3D(0.5), 5, (2, 3, 4)),
    ],
)
def test_dropout_follows_the_mode(layer, rank, shared_axes):
    dygrad.seed(0)
    x = dygrad.ones([40] + [3] * (rank - 1))
    out = layer.train()(x).numpy()
    assert set(out.flat) == {0, 2} and (out.min(shared_axes) == out.max(shared_axes)).all()
    assert (layer.eval()(x).numpy() == 1).all()


def test_flatten_and_identity():
    x = dygrad.ones([2, 3, 4])
    assert nn.Flatten()(x).shape == [2, 12] and nn.Flatten(0, 1)(x).shape == [6, 4]
    assert nn.Identity(5, unused=True)(x) is x


@pytest.mark.parametrize(
    ("kind", "match", "action"),
    [
        (ValueError, "in_features", lambda: nn.Linear(-1, 2)),
        (TypeError, "out_features", lambda: nn.Linear(1, "2")),
        (ValueError, "weight_attr", lambda: nn.Linear(1, 2, False)),
        (TypeError, "attr", lambda: nn.Linear(1, 2, 0.5)),
        (TypeError, "initializer", lambda: nn.Linear(1, 2, dygrad.ParamAttr(initializer=0.5))),
        (ValueError, r"x is \[2, 4\] and weight is \[3, 2\]", lambda: nn.Linear(3, 2)(dygrad.ones([2, 4]))),
        (ValueError, "padding_idx", lambda: nn.Embedding(3, 2, 3)),
        (ValueError, "p must", lambda: nn.Dropout(1.5)),
        (TypeError, "needs an initializer", lambda: dygrad.create_parameter([1], "int64")),
        (TypeError, "data", lambda: nn.Parameter([1.0])),
    ],
)
def test_bad_arguments(kind, match, action):
    with pytest.raises(kind, match=match):
        action()
