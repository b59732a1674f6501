"""sinc, the gamma function's relatives, the inverse of erf, and the greatest common divisor."""

import math
from functools import partial

from dygrad.kernels.core.dtype import FLOATS, int32, int64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import elementwise, general, unary
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1
from dygrad.kernels.ops import math as ops
from dygrad.kernels.ops._axes import Spec, widen
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.logic import where

# sin(pi x) is that of the distance to the nearest whole number, with a sign.
sinc = unary(
    "sinc",
    FLOATS,
    body="""n = round(x); d = x - n; z = d * d; s = fma(z, sinc_terms(z), 1)
    s if n == 0 else (s if round(n * 0.5) == n * 0.5 else -s) * d / x""",
)
# These three reflect a negative argument. Below 8 they are a quotient of polynomials, with the zeros and the
# pole at 0 taken out. From there on they are Stirling's series.
lgamma = unary(
    "lgamma",
    FLOATS,
    body="""a = abs(x); l = log(a); t = a if a < 1 else a - 1; r = 1 / a
    near = fma(t * (t - 1), lgamma_terms(t), -l if a < 1 else 0)
    y = near if a < 8 else fma(a - 0.5, l - 1, fma(r, lgamma_far_terms(r * r), log(2 * pi) / 2 - 0.5))
    d = abs(x - round(x)); z = d * d
    (inf if a == inf else -y - l - log(fma(d * z, sinc_terms(z), d))) if x < 0 else y""",
    precision=FLOAT32_AT_O1,
)
digamma = unary(
    "digamma",
    FLOATS,
    body="""a = 1 - x if x < 0 else x; r = 1 / a
    near = (a - 1.4616321325302124 - 1.243815006546356e-08 + 1.2654465062537432e-16) * digamma_terms(a) * r
    y = near if a < 8 else log(a) - r * fma(r, digamma_far_terms(r * r), 0.5)
    d = x - round(x); z = d * d; c = 0.5 - abs(d); w = c * c
    cotangent = pi * fma(c * w, sinc_terms(w), c) / fma(d * z, sinc_terms(z), d)
    (nan if d == 0 else y - cotangent) if x < 0 else y""",
    precision=FLOAT32_AT_O1,
)
trigamma = unary(
    "trigamma",
    FLOATS,
    body="""a = 1 - x if x < 0 else x; r = 1 / a; w = r * r
    y = trigamma_terms(a) * w if a < 8 else fma(w, fma(r, trigamma_far_terms(w), 0.5), r)
    d = x - round(x); z = d * d; s = fma(d * z, sinc_terms(z), d)
    1 / (s * s) - y if x < 0 else y""",
    precision=FLOAT32_AT_O1,
)
# The sum of (x + k)^-power over k >= 0, for x >= 0: ten terms, then Euler and Maclaurin's formula.
hurwitz_zeta = elementwise(
    "hurwitz_zeta",
    "x, power",
    FLOATS,
    body="""p = power; q = -p; z = x + 10; r = 1 / z; w = r * r
    s = fma((p + 13) * (p + 14) * w, -3617 / 510 / 20922789888000, 7 / 6 / 87178291200)
    s = fma((p + 11) * (p + 12) * w, s, -691 / 2730 / 479001600)
    s = fma((p + 9) * (p + 10) * w, s, 5 / 66 / 3628800)
    s = fma((p + 7) * (p + 8) * w, s, -1 / 30 / 40320)
    s = fma((p + 5) * (p + 6) * w, s, 1 / 42 / 720)
    s = fma((p + 3) * (p + 4) * w, s, -1 / 30 / 24)
    s = fma((p + 1) * (p + 2) * w, s, 1 / 12)
    s = fma(fma(p * r, s, 0.5), r, 1 / (p - 1)) * z ** (1 - p)
    s = s + (x + 9) ** q + (x + 8) ** q + (x + 7) ** q + (x + 6) ** q + (x + 5) ** q
    s + (x + 4) ** q + (x + 3) ** q + (x + 2) ** q + (x + 1) ** q + abs(x) ** q""",
    precision=FLOAT32_AT_O1,
)
# erfinv(x) / x is smooth in w. Only float64 comes close enough to 1 for the last piece.
erfinv = unary(
    "erfinv",
    FLOATS,
    body="""w = -log((1 - x) * (1 + x)); root = sqrt(w)
    far = inf if w == inf else erfinv_far_terms(root - 5)
    x * (erfinv_terms(w - 3.125) if w < 6.25 else erfinv_tail_terms(root - 3.25) if w < 16 else far)""",
    precision=FLOAT32_AT_O1,
)

MAX_ORDER = 30  # the largest whose factorial float32 can hold with room to spare


def _infer_polygamma(x: Tensor, n: int) -> Spec:
    if type(n) is not int or not 1 <= n <= MAX_ORDER:
        raise InvalidArgumentError(f"polygamma: n must be in [1, {MAX_ORDER}], but it is {n}.")
    return x._shape, x.dtype


def _polygamma(x: Tensor, n: int) -> Tensor:
    if n == 1:
        return trigamma(x)
    # Left of 0, the terms from x up to its fractional part are a difference of two sums that go left.
    is_negative, fraction = x < 0, x - ops.floor(x)
    passed = hurwitz_zeta(ops.ceil(x) - x + (fraction == 0), n + 1) - hurwitz_zeta(1 + abs(x), n + 1)
    sign = 1.0 if n % 2 else -1.0
    total = hurwitz_zeta(where(is_negative, fraction, x), n + 1) + where(is_negative, sign * passed, 0)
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
