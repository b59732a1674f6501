"""Gradients where finite differences say nothing: ties, kinks, infinities and removable singularities."""

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F

INF = np.inf


def derivative(function, values, order=1):
    x = dygrad.to_tensor(values, "float64", stop_gradient=False)
    y = function(x)
    for _ in range(order):
        (y,) = dygrad.grad(y.sum(), x, create_graph=True)
    return y.numpy()


def constant(*values):
    return dygrad.to_tensor(values, "float64")


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        (lambda x: x**0, [0.0, 5e-324, INF], [0, 0, 0]),
        (lambda x: x ** constant(0, 1, 2), [0.0, 0.0, 0.0], [0, 1, 0]),
        (lambda y: 0**y, [0.0, 2.0], [0, 0]),
        (dygrad.abs, [0.0], [0]),
        (dygrad.floor, [0.5], [0]),
        (lambda x: dygrad.maximum(x, constant(1)), [0.0, 1.0, 2.0], [0, 0.5, 1]),
        (lambda x: dygrad.minimum(x, constant(1)), [0.0, 1.0, 2.0], [1, 0.5, 0]),
        (lambda x: x.clip(0, 1), [0.0, 1.0, 2.0], [1, 1, 0]),
        (lambda x: x.clip(min=0), [-1.0, 0.0], [0, 1]),
        (lambda x: dygrad.hypot(x, x), [0.0], [0]),
        (lambda x: dygrad.atan2(x, constant(0, INF)), [0.0, 1.0], [0, 0]),
        (lambda x: dygrad.logaddexp(x, constant(-INF, 0, -INF)), [-INF, -INF, 0.0], [0.5, 0, 1]),
        (dygrad.expm1, [-50.0], [np.exp(-50)]),
        (dygrad.asinh, [1e200], [1e-200]),
        (F.relu, [0.0], [0]),
        (F.relu6, [0.0, 6.0], [0, 0]),
        (F.hardswish, [-3.0, 3.0], [0, 1]),
        (lambda x: F.gelu(x, True), [-INF, INF], [0, 1]),
        *((f, [-INF, INF], [0, 1]) for f in (F.gelu, F.silu, F.mish, F.softplus, F.elu, F.hardswish)),
    ],
)
def test_first_derivative(function, values, expected):
    np.testing.assert_allclose(derivative(function, values), expected, rtol=1e-14)
    x = dygrad.to_tensor(values, "float64", stop_gradient=False)
    function(x).sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), expected, rtol=1e-14)


@pytest.mark.parametrize(
    ("function", "order", "expected"),
    [
        (lambda x: x**1, 2, 0),
        (lambda x: x**2, 2, 2),
        (lambda x: x**3, 3, 6),
        (lambda x: x**3, 4, 0),
        (dygrad.tanh, 5, 16),
        (F.sigmoid, 5, 0.25),
        (F.log_sigmoid, 2, -0.25),
        (F.softplus, 2, 0.25),
        (F.silu, 2, 0.5),
        (F.gelu, 2, np.sqrt(2 / np.pi)),
        (lambda x: dygrad.logaddexp(x, constant(0)), 2, 0.25),
    ],
)
def test_higher_derivative_at_zero(function, order, expected):
    np.testing.assert_allclose(derivative(function, [0.0], order), [expected], rtol=1e-14)


@pytest.mark.parametrize("function", [F.gelu, F.silu, F.mish, F.softplus, F.elu, lambda x: F.gelu(x, True)])
def test_second_derivative_vanishes_far_out(function):
    np.testing.assert_allclose(derivative(function, [-1e200, -900.0, 900.0, 1e200], 2), 0, atol=1e-15)


def test_a_product_of_a_tensor_with_itself():
    assert [derivative(lambda x: x * x * x, [3.0], order).item() for order in (1, 2, 3)] == [27, 18, 6]
    assert derivative(lambda x: x * x * 0.25, [1.5e308]).item() == 0.75e308
    z = dygrad.to_tensor([1 + 2j], stop_gradient=False)
    (z * z).real().sum().backward()
    assert z.grad.item() == 2 - 4j
