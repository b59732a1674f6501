"""Tensors of more than 2^31 elements, whose positions overflow 32 bits.

Most of these need 10 GB and a few minutes, and run only with DYGRAD_TEST_HUGE=1.
"""

import os

import numpy as np
import pytest

import dygrad
from dygrad.kernels.ops.view import broadcast
from dygrad.nn import functional as F

COUNT = 2**31 + 2**20
FAR = 2**31 + 7
ROWS, COLUMNS = COUNT // 1024, 1024

heavy = pytest.mark.skipif(
    not os.environ.get("DYGRAD_TEST_HUGE"), reason="needs DYGRAD_TEST_HUGE=1, and 10 GB"
)


@pytest.fixture(autouse=True)
def memory_given_back():
    yield
    dygrad.device.empty_cache()


@pytest.fixture
def marked():
    """Zeros, with 3 at position 5 and 9 at FAR."""
    x = dygrad.zeros([COUNT], "int8")
    x[5], x[FAR] = 3, 9
    return x


def test_far_elements_are_reached_without_touching_the_others():
    x = dygrad.empty([ROWS, COLUMNS], "uint8")
    x[-1], x[0] = dygrad.arange(COLUMNS).astype("uint8"), 1
    x[dygrad.to_tensor([ROWS - 2]), 3] = 77
    flat, last = x.reshape([-1]), COUNT - COLUMNS
    assert x.size == COUNT
    assert flat[dygrad.to_tensor([last + 9, 0, last - COLUMNS + 3])].tolist() == [9, 1, 77]
    ends = x[:: ROWS - 1]  # whose stride is past 2^31
    assert (ends + 1)[:, 5].tolist() == [2, 6]
    assert ends.sum(0)[:3].tolist() == [1, 2, 3]
    assert ends.argmax().item() == COLUMNS + 255
    assert dygrad.concat([ends, ends.flip(0)])[:, 4].tolist() == [1, 4, 4, 1]
    assert x.T[7, -1].item() == flat.item(last + 7) == 7


def test_a_reduction_counts_past_32_bits():
    assert broadcast(dygrad.ones([COLUMNS]), (ROWS, COLUMNS)).sum().item() == COUNT


@heavy
def test_elementwise(marked):
    y = marked + 1
    assert (y[4].item(), y[FAR].item(), y[-1].item()) == (1, 10, 1)
    y.multiply_(marked)
    assert y.sum().item() == 12 + 90
    y = marked.reshape([ROWS, COLUMNS]) * dygrad.full([ROWS, 1], 2, "int8")
    assert y[FAR // COLUMNS, FAR % COLUMNS].item() == 18
    assert dygrad.where(marked > 4, marked, -1)[FAR - 1 : FAR + 1].tolist() == [-1, 9]


@heavy
def test_reductions(marked):
    assert (marked.sum().item(), marked.max().item(), marked.argmax().item()) == (12, 9, FAR)
    assert (-marked).argmin().item() == FAR
    assert (marked == 0).sum().item() == COUNT - 2
    matrix = marked.reshape([ROWS, COLUMNS])
    assert matrix.sum(0)[:8].tolist() == [0, 0, 0, 0, 0, 3, 0, 9]
    assert matrix.max(1).nonzero().flatten().tolist() == [0, FAR // COLUMNS]
    assert matrix.argmax(0)[7].item() == FAR // COLUMNS


@heavy
def test_indexing(marked):
    assert marked.nonzero().flatten().tolist() == [5, FAR]
    assert marked[marked > 0].tolist() == [3, 9]
    assert marked[dygrad.to_tensor([FAR, -1, 5])].tolist() == [9, 0, 3]
    marked.index_add_(dygrad.to_tensor([FAR, FAR]), 0, dygrad.ones([2], "int8"))
    assert marked[FAR].item() == 11
    rows = dygrad.index_select(marked.reshape([ROWS, COLUMNS]), dygrad.arange(ROWS - 1, -1, -1))
    assert (rows[-1, 5].item(), rows[ROWS - 1 - FAR // COLUMNS, 7].item()) == (3, 11)


@heavy
def test_copies(marked):
    assert marked.clone()[FAR].item() == marked.numpy()[FAR] == 9
    assert marked.flip(0)[COUNT - 1 - FAR].item() == 9
    assert marked.reshape([ROWS, COLUMNS]).T.contiguous()[7, FAR // COLUMNS].item() == 9
    assert marked.astype("float16")[FAR].item() == 9
    joined = dygrad.concat([marked, marked])
    assert joined[dygrad.to_tensor([FAR, COUNT + 5, COUNT + FAR, -1])].tolist() == [9, 3, 9, 0]


@heavy
def test_cumsum():
    values = np.zeros(COUNT, "float32")  # pages that are only read take no memory
    values[5], values[FAR] = 3, 9
    x = dygrad.from_dlpack(values)
    assert x.cumsum(0)[dygrad.to_tensor([4, 5, FAR - 1, FAR, -1])].tolist() == [0, 3, 3, 12, 12]
    sums = x.reshape([ROWS, COLUMNS]).cumsum(0)
    assert sums[-1, 4:8].tolist() == [0, 3, 0, 9]
    assert sums[FAR // COLUMNS - 1, 7].item() == 0


@heavy
def test_matmul():
    weights = dygrad.arange(COLUMNS, dtype="float32")
    x = (dygrad.arange(ROWS) % 5).astype("float32")[:, None] @ weights[None]
    assert x[-1, -1].item() == (ROWS - 1) % 5 * 1023
    np.testing.assert_array_equal((x @ dygrad.ones([COLUMNS, 2]))[:, 1].numpy(), np.arange(ROWS) % 5 * 523776)
    last = F.one_hot(dygrad.to_tensor([ROWS - 2]), ROWS)
    np.testing.assert_array_equal((last @ x)[0].numpy(), (ROWS - 2) % 5 * weights.numpy())
