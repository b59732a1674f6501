"""Backward through a loop over the parts of a tensor costs the parts, and not the whole each time."""

import numpy as np
import pytest

import dygrad
from dygrad.kernels.core.modes import add_observer, remove_observer
from dygrad.kernels.core.storage import newest_serial
from tests.support import assert_values, leaf

PARTS = {
    "row": lambda x, t: x[t],
    "slice": lambda x, t: x[t : t + 1, ::-1],
    "index": lambda x, t: x[dygrad.to_tensor([t])],
    "gather": lambda x, t: dygrad.gather(x, dygrad.to_tensor([t])),
    "narrow": lambda x, t: x.narrow(0, t, 1),
    "embedding": lambda x, t: dygrad.nn.functional.embedding(dygrad.to_tensor([t]), x),
    "as_strided": lambda x, t: x.as_strided([4], [1], t * 4 * x.itemsize),
}


def elements_made(action):
    """The total size of the new tensors that ops give."""
    sizes = []

    def count(op, args, proceed):
        before = newest_serial()
        out = proceed(op, args)
        if isinstance(out, dygrad.Tensor) and out._storage.serial > before:
            sizes.append(out._numel)
        return out

    add_observer(count)
    try:
        action()
    finally:
        remove_observer(count)
    return sum(sizes)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_a_loop_over_parts_is_linear(part, dtype):
    x = leaf(np.ones((100, 4)), dtype)
    loss = sum(part(x, t).sum() * t for t in range(100)) + x.sum()
    assert elements_made(loss.backward) < 10 * x.size
    assert x.grad.dtype is x.dtype
    assert_values(x.grad, np.arange(1, 101)[:, None].repeat(4, 1))


def test_it_is_linear_at_second_order_too():
    x = leaf(np.full((100, 4), 2.0))
    loss = sum((x[t] ** 3).sum() for t in range(100))
    assert elements_made(lambda: dygrad.grad(loss, x, create_graph=True)[0].sum().backward()) < 40 * x.size
    assert_values(x.grad, np.full((100, 4), 12))


def test_parts_add_to_sparse_rows():
    table, ids = leaf(np.ones((3, 1))), dygrad.to_tensor([0, 2])
    rows = dygrad.nn.functional.embedding(ids, table, sparse=True).sum()
    (table[0].sum() + rows + table[1].sum()).backward()
    assert_values(table.grad, [[2], [1], [1]])
