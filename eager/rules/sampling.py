import math

from dygrad.eager.rule import no_rule, rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import sampling as ops
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import log
from dygrad.kernels.ops.sampling_grad import expansion, gamma_slope
from dygrad.kernels.ops.special import digamma


def _positive(x: Tensor) -> Tensor:
    return where(x <= 0, 1, x)


# Where the density is 0 or infinite, a zero gradient must stay zero.
rule(
    ops.log_gamma_density,
    a=lambda g, a, x, out: where(out == -math.inf, 0, g * (log(_positive(x)) - digamma(_positive(a)))),
    x=lambda g, a, x, out: where(out == -math.inf, 0, g * ((a - 1) / _positive(x) - 1)),
)


def _implicit(g: Tensor, a: Tensor, out: Tensor, logarithm: bool) -> Tensor:
    is_zero = out == (-math.inf if logarithm else 0)
    kept = where(is_zero, 1, out)
    slope = gamma_slope(where(is_zero, 1, a), kept if logarithm else log(kept), expansion())
    return where(is_zero, 0, g * (slope if logarithm else slope * out))


rule(ops.random_gamma, a=_implicit)
no_rule(ops.random_binomial, "its values are whole numbers")
