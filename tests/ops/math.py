import math

import numpy as np

import dygrad
from dygrad.kernels.core.dtype import FLOATS, INTEGERS, NUMBERS
from dygrad.kernels.ops import digits, math as ops
from tests.ops.table import binary_samples, cases, constant, error, normal, sample, unary_samples, uniform

INF, NAN = np.inf, np.nan
EDGES = np.array([0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, -2.5, INF, -INF, NAN])
erf, erfc = np.vectorize(math.erf, [float]), np.vectorize(math.erfc, [float])


def at_edges(count=1):
    """Every combination of the special values."""
    return sample(*(EDGES.reshape(-1, *[1] * axis) for axis in range(count)), gradient=False, only=FLOATS)


def with_numbers(low=-3.0):
    x = uniform(11, low=low, high=3)
    return [sample(x, 2), sample(3, x), sample(x, 0.75, only=FLOATS), sample(1.5, x, only=FLOATS)]


def ternary_samples():
    shapes = [((67,),) * 3, ((3, 5), (5,), (3, 1)), ((), (4,), ())]
    return [sample(*(normal(*shape) for shape in group)) for group in shapes]


def integer_power(x, y):
    x, y = np.broadcast_arrays(x, y)
    return np.where(y < 0, np.where(np.abs(x) == 1, x ** (y % 2), 0), x ** np.maximum(y, 0))


def power(x, y):
    dtype = np.result_type(x, y)
    return np.float_power(x, y) if dtype.kind == "f" else integer_power(x, y).astype(dtype)


def keeping_dtype(function):
    return lambda *args: np.asarray(function(*args)).astype(np.result_type(*args))


MISMATCH = [
    error(ValueError, r"x is \[2, 3\] and y is \[4\]", normal(2, 3), normal(4)),
    error(TypeError, "y must be", normal(2), "one"),
]
for op, reference in [(ops.add, np.add), (ops.multiply, np.multiply)]:
    numbers = [sample(normal(5), 2, only=NUMBERS), sample(0.75, normal(5), only=FLOATS)]
    cases(op, reference=reference, samples=[*binary_samples(), *numbers, at_edges(2)], errors=MISMATCH)
for op, reference in [
    (ops.maximum, np.maximum),
    (ops.minimum, np.minimum),
    (ops.fmax, np.fmax),
    (ops.fmin, np.fmin),
]:
    cases(
        op, reference=reference, samples=[*binary_samples(), sample(normal(9), 1, only=NUMBERS), at_edges(2)]
    )
for op, reference in [
    (ops.subtract, np.subtract),
    (ops.copysign, keeping_dtype(np.copysign)),
    (ops.hypot, np.hypot),
    (ops.atan2, np.arctan2),
    (ops.logaddexp, np.logaddexp),
    (ops.heaviside, keeping_dtype(np.heaviside)),
]:
    cases(op, reference=reference, samples=[*binary_samples(), *with_numbers(), at_edges(2)])
for op, reference in [
    (ops.divide, np.divide),
    (ops.floor_divide, np.floor_divide),
    (ops.remainder, np.remainder),
    (ops.trunc_divide, keeping_dtype(lambda x, y: np.trunc(np.divide(x, y)))),
]:
    negative = sample(normal(9), uniform(9, low=-3, high=-0.5))
    by_zero = sample(normal(4), np.zeros(4), gradient=False, only=FLOATS)
    cases(
        op, reference=reference, samples=[*binary_samples(y=(0.5, 3)), *with_numbers(0.5), negative, by_zero]
    )
cases(
    ops.pow,
    reference=power,
    samples=[
        *binary_samples(x=(0.5, 2), y=(-2, 2)),
        *with_numbers(0.5),
        *(sample(uniform(11, low=-2, high=-0.5), y) for y in (0, 1, 2, 3, 4, 5)),
        *(sample(uniform(11, low=0.5, high=2), y, only=FLOATS) for y in (-3, -2, -1.5, -1, -0.5, 0.5, 1.5)),
        at_edges(2),
    ],
)

for op, reference, low, high in [
    (ops.negative, np.negative, -3, 3),
    (ops.abs, np.abs, -3, 3),
    (ops.sign, np.sign, -3, 3),
    (ops.square, np.square, -3, 3),
    (ops.reciprocal, np.reciprocal, 0.2, 3),
    (ops.sqrt, np.sqrt, 0.2, 9),
    (ops.rsqrt, lambda x: 1 / np.sqrt(x), 0.2, 9),
    (ops.floor, keeping_dtype(np.floor), -3, 3),
    (ops.ceil, keeping_dtype(np.ceil), -3, 3),
    (ops.trunc, keeping_dtype(np.trunc), -3, 3),
    (ops.round, keeping_dtype(np.rint), -3, 3),
    (ops.frac, keeping_dtype(lambda x: x - np.trunc(x)), -3, 3),
    (ops.exp, np.exp, -3, 3),
    (ops.expm1, np.expm1, -3, 3),
    (ops.log, np.log, 0.2, 9),
    (ops.log1p, np.log1p, -0.8, 9),
    (ops.log2, np.log2, 0.2, 9),
    (ops.log10, np.log10, 0.2, 9),
    (ops.sin, np.sin, -7, 7),
    (ops.cos, np.cos, -7, 7),
    (ops.tan, np.tan, -1.2, 1.2),
    (ops.asin, np.arcsin, -0.9, 0.9),
    (ops.acos, np.arccos, -0.9, 0.9),
    (ops.atan, np.arctan, -5, 5),
    (ops.sinh, np.sinh, -3, 3),
    (ops.cosh, np.cosh, -3, 3),
    (ops.asinh, np.arcsinh, -9, 9),
    (ops.acosh, np.arccosh, 1.2, 9),
    (ops.atanh, np.arctanh, -0.9, 0.9),
    (ops.erf, erf, -2, 2),
    (ops.erfc, erfc, -2, 2),
    (ops.normal_cdf, lambda x: erfc(-x / math.sqrt(2)) / 2, -3, 3),
    (ops.bell_curve, lambda x: np.exp(-x * x / 2), -3, 3),
]:
    cases(op, reference=reference, samples=[*unary_samples(low, high), at_edges()])

cases(
    ops.multiply_add,
    reference=lambda x, a, b: x * a + b,
    samples=[*ternary_samples(), sample(normal(5), 2, 1)],
)
cases(
    ops.lerp,
    reference=lambda x, y, weight: x + weight * (y - x),
    samples=[*ternary_samples(), sample(normal(5), normal(5), 0.25), sample(normal(5), normal(5), 1)],
)
cases(
    ops.clip,
    reference=lambda x, low, high: np.minimum(np.maximum(x, low), high),
    samples=[*ternary_samples(), sample(normal(19), 0, 1), at_edges(3)],
)
cases(
    ops.nan_to_num,
    reference=lambda x, *numbers: np.nan_to_num(x, True, *numbers),
    samples=[sample(normal(19), 1, 2, 3), sample(EDGES, 2, 3, -4)],
)
cases(
    ops.round_to,
    reference=lambda x, up, down, limit: np.where(
        abs(x * up / down) < limit, np.rint(x * up / down) * down / up, x
    ),
    samples=[
        sample(normal(19), 4, 1, 99),
        sample(9 * normal(19), 1, 4, 99),
        sample(EDGES + 0.25, 2, 1, 3, gradient=False),
    ],
)
cases(
    ops.logit,
    reference=lambda x, low, high: np.log((p := np.clip(x, low, high)) / (1 - p)),
    samples=[sample(uniform(19), 0.125, 0.75), sample(EDGES, -INF, INF)],
)

POWERS = constant([0, 1, -3, 20, 3000, -3000])
cases(
    digits.ldexp,
    reference=lambda x, y: np.ldexp(x, np.asarray(y).astype(int)),
    samples=[
        sample(normal(4), constant([0, 1, -3, 5])),
        sample(normal(3), 2),
        sample(EDGES[:, None], POWERS),
    ],
)
cases(digits.frexp_exponent, reference=lambda x: np.frexp(x)[1] * 1.0, samples=[*unary_samples(), at_edges()])
cases(
    digits.nextafter,
    reference=np.nextafter,
    samples=[*binary_samples(), sample(normal(3), 2), sample(np.array([0, 1, NAN]), EDGES[:, None])],
)

PAIR = normal(3, 4), normal(4)
cases(
    dygrad.add,
    reference=lambda x, y, alpha=1: x + alpha * y,
    samples=[sample(*PAIR), sample(*PAIR, alpha=3)],
    dtypes=NUMBERS,
    errors=[error(TypeError, "alpha must be a real number", *PAIR, alpha="2")],
)
cases(
    dygrad.subtract,
    reference=lambda x, y, alpha=1: x - alpha * y,
    samples=[sample(*PAIR), sample(*PAIR, alpha=3), sample(normal(4), 2, alpha=3)],
    dtypes=NUMBERS,
)
cases(
    dygrad.divide,
    reference=lambda x, y, rounding_mode: keeping_dtype(lambda x, y: getattr(np, rounding_mode)(x / y))(x, y),
    samples=[sample(3 * normal(3, 4), normal(4), rounding_mode=mode) for mode in ("floor", "trunc")],
    dtypes=NUMBERS,
    errors=[error(ValueError, "rounding_mode", *PAIR, rounding_mode="up")],
)
cases(
    dygrad.clip,
    reference=lambda x, min=None, max=None: x if min is max is None else np.clip(x, min, max),
    samples=[sample(normal(9), **bounds) for bounds in ({}, {"min": 0}, {"max": 1}, {"min": 0, "max": 1})],
    dtypes=NUMBERS,
    errors=[
        error(ValueError, "min must not exceed max", normal(3), 2, 1),
        error(TypeError, "min", normal(3), "0"),
    ],
)
cases(
    dygrad.scale,
    reference=lambda x, scale, bias, bias_after_scale=True, act=None: np.asarray(
        (np.tanh if act else np.asarray)(x * scale + bias if bias_after_scale else (x + bias) * scale)
    ).astype(x.dtype),
    samples=[
        sample(normal(7), 2, 1),
        sample(normal(7), 0.5, 1.5),
        sample(normal(7), 2, 1, False),
        sample(normal(7), normal(), 1, act="tanh", only=FLOATS),
    ],
    dtypes=NUMBERS,
    errors=[error(ValueError, "act must be", normal(3), act="cube")],
)
cases(
    dygrad.round,
    reference=np.round,
    samples=[sample(3 * normal(9), 1), sample(np.array([15.0, 25, -15, 14, 26]), -1, only=INTEGERS)],
    dtypes=NUMBERS,
)
cases(
    dygrad.nan_to_num,
    reference=np.nan_to_num,
    samples=[sample(normal(5)), sample(EDGES, nan=2, posinf=3, neginf=-4)],
    dtypes=NUMBERS,
)
cases(
    dygrad.add_n,
    reference=lambda inputs: sum(inputs[1:], inputs[0]),
    samples=[sample([normal(2, 3) for _ in range(count)]) for count in (1, 2, 5)],
    dtypes=NUMBERS,
    errors=[error(ValueError, "one shape", [normal(2), normal(1)]), error(ValueError, "at least one", [])],
)
cases(
    dygrad.logit,
    reference=lambda x, eps=0: np.log((p := np.clip(x, eps, 1 - eps)) / (1 - p)),
    samples=[sample(uniform(9, low=0.1, high=0.9)), sample(normal(9), 0.125)],
    errors=[error(ValueError, "eps", normal(3), 0.75)],
)
cases(dygrad.stanh, reference=lambda x: 1.7159 * np.tanh(0.67 * x), samples=unary_samples())
cases(dygrad.deg2rad, reference=np.deg2rad, samples=unary_samples())
cases(dygrad.rad2deg, reference=np.rad2deg, samples=unary_samples())
