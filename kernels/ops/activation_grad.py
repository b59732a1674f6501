"""Fused gradients of the activations. `g` is the gradient of the op's output.

Higher orders differentiate these bodies, so a side of a conditional that is not chosen stays finite.
Inputs are clipped where the slope has reached its limit, so that infinities give that limit.
"""

from __future__ import annotations

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.dispatch.declare import elementwise

tanh_grad = elementwise("tanh_grad", "g, out", FLOATS, body="g * (1 - out * out)", training=True)
tanh_grad_grad = elementwise("tanh_grad_grad", "gg, g, out", FLOATS, body="-2 * gg * g * out", training=True)
sigmoid_grad = elementwise("sigmoid_grad", "g, out", FLOATS, body="g * (out * (1 - out))", training=True)
sigmoid_grad_grad = elementwise(
    "sigmoid_grad_grad", "gg, g, out", FLOATS, body="gg * g * (1 - 2 * out)", training=True
)
softplus_grad = elementwise(
    "softplus_grad",
    "g, x, beta, threshold",
    FLOATS,
    body="t = x * beta; g if t > threshold else g * sigmoid(t)",
    training=True,
)

relu_grad = elementwise("relu_grad", "g, out", FLOATS, body="0 if out <= 0 else g", training=True)
leaky_relu_grad = elementwise(
    "leaky_relu_grad", "g, x, slope", FLOATS, body="g * slope if x < 0 else g", training=True
)
prelu_grad = elementwise(
    "prelu_grad", "g, x, slope", FLOATS, body="g * slope if x <= 0 else g", training=True
)
elu_grad = elementwise(
    "elu_grad",
    "g, x, slope, depth, rate",
    FLOATS,
    body="above = x > 0; g * (slope if above else depth * rate * exp(0 if above else x * rate))",
    training=True,
)
hardtanh_grad = elementwise(
    "hardtanh_grad", "g, x, low, high", FLOATS, body="0 if (x <= low) | (x >= high) else g", training=True
)
hardswish_grad = elementwise(
    "hardswish_grad",
    "g, x",
    FLOATS,
    body="0 if x <= -3 else g if x >= 3 else g * (clip(x, -3, 3) / 3 + 0.5)",
    training=True,
)

silu_grad = elementwise(
    "silu_grad",
    "g, x",
    FLOATS,
    body="s = sigmoid(x); g * (s * (1 + clip(x, -1000, 1000) * (1 - s)))",
    training=True,
)
swiglu_grad = elementwise("swiglu_grad", "g, x, y", FLOATS, body="silu_grad(g * y, x)", training=True)
gelu_grad = elementwise(
    "gelu_grad",
    "g, x",
    FLOATS,
    body="t = clip(x, -1000, 1000); g * (normal_cdf(x) + t * (1 / sqrt(2 * pi)) * exp(t * t * -0.5))",
    training=True,
)
gelu_tanh_grad = elementwise(
    "gelu_tanh_grad",
    "g, x",
    FLOATS,
    body="""t = clip(x, -1000, 1000); linear = sqrt(8 / pi) * t; cubic = linear * 0.044715 * t * t
    s = sigmoid(linear + cubic); g * (s * (1 + (1 - s) * (linear + 3 * cubic)))""",
    training=True,
)
mish_grad = elementwise(
    "mish_grad",
    "g, x",
    FLOATS,
    body="""t = clip(x, -1000, 21); e = exp(t); n = e * (e + 2); inverse = 1 / (n + 2)
    g * ((n + 4 * t * (e * (e + 1) * inverse)) * inverse)""",
    training=True,
)
