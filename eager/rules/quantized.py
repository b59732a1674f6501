"""Rounding has no useful derivative, so training takes that of the identity."""

from dygrad.eager.rule import no_rule, rule
from dygrad.kernels.ops import quantized as ops

rule(ops.fake_quantize, x=lambda g: g, step=None, limit=None)
no_rule(ops.quantize, "the result is a whole number")
