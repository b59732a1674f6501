import numpy as np
import pytest

import dygrad


def numbered(*shape):
    return dygrad.arange(int(np.prod(shape))).reshape(shape)


def test_each_instance_gets_a_window_of_its_own_and_all_are_equally_likely():
    x = numbered(30, 40, 4, 5)
    out = dygrad.random_crop(x, [2, 2], seed=1).numpy()
    corners = out[..., :1, :1]
    assert (out == corners + [[0, 1], [5, 6]]).all()
    assert (corners.ravel() // 20 == np.arange(1200)).all()
    counts = np.bincount(corners.ravel() % 20, minlength=20).reshape(4, 5)
    assert counts[:3, :4].sum() == 1200 and abs(counts[:3, :4] - 100).max() < 40


def test_a_seed_repeats_the_crop_and_leaves_the_generator_alone():
    x = numbered(20, 9)
    dygrad.seed(3)
    seeded = [dygrad.random_crop(x, [2], seed).tolist() for seed in (0, 0, 1)]
    assert seeded[0] == seeded[1] != seeded[2]
    first, second = (dygrad.random_crop(x, [2]).tolist() for _ in range(2))
    dygrad.seed(3)
    assert dygrad.random_crop(x, [2]).tolist() == first != second


@pytest.mark.parametrize(
    ("shape", "window"),
    [((), []), ((2, 3), []), ((2, 3), [2, 3]), ((0, 3), [2]), ((2, 3), [0]), ((2, 0), [0])],
)
def test_edge_shapes(shape, window):
    assert dygrad.random_crop(numbered(*shape), window).shape == [*shape[: len(shape) - len(window)], *window]


def test_strided_input():
    x = numbered(6, 5, 4).transpose([2, 0, 1])
    assert dygrad.random_crop(x, [2, 3], 5).tolist() == dygrad.random_crop(x.contiguous(), [2, 3], 5).tolist()


@pytest.mark.training
def test_the_gradient_reaches_the_window():
    x = numbered(3, 4, 4).astype("float32")
    x.stop_gradient = False
    out = dygrad.random_crop(x, [2, 3])
    out.backward()
    np.testing.assert_array_equal(x.grad.numpy(), np.isin(x.numpy(), out.numpy()))


@pytest.mark.parametrize("window", [[4], [3, 3], [1, 2, 3], [-1]])
def test_a_window_that_does_not_fit_is_refused(window):
    with pytest.raises(ValueError, match="random_crop: .*shape"):
        dygrad.random_crop(numbered(2, 3), window)
