import math

from dygrad.eager.rule import rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math_grad import erf_grad, sinc_grad
from dygrad.kernels.ops.special import (
    digamma,
    erfinv,
    gamma_by_quadrature,
    hurwitz_zeta,
    incomplete_gamma,
    lgamma,
    poisson_term,
    polygamma,
    sinc,
    trigamma,
)

rule(lgamma, x=lambda g, x: g * digamma(x))
rule(digamma, x=lambda g, x: g * trigamma(x))
rule(trigamma, x=lambda g, x: g * polygamma(x, 2))
rule(hurwitz_zeta, x=lambda g, x, power: g * (-power * hurwitz_zeta(x, power + 1)))
rule(polygamma, x=lambda g, x, n: g * polygamma(x, n + 1))
rule(erfinv, x=lambda g, out: erf_grad(g, out, math.sqrt(math.pi) / 2, 1))
rule(sinc, x=sinc_grad)


def _gamma_density(x: Tensor, y: Tensor) -> Tensor:
    is_edge = (y == 0) | (y == math.inf)
    inner = where(is_edge, 1, y)
    at_zero = where((x > 0) & (x < 1), math.inf, where(x == 1, x.detach(), 0))
    return where(is_edge, where(y == 0, at_zero, 0), poisson_term(x, inner) * x / inner)


rule(
    incomplete_gamma,
    x=lambda g, x, y, upper: g * gamma_by_quadrature(x, y, upper, derivative=True),
    y=lambda g, x, y, upper: (-g if upper else g) * _gamma_density(x, y),
)
