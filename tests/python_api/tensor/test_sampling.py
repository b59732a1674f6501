"""The laws of standard_gamma, poisson and binomial, and the gradient of the first, against SciPy."""

import math

import numpy as np
import pytest
from scipy import special, stats

import dygrad
from tests.support import at_thread_counts, const, leaf

COUNT = 100_000


def filled(value, dtype="float64"):
    dygrad.seed(0)
    return dygrad.full([COUNT], value, dtype)


def assert_follows(draws, law):
    """The mean, the variance, and a chi-square test on bins of about equal probability."""
    draws = draws.numpy().astype("float64")
    mean, variance, kurtosis = map(float, law.stats("mvk"))
    assert abs((draws - mean).mean()) < 4.5 * math.sqrt(variance / COUNT)
    assert abs(((draws - mean) ** 2).mean() / variance - 1) < 4.5 * math.sqrt((kurtosis + 2) / COUNT)
    edges = np.unique(law.ppf(np.r_[0.001, np.linspace(0.02, 0.98, 49), 0.999]))
    edges = edges[(law.sf(edges) > 1e-4) & (abs(edges) > 1e-300) | (edges == 0) & (law.cdf(0) > 0)]
    found = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    assert stats.chisquare(found, COUNT * np.diff(np.r_[0, law.cdf(edges), 1])).pvalue > 1e-4


@pytest.mark.parametrize("a", [0.003, 0.3, 1, 1.5, 30, 1e5])
def test_gamma(a):
    assert_follows(dygrad.standard_gamma(filled(a)), stats.gamma(a))


@pytest.mark.parametrize("rate", [0.002, 0.7, 9.99, 10, 13.5, 80, 1e6])
def test_poisson(rate):
    assert_follows(dygrad.poisson(filled(rate)), stats.poisson(rate))


@pytest.mark.parametrize(
    ("n", "p"),
    [(1, 0.3), (7, 0.9), (19, 0.5), (20, 0.5), (50, 0.75), (1000, 0.011), (10**12, 3e-12), (10**9, 0.4)],
)
def test_binomial(n, p):
    assert_follows(dygrad.binomial(const(n, "int64"), filled(p)), stats.binom(n, p))


@pytest.mark.parametrize("size", [1e12, 4e15, 1e22])
def test_huge_parameters_give_the_normal_limit(size):
    for draw in dygrad.standard_gamma, dygrad.poisson:
        assert_follows((draw(filled(size)) - size) / math.sqrt(size), stats.norm())
    n = int(min(size, 2**53))
    successes = dygrad.binomial(const(n, "int64"), filled(0.5))
    assert_follows((successes - n // 2).astype("float64") / math.sqrt(n / 4), stats.norm())


def test_values_do_not_depend_on_the_threads():
    def draws():
        x = filled(0.0).uniform_(0, 40)
        return dygrad.stack(
            [dygrad.standard_gamma(x), dygrad.poisson(x), dygrad.binomial(x.ceil(), x / 40) * 1.0]
        )

    one, several = at_thread_counts(draws, 1, 3)
    np.testing.assert_array_equal(one.numpy(), several.numpy())


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_the_ends_of_the_ranges(dtype):
    x = const([0, math.inf, math.nan], dtype)
    for draw, least in (dygrad.standard_gamma, dygrad.finfo(dtype).tiny), (dygrad.poisson, 0):
        assert draw(x).dtype is x.dtype
        np.testing.assert_array_equal(draw(x).astype("float64").numpy(), [least, math.inf, math.nan])
    counts = const([[0], [2**40 + 1]], "int64")
    assert dygrad.binomial(counts, const([0, 1], dtype)).tolist() == [[0, 0], [0, 2**40 + 1]]


def test_invalid_parameters_are_refused():
    for draw in dygrad.standard_gamma, dygrad.poisson:
        with pytest.raises(ValueError, match="negative"):
            draw(const([1, -1]))
    for count, prob in (-1, 0.5), (1.5, 0.5), (math.nan, 0.5), (1e17, 0.5), (1, 1.1), (1, math.nan):
        with pytest.raises(ValueError, match="binomial"):
            dygrad.binomial(const(count), const(prob))


@pytest.mark.training
@pytest.mark.parametrize("a", [0.05, 0.9, 1, 4, 19.9, 20, 300, 1e5])
def test_a_gamma_value_keeps_its_quantile(a):
    dygrad.seed(0)
    shapes = leaf(np.full(200, a), "float64")
    x = dygrad.standard_gamma(shapes)
    (first,) = dygrad.grad(x, shapes, retain_graph=True)
    (recorded,) = dygrad.grad(x, shapes, create_graph=True)
    (second,) = dygrad.grad(recorded, shapes)
    step = 2e-4 * a * min(a, 1)
    low, middle, high = (
        special.gammaincinv(a + k * step, special.gammainc(a, x.numpy())) for k in (-1, 0, 1)
    )
    np.testing.assert_allclose(first.numpy(), (high - low) / (2 * step), rtol=1e-5)
    np.testing.assert_allclose(recorded.numpy(), first.numpy(), rtol=1e-9)
    curvature = (high - 2 * middle + low) / step**2
    np.testing.assert_allclose(second.numpy(), curvature, rtol=1e-3, atol=1e-3 * abs(curvature).max())


@pytest.mark.training
def test_the_gradient_is_finite_at_any_size():
    shapes = leaf([0, 1e-30, 1e-4, 1e30])
    assert dygrad.grad(dygrad.standard_gamma(shapes), shapes)[0].tolist() == [0, 0, 0, 1]
