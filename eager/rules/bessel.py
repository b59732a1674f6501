from typing import Any

from dygrad.eager.rule import rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.bessel import i0, i0e, i1, i1e
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import exp, sign


def _over_x(out: Tensor, x: Tensor, scaled: bool) -> Tensor:
    """i1(x) / x. Near 0 it is the series, whose derivatives do not cancel."""
    is_small = abs(x) < 0.25
    near = where(is_small, x, 0)
    square = near * near
    series: Any = 0.5
    for k in range(6, 0, -1):
        series = 0.5 + square * (series / (4 * k * (k + 1)))
    return where(is_small, series * exp(-abs(near)) if scaled else series, out / where(is_small, 1, x))


rule(i0, x=lambda g, x: g * i1(x))
rule(i1, x=lambda g, x, out: g * (i0(x) - _over_x(out, x, False)))
rule(i0e, x=lambda g, x, out: g * (i1e(x) - sign(x) * out))
rule(i1e, x=lambda g, x, out: g * (i0e(x) - sign(x) * out - _over_x(out, x, True)))
