"""The scan kernels at sizes where they use whole vectors, several tiles and threads."""

import numpy as np
import pytest

import dygrad

LAYOUTS = [((40_003,), 0), ((70, 531), 1), ((531, 70), 0), ((2, 40, 600), 1)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("shape", "axis"), LAYOUTS)
def test_scans_match_numpy(threads, shape, axis, dtype):
    array = np.random.default_rng(0).integers(-999, 999, shape).astype(dtype)
    x = dygrad.to_tensor(array)
    np.testing.assert_array_equal(x.cumsum(axis).numpy(), array.cumsum(axis))
    expected = np.logaddexp.accumulate(array.astype(np.longdouble) / 64, axis)
    np.testing.assert_allclose((x / 64).logcumsumexp(axis).numpy(), expected, 20 * np.finfo(dtype).eps)
    for found, ufunc in (x.cummax(axis), np.maximum), (x.cummin(axis), np.minimum):
        values = ufunc.accumulate(array, axis)
        positions = np.maximum.accumulate(np.where(values == array, np.indices(shape)[axis], 0), axis)
        np.testing.assert_array_equal(found.values.numpy(), values)
        np.testing.assert_array_equal(found.indices.numpy(), positions)


def test_logcumsumexp_does_not_drift_where_every_element_is_a_new_peak():
    array = np.linspace(0, 1, 300_000, dtype="float32")
    expected = np.log(np.exp(array.astype("float64")).cumsum())
    np.testing.assert_allclose(dygrad.to_tensor(array).logcumsumexp().numpy(), expected, 1e-7)
