import itertools

import numpy as np
import pytest

import dygrad
from dygrad.autograd import PyLayer, SelectedRows
from dygrad.nn.functional import embedding
from tests.support import assert_values, const, leaf


def lookup(table, ids):
    return embedding(dygrad.to_tensor(ids), table, sparse=True)


TERMS = {
    "rows": (lambda table: lookup(table, [3, 1, 3]).sum(), [0, 1, 0, 2]),
    "other rows": (lambda table: (lookup(table, [0, 3]) * 10).sum(), [10, 0, 0, 10]),
    "dense": (lambda table: (table * 100).sum(), [100] * 4),
    "broadcast": (lambda table: table.sum(), [1] * 4),
}


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("together", [True, False])
def test_dense_and_rows_add_in_every_pairing_and_order(together, dtype):
    for names in itertools.product(TERMS, repeat=3):
        table = leaf(np.zeros((4, 2)), dtype)
        losses = [TERMS[name][0](table) for name in names]
        for loss in [sum(losses)] if together else losses:
            loss.backward()
        assert table.grad.is_selected_rows() == all("rows" in name for name in names)
        assert table.grad.dtype is table.dtype
        assert_values(table.grad, np.sum([TERMS[name][1] for name in names], 0)[:, None] * [1, 1])


def test_a_rows_gradient_takes_memory_for_its_rows_alone():
    table = dygrad.zeros([2_000_000, 8]).requires_grad_()
    allocator = table._device.allocator
    before = allocator.peak_allocated = allocator.allocated
    for _ in range(3):
        (lookup(table, [5, 1_999_999]).sum() + lookup(table, [5]).sum()).backward()
    assert allocator.peak_allocated - before < 20_000
    merged = table.grad.merged()
    assert dict(zip(merged.rows(), merged.values[:, 0].tolist(), strict=True)) == {5: 6, 1_999_999: 3}


def test_a_rows_gradient_does_not_outgrow_its_table():
    table = leaf(np.zeros((4, 1)))
    for _ in range(50):
        lookup(table, [1] * 1000).sum().backward()
    assert len(table.grad.rows()) < 6000
    assert_values(table.grad, [[0], [50_000], [0], [0]])


def test_a_rows_gradient_keeps_its_own_ids_and_values():
    table, ids, seed = leaf(np.zeros((3, 1))), dygrad.to_tensor([0]), const([[1.0]])
    for row in range(2):
        ids[0] = row
        embedding(ids, table, sparse=True).backward(seed)
    ids[0] = 2
    seed.scale_(7.0)
    assert_values(table.grad, [[1], [1], [0]])


def test_rows_reach_a_computed_table_as_a_dense_gradient():
    table = leaf(np.ones((3, 1)))
    lookup(table * 2, [2, 2]).sum().backward()
    assert_values(table.grad, [[0], [0], [4]])


def test_hooks_get_rows_and_may_keep_them_sparse_or_not():
    for hook, stays_sparse in [
        (lambda g: g * 2, True),
        (lambda g: g + g, False),
        (lambda g: dygrad.clip(g * 2, 0, 9), False),
    ]:
        table = leaf(np.zeros((2, 1)))
        table.register_hook(hook)
        (lookup(table, [1]).sum() + lookup(table, [1]).sum()).backward()
        assert isinstance(table.grad, SelectedRows) == stays_sparse
        assert_values(table.grad, [[0], [4]])


@pytest.mark.parametrize("with_dense", [False, True])
def test_rows_can_be_differentiated_again(with_dense):
    table = leaf([[1.0], [2.0], [3.0]], "float64")
    loss = (lookup(table, [2, 0, 2]) ** 3).sum() + (lookup(table, [0]) ** 3).sum()
    (first,) = dygrad.grad(loss + (table**2).sum() if with_dense else loss, table, create_graph=True)
    (second,) = dygrad.grad(first.sum(), table)
    assert_values(second, np.array([[12], [0], [36]]) + 2 * with_dense)


def test_clearing_releases_a_rows_gradient():
    table = leaf(np.zeros((2, 1)))
    lookup(table, [1]).sum().backward()
    table.clear_gradient()
    assert table.grad is None


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_gradients_are_summed_in_float32(dtype):
    x = leaf([1.0], dtype)
    dygrad.concat([x * 1 for _ in range(4096)]).backward()
    assert_values(x.grad, [4096])
    x.clear_gradient()
    for _ in range(4096):
        x.backward()
    assert_values(x.grad, [4096])
    x.grad.scale_(0.0)
    x.backward()
    assert_values(x.grad, [1])
    table = leaf([[0.0]], dtype)
    lookup(table, [0] * 4096).backward()
    assert_values(table.grad, [[4096]])


def test_memory_shared_with_numpy_is_never_written():
    outside = np.ones(2, "float32")

    class Lend(PyLayer):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, g: dygrad.from_dlpack(outside))

    x = leaf([0.0, 0.0])
    for _ in range(2):
        (Lend.apply(x) + Lend.apply(x)).backward()
    x.grad.scale_(2.0)
    assert_values(x.grad, [8, 8])
    assert outside.tolist() == [1, 1]


def test_a_gradient_that_takes_two_paths_is_not_added_into():
    x, y = leaf([1.0]), leaf([1.0])
    a, b = x * 1, y * 1
    ((a * 5 + (a + b)) * 2).backward()
    assert (x.grad.item(), y.grad.item()) == (12, 2)


@pytest.mark.parametrize("wrong", [np.ones(3), np.ones((2, 2)), np.ones(1)])
def test_a_gradient_of_the_wrong_shape_names_the_node(wrong):
    class Faulty(PyLayer):
        forward = staticmethod(lambda ctx, x: x * 1)
        backward = staticmethod(lambda ctx, g: const(wrong))

    with pytest.raises(ValueError, match=r"Faulty_backward gave a gradient of shape .* shape \[2\]"):
        Faulty.apply(leaf([1.0, 2.0])).backward()


def test_a_half_gradient_that_is_given_other_memory_is_added_to():
    x = leaf([1.0], "float16")
    x.backward()
    x.backward()
    x.grad.data = const([10.0], "float16")
    x.backward()
    assert_values(x.grad, [11])
