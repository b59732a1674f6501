"""Backward reads the values that forward used, whatever has been written since."""

import numpy as np
import pytest

import dygrad
from dygrad.autograd import saved_tensors_hooks
from dygrad.kernels.dispatch.snapshot import Snapshot
from tests.support import allocated_by, assert_values, const, leaf


def assign_item(key, value):
    return lambda t: t.__setitem__(key, value)


def step(kind):
    def write(tensor):
        parameter = tensor.detach().requires_grad_()
        parameter.grad = dygrad.ones_like(parameter)
        kind(0.5, parameters=[parameter]).step()

    return write


WRITES = {
    "add_": lambda t: t.add_(const(1.0)),
    "zero_": lambda t: t.zero_(),
    "fill_": lambda t: t.fill_(3),
    "uniform_": lambda t: t.uniform_(),
    "copy_": lambda t: t.copy_(const([5.0, 6.0])),
    "index_add_": lambda t: t.index_add_(const([1], "int64"), 0, const([1.0])),
    "item": assign_item(0, 9.0),
    "index": assign_item([1], 9.0),
    "mask": assign_item(const([True, False], "bool"), 9.0),
    "view": lambda t: t[1:].scale_(2.0),
    "bits": lambda t: t.view("int32").zero_(),
    "detach": lambda t: t.detach().scale_(2.0),
    "data": lambda t: t.data.scale_(2.0),
    "dlpack": lambda t: dygrad.from_dlpack(t.__dlpack__()).scale_(2.0),
    "out": lambda t: dygrad.add(const([1.0, 1.0]), const(1.0), out=t),
    "assign": lambda t: dygrad.assign(const([1.0, 1.0]), t),
    "no_grad": dygrad.no_grad(lambda t: t.scale_(2.0)),
    "set_value": lambda t: t.set_value(np.float32([5, 6])),
    "initializer": lambda t: dygrad.nn.initializer.Constant(7.0)(t),
    "SGD": step(dygrad.optimizer.SGD),
    "Adam": step(dygrad.optimizer.Adam),
    "RMSProp": step(dygrad.optimizer.RMSProp),
}
HOOKS = {
    "none": dygrad.enable_grad,
    "keeping": lambda: saved_tensors_hooks(lambda t: t, lambda t: t),
    "keeping a view": lambda: saved_tensors_hooks(lambda t: t[None], lambda t: t[0] * 1),
    "copying": lambda: saved_tensors_hooks(lambda t: t.numpy(), dygrad.to_tensor),
}


@pytest.mark.parametrize("hooks", HOOKS.values(), ids=HOOKS)
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_no_write_changes_what_backward_reads(write, hooks):
    x, factor = leaf([1.0, 1.0]), const([1.0, 2.0])
    address = factor.data_ptr()
    with hooks():
        y = x * factor
    write(factor)
    assert factor.tolist() != [1, 2] and factor.data_ptr() == address
    y.backward()
    assert_values(x.grad, [1, 2])


def test_a_generator_gets_its_gradient_after_the_discriminators_step():
    g, d = leaf([1.0]), leaf([2.0])
    score = g * d
    score.backward(retain_graph=True)
    dygrad.optimizer.SGD(3.0, parameters=[d]).step()
    assert_values(dygrad.grad(-score, g)[0], [-2])


def test_a_step_inside_a_hook_changes_no_other_gradient():
    x, w = leaf([3.0]), leaf([2.0])
    hidden = x * w
    hidden.register_hook(lambda _: w.set_value(np.float32([100])))
    (hidden * w).backward()
    assert (x.grad.item(), w.grad.item()) == (4, 12)


def test_an_unpack_hook_that_finds_a_changed_tensor_raises():
    factor = const([1.0])
    with saved_tensors_hooks(lambda t: "by name", lambda _: factor):
        y = leaf([1.0]) * factor
    factor.scale_(2.0)
    with pytest.raises(RuntimeError, match="multiply: .*modified in place"):
        y.backward()


def test_a_shared_buffer_may_be_refilled_before_backward():
    w, buffer = leaf([1.0]), np.zeros(1, "float32")
    exported = const([0.0])
    alias, loss = dygrad.from_dlpack(exported.__dlpack__()), 0
    for value in (1, 2, 3):
        buffer[:] = value
        alias.fill_(10 * value)
        loss = loss + w * dygrad.from_dlpack(buffer) + w * exported
    assert_values(dygrad.grad(loss, w)[0], [66])


def test_memory_is_not_copied_once_its_consumer_is_gone():
    x = dygrad.ones([1000])
    array = np.from_dlpack(x)
    assert Snapshot(x).read().data_ptr() != x.data_ptr()
    del array
    assert Snapshot(x).read().data_ptr() == x.data_ptr()


def test_an_ordinary_step_copies_nothing():
    w = dygrad.ones([256, 256]).requires_grad_()
    optimizer = dygrad.optimizer.SGD(0.1, parameters=[w])
    loss = (w * w).sum()
    loss.backward()
    assert allocated_by(optimizer.step) < 1000


def test_all_who_saved_a_tensor_share_one_copy():
    w, h = dygrad.ones([64, 64]).requires_grad_(), dygrad.ones([1, 64])
    for _ in range(20):
        h = h @ w / 64 @ w.T / 64
    assert allocated_by(lambda: w.set_value(w * 0)) < 3 * 64 * 64 * 4
    assert dygrad.grad(h, w)[0].min() > 0


def test_a_write_leaves_other_parts_alone_until_copying_them_is_cheaper():
    table = dygrad.zeros([100, 256])
    row = Snapshot(table[0])
    table[1] = 1
    assert row.read().data_ptr() == table.data_ptr()
    for t in range(2, 100):
        table[t] = t
    assert row.read().data_ptr() != table.data_ptr()


@pytest.mark.parametrize("batch_first", [False, True])
def test_a_recurrence_may_read_the_buffer_that_it_fills(batch_first):
    w, out = leaf([0.5, 2.0], "float64"), dygrad.ones([2, 6] if batch_first else [6, 2], "float64")
    steps = out.T if batch_first else out
    for t in range(1, 6):
        steps[t] = steps[t - 1] * w
    steps[5].backward()
    assert_values(w.grad, [5 * 0.5**4, 5 * 2.0**4])


def test_set_value_makes_a_result_a_constant():
    x = leaf([1.0, 1.0])
    y = x * 2
    before = y * y
    y[:1].set_value(np.float32([5]))
    (before + y * y).backward()
    assert_values(x.grad, [8, 16])


def test_assign_refuses_to_drop_a_gradient_at_a_leaf():
    x, source, target = leaf([1.0]), *(dygrad.create_parameter([1], "float32") for _ in range(2))
    for value, output in (x, leaf([0.0])), (x * 2, target):
        with pytest.raises(ValueError, match="no gradient could reach x"):
            dygrad.assign(value, output)
    assert dygrad.assign(source, target).item() == source.item() and target.is_leaf
