"""Gradients of the activations. Their constants, such as softplus's beta, are not differentiated."""

from dygrad.eager.rule import rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import activation as ops, activation_grad as fused
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import square

# These rules call only each other, so derivatives of tanh and sigmoid of any order run in fused kernels.
rule(ops.tanh, x=fused.tanh_grad)
rule(fused.tanh_grad, g=fused.tanh_grad, out=fused.tanh_grad_grad)
rule(
    fused.tanh_grad_grad,
    gg=fused.tanh_grad_grad,
    g=(fused.tanh_grad_grad, "gg", "out"),
    out=(fused.tanh_grad_grad, "gg", "g"),
)
rule(ops.sigmoid, x=fused.sigmoid_grad)
rule(fused.sigmoid_grad, g=fused.sigmoid_grad, out=fused.sigmoid_grad_grad)
rule(
    fused.sigmoid_grad_grad,
    gg=fused.sigmoid_grad_grad,
    g=(fused.sigmoid_grad_grad, "gg", "out"),
    out=(fused.tanh_grad_grad, "gg", "g"),
)

rule(ops.log_sigmoid, x=fused.log_sigmoid_grad)
rule(ops.softplus, x=lambda g, x, beta, threshold: fused.softplus_grad(g, x, beta, threshold))
rule(ops.softsign, x=fused.softsign_grad)
rule(ops.tanhshrink, x=lambda g, x: g * square(ops.tanh(x)))

rule(ops.relu, x=fused.relu_grad)
rule(fused.relu_grad, g=fused.relu_grad, out=None)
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
rule(ops.hardsigmoid, x=fused.hardsigmoid_grad)
rule(ops.hardshrink, x=fused.hardshrink_grad)
rule(ops.softshrink, x=fused.softshrink_grad)
rule(ops.thresholded_relu, x=fused.thresholded_relu_grad)
rule(ops.hardswish, x=lambda g, x: fused.hardswish_grad(g, x))
rule(
    ops.affine_hardswish,
    x=lambda g, x, scale: fused.hardswish_grad(g * scale, x),
    scale=lambda g, x: g * ops.hardswish(x),
    shift=lambda g: g,
)

rule(ops.silu, x=fused.silu_grad)
rule(ops.swiglu, x=lambda g, x, y: fused.swiglu_grad(g, x, y), y=lambda g, x: ops.swiglu(x, g))
rule(ops.gelu, x=fused.gelu_grad)
rule(ops.gelu_tanh, x=lambda g, x: fused.gelu_tanh_grad(g, x))
rule(ops.mish, x=lambda g, x: fused.mish_grad(g, x))
