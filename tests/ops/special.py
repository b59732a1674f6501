import math
from statistics import NormalDist

import numpy as np

import dygrad
from dygrad.kernels.core.dtype import float32, float64
from dygrad.kernels.ops import special as ops
from tests.ops.table import cases, error, normal, sample, unary_samples, uniform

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
    ops.erfinv,
    reference=erfinv,
    samples=[
        *unary_samples(-0.9, 0.9),
        sample(np.array([0, 1, -1, 2, np.nan, 1 - 2.0**-20, 1 - 2.0**-53]), only=WIDE),
    ],
)
cases(
    dygrad.sinc,
    reference=np.sinc,
    samples=[sample(normal(9)), sample(np.array([0.0, 1e-9, 0.099, 0.101, 3.0]))],
)
cases(
    dygrad.logcumsumexp,
    reference=lambda x, axis=None: np.logaddexp.accumulate(x.ravel() if axis is None else x, axis or 0),
    samples=[sample(normal(5, 2), 0), sample(normal(2, 3)), sample(np.array([-np.inf, -900, 900, 1.0]))],
)
