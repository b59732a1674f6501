"""Elementwise activations. Where x multiplies a gate, it is bounded below, so that -inf gives 0."""

from dygrad.kernels.core.dtype import FLOATS, NUMBERS
from dygrad.kernels.dispatch.declare import elementwise, unary, written_as
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1

tanh = unary(
    "tanh",
    FLOATS,
    body="tanh(x)",
    composite=written_as("x", "e = expm1(2 * (20 if x > 20 else x)); e / (e + 2)"),
)
sigmoid = unary(
    "sigmoid",
    FLOATS,
    body="sigmoid(x)",
    composite=written_as("x", "below = x < 0; e = exp(x if below else -x); (e if below else 1) / (e + 1)"),
)
# log1p(e) is 2 atanh(s / 2).
log_sigmoid = unary(
    "log_sigmoid",
    FLOATS,
    body="""e = exp(-abs(x)); s = e / fma(e, 0.5, 1); z = s * s
    -(fma(s * z, softplus_terms(z), s) - minimum(x, 0))""",
    composite=written_as("x", "-(log1p(exp(-abs(x))) - minimum(x, 0))"),
)
softplus = elementwise(
    "softplus",
    "x, beta, threshold",
    FLOATS,
    body="t = x * beta; x if t > threshold else -log_sigmoid(-t) / beta",
    precision=FLOAT32_AT_O1,
)
softsign = unary("softsign", FLOATS, body="t = clip(x, -1e30, 1e30); t / (1 + abs(t))")
tanhshrink = unary("tanhshrink", FLOATS, body="x - tanh(x)", precision=FLOAT32_AT_O1)
hardshrink = elementwise("hardshrink", "x, threshold", FLOATS, body="0 if abs(x) < threshold else x")
softshrink = elementwise("softshrink", "x, threshold", FLOATS, body="x - clip(x, -threshold, threshold)")

relu = unary("relu", NUMBERS, body="maximum(x, 0)", composite=written_as("x", "0 if x < 0 else x"))
leaky_relu = elementwise("leaky_relu", "x, slope", FLOATS, body="x * slope if x < 0 else x")
thresholded_relu = elementwise(
    "thresholded_relu", "x, threshold, value", FLOATS, body="value if x <= threshold else x"
)
# ELU, SELU and CELU are this with different constants.
elu = elementwise(
    "elu", "x, slope, depth, rate", FLOATS, body="x * slope if x > 0 else depth * expm1(x * rate)"
)
# The same values as clip, but with no gradient at the bounds.
hardtanh = elementwise("hardtanh", "x, low, high", FLOATS, body="clip(x, low, high)")
hardsigmoid = elementwise("hardsigmoid", "x, slope, offset", FLOATS, body="clip(x * slope + offset, 0, 1)")
hardswish = unary("hardswish", FLOATS, body="t = maximum(x, -3); t * (minimum(t + 3, 6) / 6)")
# The inference passes make it, since a kernel applies just one activation to its results.
affine_hardswish = elementwise(
    "affine_hardswish",
    "x, scale, shift",
    FLOATS,
    body="t = maximum(x, -3); fma(t * minimum(t + 3, 6), scale * (1 / 6), shift)",
)

silu = unary("silu", FLOATS, body="maximum(x, -1000) * sigmoid(x)")
swiglu = elementwise("swiglu", "x, y", FLOATS, body="silu(x) * y")
gelu = unary("gelu", FLOATS, body="maximum(x, -1000) * normal_cdf(x)")
# (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel in the negative tail.
gelu_tanh = unary(
    "gelu_tanh",
    FLOATS,
    body="maximum(x, -1000) * sigmoid(x * fma(x * x, sqrt(8 / pi) * 0.044715, sqrt(8 / pi)))",
)
# With n = exp(x) (exp(x) + 2), tanh(softplus(x)) is n / (n + 2).
mish = unary(
    "mish", FLOATS, body="e = exp(minimum(x, 20)); n = e * (e + 2); maximum(x, -1000) * (n / (n + 2))"
)
