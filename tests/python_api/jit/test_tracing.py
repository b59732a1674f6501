import math
import re
import threading

import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.errors import UnimplementedError
from dygrad.nn import functional as F
from dygrad.static import InputSpec
from tests.python_api.jit.models import (
    SEQUENCE_CALLS,
    SEQUENCES,
    assert_same,
    check_saved,
    noise,
    predictor_of,
)


def writes_in_place(x):
    out = dygrad.zeros_like(x)
    row, turned = out[:, 0], out.transpose([1, 0, 2])
    out.add_(x)
    row.scale_(2)
    turned[-1, :, 1:3] = 7
    out[out > 1.5] = 0
    out.detach().add_(x)
    x[:, :, 0] = 0  # of the model's own input
    return out, row, turned, x, dygrad.empty(x.shape).fill_(3)


def writes_to_its_own_constant(x):
    offsets = dygrad.to_tensor([1.0, 2.0, 3.0, 4.0])
    before = x + offsets
    offsets[1:] += x[0, 0, :3]
    return before, x + offsets


def changes_a_shape_in_place(x):
    y = x * 2
    y.unsqueeze_(0)
    y.data = y + 1
    return y, dygrad.to_tensor(y), dygrad.Tensor(y)


def sizes_as_tensors(x):
    shape = dygrad.shape(x)
    batch, steps = shape[0], shape[1]
    mask = dygrad.triu(dygrad.full([steps, steps], -1.0), 1)
    flat = x.reshape(dygrad.concat([shape[:1] * shape[1:2], shape[2:]]))
    return mask, flat, dygrad.arange(steps), x.expand([2, batch, -1, -1]), x[:, steps - 1], x / steps


class Doubled(dygrad.autograd.PyLayer):
    @staticmethod
    def forward(context, x):
        return x * 2

    @staticmethod
    def backward(context, gradient):
        return gradient * 2


FUNCTIONS = {
    "reshape": lambda x: x.reshape([x.shape[0] * x.shape[1], 2, x.shape[2] // 2]).flatten(1),
    "arithmetic": lambda x: x * x.shape[1] ** -0.5 + x.size / (1 + x.size(0)) - np.float32(2) * x.shape[0],
    "rounding": lambda x: x[:, : math.ceil(x.shape[1] * 0.3)].sum(1) + x.shape[1] % 3,
    "static sizes are ints": lambda x: sum(x[..., i] / math.sqrt(x.shape[-1]) for i in range(x.shape[2])),
    "slices": lambda x: (x[:, x.shape[1] // 2 :], x[:, x.shape[1] - 1], x[:, :3], x[:, -1:], x[:, ::-2]),
    "index lists": lambda x: (x[:, [0, x.shape[1] - 1]], x[dygrad.arange(x.shape[0]), x.argmax(1)[:, 0]]),
    "an index from the data": lambda x: x[:, :, x[0, 0].argmax()],
    "creation": lambda x: (dygrad.eye(x.shape[1]), dygrad.ones(x.shape[0], 2), x.numel()),
    "ranges": lambda x: (dygrad.linspace(0, 1, x.shape[1]), dygrad.arange(0, x.shape[1], 2, "float32")),
    "sizes as data": lambda x: dygrad.to_tensor([x.shape[0], 3]) + dygrad.to_tensor(x.shape[:2]),
    "squeeze": lambda x: x.squeeze(),
    "branch": lambda x: x.mean(1) if x.shape[1] > 20 else x.sum(1) if x.shape[0] == 3 else x.max(1),
    "max and min": lambda x: x[:, : max(x.shape[1] - 2, 1)] * min(x.shape[0], x.shape[1]),
    "einsum": lambda x: dygrad.einsum("bsc,btc->bst", x, x),
    "attention": lambda x: F.scaled_dot_product_attention(*[x.unsqueeze(2)] * 3, is_causal=True),
    "promotion": lambda x: ((x > 0).astype("int64") / 2, dygrad.where(x > 0, 1.0, 0.5), x * np.ones(4)),
    "complex": lambda x: dygrad.fft.fft(x, axis=1) * dygrad.to_tensor([1j, 2, 3, 4 - 1j]),
    "infinity": lambda x: x.masked_fill(x < 0, -math.inf),
    "identity": lambda x: (x, x),
    "PyLayer": Doubled.apply,
    "recompute": lambda x: dygrad.distributed.fleet.utils.recompute(dygrad.tanh, x),
    "writes": writes_in_place,
    "a written constant": writes_to_its_own_constant,
    "shapes in place": changes_a_shape_in_place,
    "dygrad.shape": sizes_as_tensors,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_works_at_any_size(name, path):
    check_saved(FUNCTIONS[name], SEQUENCES, path, *SEQUENCE_CALLS)


SEQUENCE_LAYERS = {
    "LSTM": lambda: nn.LSTM(4, 3, 2, direction="bidirect", dropout=0.5),
    "projecting LSTM": lambda: nn.LSTM(4, 5, proj_size=2, direction="bidirect"),
    "GRU": lambda: nn.GRU(4, 3, time_major=True),
    "SimpleRNN": lambda: nn.SimpleRNN(4, 3),
    "RNN": lambda: nn.RNN(nn.GRUCell(4, 3)),
    "BiRNN": lambda: nn.BiRNN(nn.LSTMCell(4, 3), nn.LSTMCell(4, 3)),
    "MultiHeadAttention": lambda: nn.MultiHeadAttention(4, 2, need_weights=True),
    "TransformerEncoder": lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8), 2),
    "weight_norm": lambda: nn.utils.weight_norm(nn.Linear(4, 3)),
}


@pytest.mark.parametrize("name", SEQUENCE_LAYERS)
def test_a_layer_takes_any_batch_and_length(name, path):
    check_saved(SEQUENCE_LAYERS[name](), SEQUENCES, path, *SEQUENCE_CALLS)


@pytest.mark.parametrize("name", ["LSTM", "projecting LSTM", "RNN", "BiRNN"])
def test_an_rnn_takes_lengths(name, path):
    layer = SEQUENCE_LAYERS[name]().eval()
    calls = [[x, dygrad.randint(0, x.shape[1] + 1, x.shape[:1])] for (x,) in SEQUENCE_CALLS]
    check_saved(lambda x, n: layer(x, None, n), [*SEQUENCES, InputSpec([None], "int64")], path, *calls)


def test_a_decoder_takes_two_lengths(path):
    model = nn.Transformer(4, 2, 1, 1, 8).eval()

    def translate(source, target):
        return model(source, target, tgt_mask=model.generate_square_subsequent_mask(target.shape[1]))

    sizes = [(1, 1, 1), (3, 7, 2), (2, 1, 9), (1, 5, 5)]
    calls = [[dygrad.randn([n, s, 4]), dygrad.randn([n, t, 4])] for n, s, t in sizes]
    check_saved(translate, SEQUENCES * 2, path, *calls)


class Images(nn.Layer):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(nn.Conv2D(3, 4, 3, 2, "SAME"), nn.BatchNorm2D(4), nn.MaxPool2D(3, 2, 1))
        self.up = nn.Sequential(nn.Pad2D(1, "reflect"), nn.Conv2DTranspose(4, 3, 3), nn.Upsample(None, 1.5))

    def forward(self, x):
        y = self.up(self.down(x))
        y = x + F.interpolate(y, x.shape[2:], mode="bilinear")
        return y, F.adaptive_avg_pool2d(y, 3), F.adaptive_max_pool2d(y, [2, 1])


def test_images_take_any_size(path):
    calls = noise((1, 3, 8, 8), (2, 3, 37, 18), (3, 3, 9, 30), (1, 3, 12, 7), (2, 3, 64, 64))
    check_saved(Images(), [InputSpec([None, 3, None, None])], path, *calls)


def test_an_empty_batch_and_a_free_axis_that_the_weights_fix(path):
    check_saved(nn.Linear(11, 3), [InputSpec([None, None])], path, *noise((0, 11), (1, 11), (1000, 11)))


def test_an_assertion_on_a_size_is_kept_as_a_check(path):
    def limited(x):
        assert x.shape[1] <= 10
        return x + dygrad.arange(10.0)[: x.shape[1], None]

    loaded = check_saved(limited, SEQUENCES, path, *noise((1, 10, 4), (50, 1, 4)))
    with pytest.raises(ValueError, match=rf"test_tracing.py:{limited.__code__.co_firstlineno + 1}\b"):
        loaded(dygrad.randn([1, 11, 4]))


def test_a_size_that_only_seems_fixed_is_checked(path):
    check_saved(lambda x: x + x[5000:].shape[0], [InputSpec([None])], path, *noise([9], [5003]))
    loaded = check_saved(lambda x: x + x[2**21 :].shape[0], [InputSpec([None])], path, *noise([9]))
    with pytest.raises(ValueError, match=r"saved with \[0\] for \[3\]"):
        loaded(dygrad.zeros([2**21 + 3]))


def test_a_check_on_values_is_repeated_at_each_run(path):
    edges = InputSpec([None], "int64")
    dygrad.jit.save(dygrad.geometric.send_u_recv, path, [InputSpec([None, 2]), edges, edges])
    loaded, x, index = dygrad.jit.load(path), dygrad.ones([3, 2]), dygrad.to_tensor([2, 2])
    assert loaded(x, index, index).tolist() == [[0, 0], [0, 0], [2, 2]]
    with pytest.raises(ValueError, match="must not be negative"):
        loaded(x, -index, index)


class Caching(nn.Layer):
    def __init__(self):
        super().__init__()
        self.length, self.table = 3, dygrad.arange(3.0)

    def forward(self, x):
        if x.shape[1] > self.length:
            self.length, self.table = x.shape[1], dygrad.arange(x.shape[1], dtype="float32")
        return x + self.table[: x.shape[1], None]


def test_saving_leaves_the_layer_and_the_generator_alone(path):
    model = nn.Sequential(Caching(), nn.Dropout())
    state = dygrad.get_rng_state()
    dygrad.jit.save(model, path, SEQUENCES)
    assert (model.training, model[1].training, model[0].length, model[0].table.shape) == (True, True, 3, [3])
    assert dygrad.get_rng_state() == state
    check_saved(model, SEQUENCES, path, *SEQUENCE_CALLS)


def test_random_numbers_are_drawn_at_each_run(path):
    def sample(x):
        return F.dropout(x + dygrad.randn(x.shape), 0.5, training=True)

    dygrad.jit.save(sample, path, SEQUENCES)
    predictor, x = predictor_of(path), dygrad.zeros([3, 9, 4])
    dygrad.seed(1)
    first, second = predictor.run([x]), predictor.run([x])
    assert not dygrad.allclose(first[0], second[0])
    dygrad.seed(1)
    assert_same(first + second, [sample(x), sample(x)])


def test_autocast_and_the_default_dtype_are_those_of_the_trace(path):
    linear = nn.Linear(4, 4)

    def mixed(x):
        with dygrad.amp.auto_cast(dtype="bfloat16"):
            return linear(x), x.astype("int64") / 3

    loaded, (x,) = check_saved(mixed, SEQUENCES, path, *SEQUENCE_CALLS), SEQUENCE_CALLS[-1]
    expected = mixed(x)
    dygrad.set_default_dtype("float64")
    try:
        with dygrad.amp.auto_cast(dtype="float16"):
            assert_same(loaded(x[:7]), [part[:7] for part in expected])
    finally:
        dygrad.set_default_dtype("float32")


def swallows_the_refusal(x):
    try:
        return x * float(x.sum())
    except Exception:
        return x


COUNTER = dygrad.zeros([])
REFUSED = {
    "x.sum() > 0": lambda x: x if x.sum() > 0 else -x,
    "x.numpy()": lambda x: dygrad.to_tensor(x.numpy() * 2),
    "np.tanh(x)": lambda x: x + np.tanh(x),
    "np.from_dlpack": lambda x: x + np.from_dlpack(x),
    "item()": lambda x: x * x.max().item(),
    "tolist()": lambda x: x * x[0, 0].tolist(),
    "float(x.sum())": swallows_the_refusal,
    "x[x > 0].shape[0]": lambda x: x if x[x > 0].shape[0] else -x,
    "int(x.shape[0])": lambda x: x * int(x.shape[0]),
    "len(x)": lambda x: x / len(x),
    "range(": lambda x: sum(x[:, i] for i in range(x.shape[1])),
    "for row in x": lambda x: sum(row for row in x),
    "unbind": lambda x: x.unbind(1)[0],
    "math.sqrt": lambda x: x / math.sqrt(x.shape[1]),
    "np.zeros": lambda x: x + np.zeros(x.shape, "float32"),
    "in {": lambda x: x if x.shape[1] in {1, 2} else -x,
    "shape(x).numpy()": lambda x: x * int(dygrad.shape(x).numpy()[0]),
    "x.strides": lambda x: x * x.strides[0],
    "COUNTER.add_": lambda x: x + COUNTER.add_(1),
}


@pytest.mark.parametrize("source", REFUSED)
def test_what_cannot_be_captured_is_refused_with_its_line(source, path):
    with pytest.raises(UnimplementedError, match=rf'test_tracing.py", line \d+.*\n.*{re.escape(source)}'):
        dygrad.jit.save(REFUSED[source], path, SEQUENCES)
    assert not list(path.parent.iterdir())
    assert COUNTER == 0
    assert type(dygrad.ones([2]).shape[0]) is int


class Stateful(nn.Layer):
    last = 0

    def forward(self, x):
        self.last = x.sum() + self.last
        return x + self.last


def on_another_thread(x):
    results = []
    thread = threading.Thread(target=lambda: results.append(x * 2))
    thread.start()
    thread.join()
    return results[0]


@pytest.mark.parametrize("model", [Stateful(), on_another_thread, lambda x: x + np.random.rand(4)])
def test_what_the_tracer_cannot_see_is_refused(model, path):
    with pytest.raises(UnimplementedError, match="a second call|computes on another thread"):
        dygrad.jit.save(model, path, SEQUENCES)


def test_a_loop_that_a_size_ends_is_refused(path, monkeypatch):
    monkeypatch.setattr("dygrad._capture.paths.MOST_GRAPHS", 5)

    def loops(x):
        step = 0
        while step < x.shape[1]:
            x, step = x * 2, step + 1
        return x

    with pytest.raises(UnimplementedError, match=rf"paths.*py:{loops.__code__.co_firstlineno + 2}\b"):
        dygrad.jit.save(loops, path, SEQUENCES)


@pytest.mark.training
def test_a_gradient_inside_forward_is_refused(path):
    def slope(x):
        with dygrad.enable_grad():
            x.stop_gradient = False
            return dygrad.grad(dygrad.tanh(x).sum(), x)[0]

    with pytest.raises(UnimplementedError, match="forward pass only"):
        dygrad.jit.save(slope, path, SEQUENCES)


def test_the_models_own_error_comes_through(path):
    with pytest.raises(ValueError, match="linear"):
        dygrad.jit.save(nn.Linear(3, 2), path, SEQUENCES)


def test_other_threads_are_not_traced(path):
    seen = []

    def model(x):
        thread = threading.Thread(target=lambda: seen.append(float(dygrad.ones([3]).sum())))
        thread.start()
        thread.join()
        return x + 1

    check_saved(model, SEQUENCES, path, SEQUENCE_CALLS[0])
    assert set(seen) == {3.0}


class Spike(Doubled):
    @staticmethod
    def forward(context, x):
        return (x > 0).astype("float32")


def hooks_if_it_can(x):
    y = x * 2
    if not y.stop_gradient:
        y.register_hook(lambda gradient: -gradient)
    return y + 1


@pytest.mark.parametrize(
    ("model", "is_marked"),
    [(Doubled.apply, True), (Spike.apply, True), (hooks_if_it_can, True), (dygrad.tanh, False)],
)
def test_either_build_marks_a_gradient_that_the_program_cannot_hold(model, is_marked, path):
    (graph,) = check_saved(model, SEQUENCES, path, *SEQUENCE_CALLS)._runner.program.graphs
    assert any(step.op.name == "reroute" and step.args[-1] for step in graph.steps) == is_marked


def test_a_loaded_layer_can_be_part_of_another_saved_model(path):
    inner = check_saved(FUNCTIONS["branch"], SEQUENCES, path)
    check_saved(lambda x: inner(x * 2) + 1, SEQUENCES, path.with_name("outer"), *SEQUENCE_CALLS)
