"""The kernels of sampling and pooling give what their composites do, at sizes that cross their blocks."""

import itertools

import numpy as np
import pytest

import dygrad
from dygrad.kernels.table import all_ops


def values(*shape, odd=True):
    """With ties, and with `odd` a few that are not finite."""
    rng = np.random.default_rng(0)
    out = rng.integers(-9, 9, shape).astype("float32")
    out.flat[rng.integers(0, out.size, 3 * odd)] = [np.nan, np.inf, -np.inf][: 3 * odd]
    return dygrad.to_tensor(out)


def check(name, *args):
    def arrays(result):
        return [x.numpy() for x in (result if isinstance(result, tuple) else [result])]

    op, threads, found = all_ops()[name], dygrad.get_num_threads(), []
    try:
        for count in (1, 3):
            dygrad.set_num_threads(count)
            found.append(arrays(op(*args)))
    finally:
        dygrad.set_num_threads(threads)
    for alone, shared, expected in zip(*found, arrays(op.composite(*args)), strict=True):
        np.testing.assert_array_equal(alone, shared)
        np.testing.assert_allclose(alone, expected, rtol=1e-5, atol=2e-3)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("shape", [(2, 9, 11, 45), (1, 1, 3, 3), (1, 2, 40, 64)])
def test_pooling_along_lines(shape, stride):
    for x in (values(*shape), values(*shape, odd=False) - np.inf):
        for window, padding in [((3, 3), (1, 1, 1, 1)), ((2, 2), (0, 0, 0, 0)), ((1, 5), (0, 4, 0, 2))]:
            settings = window, (2, stride), padding, (1, 1), True
            check("max_pool", x, *settings)
            check("avg_pool", x, *settings, stride == 1, 0.0)


def test_means_of_few_planes():
    for exclusive in (False, True):
        check("avg_pool", values(1, 3, 21, 29), (3, 4), (3, 4), (0, 1, 0, 2), (1, 1), True, exclusive, 0.0)


@pytest.mark.parametrize("planes", [1, 21])
def test_maxima_of_listed_windows(planes):
    rows, columns = np.array([[1, 0], [2, 2]]), np.arange(200)[:, None] * 3 + np.arange(4)
    check("tap_maxima", values(1, planes, 3, 601), None, dygrad.to_tensor(rows), dygrad.to_tensor(columns))


@pytest.mark.parametrize("inner", [1, 3, 7, 16, 115])
def test_sums_over_taps(inner):
    positions, weights = dygrad.randint(0, 40, [40, 300]), values(40, 300, odd=False) / 8
    for taps in (2, 300):
        args = values(35, 40, inner), positions[:, :taps], weights[:, :taps], 1
        check("tap_sums", *args)
        check("tap_spread", *args, 45)


def each_sampling():
    for size, *settings in itertools.product([(9, 14), (4, 1, 5)], (False, True), range(3), (False, True)):
        grid = np.random.default_rng(1).uniform(-2.5, 2.5, (2, *(1,) * (len(size) - 2), 31, 37, len(size)))
        yield values(2, 20, *size, odd=False), grid.astype("float32"), settings


def test_grid_sample():
    for x, grid, settings in each_sampling():
        grid.flat[:400:100] = np.nan, np.inf, -np.inf, 1
        check("grid_sample", x, dygrad.to_tensor(grid), *settings)


def test_a_pixel_that_is_not_read_spreads_no_nan():
    x, grid = dygrad.to_tensor([[[[2.0, np.nan]]]]), dygrad.to_tensor([[[[-2.0, 0], [9, 0]]]])
    assert dygrad.nn.functional.grid_sample(x, grid).tolist() == [[[[1, 0]]]]


@pytest.mark.training
def test_the_gradients_of_grid_sample():
    for x, grid, settings in each_sampling():
        g, grid = values(2, 20, *grid.shape[1:-1], odd=False), dygrad.to_tensor(grid)
        check("grid_sample_grad", g, grid, *settings, x._shape)
        check("grid_sample_point_grad", g / 8, x, grid, *settings)
