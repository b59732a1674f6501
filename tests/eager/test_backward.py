import gc
import weakref

import numpy as np
import pytest

import dygrad
from tests.support import assert_values, const, leaf


def test_a_missing_create_graph_is_named():
    x = leaf([1.0])
    with pytest.raises(ValueError, match="create_graph=True"):
        dygrad.grad(dygrad.grad(x**3, x), x)


def test_a_missing_seed_is_ones_and_a_constant_does_nothing():
    x = leaf([1.0, 2.0])
    (x * x).backward()
    const([1.0]).backward()
    assert_values(x.grad, [2, 4])


def test_backward_on_a_leaf_gives_it_a_copy_of_the_seed():
    x, seed = leaf([1.0, 2.0]), const([3.0, 4.0])
    x.backward(seed)
    x.backward(seed)
    assert_values(x.grad, [6, 8])
    assert_values(seed, [3, 4])


def test_several_roots_may_repeat_and_depend_on_each_other():
    x = leaf([2.0])
    y = x * 3
    dygrad.autograd.backward([y, y * y, y], [None, const([0.5]), const([10.0], "float64")])
    assert_values(x.grad, [3 + 18 + 30])
    assert x.grad.dtype is dygrad.float32


@pytest.mark.parametrize(
    ("seed", "error"), [(const([1.0]), ValueError), (const([[1.0, 1.0]]), ValueError), (1.0, TypeError)]
)
def test_a_wrong_seed_is_refused(seed, error):
    x = leaf([1.0, 2.0])
    with pytest.raises(error, match="seed"):
        (x * 2).backward(seed)
    assert x.grad is None


def test_a_released_graph_fails_before_anything_accumulates():
    x, other = leaf([1.0]), leaf([1.0])
    y = dygrad.exp(x)
    y.backward()
    with pytest.raises(RuntimeError, match=r"exp_backward.*retain_graph"):
        (y + other).backward()
    assert other.grad is None


def test_a_graph_that_saved_no_data_can_run_again():
    x = leaf([1.0])
    y = x + 1
    y.backward()
    y.backward()
    assert_values(x.grad, [2])


def test_stop_gradient_on_a_non_leaf_cuts_later_uses_only():
    x = leaf([1.0])
    y = x * 2
    before = y * 3
    y.stop_gradient = True
    during = y * 5
    y.stop_gradient = False
    (before + during + y * 7).backward()
    assert_values(x.grad, [20])


def test_integer_tensors_get_no_gradient():
    count, x = dygrad.to_tensor([2], stop_gradient=False), leaf([3.0])
    (count * x).backward()
    assert count.grad is None
    assert_values(x.grad, [2])


def test_gradients_come_in_the_dtype_and_shape_of_their_tensor():
    a, b = leaf([[1.0], [2.0]], "float16"), leaf([1.0, 2.0, 3.0], "float64")
    (a * b).backward()
    assert (a.grad.dtype, b.grad.dtype) == (dygrad.float16, dygrad.float64)
    assert_values(a.grad, [[6], [6]])
    assert_values(b.grad, [3, 3, 3])


def test_clearing_leaves_zeros_or_releases():
    x = leaf([1.0, 2.0])
    x.clear_gradient()
    assert x.grad is None
    (x * 2).backward()
    kept = x.grad
    x.clear_gradient()
    assert_values(x.grad, [0, 0])
    (x * 3).backward()
    assert_values(x.grad, [3, 3])
    assert_values(kept, [2, 2])
    x.clear_gradient(False)
    assert x.grad is None


def test_grad_can_be_changed_and_assigned():
    x, given = leaf([1.0, 2.0]), const([10.0, 10.0])
    x.sum().backward()
    x.grad[0] = 5
    assert_values(x.grad, [5, 1])
    x.grad = given
    x.sum().backward()
    assert_values(x.grad, [11, 11])
    assert_values(given, [10, 10])
    with pytest.raises(ValueError, match=r"float32 \[2\]"):
        x.grad = const([1.0])


def test_grad_leaves_the_leaves_alone_and_returns_separate_tensors():
    a, b = leaf([1.0]), leaf([1.0])
    first, second, again = dygrad.grad(a + b, [a, b, a])
    first.scale_(9.0)
    assert a.grad is None
    assert (second.item(), again.item()) == (1, 1)


def test_grad_runs_only_the_nodes_that_lead_to_its_inputs():
    x, w = leaf([1.0]), leaf([2.0])
    calls = []
    hidden, side = x * 3, dygrad.exp(w)
    for name, tensor in {"x": x, "side": side}.items():
        tensor.register_hook(lambda _, name=name: calls.append(name))
    assert_values(dygrad.grad(hidden * hidden + side, hidden)[0], [6])
    assert calls == []
    side.backward()


def test_grad_of_an_input_and_of_what_it_came_from():
    x = leaf([2.0])
    y = x * x
    assert [g.item() for g in dygrad.grad(y * x, [y, x])] == [2, 12]


def test_unused_inputs():
    x, unused = leaf([1.0]), leaf([1.0])
    y = dygrad.exp(x)
    with pytest.raises(ValueError, match=r"inputs\[1\] was not used"):
        dygrad.grad(y, [x, unused])
    with pytest.raises(ValueError, match="stop_gradient"):
        dygrad.grad(y, const([1.0]))
    assert dygrad.grad(y, [unused, x], allow_unused=True)[0] is None


def test_no_grad_vars_block_one_output_of_a_node():
    x = leaf([1.0, 2.0])
    first, second = (x * 1).unbind()
    (found,) = dygrad.grad(first * 3 + second * 5, x, no_grad_vars=[first])
    assert_values(found, [0, 5])


def test_fifth_derivative():
    x = leaf(0.7, "float64")
    y = dygrad.sin(x) * dygrad.exp(x)
    for _ in range(5):
        (y,) = dygrad.grad(y, x, create_graph=True)
    assert_values(y, -4 * np.exp(0.7) * (np.sin(0.7) + np.cos(0.7)), rtol=1e-12)


def test_backward_with_create_graph_accumulates_a_differentiable_gradient():
    x = leaf([3.0])
    (x * x * x).backward(create_graph=True)
    (x * x).backward(create_graph=True)
    assert_values(dygrad.grad(x.grad, x)[0], [20])


def test_grad_modes_nest_and_decorate():
    x = leaf([1.0])

    @dygrad.no_grad
    def bare():
        return x * 2

    @dygrad.no_grad()
    def generate():
        yield x * 2
        yield x * 2

    assert bare().stop_gradient
    for item in generate():
        assert item.stop_gradient
        assert dygrad.is_grad_enabled()
    with dygrad.no_grad():
        with dygrad.enable_grad():
            assert not (x * 2).stop_gradient
        with dygrad.set_grad_enabled(True):
            assert dygrad.is_grad_enabled()
        assert (x * 2).stop_gradient
    with pytest.raises(KeyError), dygrad.no_grad():
        raise KeyError
    assert dygrad.is_grad_enabled()


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def test_reference_counts_alone_free_a_graph(no_collector):
    x = leaf(np.ones(1000))
    allocator = x._device.allocator
    before = allocator.allocated
    y = dygrad.tanh(dygrad.exp(x) * x)
    y.retain_grads()
    y[:10].scale_(2.0)
    (slope,) = dygrad.grad(dygrad.tanh(x).sum(), x, create_graph=True)
    watched = weakref.ref(y)
    del y, slope
    assert watched() is None
    assert allocator.allocated == before


def test_backward_frees_saved_tensors_while_the_loss_lives(no_collector):
    x = leaf(np.ones(100_000))
    before = x._device.allocator.allocated
    loss = dygrad.exp(dygrad.tanh(x)).sum()
    loss.backward()
    x.clear_gradient(False)
    assert x._device.allocator.allocated - before < 1000


def test_the_collector_frees_cycles_that_users_make():
    def make_cycles():
        x = leaf([1.0])
        y = x * 2
        z = y * 3
        y.register_hook(lambda g: g * z)
        x.itself = x
        return weakref.ref(z), weakref.ref(x)

    references = make_cycles()
    gc.collect()
    assert [reference() for reference in references] == [None, None]
