import math

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from tests.python_api.passes.data import normal

LOWEST = float(np.finfo("float32").min)


def scores(q, k):
    return dygrad.matmul(q, k, transpose_y=True)


def operands(*leading, queries=5, keys=7):
    return normal(*leading, queries, 8), normal(*leading, keys, 8), normal(*leading, keys, 6)


@pytest.mark.parametrize("leading", [(), (2,), (2, 3)], ids=str)
@pytest.mark.parametrize(
    "weights",
    [
        lambda q, k: F.softmax(scores(q, k) / math.sqrt(8)),
        lambda q, k: F.softmax((q * 0.5) @ (k.mT * 0.7), q.ndim - 1),
    ],
)
def test_each_rank_and_spelling(serve, leading, weights):
    served = serve(lambda q, k, v: weights(q, k) @ v, *operands(*leading), free=0)
    assert served.work == ["softmax_attention"]


@pytest.mark.parametrize("low", [-np.inf, LOWEST, -1e4])
def test_an_added_mask_that_hides_whole_rows(serve, low):
    mask = np.where(normal(2, 1, 5, 7) > 0, 0, low).astype("float32")
    mask[0, 0, 1] = mask[1, 0, 4] = low
    q, k, v = operands(2, 3)
    q = q * (low != -1e4)  # Beside that mask, scores would be rounded to three digits.
    served = serve(lambda q, k, v, mask: F.softmax(scores(q, k) / 3 + mask) @ v, q, k, v, mask)
    assert served.work == ["softmax_attention"]
    assert np.isnan(served(q, k, v, mask)[0][0, :, 1]).all() == (low == -np.inf)


@pytest.mark.parametrize("low", [-np.inf, LOWEST, -1e9, -1e4])
@pytest.mark.parametrize("leading", [(2,), (2, 3)], ids=str)
def test_a_filled_mask_that_hides_whole_rows(serve, low, leading):
    def model(q, k, v, hides):
        return F.softmax(scores(q, k).masked_fill(hides, low)) @ v

    hides = normal(2, *[1] * len(leading[1:]), 5, 7) > 0
    hides[0, ..., 2, :] = True
    q, k, v = operands(*leading)
    served = serve(model, q, k, v, hides)
    assert served.work == ["bitwise_not", "softmax_attention"]
    served(q * 0 + 50, k * 0 - 25, v, hides)  # scores as low as the highest fill
    served(q * 0, k, v, ~np.eye(5, 7, dtype=bool) | hides & False)  # one key, with a score of 0


def test_sizes_that_broadcast_or_vanish_when_it_runs(serve):
    def model(q, k, v, mask):
        return F.softmax(mask + scores(q, k)) @ v

    served = serve(model, *operands(2, 3), normal(2, 3, 5, 7), free=[3, 3, 3, 4])
    for q, k, v, mask in [
        [(2, 3, 5), (1, 3, 7), (2, 1, 7), (1, 1, 1, 7)],
        [(1, 1, 1), (1, 1, 1), (1, 3, 7), (2, 1, 5, 7)],
        [(1, 2, 40), (1, 2, 300), (1, 2, 300), (1, 1, 1, 1)],
        [(0, 3, 5), (1, 3, 7), (1, 3, 7), (1, 1, 5, 7)],
        [(2, 3, 5), (2, 3, 0), (2, 3, 0), (1, 1, 5, 0)],
    ]:
        served(normal(*q, 8), normal(*k, 8), normal(*v, 6), normal(*mask))
        assert served.work == ["softmax_attention"]


def cleared(weights, value=0.0):
    return weights.masked_fill(weights.isnan(), value)


@pytest.mark.parametrize("finish", [lambda weights: weights, cleared])
def test_nan_and_infinity_spread_alike(serve, finish):
    (q, k, v), mask = operands(1, 4), np.zeros((5, 7), "float32")
    served = serve(lambda q, k, v, mask: finish(F.softmax(scores(q, k) + mask)) @ v, q, k, v, mask, free=0)
    assert served.work == ["softmax_attention"]
    q[0, 0, 0, 0], q[0, 0, 1], k[0, 1, 2, 3], v[0, 2, 1, 1] = np.nan, np.inf, np.inf, np.nan
    mask[4] = mask[0, 2] = -np.inf
    served(q, k, v, mask)


NEAR_MISSES = {
    "another axis": lambda q, k, v: F.softmax(scores(q, k), -2) @ v,
    "weights returned": lambda q, k, v: ((weights := F.softmax(scores(q, k))) @ v, weights),
    "scores returned": lambda q, k, v: (F.softmax(raw := scores(q, k)) @ v, raw),
    "weights on the right": lambda q, k, v: v @ F.softmax(scores(q, k)),
    "weights transposed": lambda q, k, v: dygrad.matmul(F.softmax(scores(q, k)), v, transpose_x=True),
    "a scaled mask": lambda q, k, v: F.softmax((scores(q, k) + v) / 3) @ v,
    "a fill that hides nothing": lambda q, k, v: F.softmax(scores(q, k).masked_fill(v > 0, 0.0)) @ v,
    "NaN replaced by 1": lambda q, k, v: cleared(F.softmax(scores(q, k)), 1.0) @ v,
    "capped scores": lambda q, k, v: F.softmax(dygrad.tanh(scores(q, k))) @ v,
    "float64": lambda q, k, v: F.softmax(scores(q, k) + v.astype("float64")) @ v.astype("float64"),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses_are_left_alone(serve, name):
    assert "softmax" in serve(NEAR_MISSES[name], *[normal(2, 3, 6, 6) for _ in range(3)]).work
