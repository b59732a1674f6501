"""Training only. Fused gradients of the activations. `g` is the gradient of the op's output.

Higher orders differentiate these bodies, so a side of a conditional that is not chosen stays finite.
Inputs are clipped where the slope has reached its limit, so that infinities give that limit.
"""

from dygrad.kernels.ops._gradients import gradient

tanh_grad = gradient("tanh_grad", "g, out", body="g * (1 - out * out)")
tanh_grad_grad = gradient("tanh_grad_grad", "gg, g, out", body="-2 * gg * g * out")
sigmoid_grad = gradient("sigmoid_grad", "g, out", body="g * (out * (1 - out))")
sigmoid_grad_grad = gradient("sigmoid_grad_grad", "gg, g, out", body="gg * g * (1 - 2 * out)")
log_sigmoid_grad = gradient("log_sigmoid_grad", "g, x", body="g * sigmoid(-x)")
softsign_grad = gradient("softsign_grad", "g, x", body="r = 1 / (1 + abs(x)); g * (r * r)")
softplus_grad = gradient(
    "softplus_grad", "g, x, beta, threshold", body="t = x * beta; g if t > threshold else g * sigmoid(t)"
)

relu_grad = gradient("relu_grad", "g, out", body="0 if out <= 0 else g")
leaky_relu_grad = gradient("leaky_relu_grad", "g, x, slope", body="g * slope if x < 0 else g")
prelu_grad = gradient("prelu_grad", "g, x, slope", body="g * slope if x <= 0 else g")
elu_grad = gradient(
    "elu_grad",
    "g, x, slope, depth, rate",
    body="above = x > 0; g * (slope if above else depth * rate * exp(0 if above else x * rate))",
)
hardtanh_grad = gradient("hardtanh_grad", "g, x, low, high", body="0 if (x <= low) | (x >= high) else g")
hardsigmoid_grad = gradient("hardsigmoid_grad", "g, out, slope", body="hardtanh_grad(g * slope, out, 0, 1)")
hardshrink_grad = gradient("hardshrink_grad", "g, x, threshold", body="0 if abs(x) < threshold else g")
softshrink_grad = gradient("softshrink_grad", "g, x, threshold", body="0 if abs(x) <= threshold else g")
thresholded_relu_grad = gradient(
    "thresholded_relu_grad", "g, x, threshold", body="0 if x <= threshold else g"
)
hardswish_grad = gradient(
    "hardswish_grad", "g, x", body="0 if x <= -3 else g if x >= 3 else g * (clip(x, -3, 3) / 3 + 0.5)"
)

silu_grad = gradient(
    "silu_grad", "g, x", body="s = sigmoid(x); g * (s * (1 + clip(x, -1000, 1000) * (1 - s)))"
)
swiglu_grad = gradient("swiglu_grad", "g, x, y", body="silu_grad(g * y, x)")
gelu_grad = gradient(
    "gelu_grad",
    "g, x",
    body="g * fma(clip(x, -1000, 1000) * (1 / sqrt(2 * pi)), bell_curve(x), normal_cdf(x))",
)
gelu_tanh_grad = gradient(
    "gelu_tanh_grad",
    "g, x",
    body="""t = clip(x, -1000, 1000); linear = sqrt(8 / pi) * t; cubic = linear * 0.044715 * t * t
    s = sigmoid(linear + cubic); g * (s * (1 + (1 - s) * (linear + 3 * cubic)))""",
)
mish_grad = gradient(
    "mish_grad",
    "g, x",
    body="""t = clip(x, -1000, 21); e = exp(t); n = e * (e + 2); inverse = 1 / (n + 2)
    g * ((n + 4 * t * (e * (e + 1) * inverse)) * inverse)""",
)
