"""Sums over taps and their adjoint are each other's gradients. The tables are constants."""

from dygrad.eager.rule import rule
from dygrad.kernels.ops.taps import tap_spread, tap_sums

rule(
    tap_sums,
    x=lambda g, positions, weights, axis, x_shape: tap_spread(g, positions, weights, axis, x_shape[axis]),
    weights=None,
)
rule(tap_spread, x=lambda g, positions, weights, axis: tap_sums(g, positions, weights, axis), weights=None)
