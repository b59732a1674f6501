"""Fused gradients of the ops in math.py. `g` is the gradient of the op's output.

Higher orders differentiate these bodies, so a side of a conditional that is not chosen stays finite.
"""

from __future__ import annotations

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.dispatch.declare import elementwise

divisor_grad = elementwise("divisor_grad", "g, x, y", FLOATS, body="-g * (x / y / y)", training=True)
square_grad = elementwise("square_grad", "g, x", FLOATS, body="g * (x + x)", training=True)
sqrt_grad = elementwise("sqrt_grad", "g, out", FLOATS, body="g / (out + out)", training=True)
rsqrt_grad = elementwise("rsqrt_grad", "g, out", FLOATS, body="-0.5 * g * out * (out * out)", training=True)
# x ** 0 is flat even where x ** -1 is not finite, and 0 ** y is flat in y.
base_grad = elementwise(
    "base_grad",
    "g, x, y",
    FLOATS,
    body="g * (y * x ** (0 if (y == 0) & ~(abs(x) > 1e-15) else y - 1))",
    training=True,
)
exponent_grad = elementwise(
    "exponent_grad",
    "g, x, y",
    FLOATS,
    body="base = 1 if (x == 0) & (y >= 0) else x; g * (base ** y * log(base))",
    training=True,
)
# A tie shares the gradient evenly.
maximum_grad = elementwise(
    "maximum_grad", "g, x, y", FLOATS, body="0 if x < y else g * 0.5 if x == y else g", training=True
)
clip_grad = elementwise(
    "clip_grad", "g, x, low, high", FLOATS, body="0 if (x < low) | (x > high) else g", training=True
)
logaddexp_grad = elementwise(
    "logaddexp_grad",
    "g, x, y",
    FLOATS,
    body="g * sigmoid(0 if (x == y) & isinf(x) else x - y)",
    training=True,
)
