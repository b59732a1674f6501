"""What the 0.1 release pickled still opens, and still computes the same."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import dygrad

VALUES = np.arange(6).reshape(2, 3)


def stored(name):
    return pickle.loads(Path(__file__).with_name(f"dygrad-0.1-{name}.pickle").read_bytes())


def test_tensors():
    found = stored("tensors")
    assert len(found["dtypes"]) == 12
    for name, tensor in found["dtypes"].items():
        assert tensor.dtype.name == name
        assert tensor.tolist() == (VALUES != 0 if name == "bool" else VALUES).tolist()
    view = found["view"]
    assert (view.tolist(), view.stop_gradient, view.note) == (VALUES.tolist(), False, "kept")
    assert found["dtype"] is dygrad.bfloat16 and found["place"] == dygrad.CPUPlace()


def test_a_parameter():
    weight = stored("tensors")["parameter"]
    assert type(weight) is dygrad.nn.Parameter
    assert (weight.name, weight.tolist(), weight.trainable) == ("w", [1.5, 1.5], True)
    assert weight.optimize_attr == {"learning_rate": 0.5}
    assert isinstance(weight.regularizer, dygrad.regularizer.L2Decay)


def test_layers():
    for layer, x, expected in stored("layers"):
        y = layer(x)
        np.testing.assert_allclose((y[0] if isinstance(y, tuple) else y).numpy(), expected, 1e-4, 1e-6)
        assert repr(layer) and layer.train()(x) is not None


@pytest.mark.training
def test_an_optimizer_resumes():
    model, optimizer, expected = stored("optimizer")
    model(dygrad.ones([1, 2])).square().sum().backward()
    optimizer.step()
    np.testing.assert_allclose(model.weight.numpy(), expected, rtol=1e-5)


def test_the_random_state_resumes():
    found = dygrad.load(Path(__file__).with_name("dygrad-0.1-rng.pd"))
    dygrad.set_rng_state(found["state"])
    assert dygrad.randint(0, 1000, [4]).tolist() == found["next"]
