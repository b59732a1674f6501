import gc
import weakref
from collections import OrderedDict, defaultdict
from dataclasses import dataclass

import numpy as np
import pytest

import dygrad
from dygrad.autograd import PyLayer, saved_tensors_hooks
from tests.eager.sine_layers import KeepsInput, layer, saving
from tests.support import assert_values, const, leaf


class ExpTimes(PyLayer):
    @staticmethod
    def forward(ctx, x, scale=1.0):
        y = dygrad.exp(x) * x * scale
        ctx.save_for_backward(x, y, None)
        return y

    @staticmethod
    def backward(ctx, g):
        x, y, nothing = ctx.saved_tensor()
        assert nothing is None
        return g * (y + y / x)


def test_saved_inputs_and_outputs_carry_higher_orders():
    x = leaf([0.5], "float64")
    y = ExpTimes.apply(x, scale=2.0)
    for order in range(1, 4):
        (y,) = dygrad.grad(y, x, create_graph=True)
        assert_values(y, [2 * (0.5 + order) * np.exp(0.5)], rtol=1e-12)


def test_saving_an_output_makes_no_cycle():
    gc.collect()
    gc.disable()
    try:
        x = leaf(np.ones(1000))
        before = x._device.allocator.allocated
        watched = weakref.ref(ExpTimes.apply(x))
        assert watched() is None
        assert x._device.allocator.allocated == before
    finally:
        gc.enable()


def test_saved_tensors_are_packed_and_outlast_a_write():
    source, packed = leaf([1.0]), []
    x = source * 1
    with saved_tensors_hooks(lambda t: packed.append(t) or t, lambda t: t):
        y = ExpTimes.apply(x)
    assert len(packed) == 2
    x.scale_(2.0)
    y.backward()
    assert_values(source.grad, [2 * np.e])


def test_a_tensor_that_forward_saves_and_then_writes_is_refused():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.exp_()

    y = layer(forward, lambda ctx, g: ctx.saved_tensor()).apply(leaf([1.0]) * 1)
    with pytest.raises(RuntimeError, match="after forward saved it"):
        y.backward()


def test_tensors_kept_as_attributes_outlast_a_write():
    def forward(ctx, x):
        ctx.kept = {"inputs": [x]}
        return x * x

    x = leaf([3.0])
    hidden = x * 1
    y = layer(forward, lambda ctx, g: 2 * ctx.kept["inputs"][0] * g).apply(hidden)
    hidden.scale_(10.0)
    (slope,) = dygrad.grad(y, x, create_graph=True)
    assert (slope.item(), dygrad.grad(slope, x)[0].item()) == (6, 2)


def test_backward_may_update_state_on_ctx_or_is_refused():
    def backward(ctx, g):
        ctx.count.add_(const([1.0]))
        return g

    count = const([0.0])
    counting = layer(lambda ctx, x: setattr(ctx, "count", count) or x * 1, backward)
    counting.apply(leaf([1.0])).backward()
    assert count.item() == 1
    with pytest.raises(RuntimeError, match="reached only a copy"):
        counting.apply(counting.apply(leaf([1.0]))).backward()


def nested_backward(ctx, g):
    x = ctx.saved_tensor()[0].detach().requires_grad_()
    with dygrad.enable_grad():
        return dygrad.grad(x.sin(), x, g, create_graph=True)[0]


def keep(ctx, **attributes):
    vars(ctx).update(attributes)


def saves_input(ctx, x):
    return saving(ctx, x, x.sin())


BROKEN_HISTORIES = {
    "saved": (lambda ctx, x: saving(ctx, x.cos(), x.sin()), lambda ctx, g: g * ctx.saved_tensor()[0]),
    "view": (lambda ctx, x: saving(ctx, x[:], x.sin()), lambda ctx, g: g * ctx.saved_tensor()[0].cos()),
    "attribute": (lambda ctx, x: keep(ctx, slope=x.cos()) or x.sin(), lambda ctx, g: g * ctx.slope),
    "array": (lambda ctx, x: keep(ctx, x=x.numpy()) or x.sin(), lambda ctx, g: g * np.cos(ctx.x)),
    "item": (saves_input, lambda ctx, g: g * ctx.saved_tensor()[0].cos().item()),
    "no_grad": (saves_input, dygrad.no_grad(lambda ctx, g: g * ctx.saved_tensor()[0].cos())),
    "new leaf": (saves_input, nested_backward),
}


@pytest.mark.parametrize("methods", BROKEN_HISTORIES.values(), ids=BROKEN_HISTORIES)
def test_a_second_derivative_that_the_graph_cannot_know_raises(methods):
    x = leaf([1.0])
    (slope,) = dygrad.grad(layer(*methods).apply(x) + x * x, x, create_graph=True)
    assert_values(slope, [np.cos(1) + 2])
    with pytest.raises(RuntimeError, match="Custom: it has no second derivative"):
        dygrad.grad(slope, x)


def marked_mask(ctx, x):
    mask = (x > 0).astype(x.dtype)
    ctx.mark_non_differentiable(mask)
    return saving(ctx, mask, x * mask * 3)


WHOLE_HISTORIES = {
    "linear": (lambda ctx, x: keep(ctx, factor=3.0) or x * 3, lambda ctx, g: g * ctx.factor),
    "bool mask": (lambda ctx, x: saving(ctx, x > 0, x * 3), lambda ctx, g: g * ctx.saved_tensor()[0] * 3),
    "marked mask": (marked_mask, lambda ctx, g: g * ctx.saved_tensor()[0] * 3),
    "foreign forward": (lambda ctx, x: dygrad.to_tensor(x.numpy() * 3), lambda ctx, g: g * 3),
}


@pytest.mark.parametrize("methods", WHOLE_HISTORIES.values(), ids=WHOLE_HISTORIES)
def test_constants_do_not_stop_a_second_derivative(methods):
    x, custom = leaf([1.0]), layer(*methods)
    (slope,) = dygrad.grad(custom.apply(x) ** 2 + custom.apply(x), x, create_graph=True)
    assert_values(dygrad.grad(slope, x)[0], [18])


def test_a_second_backward_needs_retain_graph():
    y = ExpTimes.apply(leaf([1.0]))
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()


def test_constants_record_nothing():
    assert ExpTimes.apply(const([1.0])).stop_gradient


@pytest.mark.parametrize("materialize", [True, False])
def test_unused_and_non_differentiable_outputs(materialize):
    seen = []

    def forward(ctx, x):
        flag = x * 0
        ctx.mark_non_differentiable(flag)
        ctx.set_materialize_grads(materialize)
        return x * 2, "text", x * 3, flag

    def backward(ctx, *gradients):
        seen.extend(None if g is None else g.item() for g in gradients)
        return gradients[0] * 2

    used, text, _, flag = layer(forward, backward).apply(leaf([1.0]))
    used.backward()
    assert (text, flag.stop_gradient) == ("text", True)
    assert seen == ([1, 0, 0] if materialize else [1, None, None])


def test_lists_and_keywords_are_inputs_too():
    a, b, c = leaf([1.0]), const([1.0]), leaf([1.0])
    custom = layer(
        lambda ctx, pair, last: [[pair[0] * 1, last * 1]], lambda ctx, gs: ([gs[0] * 2, None], gs[1] * 3)
    )
    (outputs,) = custom.apply([a, b], last=c)
    dygrad.autograd.backward(outputs)
    assert (a.grad.item(), c.grad.item()) == (2, 3)


def test_backward_may_give_none_for_arguments_that_are_not_tensors():
    x = leaf([1.0])
    layer(lambda ctx, k, x: x * k, lambda ctx, g: (None, g * 4)).apply(4, x).backward()
    assert x.grad.item() == 4


def test_the_wrong_number_of_gradients_is_refused():
    y = layer(lambda ctx, a, b: a + b, lambda ctx, g: g).apply(leaf([1.0]), leaf([1.0]))
    with pytest.raises(ValueError, match=r"Custom: .* 2 tensors .* returned 1"):
        y.backward()


@pytest.mark.parametrize("forward", [lambda ctx, x: x, lambda ctx, x: x[:]])
def test_returning_an_input_leaves_the_input_as_it_was(forward):
    x = leaf([1.0])
    hidden = x * 1
    reversed_ = layer(forward, lambda ctx, g: -g).apply(hidden)
    reversed_.scale_(3.0)
    (reversed_ + hidden * 10).backward()
    assert (hidden.item(), x.grad.item()) == (1, 7)


def test_an_input_that_forward_modifies_takes_the_new_history():
    double = layer(lambda ctx, x: x.scale_(2.0), lambda ctx, g: g * 2)
    x = leaf([1.0, 1.0])
    base = x * 1
    view = base[:1]
    assert double.apply(view) is view
    base.backward()
    assert_values(x.grad, [2, 1])
    with pytest.raises(RuntimeError, match="must return that input"):
        layer(lambda ctx, x: x.scale_(2.0) + 1, None).apply(x * 1)


def test_backward_may_write_to_its_gradient():
    a, b, seed = leaf([1.0]), leaf([1.0]), const([1.0])
    (a * 1 + layer(lambda ctx, x: x * 5, lambda ctx, g: g.scale_(5.0)).apply(b)).backward(seed)
    assert (a.grad.item(), b.grad.item(), seed.item()) == (1, 5, 1)


def test_backward_inside_backward():
    def backward(ctx, g):
        x = ctx.saved_tensor()[0].detach().requires_grad_()
        with dygrad.enable_grad():
            (x * x * x).backward(g)
        return x.grad

    x = leaf([2.0])
    layer(lambda ctx, x: ctx.save_for_backward(x) or x * x * x, backward).apply(x).backward()
    assert x.grad.item() == 12


def test_an_error_in_forward_restores_the_grad_mode():
    with pytest.raises(ZeroDivisionError):
        layer(lambda ctx, x: 1 / 0, None).apply(leaf([1.0]))
    assert dygrad.is_grad_enabled()


def test_a_saved_leaf_comes_back_as_a_leaf_with_its_gradient():
    def forward(ctx, x):
        with dygrad.enable_grad():
            inner = x.detach().requires_grad_()
            y = inner * inner
        ctx.save_for_backward(inner, y)
        return y.detach()

    def backward(ctx, g):
        inner, y = ctx.saved_tensor()
        assert inner.is_leaf
        y.backward(g)
        return inner.grad

    x = leaf([1.0, 2.0])
    layer(forward, backward).apply(x).backward()
    assert_values(x.grad, [2, 4])


@pytest.mark.parametrize("kind", [OrderedDict, lambda **items: defaultdict(list, **items)])
def test_a_returned_dict_keeps_its_class(kind):
    class Named(dygrad.autograd.PyLayer):
        forward = staticmethod(lambda ctx, x: kind(same=x, label="a"))
        backward = staticmethod(lambda ctx, gradients: gradients[0] * 3)

    x = leaf([1.0])
    result = Named.apply(x)
    assert type(result) is type(kind()) and list(result) == ["same", "label"]
    result["same"].backward()
    assert_values(x.grad, [3])


def test_a_dataclass_is_an_input_only_if_it_holds_a_tensor_that_needs_a_gradient():
    @dataclass
    class Settings:
        scale: object

    def forward(ctx, x, settings):
        return x * settings.scale

    x, scale = leaf([2.0]), leaf([3.0])
    layer(forward, lambda ctx, g: g * 3).apply(x, Settings(const([3.0]))).backward()
    layer(forward, lambda ctx, g: (g * 3, g * 2)).apply(x, Settings(scale)).backward()
    assert x.grad.tolist() == [6] and scale.grad.tolist() == [2]


def test_a_tensor_kept_as_an_attribute_keeps_its_layout():
    x = leaf([[0.1, 0.2], [0.3, 0.4]])
    square = x * 1
    y = KeepsInput.apply(square)
    square.transpose_([1, 0])
    y.backward()
    assert_values(x.grad, np.cos(x.numpy()))
