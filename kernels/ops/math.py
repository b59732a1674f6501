"""Elementwise arithmetic and elementary functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from dygrad.kernels.core.dtype import FLOATS, NUMBERS, REALS
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import binary, elementwise, unary, written_as
from dygrad.kernels.dispatch.interop import to_numpy
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1, UNTOUCHED
from dygrad.kernels.ops._late_checks import LATE_CHECKS


def _values(operand: Tensor | int) -> Any:
    if not isinstance(operand, Tensor):
        return operand
    # A saved program is checked on tensors that have only a shape.
    return np.ones(1) if operand._device.kind == "shapes" else to_numpy(operand)


def _late_check(*operands: Tensor | int) -> Any:
    """What spares the device of the operands a download, if it has that."""
    return next((LATE_CHECKS.get(x._device.kind) for x in operands if isinstance(x, Tensor)), None)


_BY_ZERO = "{}: integer division by zero. Mask the zeros of y, or cast to floats."
_OF_ZERO = "{}: the integer 0 has no negative power. Cast to floats."


def _check_divisor(op: str, x: Tensor | int, y: Tensor | int) -> None:
    is_tensor = isinstance(y, Tensor)
    if is_tensor and LATE_CHECKS and (check := _late_check(y)):
        check(y == 0, _BY_ZERO.format(op), InvalidArgumentError)
    elif not (np.count_nonzero(values := _values(y)) == values.size if is_tensor else y):
        raise InvalidArgumentError(_BY_ZERO.format(op))


def _check_power(op: str, x: Tensor | int, y: Tensor | int) -> None:
    if type(y) is int and y >= 0:
        return
    if LATE_CHECKS and (check := _late_check(x, y)):
        check((y < 0) & (x == 0), _OF_ZERO.format(op), InvalidArgumentError)
    elif np.count_nonzero(negative := _values(y) < 0) and np.any(negative & (_values(x) == 0)):
        raise InvalidArgumentError(_OF_ZERO.format(op))


add = binary("add", REALS, body="x + y", primitive=True, linear=True)
subtract = binary("subtract", NUMBERS, body="x - y", primitive=True, linear=True)
multiply = binary("multiply", REALS, body="x * y", primitive=True)
divide = binary("divide", FLOATS, body="x / y", primitive=True)
floor_divide = binary("floor_divide", NUMBERS, body="x // y", primitive=True, integer_check=_check_divisor)
trunc_divide = binary(
    "trunc_divide",
    NUMBERS,
    body="trunc(x / y)",
    integer_body="q = x // y; q + 1 if (q < 0) & (q * y != x) else q",
    integer_check=_check_divisor,
)
pow = binary(
    "pow", NUMBERS, body="x ** y", primitive=True, integer_check=_check_power, precision=FLOAT32_AT_O1
)
remainder = binary(
    "remainder",
    NUMBERS,
    body="x % y",
    composite=written_as(
        "x, y",
        "q = x // y; rest = x if q == 0 else x - q * y; copysign(rest, y)",
        "x - x // y * y",
    ),
    integer_check=_check_divisor,
)
negative = unary("negative", NUMBERS, body="-x", composite=written_as("x", "x * -1", "0 - x"), linear=True)
abs = unary(
    "abs",
    NUMBERS,
    body="abs(x)",
    integer_body="-x if x < 0 else x",
    composite=written_as("x", "-x if x < 0 else x + 0"),
)
sign = unary("sign", NUMBERS, body="1 if x > 0 else -1 if x < 0 else x + 0", integer_body="(x > 0) - (x < 0)")
copysign = binary(
    "copysign",
    NUMBERS,
    body="copysign(x, y)",
    integer_body="-x if (x < 0) ^ (y < 0) else x",
    composite=written_as("x, y", "-abs(x) if signbit(y) else abs(x)", "-x if (x < 0) ^ (y < 0) else x"),
)
square = unary("square", NUMBERS, body="x * x", precision=FLOAT32_AT_O1)
reciprocal = unary("reciprocal", FLOATS, body="1 / x", precision=FLOAT32_AT_O1)
sqrt = unary("sqrt", FLOATS, body="sqrt(x)", primitive=True)
rsqrt = unary("rsqrt", FLOATS, body="1 / sqrt(x)", precision=FLOAT32_AT_O1)
multiply_add = elementwise("multiply_add", "x, scale, bias", NUMBERS, body="x * scale + bias")
# From the nearer end, so that weights of 0 and 1 give x and y exactly.
lerp = elementwise(
    "lerp",
    "x, y, weight",
    FLOATS,
    body="span = y - x; x + weight * span if weight < 0.5 else y - (1 - weight) * span",
)
hypot = binary(
    "hypot",
    FLOATS,
    body="""large = maximum(abs(x), abs(y)); ratio = minimum(abs(x), abs(y)) / large
    inf if isinf(x) | isinf(y) else 0 if large == 0 else large * sqrt(1 + ratio * ratio)""",
)

maximum = binary(
    "maximum", REALS, body="maximum(x, y)", composite=written_as("x, y", "y if x < y else x if y == y else y")
)
minimum = binary(
    "minimum", REALS, body="minimum(x, y)", composite=written_as("x, y", "y if y < x else x if y == y else y")
)
clip = elementwise("clip", "x, low, high", NUMBERS, body="minimum(maximum(x, low), high)")
fmax = binary("fmax", REALS, body="y if (x < y) | (x != x) else x", integer_body="maximum(x, y)")
fmin = binary("fmin", REALS, body="y if (y < x) | (x != x) else x", integer_body="minimum(x, y)")
heaviside = binary("heaviside", NUMBERS, body="y if x == 0 else 1 if x > 0 else 0 if x < 0 else x")
nan_to_num = elementwise(
    "nan_to_num",
    "x, for_nan, posinf, neginf",
    FLOATS,
    body="posinf if x == inf else neginf if x == -inf else x if x == x else for_nan",
    precision=UNTOUCHED,
)

floor = unary("floor", NUMBERS, body="floor(x)", integer_body="x", primitive=True)
ceil = unary("ceil", NUMBERS, body="ceil(x)", integer_body="x", composite=written_as("x", "-floor(-x)", "x"))
trunc = unary(
    "trunc",
    NUMBERS,
    body="trunc(x)",
    integer_body="x",
    composite=written_as("x", "ceil(x) if x < 0 else floor(x)", "x"),
)
round = unary(
    "round",
    NUMBERS,
    body="round(x)",
    integer_body="x",
    composite=written_as(
        "x",
        """below = floor(abs(x)); rest = abs(x) - below; odd = 2 * floor(below / 2) < below
        copysign(below + 1 if (rest > 0.5) | (rest == 0.5) & odd else below, x)""",
        "x",
    ),
)
# To a multiple of down / up, of which one is 1. From `limit` units on, x has no such digits.
round_to = elementwise(
    "round_to",
    "x, up, down, limit",
    FLOATS,
    body="count = round(x * up / down); x if abs(count) >= limit else count * down / up",
)
frac = unary("frac", NUMBERS, body="x - trunc(x)")

exp = unary("exp", FLOATS, body="exp(x)", primitive=True, precision=FLOAT32_AT_O1)
log = unary("log", FLOATS, body="log(x)", primitive=True, precision=FLOAT32_AT_O1)
# In these two composites the rounding error of u cancels in the quotient.
expm1 = unary(
    "expm1",
    FLOATS,
    body="expm1(x)",
    composite=written_as("x", "u = exp(x); x if u == 1 else u - 1 if x * x > 1 else (u - 1) * (x / log(u))"),
    precision=FLOAT32_AT_O1,
)
log1p = unary(
    "log1p",
    FLOATS,
    body="log1p(x)",
    composite=written_as("x", "u = 1 + x; x if u == 1 else log(u) * (1 if x > 1 else x / (u - 1))"),
    precision=FLOAT32_AT_O1,
)
log2 = unary("log2", FLOATS, body="log(x) / log(2)", precision=FLOAT32_AT_O1)
log10 = unary("log10", FLOATS, body="log(x) / log(10)", precision=FLOAT32_AT_O1)
logaddexp = binary(
    "logaddexp",
    FLOATS,
    body="maximum(x, y) - log_sigmoid(0 if x == y else abs(x - y))",
    precision=FLOAT32_AT_O1,
)
logit = elementwise("logit", "x, low, high", FLOATS, body="p = clip(x, low, high); log(p / (1 - p))")

sin = unary("sin", FLOATS, body="sin(x)", primitive=True)
cos = unary("cos", FLOATS, body="cos(x)", primitive=True)
tan = unary("tan", FLOATS, body="sin(x) / cos(x)", precision=FLOAT32_AT_O1)
atan = unary(
    "atan",
    FLOATS,
    body="""size = abs(x); is_far = size > 1; t = 1 / size if is_far else size
    z = t * t; a = fma(t * z, atan_terms(z), t); copysign(pi / 2 - a if is_far else a, x)""",
)
atan2 = binary(
    "atan2",
    FLOATS,
    body="""a = atan((0 if x == 0 else 1) if abs(x) == abs(y) else abs(x / y))
    copysign(pi - a if signbit(y) else a, x)""",
)
# Above 1 / 2, acos(x) is twice the asin of sqrt((1 - x) / 2).
asin = unary(
    "asin",
    FLOATS,
    body="""size = abs(x); is_far = size > 0.5; z = fma(size, -0.5, 0.5) if is_far else x * x
    s = sqrt(z) if is_far else size; a = fma(s * z, asin_terms(z), s)
    copysign(fma(a, -2, pi / 2) if is_far else a, x)""",
    precision=FLOAT32_AT_O1,
)
acos = unary(
    "acos",
    FLOATS,
    body="""size = abs(x); is_far = size > 0.5; z = fma(size, -0.5, 0.5) if is_far else x * x
    s = sqrt(z) if is_far else x; a = fma(s * z, asin_terms(z), s)
    (fma(a, -2, pi) if x < 0 else a + a) if is_far else pi / 2 - a""",
    precision=FLOAT32_AT_O1,
)

# The square of exp(x / 2) reaches the largest results, where exp(x) would overflow.
sinh = unary(
    "sinh",
    FLOATS,
    body="""size = abs(x); e = expm1(size); root = exp(size * 0.5)
    copysign((e + e / (e + 1)) * 0.5 if size < 80 else root * (root * 0.5), x)""",
    precision=FLOAT32_AT_O1,
)
cosh = unary(
    "cosh",
    FLOATS,
    body="root = exp(abs(x) * 0.5); root * (root * 0.5) + 0.5 / (root * root)",
    precision=FLOAT32_AT_O1,
)
asinh = unary(
    "asinh",
    FLOATS,
    body="""a = abs(x); huge = a > 1e9
    copysign(log1p(a - 1 if huge else a + a * a / (1 + sqrt(1 + a * a))) + (log(2) if huge else 0), x)""",
)
acosh = unary(
    "acosh",
    FLOATS,
    body="""t = x - 1; huge = x > 1e9
    nan if t < 0 else log1p(t if huge else t + sqrt(t * (x + 1))) + (log(2) if huge else 0)""",
)
atanh = unary(
    "atanh",
    FLOATS,
    body="a = abs(x); nan if a > 1 else copysign(0.5 * log1p(2 * a / (1 - a)), x)",
    precision=FLOAT32_AT_O1,
)

erfc = unary("erfc", FLOATS, body="erfc(x)", primitive=True)
# Near 0, where 1 - erfc(x) cancels, the composite sums the Taylor series.
erf = unary(
    "erf",
    FLOATS,
    body="erf(x)",
    composite=written_as(
        "x",
        """z = x * x
        s = 1 / 1320 - z * (1 / 9360 - z * (1 / 75600 - z * (1 / 685440 - z * (1 / 6894720 - z / 76204800))))
        s = 1 - z * (1 / 3 - z * (1 / 10 - z * (1 / 42 - z * (1 / 216 - z * s))))
        2 / sqrt(pi) * x * s if z < 0.16 else copysign(1 - erfc(abs(x)), x)""",
    ),
)
normal_cdf = unary(
    "normal_cdf", FLOATS, body="normal_cdf(x)", composite=written_as("x", "0.5 * erfc(x * -sqrt(0.5))")
)
bell_curve = unary("bell_curve", FLOATS, body="exp(-0.5 * x * x)")
