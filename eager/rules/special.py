import math

from dygrad.eager.rule import rule
from dygrad.kernels.ops.math import exp
from dygrad.kernels.ops.special import digamma, erfinv, lgamma, polygamma

rule(lgamma, x=lambda g, x: g * digamma(x))
rule(digamma, x=lambda g, x: g * polygamma(x, 1))
rule(polygamma, x=lambda g, x, n: g * polygamma(x, n + 1))
rule(erfinv, x=lambda g, out: g * (exp(out * out) * (math.sqrt(math.pi) / 2)))
