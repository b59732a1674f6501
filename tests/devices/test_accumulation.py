"""Gradients are added by the kernels of their own device, and never visit the host."""

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import nn
from tests.support import assert_values

pytestmark = pytest.mark.training

PAIRS = [("dense", "dense"), ("dense", "rows"), ("rows", "dense"), ("rows", "rows")]
IDS = [3, 0, 3]
GRADIENTS = {"dense": np.full((4, 2), 2.0), "rows": np.array([[1.0, 1], [0, 0], [0, 0], [2, 2]])}


@pytest.fixture(autouse=True)
def _on_the_device():
    dygrad.set_device("numpy")


def table():
    return dygrad.to_tensor(np.ones((4, 2), "float32"), stop_gradient=False)


def branch(kind, weight):
    """An output and its seed. Neither branch's own backward adds anything."""
    out = weight * 2 if kind == "dense" else F.embedding(dygrad.to_tensor(IDS), weight, sparse=True)
    return out, dygrad.ones_like(out)


def check_sum(gradient, kinds, calls):
    adding = {name: calls[name] for name in ("add", "index_add", "upload", "download") if calls[name]}
    if kinds == ("rows", "rows"):
        # The two are kept side by side, and the device adds them when they are used.
        assert gradient.is_selected_rows() and not adding
        gradient = gradient.to_dense()
        assert (calls["index_add"], calls["upload"], calls["download"]) == (1, 0, 0)
    else:
        assert adding == {"index_add" if "rows" in kinds else "add": 1}
    assert gradient.device == "numpy:0"
    assert_values(gradient, sum(GRADIENTS[kind] for kind in kinds))


@pytest.mark.parametrize("kinds", PAIRS, ids="+".join)
def test_the_holder_adds_within_one_pass(kinds, calls):
    weight = table()
    outputs, seeds = zip(*[branch(kind, weight) for kind in kinds])
    calls.clear()
    (gradient,) = dygrad.grad(list(outputs), weight, list(seeds))
    assert weight.grad is None
    check_sum(gradient, kinds, calls)


@pytest.mark.parametrize("kinds", PAIRS, ids="+".join)
def test_the_accumulation_node_adds_across_passes(kinds, calls):
    weight = table()
    branches = [branch(kind, weight) for kind in kinds]
    calls.clear()
    for out, seed in branches:
        out.backward(seed)
    check_sum(weight.grad, kinds, calls)


def test_rows_that_outgrow_the_table_are_summed_on_the_device(calls):
    weight, ids = table(), dygrad.to_tensor([3, 1, 3] * 1000)
    calls.clear()
    for _ in range(2):
        F.embedding(ids, weight, sparse=True).sum().backward()
    assert (calls["index_add"], calls["download"]) == (1, 0)
    assert set(weight.grad.rows()) == {1, 3} and weight.grad.values.shape == [4, 2]
    assert_values(weight.grad.to_dense(), [[0, 0], [2000, 2000], [0, 0], [4000, 4000]])


@pytest.mark.parametrize("clip", [None, nn.ClipGradByGlobalNorm(0.5), nn.ClipGradByValue(0.5)])
@pytest.mark.parametrize("name", ["SGD", "Momentum", "Adam", "lazy Adam"])
def test_a_sparse_step_copies_nothing_and_matches_the_cpu(name, clip, calls):
    def train():
        weight, batches = table(), [dygrad.to_tensor(ids) for ids in (IDS, [1, 1, 3, 1, 1, 3])]
        options = {"lazy_mode": True} if "lazy" in name else {}
        optimizer = getattr(dygrad.optimizer, name.split()[-1])(
            0.1, parameters=[weight], grad_clip=clip, **options
        )
        calls.clear()
        for ids in batches:
            (F.embedding(ids, weight, sparse=True) ** 2).sum().backward()
            optimizer.step()
            optimizer.clear_grad()
        assert (calls["upload"], calls["download"]) == (0, 0)
        return weight

    found = train()
    dygrad.set_device("cpu")
    np.testing.assert_allclose(found.numpy(), train().numpy(), atol=1e-6)


def test_a_gradient_on_the_wrong_device_names_the_node():
    class Leak(dygrad.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            return x * 1

        @staticmethod
        def backward(ctx, g):
            return g.cpu()

    weight = table()
    with pytest.raises(ValueError, match="Leak.* on cpu .* on numpy:0"):
        Leak.apply(weight).sum().backward()
    assert weight.grad is None
