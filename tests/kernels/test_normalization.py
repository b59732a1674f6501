"""The kernels of the norms: sizes that span several blocks, large means, and threads."""

import numpy as np
import pytest

import dygrad
from dygrad.kernels.ops import batch_norm as batch_ops, layer_norm as layer_ops
from dygrad.kernels.ops.group_norm import group_norm
from tests.ops import normalization as reference
from tests.support import at_thread_counts

rng = np.random.default_rng(0)

ROWS = [(70, 300), (3, 20011), (5000, 7)]
CHANNELS = [(7, 5, 1100), (90, 3, 49), (2, 2, 30001), (3001, 19, 1), (70, 33, 9)]
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def normal(shape, dtype, mean=0.0):
    return (mean + rng.standard_normal(shape)).astype(dtype)


def check(actual, expected, dtype):
    for tensor, array in zip(actual, expected, strict=True):
        tolerance = 8 * np.finfo(dtype).eps * np.abs(array).max(initial=1)
        np.testing.assert_allclose(tensor.numpy(), array.astype(np.float64), rtol=0, atol=tolerance)


def run(op, exact, arrays, *settings):
    """The op's results, and the reference's in extended precision."""
    found = op(*map(dygrad.to_tensor, arrays), *settings)
    return found, exact(*[x.astype(np.longdouble) for x in arrays], *settings)


@each_dtype
@pytest.mark.parametrize("mean", [0.0, 0.9, 1000.0])
@pytest.mark.parametrize("shape", ROWS)
def test_rows(shape, mean, dtype):
    arrays = [normal(shape, dtype, mean), normal(shape[1], dtype), normal(shape[1], dtype)]
    found, expected = run(layer_ops.layer_norm, reference.layer_norm, arrays, 1, 1e-5)
    check([found], [expected], dtype)
    check(*run(layer_ops.rms_norm, reference.rms_norm, arrays[:2], 1, 1e-5), dtype)


@each_dtype
@pytest.mark.parametrize("mean", [0.0, 1000.0])
@pytest.mark.parametrize("shape", CHANNELS)
def test_channels(shape, mean, dtype):
    x = normal(shape, dtype, mean * (np.arange(shape[1]) % 2)[:, None])
    arrays = [x, normal(shape[1], dtype), normal(shape[1], dtype), normal(shape, dtype)]
    check(*run(batch_ops.batch_norm, reference.batch_norm, arrays, 1, 1e-5), dtype)


@pytest.mark.parametrize("value", [0.1, 12345.678, 1e25])
def test_constant_input_gives_zeros(value):
    x = dygrad.full([40, 3, 37], value)
    assert not layer_ops.layer_norm(x, None, None, 2, 1e-5).numpy().any()
    for axis in (1, 2):
        out, mean, variance = batch_ops.batch_norm(x, None, None, None, axis, 1e-5)
        assert (mean.numpy() == np.float32(value)).all()
        if value < 1e20:  # beyond that, the square of one rounding step overflows
            assert np.abs(out.numpy()).max() < 1e-6 and variance.numpy().max() < 1e-12


def test_nan_stays_in_its_row_or_channel():
    array = normal((4, 3, 20), np.float32)
    array[1, 2, 5] = np.nan
    x = dygrad.to_tensor(array)
    assert np.isnan(layer_ops.layer_norm(x, None, None, 2, 1e-5).numpy()).sum() == 20
    for axis, count in [(1, 80), (2, 12)]:
        assert np.isnan(batch_ops.batch_norm_relu(x, None, None, None, axis, 1e-5)[0].numpy()).sum() == count


@pytest.mark.training
@each_dtype
@pytest.mark.parametrize("shape", ROWS)
def test_row_gradients(shape, dtype):
    from dygrad.kernels.ops.layer_norm_grad import layer_norm_grad
    from tests.ops.normalization_grad import layer_reference

    arrays = [normal(shape, dtype), normal(shape, dtype, 1000.0), normal(shape[1], dtype)]
    for centers in (True, False):
        check(*run(layer_norm_grad, layer_reference, arrays, 1, 1e-5, centers, True), dtype)


@pytest.mark.training
@each_dtype
@pytest.mark.parametrize("shape", CHANNELS)
def test_channel_gradients(shape, dtype):
    from dygrad.kernels.ops.batch_norm_grad import batch_norm_grad
    from tests.ops.normalization_grad import batch_reference

    statistics = [normal(shape[1], dtype, 1000.0), normal(shape[1], dtype, 10.0), normal(shape[1], dtype)]
    arrays = [normal(shape, dtype, 1.0), normal(shape, dtype, 1000.0), *statistics, normal(shape, dtype)]
    for fixed in (True, False):
        check(*run(batch_norm_grad, batch_reference, arrays, 1, 1e-5, fixed), dtype)


@pytest.mark.training
@pytest.mark.parametrize("shape", [(40, 9, 300), (3000, 39, 1)])
def test_bits_do_not_depend_on_the_thread_count(shape):
    arrays = [normal(size, np.float32, 3.0) for size in (shape, shape[1], shape[1] * shape[2])]

    def compute():
        x, scale, weight = leaves = [dygrad.to_tensor(array, stop_gradient=False) for array in arrays]
        hidden = batch_ops.batch_norm_relu(x, scale, scale, x, 1, 1e-5)[0]
        hidden = group_norm(hidden, scale, scale, shape[1] // 3, 1e-5)
        out = layer_ops.layer_norm(hidden, weight, weight, 1, 1e-5)
        return [t.numpy().tobytes() for t in (out, *dygrad.grad((out * x).sum(), leaves))]

    found = at_thread_counts(compute, 1, 3)
    assert found[0] == found[1]
