"""Folding and unfolding are each other's gradients."""

from dygrad.eager.rule import rule
from dygrad.kernels.ops.folding import fold, unfold

rule(
    unfold,
    x=lambda g, x_shape, stride, padding, dilation: fold(g, x_shape[2:], stride, padding, dilation),
    complex=True,
)
rule(
    fold,
    x=lambda g, x_shape, stride, padding, dilation: unfold(g, x_shape[2:4], stride, padding, dilation),
    complex=True,
)
