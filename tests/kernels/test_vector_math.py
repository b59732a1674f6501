"""The errors that docs/accuracy.md states. Run this file as a script to measure them."""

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
}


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


def run(name, x):
    return OPS[name](dygrad.to_tensor(x)).numpy()


def worst_error(name, dtype, count):
    x = arguments(dtype, count)
    exact, found = BOUNDS[name][0](x.astype(WIDE)), run(name, x)
    rounded = exact.astype(dtype)
    special = ~np.isfinite(rounded) | (exact == 0)
    np.testing.assert_array_equal(found[special], rounded[special])
    np.testing.assert_array_equal(np.signbit(found[exact == 0]), np.signbit(rounded[exact == 0]))
    info = np.finfo(dtype)
    exponent = np.maximum(np.frexp(exact[~special])[1] - 1, info.minexp)
    return float(np.max(np.abs(found[~special] - exact[~special]) / np.ldexp(WIDE(1), exponent - info.nmant)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", BOUNDS)
def test_error_is_within_its_bound(name, dtype):
    if np.finfo(WIDE).nmant <= np.finfo(dtype).nmant:
        pytest.skip("this platform has no wider float to compare with")
    assert worst_error(name, dtype, 1000) <= BOUNDS[name][1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", BOUNDS)
def test_a_result_does_not_depend_on_its_neighbours(name, dtype):
    x = arguments(dtype, 50)
    order = np.random.default_rng(1).permutation(len(x))
    np.testing.assert_array_equal(run(name, x[order]), run(name, x)[order])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_power_is_the_same_for_a_number_and_for_mixed_exponents(dtype):
    x, exponents = arguments(dtype, 20), [0, 1, 2, 3, 4, -1, -2, 0.5, -0.5, 1.75]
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


def test_gelu_keeps_its_relative_accuracy_in_the_negative_tail():
    x = np.linspace(-12, -3, 500, dtype=np.float32)
    np.testing.assert_allclose(run("gelu", x), x * BOUNDS["normal_cdf"][0](x.astype(WIDE)), rtol=1e-6)


if __name__ == "__main__":
    np.seterr(all="ignore")
    for name in BOUNDS:
        print(
            name, *(f"{worst_error(name, dtype, int(sys.argv[1])):.2f}" for dtype in (np.float32, np.float64))
        )
