import random
import threading

import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.autograd import recompute
from tests.eager.sine_layers import layer, saving
from tests.support import assert_values, const, leaf


def gradients(wrap, order):
    dygrad.seed(3)
    block = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Dropout(0.5), nn.Linear(4, 4), nn.Sigmoid())
    x = dygrad.randn([6, 4])
    loss = (wrap(lambda x: wrap(block, wrap(block, x)), x) * dygrad.rand([6, 4])).sum()
    if order == 2:
        loss = sum((g * g).sum() for g in dygrad.grad(loss, block.parameters(), create_graph=True))
    loss.backward()
    return [p.grad.tolist() for p in block.parameters()], dygrad.rand([3]).tolist()


@pytest.mark.parametrize("order", [1, 2])
def test_gradients_and_later_random_numbers_are_those_of_the_plain_call(order):
    assert gradients(recompute, order) == gradients(lambda function, x: function(x), order)


def test_nothing_inside_is_kept_and_the_function_runs_twice():
    x, calls = leaf(np.full(100_000, 0.1)), []

    def deep(x):
        calls.append(1)
        for _ in range(10):
            x = dygrad.tanh(x)
        return x.sum()

    before = x._device.allocator.allocated
    loss = recompute(deep, x)
    assert x._device.allocator.allocated - before < 1000
    loss.backward()
    assert len(calls) == 2


def test_another_thread_drawing_numbers_does_not_change_the_mask():
    def noisy(x):
        other = threading.Thread(target=lambda: [dygrad.rand([1]) for _ in range(next(counts))])
        other.start()
        other.join()
        return nn.functional.dropout(x, 0.5)

    counts = iter([1, 5])
    x = leaf(np.ones(64))
    y = recompute(noisy, x)
    y.backward()
    assert_values(x.grad, y.numpy())


def test_keywords_and_a_list_that_changes_later():
    x, factors = leaf([1.0]), [const([2.0])]
    y = recompute(lambda factors, x: x * factors[-1], factors, x=x, use_reentrant=False)
    factors.append(const([9.0]))
    y.backward()
    assert_values(x.grad, [2])


def test_a_change_to_anything_the_function_read_is_an_error():
    offset = const([1.0])
    y = recompute(lambda x: dygrad.tanh(x + offset), leaf([1.0]))
    offset.scale_(2.0)
    with pytest.raises(RuntimeError, match="computed other values"):
        y.backward()
    with pytest.raises(RuntimeError, match="modified an argument"):
        recompute(lambda x: x.scale_(2.0), leaf([1.0]) * 1)


def test_other_ops_the_second_time_are_an_error():
    functions = iter([dygrad.tanh, lambda x: x * x * x])
    y = recompute(lambda x: next(functions)(x), leaf([1.0]))
    with pytest.raises(RuntimeError, match="same ops"):
        y.backward()


@pytest.mark.parametrize("backward_inside", [False, True])
def test_the_second_run_has_the_autocast_state_of_the_first(backward_inside):
    def run(wrap):
        dygrad.seed(0)
        block, x, seen = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)), dygrad.randn([3, 4]), []
        block[1].register_forward_post_hook(lambda layer, inputs, out: seen.append(out.dtype))
        with dygrad.amp.auto_cast(dtype="bfloat16"):
            loss = wrap(block, x).sum()
        with dygrad.amp.auto_cast(backward_inside, dtype="float16"):
            loss.backward()
        return [p.grad.tolist() for p in block.parameters()], seen

    grads, seen = run(recompute)
    assert seen == [dygrad.bfloat16] * 2
    assert grads == run(lambda function, x: function(x))[0]


def test_new_data_in_a_tensor_that_the_function_read_is_an_error():
    weight = leaf([2.0])
    y = recompute(lambda x: dygrad.tanh(x * weight), leaf([1.0]))
    weight.data = const([5.0])
    with pytest.raises(RuntimeError, match="computed other values"):
        y.backward()


@pytest.mark.parametrize("nested", [False, True])
def test_state_is_updated_once_and_the_gradient_is_that_of_the_first_call(nested):
    def run(wrap):
        dygrad.seed(0)
        block = nn.Sequential(nn.utils.spectral_norm(nn.Linear(4, 4)), nn.BatchNorm1D(4), nn.Tanh())
        calls = const([0.0])

        def counted(x):
            return (wrap(block, x) if nested else block(x)) * calls.add_(const([1.0])).clone()

        first, second = (wrap(counted, dygrad.randn([5, 4])) for _ in range(2))
        (first * second).sum().backward()
        state = [tensor.tolist() for tensor in block.state_dict().values()]
        return [p.grad.tolist() for p in block.parameters() if p.trainable], state, calls.item()

    assert run(recompute) == run(lambda function, x: function(x))


class Block(nn.Layer):
    def __init__(self, middle):
        super().__init__()
        self.first, self.second, self.middle, self.calls = nn.Linear(4, 4), nn.Linear(4, 4), middle, 0
        self.register_buffer("state", dygrad.ones([70_000]))

    def forward(self, x):
        self.calls += 1
        return self.second(self.middle(self, self.first(x)).tanh())


def assigns_a_buffer(block, h):
    block.state = block.state * 0.5 + h.detach().abs().mean()
    return h / block.state[:4]


def hooks_its_input(call, block, x):
    return call(lambda x: x.register_hook(lambda g: -2 * g) and block(x), x)


def then(change):
    def run(call, block, x):
        y = call(lambda x: block(x), x)
        change(block, x)
        return y + call(block, x)

    return run


def plainly(call, block, x):
    return call(block, x)


def forces(call, block, x):
    return call(lambda x: dygrad.grad(block(x).sum(), x, create_graph=True)[0], x)


REPEATED = {
    "numpy": (lambda _, h: h * np.random.rand(3, 4).astype("float32"), plainly),
    "python": (lambda _, h: h * random.random(), plainly),
    "assigned buffer": (assigns_a_buffer, plainly),
    "large state": (lambda block, h: h * block.state.scale_(0.5)[:4], then(lambda *_: None)),
    "state only written": (
        lambda block, h: block.state.fill_(block.calls).numel() * h,
        then(lambda *_: None),
    ),
    "counter": (lambda block, h: h * block.calls, then(lambda *_: None)),
    "eval": (lambda block, h: nn.functional.dropout(h, training=block.training), then(lambda b, _: b.eval())),
    "new mask": (lambda block, h: h * block.state[:4], then(lambda b, _: setattr(b, "state", b.state * 3))),
    "written argument": (lambda _, h: h, then(lambda _, x: x.scale_(2.0))),
    "grad inside": (lambda _, h: h, forces),
    "hook inside": (lambda _, h: h, hooks_its_input),
}


@pytest.mark.parametrize(("middle", "run"), REPEATED.values(), ids=REPEATED)
def test_the_second_call_repeats_the_first_and_leaves_no_trace(middle, run):
    def outcome(call):
        dygrad.seed(0), np.random.seed(0), random.seed(0)
        block, x = Block(middle), dygrad.randn([3, 4]).requires_grad_()
        run(call, block, x * 1).square().sum().backward()
        state = block.state[:4].tolist(), block.calls, block.training, np.random.rand(), random.random()
        return x.grad.tolist(), block.first.weight.grad.tolist(), state

    assert outcome(recompute) == outcome(lambda function, x: function(x))


@pytest.mark.parametrize("size", [4, 100_000])
def test_any_other_difference_is_an_error(size):
    generator, masks = np.random.default_rng(0), iter(np.eye(2, size, dtype="float32"))
    for noise in (lambda: float(generator.random()), lambda: dygrad.to_tensor(next(masks))):
        # A zero input hides the difference from the result, but not from the gradient.
        y = recompute(lambda x, noise=noise: x * (noise() + x), leaf(np.zeros(size)))
        with pytest.raises(RuntimeError, match="computed other values"):
            y.backward()


def test_reading_saved_tensors_twice_calls_the_function_no_more_often():
    square = layer(
        lambda ctx, x: saving(ctx, x, x * x),
        lambda ctx, g: g * (ctx.saved_tensor()[0] + ctx.saved_tensor()[0]),
    )
    x, calls = leaf([1.0]), []
    recompute(lambda x: calls.append(1) or square.apply(square.apply(square.apply(x))), x).backward()
    assert (len(calls), x.grad.item()) == (2, 8)


@pytest.mark.parametrize("draw", [np.random.randn, lambda: random.gauss(0, 1), np.random.rand, random.random])
def test_each_call_repeats_its_own_host_draw(draw):
    """Every second normal number comes from a spare one, and leaves the generator's words as they were."""
    for between in (0, 0, 0, 1, 1, 0):
        x = leaf([1.0])
        y = recompute(lambda x: (x * (x.detach() * draw())).sum(), x)
        for _ in range(between):
            draw()
        y.backward()
        assert x.grad.item() == y.item()


def test_an_argument_may_multiply_itself_through_a_closure():
    x = leaf([3.0])
    recompute(lambda y: (y * x).exp().log(), x).backward()
    assert x.grad.item() == pytest.approx(6)


@pytest.mark.parametrize("from_closure", [False, True])
def test_a_product_of_a_tensor_with_itself_keeps_its_bits(from_closure):
    x = dygrad.randn([64], "float64").requires_grad_()

    def function(a):
        b = a.sin()
        return b * b * b.exp() + a * (x if from_closure else a)

    (plain,), (again,) = (
        dygrad.grad(y.sum(), x) for y in (function(x), dygrad.autograd.recompute(function, x))
    )
    assert again.tolist() == plain.tolist()
