import warnings

import pytest

import dygrad
from tests.eager.test_saved_values import WRITES
from tests.support import assert_values, const, leaf


def test_a_write_to_what_no_rule_needs_is_harmless():
    x, offset = leaf([1.0]), const([1.0])
    y = (x + offset) * 2
    offset.scale_(5.0)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        y.backward()
    assert_values(x.grad, [2])


@pytest.mark.parametrize(
    "write", [WRITES[name] for name in ("add_", "zero_", "item", "index", "mask", "view")]
)
def test_a_trainable_leaf_refuses_recorded_writes_and_is_unchanged(write):
    x = leaf([1.0, 2.0])
    with pytest.raises(ValueError, match="leaf"):
        write(x)
    assert_values(x, [1, 2])


def test_an_in_place_op_keeps_the_old_value_for_its_own_gradient():
    x, w = leaf([3.0]), leaf([5.0])
    y = x * 1
    y.multiply_(w).multiply_(y).backward()
    assert (x.grad.item(), w.grad.item()) == (150, 90)


def test_earlier_views_follow_a_write_to_the_base_or_a_sibling():
    x = leaf([[1.0, 2.0], [3.0, 4.0]])
    base = x * 1
    column, row = base[:, 0], base[1]
    base.scale_(2.0)
    row.scale_(10.0)
    column.backward()
    assert_values(x.grad, [[2, 0], [20, 0]])


def test_a_constant_and_its_views_become_differentiable_by_a_write():
    x, buffer = leaf([1.0, 2.0]), dygrad.zeros([2, 2])
    column = buffer[:, 1]
    buffer[0] = x * 3
    assert not column.stop_gradient
    column.backward()
    assert_values(x.grad, [0, 3])


def test_views_that_were_cut_off_stay_constant():
    base = leaf([1.0, 2.0]) * 1
    frozen = base[:1]
    frozen.stop_gradient = True
    with dygrad.no_grad():
        unrecorded = base[1:]
    base.scale_(2.0)
    assert frozen.stop_gradient
    assert unrecorded[:].stop_gradient


def test_a_write_through_a_cut_off_view_still_reaches_the_base():
    x = leaf([1.0, 2.0])
    base = x * 1
    with dygrad.no_grad():
        view = base[:1]
    view.fill_(7.0)
    base.backward()
    assert_values(x.grad, [0, 1])


def test_a_frozen_tensor_forgets_a_history_that_a_write_made_wrong():
    x = leaf([1.0])
    y = x * 2
    y.stop_gradient = True
    y.fill_(3.0)
    y.stop_gradient = False
    y.backward()
    assert x.grad is None


def test_a_view_of_a_constant_can_be_made_a_leaf():
    x = dygrad.arange(4.0).reshape([2, 2])
    x.stop_gradient = False
    (x[0] * 2).backward()
    assert_values(x.grad, [[2, 2], [0, 0]])
    with pytest.raises(ValueError, match="view of a leaf"):
        x[0].zero_()


def test_a_base_need_not_be_contiguous():
    x = leaf([1.0, 2.0])
    base = dygrad.zeros([3, 4])[::-1, ::2].T.detach()
    row = base[1]
    base[:, 2] = x
    base[1, 1:].scale_(5.0)
    (row.sum() + base.sum()).backward()
    assert_values(x.grad, [1, 10])


def test_an_assigned_value_keeps_a_gradient_of_its_own():
    value = leaf([1.0]) * 1
    target = dygrad.zeros([1])
    target.copy_(value)
    assert [g.item() for g in dygrad.grad(target * 2 + value * 5, [target, value])] == [2, 7]


def test_overlapping_windows_can_be_read_after_a_write_but_not_written():
    x = leaf([1.0, 2.0, 3.0])
    base = x * 1
    windows = base.unfold(0, 2, 1)
    base.scale_(2.0)
    windows.sum().backward()
    assert_values(x.grad, [2, 4, 2])
    with pytest.raises(RuntimeError, match="overlap"):
        windows.scale_(2.0)


@pytest.mark.parametrize("mode", [dygrad.enable_grad, dygrad.no_grad])
def test_a_change_of_shape_in_place_keeps_history_and_views(mode):
    x = leaf([1.0, 2.0, 3.0, 4.0])
    base = x * 2
    tail = base[2:]
    with mode():
        base.reshape_([2, 2])
    base[1].scale_(5.0)
    (base.sum() + tail.sum()).backward()
    assert_values(x.grad, [2, 2, 20, 20])


def test_assigning_data_keeps_hooks_and_converts_the_gradient():
    x = leaf([1.0])
    x.register_hook(lambda g: g * 2)
    x.backward()
    x.data = const([5.0], "float64")
    x.backward()
    assert x.grad.dtype is dygrad.float64
    assert_values(x.grad, [4])
    with pytest.raises(RuntimeError, match="history"):
        (x * 2).data = const([1.0, 2.0])


def test_a_slice_bound_that_changes_later_does_not_move_the_gradient():
    x, end = leaf([1.0, 2.0]), dygrad.to_tensor(1)
    y = x[:end]
    end.add_(end)
    y.backward()
    assert_values(x.grad, [1, 0])


LEAVE_VIEWS = [
    lambda base: base.detach_(),
    lambda base: setattr(base, "data", dygrad.zeros_like(base)),
    lambda base: base.reshape_([4]),
]


@pytest.mark.parametrize("leave", LEAVE_VIEWS)
@pytest.mark.parametrize("use", [lambda view: view, lambda view: view[:], lambda view: view.scale_(1.0)])
def test_a_view_that_missed_a_write_to_its_former_base_has_no_gradient(leave, use):
    base = (leaf([[1.0, 2.0], [3.0, 4.0]]) * 1).transpose_([1, 0])
    view = base[0]
    base.scale_(2.0)
    leave(base)
    assert_values(use(view), [2, 6])
    with pytest.raises(RuntimeError, match="detached or given other memory"):
        view.backward()


@pytest.mark.parametrize("leave", LEAVE_VIEWS)
def test_a_view_that_missed_no_write_outlives_its_base(leave):
    x = leaf([[1.0, 2.0], [3.0, 4.0]])
    base = (x * 1).transpose_([1, 0]).scale_(2.0)
    view = base[0]
    leave(base)
    base.add_(leaf(0.0))
    view.backward()
    assert_values(x.grad, [[2, 0], [2, 0]])


def test_a_gradient_that_is_a_view_of_a_filled_buffer_keeps_its_history():
    def through_buffer(gradient):
        buffer = dygrad.zeros_like(gradient)
        view = buffer[:]
        buffer[:] = gradient
        return view

    x = leaf([1.0, 2.0])
    handle = x.register_hook(through_buffer)
    (slope,) = dygrad.grad(x**3, x, create_graph=True)
    handle.remove()
    slope.backward()
    assert_values(x.grad, [6, 12])


def test_converting_a_leaf_between_forward_and_backward_is_an_error():
    layer = dygrad.nn.Linear(1, 1)
    y = layer(const([[1.0]]))
    layer.to(dtype="float64")
    with pytest.raises(RuntimeError, match="another shape, dtype or device"):
        y.backward()
    layer(const([[3.0]], "float64")).backward()
    assert_values(layer.weight.grad, [[3]])


def test_a_write_through_a_view_of_a_frozen_base_is_refused():
    x = leaf([1.0, 2.0])
    base = x * 2
    first, second = base[:1], base[1:]
    base.stop_gradient = True
    with pytest.raises(RuntimeError, match="base now has stop_gradient=True"):
        first.scale_(3.0)
    (first + second).backward()
    assert_values(x.grad, [2, 2])


def test_a_view_keeps_the_gradient_of_a_write_when_its_base_is_frozen_later():
    x, w = leaf([1.0, 2.0]), leaf([3.0, 4.0])
    base = x * 2
    view = base[:]
    view.add_(w)
    base.stop_gradient = True
    view.sum().backward()
    assert x.grad.tolist() == [2, 2] and w.grad.tolist() == [1, 1]
