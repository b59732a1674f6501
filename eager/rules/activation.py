"""Gradients of the activations. Their constants, such as softplus's beta, are not differentiated."""

from dygrad.eager.rule import rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import activation as ops, activation_grad as fused
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import abs, square

# These rules call only each other, so derivatives of tanh and sigmoid of any order run in fused kernels.
rule(ops.tanh, x=lambda g, out: fused.tanh_grad(g, out))
rule(
    fused.tanh_grad,
    g=lambda gg, out: fused.tanh_grad(gg, out),
    out=lambda gg, g, out: fused.tanh_grad_grad(gg, g, out),
)
rule(
    fused.tanh_grad_grad,
    gg=lambda ggg, g, out: fused.tanh_grad_grad(ggg, g, out),
    g=lambda ggg, gg, out: fused.tanh_grad_grad(ggg, gg, out),
    out=lambda ggg, gg, g: fused.tanh_grad_grad(ggg, gg, g),
)
rule(ops.sigmoid, x=lambda g, out: fused.sigmoid_grad(g, out))
rule(
    fused.sigmoid_grad,
    g=lambda gg, out: fused.sigmoid_grad(gg, out),
    out=lambda gg, g, out: fused.sigmoid_grad_grad(gg, g, out),
)
rule(
    fused.sigmoid_grad_grad,
    gg=lambda ggg, g, out: fused.sigmoid_grad_grad(ggg, g, out),
    g=lambda ggg, gg, out: fused.sigmoid_grad_grad(ggg, gg, out),
    out=lambda ggg, gg, g: fused.tanh_grad_grad(ggg, gg, g),
)

rule(ops.log_sigmoid, x=lambda g, x: g * ops.sigmoid(-x))
rule(ops.softplus, x=lambda g, x, beta, threshold: fused.softplus_grad(g, x, beta, threshold))
rule(ops.softsign, x=lambda g, x: g * square(1 / (1 + abs(x))))
rule(ops.tanhshrink, x=lambda g, x: g * square(ops.tanh(x)))

rule(ops.relu, x=lambda g, out: fused.relu_grad(g, out))
rule(fused.relu_grad, g=lambda gg, out: fused.relu_grad(gg, out), out=None)
rule(
    ops.leaky_relu,
    # At 0, as in Paddle, prelu has the slope that it learns, and leaky_relu has 1.
    x=lambda g, x, slope: (fused.prelu_grad if isinstance(slope, Tensor) else fused.leaky_relu_grad)(
        g, x, slope
    ),
    slope=lambda g, x: g * where(x >= 0, 0, x),
)
rule(ops.elu, x=lambda g, x, slope, depth, rate: fused.elu_grad(g, x, slope, depth, rate))
rule(ops.hardtanh, x=lambda g, x, low, high: fused.hardtanh_grad(g, x, low, high))
rule(ops.hardsigmoid, x=lambda g, out, slope: fused.hardtanh_grad(g * slope, out, 0, 1))
rule(ops.hardswish, x=lambda g, x: fused.hardswish_grad(g, x))

rule(ops.silu, x=lambda g, x: fused.silu_grad(g, x))
rule(ops.swiglu, x=lambda g, x, y: fused.swiglu_grad(g, x, y), y=lambda g, x: ops.swiglu(x, g))
rule(ops.gelu, x=lambda g, x: fused.gelu_grad(g, x))
rule(ops.gelu_tanh, x=lambda g, x: fused.gelu_tanh_grad(g, x))
rule(ops.mish, x=lambda g, x: fused.mish_grad(g, x))
