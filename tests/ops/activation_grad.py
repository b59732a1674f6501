import numpy as np

from dygrad.kernels.ops import activation_grad as ops
from tests.ops.activation import sigmoid
from tests.ops.math import erfc
from tests.ops.table import binary_samples, cases, normal, sample, uniform


def gelu_tanh_slope(x):
    t = np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))
    return (1 + t) / 2 + x * (1 - t * t) / 2 * np.sqrt(2 / np.pi) * (1 + 3 * 0.044715 * x**2)


def mish_slope(x):
    t = np.tanh(np.logaddexp(0, x))
    return t + x * (1 - t * t) * sigmoid(x)


def times_g(slope):
    return lambda g, *args: g * slope(*args)


for op, slope, bound in [
    (ops.tanh_grad, lambda out: 1 - out**2, 1),
    (ops.sigmoid_grad, lambda out: out * (1 - out), 1),
    (ops.log_sigmoid_grad, lambda x: sigmoid(-x), 3),
    (ops.softsign_grad, lambda x: (1 + np.abs(x)) ** -2, 3),
    (ops.relu_grad, lambda out: out > 0, 1),
    (ops.hardswish_grad, lambda x: np.where(np.abs(x) < 3, x / 3 + 0.5, x > 0), 4),
    (ops.silu_grad, lambda x: sigmoid(x) * (1 + x * sigmoid(-x)), 3),
    (ops.gelu_grad, lambda x: erfc(-x / np.sqrt(2)) / 2 + x * np.exp(-x * x / 2) / np.sqrt(2 * np.pi), 3),
    (ops.gelu_tanh_grad, gelu_tanh_slope, 3),
    (ops.mish_grad, mish_slope, 3),
]:
    cases(op, reference=times_g(slope), samples=binary_samples(x=(-1, 1), y=(-bound, bound)))
for op, slope, rest in [
    (ops.tanh_grad_grad, lambda g, out: -2 * g * out, [normal(7)]),
    (ops.sigmoid_grad_grad, lambda g, out: g * (1 - 2 * out), [normal(7)]),
    (ops.softplus_grad, lambda x, beta, above: np.where(beta * x > above, 1, sigmoid(beta * x)), [2, 1]),
    (ops.leaky_relu_grad, lambda x, slope: np.where(x < 0, slope, 1), [normal(7)]),
    (ops.prelu_grad, lambda x, slope: np.where(x <= 0, slope, 1), [normal(7)]),
    (ops.elu_grad, lambda x, a, b, c: np.where(x > 0, a, b * c * np.exp(c * x)), [1.25, 1.5, 0.5]),
    (ops.hardtanh_grad, lambda x, low, high: (low < x) & (x < high), [-0.5, 1]),
]:
    cases(op, reference=times_g(slope), samples=[sample(normal(3, 7), normal(3, 7), *rest)])
cases(
    ops.swiglu_grad,
    reference=lambda g, x, y: g * y * sigmoid(x) * (1 + x * sigmoid(-x)),
    samples=[sample(*[uniform(67, low=-2, high=2) for _ in range(3)])],
)
for op, slope in [
    (ops.hardsigmoid_grad, lambda out, slope: slope * ((out > 0) & (out < 1))),
    (ops.hardshrink_grad, lambda x, threshold: np.abs(x) >= threshold),
    (ops.softshrink_grad, lambda x, threshold: np.abs(x) > threshold),
    (ops.thresholded_relu_grad, lambda x, threshold: x > threshold),
]:
    ties = sample(normal(4), np.array([-0.5, 0, 0.5, 1]), 0.5, gradient=False)
    cases(op, reference=times_g(slope), samples=[sample(normal(19), normal(19), 0.5), ties])
