"""Draws by rejection, from gamma, binomial and Poisson distributions, and the density that they share.

Attempt t at element i reads block i of the stream, under a seed that is t steps from the draw's own. So no
value depends on another element, on the threads or on the device.
"""

import math

from dygrad.kernels.core.dtype import FLOATS, float64
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.generator import default_generator
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import elementwise, general
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1, UNTOUCHED
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import cos, exp, floor, log, log1p, minimum, rsqrt, sqrt
from dygrad.kernels.ops.random import random_words
from dygrad.kernels.ops.view import broadcast, subscript

# log(x^(a - 1) e^-x / gamma(a)), which is also the log of the Poisson probability of a - 1 at the rate x.
# With Stirling's series, the terms that grow with `a` cancel before they are rounded.
log_gamma_density = elementwise(
    "log_gamma_density",
    "a, x",
    FLOATS,
    body="""d = a - x; q = d / x; r = 1 / a; w = r * r; logs = log(x); t = log(a)
    s = 1 / 12 - w * (1 / 360 - w * (1 / 1260 - w * (1 / 1680 - w / 1188)))
    y = d - (a - 1) * (log1p(q) if (q > -0.5) & (q < 1e30) else t - logs) - 0.5 * (t + log(2 * pi)) - r * s
    y = y if a >= 15 else (0 if a == 1 else (a - 1) * logs) - x - lgamma(a)
    -inf if (x < 0) | (a <= 0) | (x == inf) | (a == inf) else y""",
    precision=FLOAT32_AT_O1,
)

# Fewer than one element in 10^16 uses up its attempts or steps. sampling_simd.c has the same numbers.
_SEED_STEP, _GAMMA_ATTEMPTS, _COUNT_ATTEMPTS, _SEARCH_STEPS = 0x9E3779B97F4A7C15, 13, 32, 64


def _units(like: Tensor, attempt: int, seed: int, stream: int) -> tuple[Tensor, Tensor, Tensor]:
    """Three values strictly between 0 and 1 for each element: one of 52 bits, and two of 32."""
    words = random_words((*like._shape, 4), (seed + attempt * _SEED_STEP) % 2**64, stream, like._device)
    low, high, second, third = (subscript(words, (..., k)) for k in range(4))
    fine = (cast(high * 2**20 + low // 2**12, float64) + 0.5) * 2.0**-52
    return fine, (cast(second, float64) + 0.5) * 2.0**-32, (cast(third, float64) + 0.5) * 2.0**-32


def _gamma(a: Tensor, logarithm: bool, seed: int, stream: int) -> Tensor:
    """Marsaglia and Tsang's method. Below 1, a draw for a + 1 is scaled by a uniform value to the 1 / a."""
    value = d = where(a < 1, a + 1, a) - 1 / 3
    for attempt in range(_GAMMA_ATTEMPTS, 0, -1):
        radius, angle, chance = _units(a, attempt, seed, stream)
        z = sqrt(-2 * log(radius)) * cos(2 * math.pi * angle)
        y = z * rsqrt(d) / 3
        bound = z * z / 2 + d * (3 * (log1p(y) - y) - y * y * (3 + y))
        value = where(log(chance) < bound, d * (1 + y * (3 + y * (3 + y))), value)
    shrink = where(a < 1, log(_units(a, 0, seed, stream)[0]) / abs(a), 0)
    return where(a < 0, math.nan, log(value) + shrink if logarithm else value * exp(shrink))


def infer_alike(op: str, x: Tensor, y: Tensor) -> Spec:
    if x.dtype is not y.dtype:
        raise InvalidTypeError(f"{op}: the dtypes must be equal, not {x.dtype.name} and {y.dtype.name}.")
    if x._shape != y._shape:
        raise InvalidArgumentError(f"{op}: the shapes must be equal, not {x.shape} and {y.shape}.")
    return x._shape, x.dtype


# With `logarithm`, the logs of the values, which do not underflow.
random_gamma = general(
    "random_gamma",
    "a",
    "logarithm, seed: Seed, stream",
    (float64,),
    infer=lambda a, *_: (a._shape, a.dtype),
    composite=_gamma,
    precision=UNTOUCHED,
)


def _searched(count: Tensor, mean: Tensor, p: Tensor, unit: Tensor) -> Tensor:
    """The first number whose cdf reaches `unit`."""
    mass, found = exp(where(p > 0, count * log1p(-p), -mean)), unit * 0
    for k in range(_SEARCH_STEPS):
        unit = unit - mass
        found = found + cast(unit > 0, float64)
        mass = mass * where(k < count, (mean - k * p) / ((k + 1) * (1 - p)), 0)
    return minimum(found, count)


def _binomial(count: Tensor, mean: Tensor, seed: int, stream: int) -> Tensor:
    """A search for a small mean, and otherwise Hormann's transformed rejection, BTRS."""

    def log_mass(k: Tensor) -> Tensor:
        failures = where(count < math.inf, log_gamma_density(count - k + 1, count - mean), 0)
        return log_gamma_density(k + 1, mean) + failures

    p = where((count > 0) & (count < math.inf), mean / count, 0)
    spread, value = sqrt(mean * (1 - p)), floor(mean + p)
    b = 1.15 + 2.53 * spread
    a, height, peak = 0.0248 * b + 0.01 * p - 0.0873, (2.83 + 5.1 / b) * spread, log_mass(value)
    for attempt in range(_COUNT_ATTEMPTS, 0, -1):
        unit, chance, _ = _units(mean, attempt, seed, stream)
        edge = 0.5 - abs(unit - 0.5)
        k = floor((2 * a / edge + b) * (unit - 0.5) + mean + 0.5)
        value = where(log(chance * height / (a / (edge * edge) + b)) <= log_mass(k) - peak, k, value)
    value = where(mean < 10, _searched(count, mean, p, _units(mean, 0, seed, stream)[0]), value)
    return where((mean >= 0) & (mean <= count / 2), value, math.nan)


# The successes in `count` trials, of which `mean` are expected, and at most half. With infinitely many
# trials, that is the Poisson distribution.
random_binomial = general(
    "random_binomial",
    "count, mean",
    "seed: Seed, stream",
    (float64,),
    infer=lambda count, mean, *_: infer_alike("random_binomial", count, mean),
    composite=_binomial,
    precision=UNTOUCHED,
)


def _wide(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    return broadcast(x if x.dtype is float64 else cast(x, float64), shape)


def draw_gamma(a: Tensor, shape: tuple[int, ...], logarithm: bool = False) -> Tensor:
    """Gamma values of scale 1. Like the other draws here, they are float64."""
    return random_gamma(_wide(a, shape), logarithm, *default_generator._next_key())


def draw_poisson(rate: Tensor, shape: tuple[int, ...]) -> Tensor:
    rate = _wide(rate, shape)
    return random_binomial(where(rate >= 0, math.inf, rate), rate, *default_generator._next_key())


def draw_binomial(count: Tensor, p: Tensor, shape: tuple[int, ...]) -> Tensor:
    count, p = _wide(count.detach(), shape), _wide(p.detach(), shape)
    rarer = random_binomial(count, count * minimum(p, 1 - p), *default_generator._next_key())
    return where(p > 0.5, count - rarer, rarer)
