"""The draws by rejection, against the textbook forms of their methods. test_sampling.py checks their laws."""

import math

import numpy as np

from dygrad.kernels.ops import sampling as ops
from tests.ops.random import KEY, philox
from tests.ops.table import binary_samples, cases, constant, error, normal, sample, uniform

lgamma = np.vectorize(math.lgamma, otypes=[float])


def units(element, attempt, seed, stream):
    low, high, *others = philox(stream << 64 | element, (seed + attempt * 0x9E3779B97F4A7C15) % 2**64)
    return [((high << 20 | low >> 12) + 0.5) / 2**52, *[(word + 0.5) / 2**32 for word in others]]


def gamma(element, a, logarithm, *key):
    d = a + (a < 1) - 1 / 3
    for attempt in range(1, 100):
        radius, angle, chance = units(element, attempt, *key)
        z = math.sqrt(-2 * math.log(radius)) * math.cos(2 * math.pi * angle)
        v = (1 + z / math.sqrt(9 * d)) ** 3
        if v > 0 and math.log(chance) < z * z / 2 + d * (1 - v + math.log(v)):
            value = d * v * (units(element, 0, *key)[0] ** (1 / a) if a < 1 else 1)
            return math.log(value) if logarithm else value


def binomial(element, n, mean, *key):
    p = mean / n

    def mass(k):
        if n == math.inf:
            return math.exp(k * math.log(mean) - mean - math.lgamma(k + 1))
        return math.comb(int(n), k) * p**k * (1 - p) ** (n - k)

    if mean < 10:
        return np.searchsorted(np.cumsum([mass(k) for k in range(60)]), units(element, 0, *key)[0])
    spread = math.sqrt(mean * (1 - p))
    b = 1.15 + 2.53 * spread
    a = 0.0248 * b + 0.01 * p - 0.0873
    for attempt in range(1, 100):
        u, v, _ = units(element, attempt, *key)
        edge = min(u, 1 - u)
        k = math.floor((2 * a / edge + b) * (u - 0.5) + mean + 0.5)
        if 0 <= k <= n and v * (2.83 + 5.1 / b) * spread / (a / edge**2 + b) <= mass(k) / mass(int(mean + p)):
            return k


def each_element(draw):
    def reference(first, *others):
        order = np.arange(first.size).reshape(first.shape)
        arrays, rest = [x for x in others if np.ndim(x)], [x for x in others if not np.ndim(x)]
        return np.vectorize(lambda i, *x: draw(int(i), *x, *rest), otypes=[float])(order, first, *arrays)

    return reference


cases(
    ops.log_gamma_density,
    reference=lambda a, x: (a - 1) * np.log(x) - x - lgamma(a),
    samples=[
        *binary_samples((0.2, 4), (0.2, 4)),
        sample(uniform(9, low=16, high=40), uniform(9, low=5, high=50)),
    ],
)
cases(
    ops.random_gamma,
    reference=each_element(gamma),
    samples=[
        sample(uniform(*shape, low=0.1, high=4), logarithm, *KEY)
        for shape in [(), (3, 50), (0, 2)]
        for logarithm in (False, True)
    ],
    gradient=False,
    why="a difference holds the random words fixed, and the gradient the quantile: see test_sampling.py",
)
cases(
    ops.random_binomial,
    reference=each_element(binomial),
    samples=[
        sample(constant(np.full((3, 40), count)), constant(uniform(3, 40, high=most)), *KEY)
        for count, most in [(5, 2.5), (90, 45), (math.inf, 40)]
    ],
    errors=[error(ValueError, "shapes", normal(2), normal(3), *KEY)],
)
