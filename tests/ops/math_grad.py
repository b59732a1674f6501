import numpy as np

from dygrad.kernels.ops import math_grad as ops
from tests.ops.table import binary_samples, cases, normal, sample, uniform


def positive(*shape):
    return uniform(*shape, low=0.5, high=2)


for op, reference in [
    (ops.square_grad, lambda g, x: 2 * g * x),
    (ops.sqrt_grad, lambda g, out: g / (2 * out)),
    (ops.rsqrt_grad, lambda g, out: -g * out**3 / 2),
]:
    cases(op, reference=reference, samples=binary_samples(y=(0.5, 2)))
for op, reference in [
    (ops.divisor_grad, lambda g, x, y: -g * x / y**2),
    (ops.base_grad, lambda g, x, y: g * y * x ** (y - 1)),
    (ops.exponent_grad, lambda g, x, y: g * x**y * np.log(x)),
    (ops.maximum_grad, lambda g, x, y: g * np.heaviside(x - y, 0.5)),
    (ops.logaddexp_grad, lambda g, x, y: g / (1 + np.exp(y - x))),
]:
    samples = [sample(normal(3, 7), positive(3, 7), positive(7)), sample(normal(5), positive(5), 1.25)]
    cases(op, reference=reference, samples=samples)
cases(
    ops.clip_grad,
    reference=lambda g, x, low, high: g * ((low <= x) & (x <= high)),
    samples=[
        sample(normal(19), normal(19), -0.5, 1),
        sample(normal(3), np.arange(3.0), 0, 1, gradient=False),
    ],
)
