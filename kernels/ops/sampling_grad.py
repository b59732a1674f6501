"""Training only. How a gamma draw moves with its shape parameter, when its quantile stays fixed."""

import math
from functools import cache

from dygrad.kernels.core.dtype import float64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import exp, log
from dygrad.kernels.ops.sampling import infer_alike
from dygrad.kernels.ops.special import digamma

# sampling_grad_simd.c has the same numbers.
_LARGE, _TERMS, _ORDERS, _DEGREES = 20, 150, 8, 20


@cache
def expansion() -> tuple[float, ...]:
    """The coefficients of h = a * gamma_slope, in powers of 1 / a and, within each, of t = log(x / a).

    They solve h' / a - h * expm1(t) = digamma(a) - log(a) - t, one order after another.
    """
    table: list[float] = []
    right = [0.0, 1.0] + [0.0] * (_DEGREES + 2 * _ORDERS)
    for _ in range(_ORDERS):
        row: list[float] = []
        for term in right[1:]:  # The constant is what digamma's series cancels.
            row.append(term - sum(c / math.factorial(len(row) - j + 1) for j, c in enumerate(row)))
        table += row[:_DEGREES]
        right = [j * c for j, c in enumerate(row)][1:]
    return tuple(table)


def _slope(a: Tensor, logs: Tensor, table: tuple[float, ...]) -> Tensor:
    is_large = a >= _LARGE
    small, small_logs = where(is_large, 1, a), where(is_large, 0, logs)
    x, term = exp(small_logs), 1 / small
    weight = digamma(small + 1) - small_logs
    total = term * weight
    for k in range(1, _TERMS):  # the power series of the cdf, differentiated by a
        step = 1 / (small + k)
        term, weight = term * x * step, weight + step
        total = total + term * weight
    large = where(is_large, a, _LARGE)
    t = where(is_large, logs - log(large), 0)
    series = zero = t * 0
    for order in reversed(range(_ORDERS)):
        row = zero
        for c in reversed(table[order * _DEGREES : (order + 1) * _DEGREES]):
            row = row * t + c
        series = (series + row) / large
    return where(is_large, series, where(a < 0, math.nan, total))


def _infer(a: Tensor, logs: Tensor, table: tuple[float, ...]) -> Spec:
    if len(table) != _ORDERS * _DEGREES:
        raise InvalidArgumentError(f"gamma_slope: table must have {_ORDERS * _DEGREES} numbers.")
    return infer_alike("gamma_slope", a, logs)


# d log(x) / da, from log(x). It is for values that get drawn: far in the upper tail, the series loses as
# many digits as the tail's probability has zeros.
gamma_slope = general(
    "gamma_slope", "a, logs", "table", (float64,), infer=_infer, composite=_slope, training=True
)
