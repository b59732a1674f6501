from dygrad.eager.rule import no_rule, rule
from dygrad.kernels.ops.digits import frexp_exponent, ldexp, nextafter

rule(ldexp, x=(ldexp, "y"), y=None)
no_rule(frexp_exponent, "the result is a whole number")
no_rule(nextafter, "the result is a neighbouring float")
