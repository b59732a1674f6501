"""The C kernels of linear algebra and FFT, at sizes on each side of where they change their method."""

import numpy as np
import pytest

import dygrad
from dygrad import fft, linalg, to_tensor

rng = np.random.default_rng(0)
dtypes = pytest.mark.parametrize("dtype", ["float32", "float64"])
batches = pytest.mark.parametrize("shape", [(19, 5, 5), (2, 3, 31, 31), (1, 13, 13), (3, 37, 37), (211, 211)])


def normal(shape, dtype):
    return rng.standard_normal(shape).astype(dtype)


def definite(shape, dtype):
    x = rng.standard_normal(shape)
    return (x @ x.swapaxes(-1, -2) / shape[-1] + np.eye(shape[-1])).astype(dtype)


def sound(shape, dtype):
    """Well conditioned, with rows that must be exchanged."""
    return definite(shape, dtype)[..., rng.permutation(shape[-1]), :]


def assert_near(found, expected, roundings=32):
    found = found.numpy()
    assert found.shape == expected.shape
    assert abs(found - expected).max() <= roundings * np.finfo(found.dtype).eps * abs(expected).max()


@dtypes
@batches
def test_solvers_and_determinants(shape, dtype):
    x, y = sound(shape, dtype), normal((shape[-1], 7), dtype)
    wide = x.astype("float64")
    assert_near(linalg.inv(to_tensor(x)), np.linalg.inv(wide))
    assert_near(linalg.solve(to_tensor(x).mT, to_tensor(y)), np.linalg.inv(wide).swapaxes(-1, -2) @ y)
    assert_near(linalg.slogdet(to_tensor(x)), np.stack(np.linalg.slogdet(wide)))
    assert_near(linalg.det(to_tensor(x / 2)), np.linalg.det(wide / 2), 32 if dtype == "float32" else 2000)
    x = definite(shape, dtype)
    assert_near(linalg.cholesky(to_tensor(x)), np.linalg.cholesky(x.astype("float64")))


@dtypes
@pytest.mark.parametrize(
    "shape", [(9, 6, 3), (9, 3, 6), (150, 70), (2, 70, 150), (300, 3), (3, 300), (129, 129)]
)
def test_factors_of_any_shape(shape, dtype):
    x = normal(shape, dtype)
    p, lower, upper = linalg.lu_unpack(*linalg.lu(to_tensor(x)))
    assert_near(p @ lower @ upper, x, 128)
    assert abs(lower).max() == 1
    for mode in "reduced", "complete":
        for found, expected in zip(linalg.qr(to_tensor(x), mode), np.linalg.qr(x.astype("float64"), mode)):
            assert_near(found, expected, 32 if dtype == "float32" else 2000)


@dtypes
@pytest.mark.parametrize(("size", "width"), [(6, 3), (50, 1), (13, 200), (205, 70), (40, 1100)])
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("unit", [False, True])
def test_triangles(size, width, upper, unit, dtype):
    x, y = definite((size, size), dtype), normal((2, size, width), dtype)
    is_read = np.triu(np.ones_like(x, bool), unit) if upper else np.tril(np.ones_like(x, bool), -unit)
    triangle = np.where(is_read, x, np.eye(size))
    for transpose in False, True:
        found = linalg.triangular_solve(
            to_tensor(np.where(is_read, x, np.nan)), to_tensor(y), upper, transpose, unit
        )
        assert_near(found, np.linalg.inv(triangle.T if transpose else triangle) @ y)


SOLVERS = [linalg.inv, lambda x: linalg.solve(x, x[-1]), lambda x: linalg.triangular_solve(x, x[-1], False)]


@pytest.mark.parametrize("size", [4, 60])
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_bad_matrices(size, dtype):
    good = definite((9, size, size), dtype)
    for function in (
        *SOLVERS,
        linalg.cholesky,
        linalg.det,
        lambda x: linalg.qr(x)[0],
        lambda x: linalg.qr(x)[1],
    ):
        for place, bad in ((2, 1), np.nan), ((3, 0), np.inf), ((2, 2), np.inf):
            x = good.copy()
            x[(1, *place)], x[1, 0, 0] = bad, 0
            found = function(to_tensor(x)).numpy()
            assert np.isnan(found[1]).all()
            np.testing.assert_array_equal(found[2:], function(to_tensor(good)).numpy()[2:])
    good[7, 2] = 0
    for function in *SOLVERS, linalg.cholesky:
        with pytest.raises(ValueError, match=r"singular|positive definite"):
            function(to_tensor(good))
    assert linalg.det(to_tensor(good))[7] == 0 and linalg.slogdet(to_tensor(good))[:, 7].tolist() == [
        0,
        -np.inf,
    ]


@pytest.mark.parametrize("size", [6, 60])
def test_extreme_scales(size):
    scales = np.repeat([1e200, 1e-200], size // 2)
    assert linalg.det(to_tensor(np.diag(scales))).item() == pytest.approx(1, 1e-13)
    assert linalg.slogdet(to_tensor(np.eye(size) * 1e-300))[1].item() == pytest.approx(size * np.log(1e-300))
    x = normal((size, size), "float64")
    q, r = linalg.qr(to_tensor(x * scales))
    assert_near(q, np.linalg.qr(x)[0], 2000)
    assert_near(r / to_tensor(scales), np.linalg.qr(x)[1], 2000)
    assert [part.tolist() for part in linalg.qr(dygrad.zeros([size, size]))] == [
        np.eye(size).tolist(),
        np.zeros((size, size)).tolist(),
    ]


@pytest.mark.parametrize("shape", [(30, 5), (5, 30)])
@pytest.mark.parametrize("smallest", [0.5, 2.1e-3, 1.1e-3, 0.9e-3, 0])
def test_least_squares_on_each_side_of_the_cutoff(shape, smallest):
    u, _, vh = np.linalg.svd(normal(shape, "float64"), full_matrices=False)
    x, y = u * [1, 1, 1, 1, smallest] @ vh, normal((shape[0], 2), "float64")
    solution, _, rank, _ = linalg.lstsq(to_tensor(x), to_tensor(y), 1e-3)
    assert rank == 4 + (smallest > 1e-3)
    assert_near(solution, np.linalg.pinv(x, 1e-3) @ y, 8000)


@pytest.mark.parametrize(("dtype", "scale"), [("float32", 1e30), ("float64", 1e200)])
def test_distances_whose_squares_leave_the_range(dtype, scale):
    x = to_tensor([[0, 0], [3 * scale, 4 * scale], [3 / scale, 4 / scale], [np.inf, 0], [np.nan, 0]], dtype)
    np.testing.assert_allclose(
        dygrad.cdist(x[:1], x).numpy(), [[0, 5 * scale, 5 / scale, np.inf, np.nan]], 1e-6
    )


@dtypes
@pytest.mark.parametrize("size", [1, 2, 3, 6, 8, 15, 16, 30, 32, 49, 122, 67, 400, 1024, 1155])
def test_transforms(size, dtype):
    real = normal((3, size, 21), dtype)
    pairs = real + 1j * normal(real.shape, dtype)
    for x, kinds in (real, ["fft", "ifft", "rfft"]), (pairs, ["fft", "ifft", "irfft", "hfft"]):
        for kind in kinds:
            expected = getattr(np.fft, kind)(x.astype(np.result_type(x, np.float64)), size, 1)
            assert_near(getattr(fft, kind)(to_tensor(x), size, 1), expected, 8)
            rows = to_tensor(x.swapaxes(1, 2).copy())
            assert_near(getattr(fft, kind)(rows, size), expected.swapaxes(1, 2), 8)
            assert_near(getattr(fft, kind)(rows[0, 0], size), expected[0, :, 0], 8)


@pytest.mark.parametrize("shape", [(3, 300, 70), (2, 9, 400), (3000, 1)])
def test_singular_values_and_vectors_of_oblong_matrices(shape):
    x = normal(shape, "float32")
    expected = np.linalg.svd(x.astype("float64"), full_matrices=False)
    for found, exact in zip(linalg.svd(to_tensor(x)), expected, strict=True):
        np.testing.assert_allclose(found.numpy(), exact, 1e-6, 1e-6)
    np.testing.assert_allclose(linalg.svdvals(to_tensor(x)).numpy(), expected[1], 1e-6, 1e-12)


def test_a_nan_stays_in_its_line():
    x = normal((20, 16), "float32")
    x[3, 5] = np.nan
    assert np.isnan(fft.rfft(to_tensor(x)).numpy()).any(1).tolist() == [i == 3 for i in range(20)]


def test_results_do_not_depend_on_the_threads():
    large, many = to_tensor(definite((300, 300), "float32")), to_tensor(definite((5, 67, 9, 9), "float32"))
    functions = [linalg.inv, linalg.cholesky, linalg.qr, linalg.lu, fft.rfft2, lambda x: dygrad.cdist(x, x)]

    def results(threads):
        dygrad.set_num_threads(threads)
        found = [function(x) for function in functions for x in (large, many)]
        found += [linalg.eigh(many), linalg.svd(many), linalg.pinv(many), fft.irfft(large, 997)]
        found += [linalg.solve(many.astype("complex64"), many.mT), linalg.triangular_solve(large, large)]
        return [part.numpy().tobytes() for one in found for part in (one if type(one) is tuple else [one])]

    before = dygrad.get_num_threads()
    try:
        assert results(1) == results(3)
        with pytest.raises(ValueError, match="positive definite"):
            linalg.cholesky(-many.astype("complex64"))
    finally:
        dygrad.set_num_threads(before)
