"""The errors that docs/reference/accuracy.md states. Run this file as a script to measure them."""

import sys

import numpy as np
import pytest

import dygrad
from dygrad.kernels.dispatch.op import OPS

WIDE = np.longdouble
PI = 4 * np.arctan(WIDE(1))
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def erf_series(x):
    term, total = x, x
    for n in range(1, 40):
        term = term * 2 * x * x / (2 * n + 1)
        total = total + term
    return 2 / np.sqrt(PI) * np.exp(-x * x) * total


def erfc(x):
    size = np.clip(np.abs(x), 1.25, 100)
    fraction = size
    for n in range(200, 0, -1):
        fraction = size + WIDE(n) / 2 / fraction
    tail = np.exp(-size * size) / np.sqrt(PI) / fraction
    return np.where(np.abs(x) < 1.25, 1 - erf_series(np.clip(x, -2, 2)), np.where(x < 0, 2 - tail, tail))


def sinc(x):
    nearest = np.round(x)
    return np.where(x == 0, 1, (1 - 2 * (nearest % 2)) * np.sin(PI * (x - nearest)) / (PI * x))


def exponents(x, rng):
    """Some that spread the powers over the whole range, small ones, and the halves and whole numbers."""
    reach = 1.1 * np.log(np.finfo(x.dtype).max) / np.log(np.abs(x))
    kinds = [
        reach * rng.uniform(-1, 1, len(x)),
        rng.uniform(-3, 3, len(x)),
        rng.integers(-12, 13, len(x)) / 2,
    ]
    return np.choose(rng.integers(0, 3, len(x)), kinds)


def partners(x, rng):
    return np.where(rng.random(len(x)) < 0.7, x * rng.uniform(-3, 3, len(x)), rng.permutation(x))


# The reference, and the largest error allowed, in units in the last place.
BOUNDS = {
    "exp": (np.exp, 1.5),
    "expm1": (np.expm1, 2),
    "log": (np.log, 1),
    "log1p": (np.log1p, 1),
    "tanh": (np.tanh, 3),
    "sigmoid": (lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x))), 3),
    "erf": (lambda x: np.where(np.abs(x) < 1.25, erf_series(np.clip(x, -2, 2)), 1 - erfc(x)), 1.5),
    "erfc": (erfc, 7),
    "normal_cdf": (lambda x: erfc(-x / np.sqrt(WIDE(2))) / 2, 7),
    "sin": (np.sin, 2.5),
    "cos": (np.cos, 2.5),
    "cosh": (np.cosh, 4),
    "asinh": (np.arcsinh, 3),
    "acosh": (np.arccosh, 3),
    "atanh": (np.arctanh, 3),
    "log2": (np.log2, 2),
    "log10": (np.log10, 2),
    "tan": (np.tan, 4),
    "asin": (np.arcsin, 3),
    "acos": (np.arccos, 2),
    "atan": (np.arctan, 3),
    "sinh": (np.sinh, 3),
    "log_sigmoid": (lambda x: -np.logaddexp(0, -x), 3.5),
    "gelu": (lambda x: np.maximum(x, -1000) * erfc(-x / np.sqrt(WIDE(2))) / 2, 7),
    "bell_curve": (lambda x: np.exp(-x * x / 2), 1.5),
    "sinc": (sinc, 4.5),
}
# For functions of two arguments, also how the second is drawn.
PAIR_BOUNDS = {
    "pow": (np.power, 3, exponents),
    "atan2": (np.arctan2, 3, partners),
    "hypot": (np.hypot, 1.5, partners),
}
# NumPy lacks these, so their references take mpmath and one number.
SPECIAL_BOUNDS = {
    "erfinv": (lambda mp, x: mp.erfinv(x), 3),
    "lgamma": (lambda mp, x: mp.loggamma(x).real, 8),
    "digamma": (lambda mp, x: mp.digamma(x), 8),
    "trigamma": (lambda mp, x: mp.psi(1, x) if x > 0 else (mp.pi / mp.sinpi(x)) ** 2 - mp.psi(1, 1 - x), 8),
    "i0e": (lambda mp, x: mp.besseli(0, x) * mp.exp(-abs(x)), 10),
    "i1e": (lambda mp, x: mp.besseli(1, x) * mp.exp(-abs(x)), 10),
}
ALL_BOUNDS = BOUNDS | PAIR_BOUNDS | SPECIAL_BOUNDS


def arguments(dtype, count):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    overflow, underflow = np.log(float(info.max)), np.log(float(info.smallest_subnormal))
    edges = np.array(
        [0, np.inf, np.nan, 1, info.max, info.tiny, info.smallest_subnormal, overflow, underflow], dtype
    )
    parts = [edges, np.nextafter(edges, dtype(0)), np.nextafter(edges, dtype(np.inf))]
    parts += [rng.uniform(0, high, count) for high in (1, 4, 40, 3 - underflow)]
    parts.append(2 ** rng.uniform(info.minexp - info.nmant, info.maxexp, count))
    parts.append(2 ** rng.uniform(-30, 32, count))
    parts.append(np.round(2 ** rng.uniform(0, 32, count)) * (np.pi / 2))
    parts.append(1 + rng.uniform(-1, 1, count) * 2 ** rng.uniform(-info.nmant, 0, count))
    positive = np.concatenate(parts).astype(dtype)
    return np.concatenate([positive, -positive])


def operands(name, dtype, count):
    x = arguments(dtype, count)
    if name not in PAIR_BOUNDS:
        return [x]
    edges = np.concatenate([x[:27], [0.5, 2, 3]]).astype(dtype)
    grid = np.meshgrid(*[np.concatenate([edges, -edges])] * 2)
    y = PAIR_BOUNDS[name][2](x, np.random.default_rng(2))
    return [np.concatenate([every.ravel(), drawn]).astype(dtype) for every, drawn in zip(grid, (x, y))]


def run(name, *arrays):
    return OPS[name](*map(dygrad.to_tensor, arrays)).numpy()


def in_ulp(error, size, dtype):
    info = np.finfo(dtype)
    exponent = np.maximum(np.frexp(size)[1] - 1, info.minexp)
    return float(np.max(np.abs(error) / np.ldexp(WIDE(1), exponent - info.nmant)))


def worst_error(name, dtype, count):
    arrays = operands(name, dtype, count)
    exact, found = (BOUNDS | PAIR_BOUNDS)[name][0](*[x.astype(WIDE) for x in arrays]), run(name, *arrays)
    rounded = exact.astype(dtype)
    special = ~np.isfinite(rounded) | (exact == 0)
    np.testing.assert_array_equal(found[special], rounded[special])
    np.testing.assert_array_equal(np.signbit(found[exact == 0]), np.signbit(rounded[exact == 0]))
    return in_ulp(found[~special] - exact[~special], exact[~special], dtype)


def worst_special_error(name, dtype, count):
    mp, rng, info = pytest.importorskip("mpmath").mp, np.random.default_rng(0), np.finfo(dtype)
    small = 2 ** rng.uniform(-info.nmant, 0, count)
    if name == "erfinv":
        parts = [rng.uniform(-1, 1, 2 * count), small**4, 1 - small]
    else:
        zeros = rng.choice([1, 2, 1.4616321449683623], count) + small * rng.choice([-1, 1], count)
        parts = [rng.uniform(-12, 12, 2 * count), zeros, 2 ** rng.uniform(-60, 60, count)]
    x = np.concatenate(parts).astype(dtype)
    with mp.workdps(50):
        exact = np.array([WIDE(str(SPECIAL_BOUNDS[name][0](mp, mp.mpf(float(value))))) for value in x])
    # Left of 0 these two are differences of terms that may be much larger.
    size = np.where(x < 0, np.maximum(abs(exact), 4), exact) if name in ("lgamma", "digamma") else exact
    return in_ulp(run(name, x) - exact, size, dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ALL_BOUNDS)
def test_error_is_within_its_bound(name, dtype):
    if np.finfo(WIDE).nmant <= np.finfo(dtype).nmant:
        pytest.skip("this platform has no wider float to compare with")
    error = worst_special_error(name, dtype, 40) if name in SPECIAL_BOUNDS else worst_error(name, dtype, 1000)
    assert error <= ALL_BOUNDS[name][1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ALL_BOUNDS)
def test_a_result_does_not_depend_on_its_neighbours(name, dtype):
    arrays = operands(name, dtype, 50)
    order = np.random.default_rng(1).permutation(len(arrays[0]))
    np.testing.assert_array_equal(run(name, *[x[order] for x in arrays]), run(name, *arrays)[order])


def assert_same_floats(found, expected):
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(expected[found == 0]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_that_the_dtype_holds_are_exact(dtype):
    info = np.finfo(dtype)
    twos = np.arange(info.minexp - info.nmant, info.maxexp)
    assert_same_floats(run("log2", np.ldexp(dtype(1), twos)), twos.astype(dtype))
    assert_same_floats(run("pow", np.array(2, dtype), twos.astype(dtype)), np.ldexp(dtype(1), twos))
    tens = np.arange(-37, 39)
    assert_same_floats(run("log10", np.array([f"1e{n}" for n in tens], dtype)), tens.astype(dtype))
    held = [(x, y, x**y) for x in range(-300, 300) for y in range(54) if abs(x**y) < 2 << info.nmant]
    x, y, expected = np.array(held, dtype).T.copy()
    assert_same_floats(run("pow", x, y), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_division_of_floats_is_exact(dtype):
    rng = np.random.default_rng(0)
    x, y = operands("hypot", dtype, 100)
    divisors = rng.standard_normal(5000).astype(dtype)
    multiples = divisors * np.round(2 ** rng.uniform(0, np.finfo(dtype).nmant - 4, 5000)).astype(dtype)
    for dividends in multiples, -multiples, np.nextafter(multiples, dtype(0)), np.roll(multiples, 1) % 9:
        x, y = np.concatenate([x, dividends]), np.concatenate([y, divisors])
    assert_same_floats(run("remainder", x, y), np.remainder(x, y))
    assert_same_floats(run("floor_divide", x, y), np.floor_divide(x, y, dtype=np.float64).astype(dtype))


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_division_and_powers_of_integers_are_exact(dtype):
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    edges = np.array([info.min, info.min + 1, info.max, -1, 1, 2, -7, 0], dtype)
    x, y = (rng.integers(info.min, info.max, (info.bits, 64), dtype) for _ in range(2))
    x, y = x >> np.arange(info.bits, dtype=dtype)[:, None], y >> np.arange(info.bits, dtype=dtype)[:, None]
    y[y == 0] = 3
    for a, b in (
        (x[:, None], y),
        (x // y[-20] * y[-20] - 1, y[-20]),
        (edges[:, None], edges[:-1]),
        (edges, y[-40:, :8]),
    ):
        np.testing.assert_array_equal(run("floor_divide", a, b), a // b)
        np.testing.assert_array_equal(run("remainder", a, b), a % b)
    np.testing.assert_array_equal(run("pow", x, y & info.max), x ** (y & info.max))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_arithmetic_over_the_whole_range_and_in_any_layout(dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    turns = np.exp(1j * rng.uniform(-4, 4, (2, 130, 301)))
    x, y = (turns * 2 ** rng.uniform(8 + info.minexp, info.maxexp - 8, (130, 301))).astype(dtype)
    unit = turns[0].astype(dtype)
    for name, reference, arrays in [
        ("divide", np.divide, (x, y)),
        ("multiply", np.multiply, (x, unit[0])),
        ("add", np.add, (x[:, :3], y[:, :1])),
        ("subtract", np.subtract, (x[:, None, :2], y[:3, :2])),
        ("abs", np.abs, (x,)),
        ("exp", np.exp, (unit * 85,)),
    ]:
        expected = reference(*[array.astype(np.clongdouble) for array in arrays])
        found = run(name, *arrays)
        assert np.all(abs(found - expected) <= 3 * info.eps * abs(expected)), name
        turned = [dygrad.to_tensor(np.broadcast_to(a, found.shape).T.copy()).T for a in arrays]
        np.testing.assert_array_equal(OPS[name](*turned).numpy(), found)
    parts = [0, -0.0, 1, np.log(info.max) + 0.3, np.inf, -np.inf, np.nan]
    edges = np.array([complex(a, b) for a in parts for b in [*parts[:3], 0.8, *parts[4:]]], dtype)
    for found, expected in (
        (run("exp", edges), np.exp(edges)),
        (run("divide", edges, 0 * unit[0, 0]), edges / 0),
    ):
        np.testing.assert_allclose(found.view(info.dtype), expected.view(info.dtype), 4 * info.eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_power_is_the_same_for_a_number_and_for_mixed_exponents(dtype):
    x, exponents = arguments(dtype, 20), [0, 1, 2, 3, 4, -1, -2, -3, 0.5, -0.5, 1.5, -1.5, 1.75, 5]
    mixed = (dygrad.to_tensor(x[:, None]) ** dygrad.to_tensor(np.array(exponents, dtype))).numpy()
    for column, y in zip(mixed.T, exponents, strict=True):
        np.testing.assert_array_equal((dygrad.to_tensor(x) ** y).numpy(), column)
        info, exact = np.finfo(dtype), np.power(x.astype(WIDE), np.full(len(x), y, WIDE)).astype(dtype)
        np.testing.assert_allclose(column, exact, 2.5 * info.eps, 2 * info.smallest_subnormal)


@pytest.mark.parametrize("name", ["floor", "ceil", "trunc", "round"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_is_exact(name, dtype):
    x = np.concatenate([arguments(dtype, 200), np.arange(-9, 9, 0.5, dtype)])
    found, expected = run(name, x), getattr(np, name)(x)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(np.signbit(found[x == x]), np.signbit(expected[x == x]))


@pytest.mark.parametrize("upper", [False, True])
def test_the_incomplete_gamma_function_is_accurate_whatever_its_neighbours(upper):
    mp, rng = pytest.importorskip("mpmath").mp, np.random.default_rng(0)
    a = 2 ** rng.uniform(-3, 9, 99)
    x = a * 2 ** rng.uniform(-1, 1, 99)
    with mp.workdps(30):
        ranges = [(end, mp.inf) if upper else (0, end) for end in x]
        exact = [float(mp.gammainc(shape, *ends, regularized=True)) for shape, ends in zip(a, ranges)]
    found = OPS["incomplete_gamma"](dygrad.to_tensor(a), dygrad.to_tensor(x), upper).numpy()
    np.testing.assert_allclose(found, exact, 2e-13)
    alone = [OPS["incomplete_gamma"](*dygrad.to_tensor(pair), upper).item() for pair in np.stack([a, x], 1)]
    np.testing.assert_array_equal(found, alone)


def test_gelu_keeps_its_relative_accuracy_in_the_negative_tail():
    x = np.linspace(-12, -3, 500, dtype=np.float32)
    np.testing.assert_allclose(run("gelu", x), x * BOUNDS["normal_cdf"][0](x.astype(WIDE)), rtol=1e-6)


if __name__ == "__main__":
    np.seterr(all="ignore")
    for name in ALL_BOUNDS:
        measure, share = (worst_special_error, 40) if name in SPECIAL_BOUNDS else (worst_error, 1)
        errors = [measure(name, dtype, int(sys.argv[1]) // share) for dtype in (np.float32, np.float64)]
        print(name, *(f"{error:.2f}" for error in errors))
