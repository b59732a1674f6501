"""Derivatives of factorisations where the factors are not unique: each is right, or raises."""

import numpy as np
import pytest

import dygrad
from dygrad import linalg
from dygrad.errors import InvalidArgumentError

pytestmark = pytest.mark.training


def turned(values, rows=None, symmetric=True):
    """A matrix whose values are these, to rounding."""
    rng, size = np.random.default_rng(0), len(values)
    left, right = (np.linalg.qr(rng.standard_normal((n, size)))[0] for n in (rows or size, size))
    return (left * values) @ (left if symmetric else right).T


def weighted(x):
    weights = np.random.default_rng(1).standard_normal(x.shape)
    return (x * dygrad.to_tensor(weights).astype(x.dtype)).sum()


def gradient(loss, at, dtype="float64"):
    x = dygrad.to_tensor(at, dtype, stop_gradient=False)
    return dygrad.grad(loss(x), x)[0].numpy()


def assert_right(loss, at, dtype="float64"):
    direction = np.random.default_rng(2).standard_normal(at.shape)
    ahead, behind = (loss(dygrad.to_tensor(at + step * direction)).item() for step in (1e-6, -1e-6))
    found = (gradient(loss, at, dtype) * direction).sum()
    assert found == pytest.approx((ahead - behind) / 2e-6, rel=1e-4, abs=1e-5)


def along_gradient(loss):
    def slope(x):
        x.stop_gradient = False
        return weighted(dygrad.grad(loss(x), x, create_graph=True)[0])

    return slope


def eigh(x):
    return linalg.eigh((x + x.T) / 2)


def by_eigh(x, function):
    w, v = eigh(x)
    return (v * function(w)) @ v.T


def by_svd(x, function):
    u, s, vh = linalg.svd(x)
    return (u * function(s)) @ vh


def by_eig(x, function):
    w, v = linalg.eig(x)
    return ((v * function(w)) @ linalg.inv(v)).real()


def top_pair(x):
    w, v = eigh(x)
    return w[-1] * weighted(v[:, -1:] * v[:, -1])


def lower_span(x):
    v = eigh(x)[1][:, :2]
    return weighted(v @ v.T)


def polar(x):
    u, _, vh = linalg.svd(x)
    return weighted(u @ vh)


def best_rank_one(x):
    u, s, vh = linalg.svd(x)
    return weighted((u[:, :1] * s[0]) @ vh[:1])


TIED = [np.diag([1.0, 1, 3]), turned([1, 1, 3])]
DTYPES = ["float32", "float64"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("at", [np.eye(3), *TIED])
@pytest.mark.parametrize("function", [dygrad.sqrt, dygrad.exp, dygrad.log, lambda w: w])
@pytest.mark.parametrize("through", [by_eigh, by_svd, by_eig])
def test_a_matrix_function_at_equal_values_raises(through, function, at, dtype):
    for measure in weighted, dygrad.sum, lambda y: y[0, 1]:
        try:
            assert_right(lambda x: measure(through(x, function)), at, dtype)  # noqa: B023
        except InvalidArgumentError as error:
            assert "not unique" in str(error)
        else:
            assert at is TIED[1], "only rounding can have separated the values"


@pytest.mark.parametrize("at", [*TIED, turned([0, 0, 3])])
def test_one_of_two_tied_vectors_has_no_gradient(at):
    for vectors in lambda x: eigh(x)[1], lambda x: linalg.svd(x)[0]:
        with pytest.raises(InvalidArgumentError, match="not unique"):
            gradient(lambda x: weighted(vectors(x)[:, 1]), at)  # noqa: B023


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("loss", "points"),
    [
        (lambda x: eigh(x)[0].exp().sum(), [np.eye(3), *TIED]),
        (lambda x: (linalg.eigvals(x) ** 2).sum().real(), TIED),
        (lambda x: linalg.norm(x, "nuc"), [np.eye(3), *TIED]),
        (top_pair, [*TIED, turned([0, 0, 3]), np.diag([0.0, 0, 3])]),
        (lower_span, TIED),
        (polar, [np.eye(3), *TIED, turned([1, 1, 1], 5, False)]),
        (best_rank_one, [*TIED, turned([0, 0, 3], 5, False), turned([0, 0, 3], 5, False).T]),
        (lambda x: weighted(linalg.pinv(x, 0.1)), [np.diag([2, 2, 0.1]), turned([2, 2, 0.1, 0.1], 5, False)]),
        (lambda x: weighted(linalg.lstsq(x, x[:, :1] ** 2 + 1, 0.1)[0]), [turned([2, 2, 0.1], 5, False)]),
        (
            lambda x: weighted(linalg.qr(x)[0][:, 0] ** 2),
            [np.ones((3, 2)), np.eye(3) * [1, 0, 1] + [1, 0, 1]],
        ),
    ],
)
def test_a_loss_that_does_not_tell_tied_vectors_apart_has_its_gradient(loss, points, dtype):
    for at in points:
        assert_right(loss, at, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_whitening_fewer_samples_than_features_has_its_gradient(dtype):
    def whitened(x):
        return weighted(x @ by_eigh(x.T @ x, lambda w: (w + 1e-2).rsqrt()))

    assert_right(whitened, np.random.default_rng(0).standard_normal((4, 12)), dtype)


@pytest.mark.parametrize("least", [1e-2, 3e-3, 1e-3, 1e-4, 1e-5])
@pytest.mark.parametrize("shift", [1e-3, 1e-5])
def test_float32_whitening_with_close_eigenvalues_is_right_or_raises(least, shift):
    samples = turned(np.geomspace(1, least, 48), 96, False)
    at = (samples.T @ samples).astype("float32")

    def whitened(x):
        return weighted(dygrad.to_tensor(samples, x.dtype) @ by_eigh(x, lambda w: (w + shift).rsqrt()))

    expected = gradient(whitened, at)
    try:
        assert np.linalg.norm(gradient(whitened, at, "float32") - expected) < 0.01 * np.linalg.norm(expected)
    except InvalidArgumentError:
        assert least < 3e-3, "float32 tells these values apart well enough"


@pytest.mark.parametrize("at", TIED)
def test_second_derivatives_at_equal_values(at):
    for norm in "nuc", 2:
        assert_right(along_gradient(lambda x: linalg.norm(x, norm, [0, 1])), at)  # noqa: B023
    for values in linalg.svdvals, linalg.eigvalsh, lambda x: eigh(x)[0], lambda x: linalg.eigvals(x).real():
        slope = along_gradient(lambda x: ((values(x) - 1) ** 2).sum())  # noqa: B023
        assert np.isfinite(slope(dygrad.to_tensor(at)).item())
        with pytest.raises(InvalidArgumentError, match="second derivative"):
            gradient(slope, at)


@pytest.mark.parametrize(
    ("loss", "at", "message"),
    [
        (polar, turned([0, 1, 3], 5, False), "or zero"),
        (lambda x: weighted(by_svd(x, lambda s: s)), np.eye(3, 2) * [1, 0], "or zero"),
        (lambda x: weighted(linalg.qr(x)[0]), turned([0, 1, 3]), "depends on those before it"),
        (lambda x: weighted(linalg.qr(x, "r")), np.ones((3, 2)), "depends on those before it"),
        (lambda x: (linalg.eigvals(x) ** 2).sum().real(), np.array([[1.0, 1], [0, 1]]), "full set"),
        (lambda x: weighted(linalg.eigh(x * (1 + 1j))[1].real()), turned([1, 2, 3]), "phases"),
        (lambda x: weighted(linalg.svd(x + 1j)[0].real()), turned([1, 2, 3]), "phases"),
    ],
)
def test_a_factor_that_is_not_unique_has_no_gradient(loss, at, message):
    with pytest.raises(InvalidArgumentError, match=message):
        gradient(loss, at)


@pytest.mark.parametrize("zeros", [0, 1, 2, 3, 4, 6, 8])
def test_second_derivatives_of_det_at_any_rank(zeros):
    values = np.r_[np.zeros(zeros), np.geomspace(1e-5, 1, 8 - zeros)]
    found = gradient(lambda x: dygrad.grad(linalg.det(x), x, create_graph=True)[0][0, 0], np.diag(values))
    expected = np.diag([0] + [np.delete(values, [0, i]).prod() for i in range(1, 8)])
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-13 * values[zeros + 2 :].prod())


def test_a_second_derivative_of_det_takes_memory_in_proportion_to_the_matrix():
    at = turned(np.r_[np.zeros(20), np.ones(20)])
    dygrad.device.reset_max_memory_allocated()
    before = dygrad.device.memory_allocated()
    gradient(along_gradient(linalg.det), at)
    assert dygrad.device.max_memory_allocated() - before < 150 * at.nbytes
