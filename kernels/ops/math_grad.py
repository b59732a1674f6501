"""Training only. Fused gradients of the ops in math.py. `g` is the gradient of the op's output.

Higher orders differentiate these bodies, so a side of a conditional that is not chosen stays finite.
"""

from dygrad.kernels.ops._gradients import gradient

divisor_grad = gradient("divisor_grad", "g, x, y", body="-g * (x / y / y)")
square_grad = gradient("square_grad", "g, x", body="p = g * x; p + p")
sqrt_grad = gradient("sqrt_grad", "g, out", body="g / (out + out)")
rsqrt_grad = gradient("rsqrt_grad", "g, out", body="-0.5 * g * out * (out * out)")
# x ** 0 is flat even where x ** -1 is not finite, and 0 ** y is flat in y.
base_grad = gradient(
    "base_grad", "g, x, y", body="g * (y * x ** (0 if (y == 0) & ~(abs(x) > 1e-15) else y - 1))"
)
exponent_grad = gradient(
    "exponent_grad", "g, x, y", body="base = 1 if (x == 0) & (y >= 0) else x; g * (base ** y * log(base))"
)
# A tie shares the gradient evenly.
maximum_grad = gradient("maximum_grad", "g, x, y", body="0 if x < y else g * 0.5 if x == y else g")
clip_grad = gradient("clip_grad", "g, x, low, high", body="0 if (x < low) | (x > high) else g")
logaddexp_grad = gradient(
    "logaddexp_grad", "g, x, y", body="g * sigmoid(0 if (x == y) & isinf(x) else x - y)"
)
