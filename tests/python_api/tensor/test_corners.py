"""Ties, edges, empty inputs and spellings, in which dygrad gives Paddle's answer."""

import numpy as np
import pytest

import dygrad
from dygrad import nn, to_tensor as tensor
from dygrad.nn import functional as F

SIGNAL = [[[3.0, 4.0, 6.0, 8.0, 1.0]]]
CALLS = {
    "trunc": (lambda: dygrad.divide(tensor([1, -6], "float64"), 0.1, rounding_mode="trunc"), [10, -60]),
    "histogram": (lambda: dygrad.histogram(tensor([-7, 5, 8])).nonzero()[:, 0], [0, 80, 99]),
    "histogram of each edge": (lambda: dygrad.histogram(dygrad.arange(50), 49), [1] * 48 + [2]),
    "edges of a point": (lambda: dygrad.histogram_bin_edges(tensor([0.0, 4.0]), 2, 1, 1), [0.5, 1, 1.5]),
    "arange": (lambda: dygrad.arange(-2.5, 2.5, dtype="int32"), [-2, -1, 0, 1]),
    "arange in float32": (lambda: dygrad.arange(1, 1.3, 0.1).numel(), 3),
    "linspace": (lambda: dygrad.linspace(4.9, 0, 5, "int64"), [4, 3, 2, 1, 0]),
    "logspace": (lambda: dygrad.logspace(4.3, 0, 2, 2.0, "int64"), [16, 1]),
    "sum": (lambda: tensor([[0.5, 2.5]]).sum(1, True, dtype="int64"), [[2]]),
    "std": (lambda: tensor([1.0, 3.0]).std(correction=0), 1),
    "cumsum_": (lambda: tensor([[1, 2], [3, 4]]).t().cumsum_(), [1, 4, 6, 10]),
    "cumprod_": (lambda: tensor([[1, 2], [3, 4]]).cumprod_(), [1, 2, 6, 24]),
    "masked_scatter": (
        lambda: tensor([7, 8]).masked_scatter(dygrad.eye(2) > 0, tensor([1, 2])),
        [[1, 8], [7, 2]],
    ),
    "sequence_mask": (lambda: F.sequence_mask(tensor([1, 2]), -1), [[1, 0], [1, 1]]),
    "lp_pool": (lambda: F.lp_pool1d(tensor(SIGNAL), 2, 2, 2, True), [[[5, 10, 1]]]),
    "LPPool": (lambda: nn.LPPool1D(2, 2, 2, True)(tensor(SIGNAL)), [[[5, 10, 1]]]),
    "hardshrink": (lambda: nn.Hardshrink(lambd=2)(tensor([1.0, 2.0])), [0, 2]),
    "keywords": (lambda: dygrad.linspace(0, end=1, steps=2).view(dtype="float32"), [0, 1]),
    "numpy": (lambda: tensor([1, 2]).numpy(False), [1, 2]),
}


@pytest.mark.parametrize("name", CALLS)
def test_values(name):
    call, expected = CALLS[name]
    assert call().tolist() == expected


@pytest.mark.training
@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: F.prelu(x, tensor([0.25])), [0.25, 0.25]),
        (lambda x: F.leaky_relu(x, 0.25), [1, 1]),
        (F.rrelu, [1, 1]),
        (lambda x: F.maxout(x, 2), [1, 0]),
        (lambda x: (x * 1).cumsum_(), [2, 1]),
        (lambda x: dygrad.cdist(x, dygrad.zeros([0, 2]), 2, "use_mm_for_euclid_dist"), [0, 0]),
    ],
)
def test_gradients_at_zero(function, expected):
    x = tensor([[0.0, 0.0]], stop_gradient=False)
    function(x).sum().backward()
    assert x.grad.tolist() == [expected]


@pytest.mark.parametrize(
    ("function", "reference"),
    [
        (F.sigmoid, lambda z: 1 / (1 + np.exp(-z))),
        (F.silu, lambda z: z / (1 + np.exp(-z))),
        (F.log_sigmoid, lambda z: -np.log1p(np.exp(-z))),
        (lambda z: F.softplus(z, 2), lambda z: np.log1p(np.exp(2 * z)) / 2),
        (F.softsign, lambda z: z / (1 + abs(z))),
        (F.tanhshrink, lambda z: z - np.tanh(z)),
        (dygrad.sinc, np.sinc),
        (dygrad.round, np.round),
        (lambda z: dygrad.round(z, 1), lambda z: np.round(z, 1)),
        (lambda z: dygrad.lerp(z, z * z, 0.25), lambda z: z + (z * z - z) / 4),
    ],
)
def test_complex_input(function, reference):
    z = np.array([1 + 1j, -0.52j, 0, -2.37 + 0.3j])
    np.testing.assert_allclose(function(tensor(z)).numpy(), reference(z), rtol=1e-12, atol=1e-15)


def test_a_fractional_step_makes_no_integers():
    with pytest.raises(ValueError, match="step must be whole"):
        dygrad.arange(0, 2, 0.5, "int64")


def test_paddles_tuning_flags_are_stored():
    flags = {"FLAGS_use_stride_kernel": True, "FLAGS_allocator_strategy": "auto_growth"}
    dygrad.set_flags(flags)
    assert dygrad.get_flags(list(flags)) == flags
    with pytest.raises(ValueError, match="views always share memory"):
        dygrad.set_flags({"FLAGS_use_stride_kernel": False})
