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
    "exponent_grad",
    "g, x, y, out",
    body="is_flat = (x == 0) & (y >= 0); g * ((0 if is_flat else out) * log(1 if is_flat else x))",
)
abs_grad = gradient("abs_grad", "g, x", body="g * sign(x)")
reciprocal_grad = gradient("reciprocal_grad", "g, out", body="-g * out * out")
# A tie shares the gradient evenly.
maximum_grad = gradient("maximum_grad", "g, x, y", body="0 if x < y else g * 0.5 if x == y else g")
clip_grad = gradient("clip_grad", "g, x, low, high", body="0 if (x < low) | (x > high) else g")
logaddexp_grad = gradient(
    "logaddexp_grad", "g, x, y", body="g * sigmoid(0 if (x == y) & isinf(x) else x - y)"
)
nan_to_num_grad = gradient("nan_to_num_grad", "g, x", body="g if abs(x) < inf else 0")

log_grad = gradient("log_grad", "g, x, scale", body="g * scale / x")
logit_grad = gradient(
    "logit_grad",
    "g, x, low, high",
    body="is_flat = (x < low) | (x > high); 0 if is_flat else g / (1 if is_flat else x * (1 - x))",
)
asin_grad = gradient("asin_grad", "g, x, sign", body="g * sign / sqrt((1 - x) * (1 + x))")
atan_grad = gradient("atan_grad", "g, x", body="g / fma(x, x, 1)")
# At the origin the radius is made infinite, so that quotients give the zero subgradient.
hypot_grad = gradient("hypot_grad", "g, x, out", body="g * (x / (inf if out == 0 else out))")
atan2_grad = gradient(
    "atan2_grad",
    "g, x, y, sign",
    body="""radius = hypot(x, y); radius = inf if radius == 0 else radius
    g * ((0 if radius == inf else sign * y / radius) / radius)""",
)
# For a slope of scale * exp(rate * x^2).
erf_grad = gradient("erf_grad", "g, x, scale, rate", body="g * (scale * exp(rate * x * x))")
sinc_grad = gradient(
    "sinc_grad",
    "g, x",
    body="""is_near = abs(x) <= 0.5; near = x if is_near else 0; far = 1 if is_near else x
    slope = (cos(pi * (far - 2 * round(far * 0.5))) - sinc(far)) / far
    g * (near * sinc_slope_terms(near * near) if is_near else slope)""",
)
