"""The gamma function's relatives, the inverse of erf, and the greatest common divisor."""

import math
from functools import partial

from dygrad.kernels.core.dtype import FLOATS, int32, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general, unary
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1
from dygrad.kernels.ops import math as ops
from dygrad.kernels.ops._axes import Spec, widen
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.logic import where

# Both move the argument up by 10, where Stirling's series reaches float64 precision, and reflect a negative
# one. In lgamma, y is first that of a + 1, whose large terms cancel inside one logarithm.
lgamma = unary(
    "lgamma",
    FLOATS,
    body="""a = abs(x); z = a + 10; r = 1 / z; w = r * r
    s = 1 / 1680 - w * (1 / 1188 - w * (691 / 360360 - w / 156))
    s = 1 / 12 - w * (1 / 360 - w * (1 / 1260 - w * s))
    p = (a + 1) * r * ((a + 2) * r) * ((a + 3) * r) * ((a + 4) * r) * ((a + 5) * r) * ((a + 6) * r)
    p = p * ((a + 7) * r) * ((a + 8) * r) * ((a + 9) * r) * (2.718281828459045 ** 10 / sqrt(2 * pi))
    y = a * (log(z) - 1) + s * r - log(p * sqrt(r))
    y = -y - log(abs(sin(pi * (x - round(x)))) / pi) if x < 0 else y - log(a)
    inf if a == inf else 0 if (x == 1) | (x == 2) else y""",
    precision=FLOAT32_AT_O1,
)
digamma = unary(
    "digamma",
    FLOATS,
    body="""a = 1 - x if x < 0 else x; z = a + 10; r = 1 / z; w = r * r
    s = 1 / 12 - w * (1 / 120 - w * (1 / 252 - w * (1 / 240 - w * (1 / 132 - w * (691 / 32760 - w / 12)))))
    s = w * s + 0.5 * r + 1 / (a + 9) + 1 / (a + 8) + 1 / (a + 7) + 1 / (a + 6) + 1 / (a + 5) + 1 / (a + 4)
    y = log(z) - (s + 1 / (a + 3) + 1 / (a + 2) + 1 / (a + 1)) - 1 / a
    t = pi * (x - round(x))
    (nan if t == 0 else y - pi * cos(t) / sin(t)) if x < 0 else y""",
    precision=FLOAT32_AT_O1,
)
# Winitzki's estimate has three digits, and each of Halley's steps triples them.
erfinv = unary(
    "erfinv",
    FLOATS,
    body="""a = abs(x); w = -(log1p(-a * a) if a < 0.5 else log((1 - a) * (1 + a)))
    t = 2 / (pi * 0.147) - w / 2
    y = sqrt(w / 0.147 / (sqrt(t * t + w / 0.147) + t))
    u = (1 - a - erfc(y)) * exp(y * y) * (sqrt(pi) / 2); y = y if a < 0.5 else y - u / (1 + y * u)
    u = (erf(y) - a if a < 0.5 else 1 - a - erfc(y)) * exp(y * y) * (sqrt(pi) / 2); y = y - u / (1 + y * u)
    u = (erf(y) - a if a < 0.5 else 1 - a - erfc(y)) * exp(y * y) * (sqrt(pi) / 2); y = y - u / (1 + y * u)
    copysign(inf if a == 1 else y, x)""",
    precision=FLOAT32_AT_O1,
)

_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
MAX_ORDER = 30  # the largest whose factorial float32 can hold with room to spare


def _infer_polygamma(x: Tensor, n: int) -> Spec:
    if type(n) is not int or not 1 <= n <= MAX_ORDER:
        raise InvalidArgumentError(f"polygamma: n must be in [1, {MAX_ORDER}], but it is {n}.")
    return x._shape, x.dtype


def _hurwitz_zeta(power: int, start: Tensor) -> Tensor:
    """The sum of (start + k)^-power over k >= 0: the first terms, then Euler and Maclaurin's formula."""
    count = 10 + power
    z = start + count
    tail = z / (power - 1) + 0.5
    for k, bernoulli in enumerate(_BERNOULLI, 1):
        factor = bernoulli * math.perm(power + 2 * k - 2, 2 * k - 1) / math.factorial(2 * k)
        tail = tail + factor * z ** (1.0 - 2 * k)
    total = where(z == math.inf, 0, tail / z * z ** (1.0 - power))
    for k in reversed(range(count)):
        total = total + (start + k) ** float(-power)
    return total


def _polygamma(x: Tensor, n: int) -> Tensor:
    # Left of 0, the terms from x up to its fractional part are a difference of two sums that go left.
    is_negative, fraction = x < 0, x - ops.floor(x)
    passed = _hurwitz_zeta(n + 1, ops.ceil(x) - x + (fraction == 0)) - _hurwitz_zeta(n + 1, 1 - x)
    sign = 1.0 if n % 2 else -1.0
    total = _hurwitz_zeta(n + 1, where(is_negative, fraction, x)) + where(is_negative, sign * passed, 0)
    return total * (sign * math.factorial(n))


polygamma = general(
    "polygamma", "x", "n", FLOATS, infer=_infer_polygamma, composite=_polygamma, precision=FLOAT32_AT_O1
)


def _infer_pair(op: str, x: Tensor, y: Tensor, *_: object) -> Spec:
    if x.dtype is not y.dtype:
        raise InvalidTypeError(f"{op}: y must be {x.dtype.name}, like x, but it is {y.dtype.name}.")
    if x._shape != y._shape:
        raise InvalidArgumentError(f"{op}: y must have shape {x.shape}, like x, but it is {y.shape}.")
    return x._shape, x.dtype


def poisson_term(a: Tensor, x: Tensor) -> Tensor:
    """x^a exp(-x) / gamma(a + 1), for a positive x. Stirling's series keeps a large `a` from cancelling."""
    large = ops.maximum(a, 10)
    excess, w = (x - large) / large, 1 / (large * large)
    is_near = excess > -0.5
    ratio = where(is_near, ops.log1p(where(is_near, excess, 0)), ops.log(x) - ops.log(large))
    series = 1 / 1680 - w * (1 / 1188 - w * (691 / 360360 - w / 156))
    series = (1 / 12 - w * (1 / 360 - w * (1 / 1260 - w * series))) / large
    stirling = large * (ratio - excess) - ops.log(2 * math.pi * large) / 2 - series
    return ops.exp(where(a > 10, stirling, a * ops.log(x) - x - lgamma(a + 1)))


def gamma_by_quadrature(x: Tensor, y: Tensor, upper: bool, derivative: bool = False) -> Tensor:
    """Integrates the tail that falls away from y, over log(t / y), by the double exponential rule.

    The lower tail is that of x + 1 and one more term, since a small x would give it two scales. With
    `derivative`, the result is that by x, which has no closed form.
    """
    is_plain = (x >= 0) & (x < math.inf) & (y > 0) & (y < math.inf)
    a, z = where(is_plain, widen(x), 1), where(is_plain, widen(y), 1)
    is_above = z > a + 1
    power = where(is_above, a, a + 1)
    scale = (where(is_above, 1, -1) / (abs(z - power) + ops.sqrt(z))).detach()
    total = moment = 0 * scale
    for step in range(-44, 57):
        u = step / 12
        node = math.exp(u - math.exp(-u))
        s = ops.minimum(scale * node, 20)
        term = ops.exp(power * s - z * ops.expm1(s)) * (node * (1 + math.exp(-u)) / 12)
        total, moment = total + term, moment + s * term if derivative else moment
    total, moment, first = total * abs(scale), moment * abs(scale), poisson_term(a, z)
    tail = first * where(is_above, a * total, 1 + z * total)
    if derivative:
        slope = tail * (ops.log(z) - digamma(a + 1)) + first * where(is_above, total + a * moment, z * moment)
        return cast(where(is_plain, where(is_above == upper, slope, -slope), 0), x.dtype)
    edge = where((x >= 0) & (y >= 0), cast((x >= y) if upper else (x < y), a.dtype), math.nan)
    edge = where((x == math.inf) & (y == math.inf), math.nan, edge)
    return cast(where(is_plain, where(is_above == upper, tail, 1 - tail), edge), x.dtype)


def _gcd(x: Tensor, y: Tensor) -> Tensor:
    # Euclid's worst case is a pair of Fibonacci numbers, which gain 0.69 bits in each step.
    x, y = -abs(x), -abs(y)
    for _ in range(12 * x.dtype.itemsize):
        x, y = where(y == 0, x, y), ops.remainder(x, where(y == 0, -1, y))
    return -x


incomplete_gamma = general(
    "incomplete_gamma",
    "x, y",
    "upper",
    FLOATS,
    infer=partial(_infer_pair, "incomplete_gamma"),
    composite=gamma_by_quadrature,
    precision=FLOAT32_AT_O1,
)
gcd = general("gcd", "x, y", "", (int32, int64), infer=partial(_infer_pair, "gcd"), composite=_gcd)
