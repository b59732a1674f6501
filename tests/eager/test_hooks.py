import numpy as np
import pytest

import dygrad
from dygrad.autograd import register_final_hook, register_reduce_hook, saved_tensors_hooks
from tests.support import assert_values, const, leaf


def test_hooks_see_the_sum_and_run_in_order():
    x, events = leaf([1.0]), []
    x.register_hook(lambda g: events.append(("first", g.item())) or g * 10)
    x.register_hook(lambda g: events.append(("second", g.item(), x.grad)))
    register_reduce_hook(x, lambda: events.append(("reduce", x.grad.item())))
    register_final_hook(lambda: events.append("final"))
    (x * 2 + x * 3).backward()
    assert events == [("first", 5), ("second", 50, None), ("reduce", 50), "final"]


def test_a_leaf_is_finished_before_earlier_nodes_run():
    early, late, events = leaf([1.0]), leaf([1.0]), []
    hidden = early * 2
    hidden.register_hook(lambda g: events.append("hidden"))
    register_reduce_hook(late, lambda: events.append("late"))
    (hidden * late).backward()
    assert events == ["late", "hidden"]


def test_a_hook_can_be_removed_even_by_itself():
    x = leaf([1.0])
    handle = x.register_hook(lambda g: g * 10 if handle.remove() else g * 1000)
    x.backward()
    x.backward()
    assert_values(x.grad, [11])
    assert not handle.remove()


def test_a_gradient_that_a_hook_keeps_never_changes():
    x, kept = leaf([1.0]), []
    y = x * 1
    for tensor in (x, y):
        tensor.register_hook(kept.append)
    for _ in range(2):
        (y + x + x).backward(retain_graph=True)
    x.grad.scale_(0.0)
    assert [g.item() for g in kept] == [1, 3, 1, 3]


def test_a_hook_that_writes_in_place_changes_only_its_own_tensor():
    a, b, seed = leaf([1.0, 1.0]), leaf([1.0, 1.0]), const([1.0, 1.0])
    b.register_hook(lambda g: g.scale_(5.0))
    a.register_hook(lambda g: g.scale_(3.0))
    (a + b).backward(seed)
    (a + b).sum().backward()
    assert [tensor.tolist() for tensor in (a.grad, b.grad, seed)] == [[6, 6], [10, 10], [1, 1]]


@pytest.mark.parametrize(("result", "error"), [(const([1.0]), ValueError), (3, TypeError)])
def test_a_wrong_hook_result_is_refused(result, error):
    y = dygrad.exp(leaf([1.0, 2.0]))
    y.register_hook(lambda g: result)
    with pytest.raises(error, match="hook before exp_backward"):
        y.backward()


def test_hooks_need_a_gradient():
    with pytest.raises(RuntimeError, match="stop_gradient"):
        const([1.0]).register_hook(print)
    with pytest.raises(RuntimeError, match="leaf"):
        register_reduce_hook(leaf([1.0]) * 2, print)
    with pytest.raises(TypeError, match="callable"):
        leaf([1.0]).register_hook(None)


def test_retain_grads_keeps_the_hooked_gradient_and_accumulates():
    x = leaf([1.0])
    y = x + 0
    y.retain_grads()
    y.register_hook(lambda g: g * 2)
    y.backward()
    kept = y.grad
    (y * 3).backward()
    dygrad.grad(y, x)
    assert (kept.item(), y.grad.item(), x.grad.item()) == (2, 8, 8)


def test_retain_grads_follows_a_tensor_through_writes():
    base = leaf([1.0, 2.0]) * 1
    view = base[:1]
    base.retain_grads()
    view.retain_grads()
    view.scale_(5.0)
    (view * 3).backward()
    assert_values(view.grad, [3])
    assert_values(base.grad, [3, 0])


def test_grad_runs_tensor_hooks_but_no_reduce_or_final_hooks():
    x, events = leaf([1.0]), []
    x.register_hook(lambda g: g * 2)
    register_reduce_hook(x, lambda: events.append("reduce"))
    register_final_hook(lambda: events.append("final"))
    assert dygrad.grad(x * 3, x)[0].item() == 6
    assert events == []
    x.backward()
    x.backward()
    assert events == ["reduce", "final", "reduce"]


def test_backward_inside_a_hook_and_final_hooks_wait_for_the_outer_pass():
    x, inner, events = leaf([1.0]), leaf([2.0]), []
    y = x * 3

    def hook(gradient):
        register_final_hook(lambda: events.append(x.grad.item()))
        with dygrad.enable_grad():
            (inner * inner).backward()
        return gradient * inner.grad

    y.register_hook(hook)
    y.backward()
    assert events == [12]


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
@pytest.mark.parametrize(
    "register", [dygrad.Tensor.register_hook, register_reduce_hook, lambda _, hook: register_final_hook(hook)]
)
def test_an_exception_reaches_the_caller_and_leaves_the_engine_usable(register, error):
    def fail(*args):
        raise error

    x, events = leaf([2.0]), []
    handle = register(x, fail)
    register_final_hook(lambda: events.append("stale"))
    with pytest.raises(error):
        (x * x).backward()
    handle.remove()
    x.clear_gradient()
    assert dygrad.is_grad_enabled()
    (x * x).backward()
    assert (x.grad.item(), events) == (4, [])


def test_saved_tensors_can_be_moved_out_and_still_give_every_order():
    x, counts = leaf([0.5], "float64"), []
    with saved_tensors_hooks(lambda t: counts.append("pack") or t.numpy(), dygrad.to_tensor):
        y = dygrad.exp(x) * x
    (first,) = dygrad.grad(y, x, create_graph=True)
    assert len(counts) == 3
    assert_values(dygrad.grad(first, x)[0], [2.5 * np.exp(0.5)])


def test_packed_tensors_give_up_their_memory():
    x = leaf(np.ones(100_000))
    before = x._device.allocator.allocated
    with saved_tensors_hooks(lambda t: t.numpy(), dygrad.to_tensor):
        loss = dygrad.exp(dygrad.exp(x)).sum()
    assert x._device.allocator.allocated - before < 1000
    assert not loss.stop_gradient


def test_a_pack_hook_must_not_write():
    with (
        saved_tensors_hooks(lambda t: t.scale_(2.0), lambda t: t),
        pytest.raises(RuntimeError, match="pack hook"),
    ):
        dygrad.exp(leaf([1.0]))


def test_an_unpack_hook_must_give_back_the_same_kind_of_tensor():
    with saved_tensors_hooks(lambda t: t, lambda t: t[:1]):
        y = dygrad.exp(leaf([1.0, 2.0]))
    with pytest.raises(ValueError, match=r"unpack hook.*float32 \[2\]"):
        y.backward()


@pytest.mark.parametrize(("later_factor", "expected"), [(None, 2), (5, 5)])
@pytest.mark.parametrize("touched", [False, True])
def test_a_retained_view_whose_base_is_written(touched, later_factor, expected):
    base = leaf([1.0, 2.0]) * 1
    view = base[:1]
    view.retain_grads()
    loss = view * 2
    base.scale_(3.0)
    if touched:
        assert not view.stop_gradient
    (loss if later_factor is None else loss + view * later_factor).backward()
    assert_values(view.grad, [expected])
