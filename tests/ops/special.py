import math
from statistics import NormalDist

import numpy as np

import dygrad
from dygrad.kernels.core.dtype import float32, float64
from dygrad.kernels.ops import bessel, special as ops
from tests.ops.table import cases, constant, error, normal, sample, unary_samples, uniform

WIDE = (float32, float64)
LEFT = -np.arange(6) - uniform(6, low=0.2, high=0.8)


def elementwise(function):
    return np.vectorize(function, otypes=[float])


def is_pole(x):
    return x <= 0 and x == math.floor(x)


@elementwise
def lgamma(x):
    return math.inf if math.isinf(x) or (x == x and is_pole(x)) else math.lgamma(x)


@elementwise
def polygamma(x, n=0):
    """Thousands of terms of the defining series, and an integral for the rest."""
    terms, end = (x + np.arange(20000.0)) ** -(n + 1.0), x + 20000 - 0.5
    rest = (-math.log(end) if n == 0 else end**-n / n) - (n + 1) / 24 * end ** -(n + 2.0)
    return (-1) ** (n + 1) * math.factorial(n) * math.fsum([*terms, rest])


@elementwise
def erfinv(x):
    if not abs(x) < 1:
        return x * math.inf if abs(x) == 1 else math.nan
    return math.copysign(NormalDist().inv_cdf((1 - abs(x)) / 2), x) / math.sqrt(2)


cases(
    ops.lgamma,
    reference=lgamma,
    samples=[
        *unary_samples(0.1, 9),
        sample(LEFT),
        sample(np.array([1, 2, 0, -3, 1e-30, -1e-30, 1e30, np.inf, -np.inf, np.nan]), only=WIDE),
    ],
)
cases(
    ops.digamma,
    reference=polygamma,
    samples=[sample(uniform(19, low=0.1, high=30)), sample(LEFT), sample(uniform())],
    tolerance=2,
    why="the reference cancels too",
)
cases(
    ops.polygamma,
    reference=polygamma,
    samples=[
        *[sample(uniform(5, low=1, high=9), n) for n in (1, 2, 5)],
        sample(LEFT, 1),
        sample(-np.arange(3) - 0.25, 2),
    ],
    errors=[error(ValueError, "n must be", uniform(2), 31)],
)
cases(
    ops.trigamma,
    reference=lambda x: polygamma(x, 1),
    samples=[sample(uniform(19, low=0.5, high=30)), sample(LEFT)],
)
cases(
    ops.hurwitz_zeta,
    reference=lambda x, power: abs(polygamma(x, power - 1)) / math.factorial(power - 1),
    samples=[sample(uniform(5, low=1, high=30), power) for power in (2, 3, 7)],
)
cases(
    ops.erfinv,
    reference=erfinv,
    samples=[
        *unary_samples(-0.9, 0.9),
        sample(np.array([0, 1, -1, 2, np.nan, 1 - 2.0**-20, 1 - 2.0**-53]), only=WIDE),
    ],
)
cases(
    ops.sinc,
    reference=np.sinc,
    samples=[sample(normal(9)), sample(np.array([0.0, 1e-9, 0.099, 0.101, 0.5, -1.5, 3.0]))],
)
cases(
    dygrad.logcumsumexp,
    reference=lambda x, axis=None: np.logaddexp.accumulate(x.ravel() if axis is None else x, axis or 0),
    samples=[sample(normal(5, 2), 0), sample(normal(2, 3)), sample(np.array([-np.inf, -900, 900, 1.0]))],
)


@elementwise
def scaled_bessel(x, order):
    """The trapezoid rule, which is exact to rounding for a periodic integrand."""
    angles = (np.arange(400) + 0.5) * math.pi / 400
    return np.mean(np.exp(x * np.cos(angles) - abs(x)) * np.cos(order * angles))


BESSEL = [*unary_samples(), sample(np.array([-10.01, -9.99, 0.24, 0.26, 9.99, 10.01]))]
FAR = sample(np.array([-900.0, -40, 13, 25, 300]))
AT_ZERO = sample(np.array([0.0, 1e-9]))
cases(bessel.i0e, reference=lambda x: scaled_bessel(x, 0), samples=[*BESSEL, FAR])
cases(bessel.i1e, reference=lambda x: scaled_bessel(x, 1), samples=[*BESSEL, FAR])
cases(
    bessel.i0,
    reference=lambda x: scaled_bessel(x, 0) * np.exp(abs(x)),
    samples=[*BESSEL, AT_ZERO, sample(np.array([-91.0]), only=[float32], gradient=False)],
)
cases(bessel.i1, reference=lambda x: scaled_bessel(x, 1) * np.exp(abs(x)), samples=[*BESSEL, AT_ZERO])


@elementwise
def incomplete_gamma(a, x, upper):
    """The defining series of the lower function."""
    if not (0 < x < math.inf and 0 < a < math.inf):
        return math.nan if x != x else float((a >= x) == upper)
    terms = np.cumprod([1, *(x / (a + np.arange(1, 400)))])
    lower = x**a * math.exp(-x) / math.gamma(a + 1) * math.fsum(terms)
    return 1 - lower if upper else lower


SHAPES, ENDS = (
    np.array([0.05, 0.5, 1, 2.5, 7, 7, 29, 33, 40]),
    np.array([0.3, 4, 0.7, 3.25, 2, 15, 31, 30, 50.0]),
)
cases(
    ops.incomplete_gamma,
    reference=incomplete_gamma,
    samples=[
        *[sample(SHAPES, ENDS, upper) for upper in (False, True)],
        sample(
            constant([0, 0, 1, 1, np.inf, 1]), np.array([0, 1, 0, np.inf, 1, np.nan]), True, gradient=False
        ),
    ],
    errors=[error(ValueError, "shape", uniform(2), uniform(3), True)],
)
cases(
    dygrad.gammainc,
    reference=lambda a, x: incomplete_gamma(a, x, False),
    samples=[sample(uniform(2, 1, low=1, high=4), uniform(3, low=1, high=4))],
    errors=[error(ValueError, "negative", -uniform(2), uniform(2))],
)
cases(
    ops.gcd,
    reference=np.gcd,
    samples=[
        sample(np.array([0.0, 0, 4, -4, 3, 2]), np.array([0.0, -3, -2, 0, 2, 2])),
        sample(normal(0), normal(0)),
    ],
)
cases(
    dygrad.multigammaln,
    reference=lambda x, p: sum(lgamma(x - k / 2) + k / 2 * math.log(math.pi) for k in range(p)),
    samples=[sample(uniform(2, 3, low=2, high=6), 3), sample(uniform(low=3, high=4), 1)],
)
