import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import nn

X = np.random.default_rng(0).normal(0, 3, (2, 4, 3, 2)).astype(np.float32)
LAYERS = {
    **{name: (name.lower(), ()) for name in ["ReLU", "ReLU6", "Tanh", "Sigmoid", "Hardsigmoid"]},
    **{name: (name.lower(), ()) for name in ["Hardswish", "Swish"]},
    **{name: (name.lower(), ()) for name in ["Mish", "Softsign", "Tanhshrink", "Silu", "SiLU"]},
    **{
        name: (name.lower(), (2,))
        for name in ["ELU", "CELU", "Hardshrink", "Softshrink", "Maxout", "Softmax"]
    },
    **{name: (name.lower(), (2, 3)) for name in ["SELU", "Hardtanh", "Softplus"]},
    "LogSigmoid": ("log_sigmoid", ()),
    "LeakyReLU": ("leaky_relu", (0.2,)),
    "ThresholdedReLU": ("thresholded_relu", (2, 3)),
    "GELU": ("gelu", (True,)),
    "GLU": ("glu", (1,)),
    "LogSoftmax": ("log_softmax", (1,)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_applies_its_function(name):
    function, args = LAYERS[name]
    x = dygrad.to_tensor(X)
    for given in [args] if name == "Maxout" else [args, ()]:
        assert getattr(nn, name)(*given)(x).tolist() == getattr(F, function)(x, *given).tolist()


def test_repr_shows_the_settings():
    assert repr(nn.Hardtanh(name="h")) == "Hardtanh(min=-1.0, max=1.0, name=h)"
    assert repr(nn.ReLU()) == "ReLU()"


def test_repr_of_a_subclass_shows_the_settings_of_its_base():
    class Steep(nn.LeakyReLU):
        def __init__(self, steepness):
            super().__init__(1 / steepness)

    assert repr(Steep(2)) == "Steep(negative_slope=0.5)"


def test_softmax2d_normalises_channels():
    np.testing.assert_allclose(nn.Softmax2D()(dygrad.to_tensor(X)).numpy().sum(1), 1, rtol=1e-6)
    with pytest.raises(ValueError, match="3 or 4 axes"):
        nn.Softmax2D()(dygrad.to_tensor(X[0, 0]))


def test_prelu_has_paddles_state():
    layer = nn.PReLU(4, 0.5)
    assert {key: value.tolist() for key, value in layer.state_dict().items()} == {"_weight": [0.5] * 4}
    np.testing.assert_array_equal(layer(dygrad.to_tensor(X)).numpy(), np.where(X < 0, X / 2, X))


def test_rrelu_draws_slopes_only_while_training():
    layer, x = nn.RReLU(0.25, 0.75), dygrad.to_tensor([-1.0] * 1000)
    slopes = -layer(x).numpy()
    assert 0.25 <= slopes.min() < 0.3 and 0.7 < slopes.max() <= 0.75
    layer.eval()
    assert set(layer(x).tolist()) == {-0.5}


def test_silu_in_place_returns_its_input():
    x = dygrad.to_tensor(X)
    expected = F.silu(x).tolist()
    assert nn.Silu(inplace=True)(x) is x
    assert x.tolist() == expected
