"""Gradients of the fused losses."""

from dygrad.eager.rule import rule
from dygrad.kernels.ops import loss as ops, loss_grad as grads
from dygrad.kernels.ops._axes import widen

rule(ops.cross_entropy, x=grads.cross_entropy_grad, label=None)
rule(ops.squared_error, x=grads.squared_error_grad, y=(grads.squared_error_grad, "y", "x"))
rule(
    ops.soft_cross_entropy,
    x=lambda g, x, label, axis: grads.soft_cross_entropy_grad(x, label, g, axis),
    label=lambda g, x, label, axis: -g * ops.log_probabilities(widen(x), label, axis),
)
rule(
    ops.huber,
    x=lambda g, x, y, delta: grads.huber_grad(g, x, y, delta),
    y=lambda g, x, y, delta: grads.huber_grad(g, y, x, delta),
)
rule(
    ops.binary_cross_entropy,
    x=lambda g, x, y: grads.binary_cross_entropy_grad(g, x, y),
    y=lambda g, x: g * (ops.binary_cross_entropy(x, 1.0) - ops.binary_cross_entropy(x, 0.0)),
)
rule(
    ops.sigmoid_cross_entropy,
    x=grads.sigmoid_cross_entropy_grad,
    y=lambda g, x: -g * x,
)
