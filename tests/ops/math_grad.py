import numpy as np

from dygrad.kernels.ops import math_grad as ops
from tests.ops.table import binary_samples, cases, normal, sample, uniform


def positive(*shape):
    return uniform(*shape, low=0.5, high=2)


for op, reference in [
    (ops.square_grad, lambda g, x: 2 * g * x),
    (ops.sqrt_grad, lambda g, out: g / (2 * out)),
    (ops.rsqrt_grad, lambda g, out: -g * out**3 / 2),
    (ops.reciprocal_grad, lambda g, out: -g * out**2),
    (ops.atan_grad, lambda g, x: g / (1 + x * x)),
    (ops.abs_grad, lambda g, x: g * np.sign(x)),
    (ops.nan_to_num_grad, lambda g, x: g * np.isfinite(x)),
]:
    cases(op, reference=reference, samples=binary_samples(y=(0.5, 2)))
for op, reference in [
    (ops.divisor_grad, lambda g, x, y: -g * x / y**2),
    (ops.base_grad, lambda g, x, y: g * y * x ** (y - 1)),
    (ops.log_grad, lambda g, x, scale: g * scale / x),
    (ops.hypot_grad, lambda g, x, out: g * x / out),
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
for op, reference, arguments in [
    (ops.exponent_grad, lambda g, x, y, out: g * out * np.log(x), (positive(19), normal(19), positive(19))),
    (ops.logit_grad, lambda g, x, low, high: g * (x > low) / (x - x * x), (uniform(19, high=0.9), 0.25, 1)),
    (ops.asin_grad, lambda g, x, sign: g * sign / np.sqrt(1 - x * x), (uniform(19, low=-0.9, high=0.9), -1)),
    (ops.atan2_grad, lambda g, x, y, sign: g * sign * y / (x * x + y * y), (normal(19), positive(19), -1)),
    (ops.erf_grad, lambda g, x, scale, rate: g * scale * np.exp(rate * x * x), (normal(19), 2, -0.5)),
    (ops.sinc_grad, lambda g, x: g * (np.cos(np.pi * x) - np.sinc(x)) / x, (normal(19),)),
]:
    cases(op, reference=reference, samples=[sample(normal(2, 19), *arguments)])
