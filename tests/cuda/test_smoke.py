"""What to run first on a card: one small case for each path to the driver and the libraries."""

from importlib.util import find_spec

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import nn


def test_values_go_there_and_back():
    values = np.arange(100_000, dtype="float32")
    np.testing.assert_array_equal(dygrad.to_tensor(values).numpy(), values)


def test_a_kernel_runs_and_its_replay_takes_other_arguments():
    assert [(dygrad.arange(3) + n).tolist() for n in (1, 5)] == [[1, 2, 3], [5, 6, 7]]


def test_a_bad_index_is_reported():
    with pytest.raises(IndexError, match="index 7"):
        F.embedding(dygrad.to_tensor([7]), dygrad.ones([2, 4])).numpy()


def test_linear_algebra_runs():
    np.testing.assert_allclose(dygrad.linalg.inv(dygrad.eye(3) * 2).numpy(), np.eye(3) / 2, atol=1e-6)


class Attention(nn.Linear):
    def forward(self, x):
        q, k, v = super().forward(x).reshape([2, 16, 3, 2, 16]).unbind(2)
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)


class Recurrent(nn.LSTM):
    def forward(self, x):
        return super().forward(x)[0]


MODELS = {
    "linear": ([16, 32], lambda: [nn.Linear(32, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 8)]),
    "convolution": ([4, 8, 8, 8], lambda: [nn.Conv2D(8, 16, 3), nn.Tanh(), nn.Conv2D(16, 8, 3, 2)]),
    "batch norm": ([8, 8, 4, 4], lambda: [nn.Conv2D(8, 16, 1, bias_attr=False), nn.BatchNorm2D(16)]),
    "attention": ([2, 16, 32], lambda: [Attention(32, 96)]),
    "LSTM": ([4, 5, 8], lambda: [Recurrent(8, 8)]),
}


@pytest.fixture(params=["own kernels", "cuDNN"])
def libraries(request):
    if request.param == "cuDNN":
        if request.config.getoption("--emulate") or not find_spec("cudnn"):
            pytest.skip("needs a card and cuDNN's frontend")
        dygrad.set_flags({"FLAGS_use_cudnn": True})
    yield
    dygrad.set_flags({"FLAGS_use_cudnn": False})


def trained(name, dtype, device):
    """How each parameter has moved after two steps."""
    dygrad.set_device("cpu")
    dygrad.seed(0)
    shape, layers = MODELS[name]
    net, x = nn.Sequential(*layers()).to(device), dygrad.randn(shape).to(device)
    starts = [parameter.numpy().copy() for parameter in net.parameters()]
    optimizer = dygrad.optimizer.Momentum(0.1, parameters=net.parameters())
    for _ in range(2):
        with dygrad.amp.auto_cast(dtype != "float32", dtype="float16" if dtype == "float32" else dtype):
            out = net(x).flatten(1)
            loss = F.cross_entropy(out, dygrad.arange(shape[0]).to(device) % 8)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
    return [parameter.numpy() - start for parameter, start in zip(net.parameters(), starts)]


@pytest.mark.training
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("float16", 1e-2), ("bfloat16", 5e-2)])
@pytest.mark.parametrize("name", MODELS)
def test_two_steps_agree_with_the_cpu(libraries, name, dtype, tolerance):
    for found, expected in zip(trained(name, dtype, "gpu"), trained(name, "float32", "cpu"), strict=True):
        assert np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected)
