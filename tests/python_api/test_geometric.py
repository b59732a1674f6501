"""Neighbours are drawn without replacement, and with the right probabilities."""

import numpy as np
import pytest

import dygrad
from dygrad import geometric
from dygrad.errors import DygradError


@pytest.mark.parametrize(("degree", "size"), [(5, 2), (200, 190)])  # Floyd's method, and the race
def test_each_neighbour_is_as_likely_as_any_other(degree, size):
    dygrad.seed(0)
    row, colptr, draws = dygrad.arange(degree + 1) + 10, dygrad.to_tensor([0, 1, degree + 1]), 2000
    nodes = dygrad.to_tensor([0] + [1] * draws)
    found, counts, eids = geometric.sample_neighbors(row, colptr, nodes, size, row - 10, True)
    assert counts.tolist() == [1] + [size] * draws and found[0] == 10 and (eids == found - 10).all()
    samples = np.sort(found.numpy()[1:].reshape(draws, size) - 11)
    assert np.diff(samples).all()
    share = size / degree
    deviation = np.sqrt(share * (1 - share) / draws)
    np.testing.assert_allclose(np.bincount(samples.ravel()) / draws, share, atol=5 * deviation)


def test_the_default_is_all_neighbours():
    found, counts = geometric.sample_neighbors(*map(dygrad.to_tensor, ([5, 6, 7], [0, 2, 2, 3], [2, 1, 0])))
    assert (found.tolist(), counts.tolist()) == ([7, 5, 6], [1, 0, 2])


def test_each_draw_follows_the_remaining_weights():
    dygrad.seed(0)
    graph = dygrad.arange(4), dygrad.to_tensor([0, 4]), dygrad.to_tensor([1.0, 0.0, 1.0, 2.0])
    found, _ = geometric.weighted_sample_neighbors(*graph, dygrad.zeros([8000], "int64"), 2)
    np.testing.assert_allclose(np.bincount(found.numpy()) / 8000, [7 / 12, 0, 7 / 12, 5 / 6], atol=0.025)


@pytest.mark.parametrize(
    ("function", "args", "match"),
    [
        (geometric.sample_neighbors, ([1, 2], [0, 2], [1]), "out of range"),
        (geometric.sample_neighbors, ([1, 2], [0, 3], [0]), "colptr"),
        (geometric.sample_neighbors, ([1, 2], [0, 2], [0], 1, None, True), "eids"),
        (geometric.weighted_sample_neighbors, ([1, 2], [0, 2], [1.0, -1.0], [0], 1), "negative"),
        (geometric.reindex_graph, ([0, 1], [4, 5], [1, 2]), "add up"),
    ],
)
def test_a_bad_graph_is_refused(function, args, match):
    with pytest.raises(DygradError, match=match):
        function(*[dygrad.to_tensor(arg) if isinstance(arg, list) else arg for arg in args])
