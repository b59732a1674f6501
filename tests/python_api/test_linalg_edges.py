"""Singular, non-finite and empty matrices."""

import numpy as np
import pytest

import dygrad
from dygrad import linalg

FUNCTIONS = [
    "cholesky",
    "det",
    "eig",
    "eigh",
    "eigvalsh",
    "inv",
    "matrix_exp",
    "pinv",
    "qr",
    "svd",
    "svdvals",
    "cond",
]


def results(name, x):
    found = getattr(linalg, name)(dygrad.to_tensor(x))
    return [part.numpy() for part in (found if isinstance(found, tuple) else [found])]


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_non_finite_matrix_gives_nan_and_spares_the_batch(name, bad):
    x = np.stack([np.eye(3) + 1] * 2)
    x[0, 0, 0] = bad
    for found, alone in zip(results(name, x), results(name, x[1]), strict=True):
        assert np.isnan(found[0]).any()
        np.testing.assert_allclose(found[1], alone)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_empty_batch(name):
    assert all(len(part) == 0 for part in results(name, np.zeros((0, 2, 2))))


def test_the_unused_triangle_is_not_read():
    x = dygrad.to_tensor([[4.0, np.nan], [0.0, 9.0]])
    assert linalg.cholesky(x).tolist() == linalg.cholesky(x.T, upper=True).tolist() == [[2, 0], [0, 3]]
    assert linalg.eigvalsh(x).tolist() == [4, 9]


def test_singular_matrices():
    x = dygrad.ones([2, 2])
    assert linalg.det(x) == 0 and linalg.slogdet(x).tolist() == [0, -np.inf]
    assert linalg.cond(x, 1) == linalg.cond(x * 0) == np.inf
    np.testing.assert_allclose(linalg.pinv(x, 1e-6).numpy(), 0.25, 1e-6)


@pytest.mark.training
def test_derivatives_of_det_at_a_zero_matrix_up_to_the_third():
    x = dygrad.zeros([3, 3], "float64", requires_grad=True)
    value = linalg.det(x)
    for place in (0, 1), (1, 0), (2, 2):
        assert value == 0
        value = dygrad.grad(value, x, create_graph=True)[0][place]
    assert value == -1


@pytest.mark.training
def test_a_singular_matrix_does_not_spoil_the_gradient_of_slogdet_in_its_batch():
    x = dygrad.to_tensor(np.stack([np.zeros((2, 2)), 2 * np.eye(2)]), stop_gradient=False)
    linalg.slogdet(x)[1, 1].backward()
    np.testing.assert_array_equal(x.grad.numpy(), [np.zeros((2, 2)), np.eye(2) / 2])


@pytest.mark.training
def test_vectors_that_only_complete_a_basis_refuse_a_gradient():
    x = dygrad.to_tensor([[1.0], [2.0]], stop_gradient=False)
    for basis in linalg.svd(x, full_matrices=True)[0], linalg.qr(x, "complete")[0]:
        np.testing.assert_allclose(
            dygrad.grad(abs(basis[0, 0]), x, retain_graph=True)[0].numpy() * 5**1.5, [[4], [-2]], 1e-5
        )
        with pytest.raises(ValueError, match="not unique"):
            dygrad.grad(basis[0, 1], x)


@pytest.mark.training
def test_autocast_does_not_reach_inside():
    x = dygrad.to_tensor([[2.001, 1.0], [0.5, 3.0]])

    def compute():
        return [y.tolist() for y in (linalg.lstsq(x, x.T)[0], linalg.matrix_power(x, -3), linalg.cov(x))]

    expected = compute()
    with dygrad.amp.auto_cast(dtype="bfloat16"):
        assert compute() == expected
