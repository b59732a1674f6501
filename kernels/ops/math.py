"""Elementwise arithmetic and elementary functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from dygrad.kernels.core.dtype import FLOATS, NUMBERS, REALS
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import binary, elementwise, unary, written_as
from dygrad.kernels.dispatch.interop import to_numpy
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1


def _values(operand: Tensor | int) -> Any:
    if not isinstance(operand, Tensor):
        return operand
    # A saved program is checked on tensors that have only a shape.
    return np.ones(1) if operand._device.kind == "shapes" else to_numpy(operand)


def _check_divisor(op: str, x: Tensor | int, y: Tensor | int) -> None:
    if not (_values(y).all() if isinstance(y, Tensor) else y):
        raise InvalidArgumentError(f"{op}: integer division by zero. Mask the zeros of y, or cast to floats.")


def _check_power(op: str, x: Tensor | int, y: Tensor | int) -> None:
    if np.any(negative := _values(y) < 0) and np.any(negative & (_values(x) == 0)):
        raise InvalidArgumentError(f"{op}: the integer 0 has no negative power. Cast to floats.")


add = binary("add", REALS, body="x + y", primitive=True, linear=True)
subtract = binary("subtract", NUMBERS, body="x - y", primitive=True, linear=True)
multiply = binary("multiply", REALS, body="x * y", primitive=True)
divide = binary("divide", FLOATS, body="x / y", primitive=True)
floor_divide = binary("floor_divide", NUMBERS, body="x // y", primitive=True, integer_check=_check_divisor)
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
    body="hypot(x, y)",
    composite=written_as(
        "x, y",
        """large = maximum(abs(x), abs(y)); ratio = minimum(abs(x), abs(y)) / large
        inf if isinf(x) | isinf(y) else 0 if large == 0 else large * sqrt(1 + ratio * ratio)""",
    ),
)

maximum = binary(
    "maximum", REALS, body="maximum(x, y)", composite=written_as("x, y", "y if x < y else x if y == y else y")
)
minimum = binary(
    "minimum", REALS, body="minimum(x, y)", composite=written_as("x, y", "y if y < x else x if y == y else y")
)
clip = elementwise("clip", "x, low, high", NUMBERS, body="minimum(maximum(x, low), high)")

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
log2 = unary(
    "log2", FLOATS, body="log2(x)", composite=written_as("x", "log(x) / log(2)"), precision=FLOAT32_AT_O1
)
log10 = unary(
    "log10", FLOATS, body="log10(x)", composite=written_as("x", "log(x) / log(10)"), precision=FLOAT32_AT_O1
)
logaddexp = binary(
    "logaddexp",
    FLOATS,
    body="maximum(x, y) + log1p(exp(0 if x == y else -abs(x - y)))",
    precision=FLOAT32_AT_O1,
)

sin = unary("sin", FLOATS, body="sin(x)", primitive=True)
cos = unary("cos", FLOATS, body="cos(x)", primitive=True)
tan = unary(
    "tan", FLOATS, body="tan(x)", composite=written_as("x", "sin(x) / cos(x)"), precision=FLOAT32_AT_O1
)
# The composite adds tan(angle - a) twice to a rough guess a, which triples its digits each time.
atan = unary(
    "atan",
    FLOATS,
    body="atan(x)",
    composite=written_as(
        "x",
        """size = abs(x); t = 1 / size if size > 1 else size
        a = t / (1 + 0.28 * t * t)
        s = sin(a); c = cos(a); a = a + (t * c - s) / (c + t * s)
        s = sin(a); c = cos(a); a = a + (t * c - s) / (c + t * s)
        copysign(pi / 2 - a if size > 1 else a, x)""",
    ),
)
atan2 = binary(
    "atan2",
    FLOATS,
    body="atan2(x, y)",
    composite=written_as(
        "x, y",
        """a = atan((0 if x == 0 else 1) if abs(x) == abs(y) else abs(x / y))
        copysign(pi - a if signbit(y) else a, x)""",
    ),
)
asin = unary(
    "asin",
    FLOATS,
    body="asin(x)",
    composite=written_as("x", "atan(x / sqrt((1 - x) * (1 + x)))"),
    precision=FLOAT32_AT_O1,
)
acos = unary(
    "acos",
    FLOATS,
    body="acos(x)",
    composite=written_as("x", "2 * atan(sqrt((1 - x) / (1 + x)))"),
    precision=FLOAT32_AT_O1,
)

# The square of exp(x / 2) reaches the largest results, where exp(x) would overflow.
sinh = unary(
    "sinh",
    FLOATS,
    body="sinh(x)",
    composite=written_as(
        "x",
        """size = abs(x); e = expm1(size); root = exp(size / 2)
        copysign((e + e / (e + 1)) / 2 if size < 20 else root * (root / 2), x)""",
    ),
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
