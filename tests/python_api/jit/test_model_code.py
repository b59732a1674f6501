"""Model code as people write it: it works at any size, or is refused with its line."""

import copy
import pickle
import re

import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.errors import UnimplementedError
from dygrad.kernels.core.modes import add_observer, remove_observer
from dygrad.nn import functional as F
from dygrad.static import InputSpec
from examples import llama_model
from tests.python_api.jit.models import (
    SEQUENCE_CALLS,
    SEQUENCES,
    assert_same,
    check_saved,
    noise,
    predictor_of,
)

TOKEN, POSITIONS = dygrad.ones([1, 1, 4]), dygrad.arange(256.0).reshape([1, 64, 4])


def graph_count(loaded):
    return sum(all(map(all, graph.example)) for graph in loaded._runner.program.graphs)


def class_token(x):
    x = dygrad.concat([TOKEN.expand((dygrad.shape(x)[0], -1, -1)), x], 1)
    return x + POSITIONS[:, : x.shape[1]]


def writes_to_a_reshape(x):
    heads = (x * 1).transpose([1, 0, 2])
    merged = heads.reshape([-1, 4]).scale_(2)
    return merged.reshape([heads.shape[0], -1]), x[:, :5].contiguous()


def writes_through_a_reshape(x):
    y = x * 1
    y[..., :2].reshape([-1, 2]).scale_(2)
    y[0].contiguous().scale_(3)
    return y


def falls_back(x):
    try:
        return dygrad.bitwise_not(x)
    except (TypeError, dygrad.errors.NotFoundError):
        return -x


IDIOMS = {
    "class token": class_token,
    "reshape with 0": lambda x: x.reshape([0, 0, 2, 2]).transpose([0, 2, 1, 3]).reshape([0, -1]),
    "unpacked shape": lambda x: (lambda b, n, c: x.reshape([b * n, c]))(*dygrad.shape(x)),
    "NumPy on sizes": lambda x: x * np.ceil(x.shape[1] / 4) / np.sqrt(x.shape[1]) + np.floor(x.shape[1] / 3),
    "NumPy's product": lambda x: x.reshape([-1, np.prod(x.shape[1:])])[:, : np.minimum(x.shape[1], 3)],
    "NumPy's numbers": lambda x: x + (np.int64(7) - x.shape[1]) if np.int64(3) < x.shape[1] else x,
    "shifts": lambda x: x[:, x.shape[1] >> 1] * (x.shape[0] << 2),
    "isinstance": lambda x: x * isinstance(x.shape[1], int) + isinstance(x.shape[1] / 2, float),
    "sizes as factors": lambda x: [dygrad.scale(x.argmax(1), n) for n in (x.shape[1], x.shape[1] / 2)],
    "printing": lambda x: (print(x, x.shape), x + 1)[1],
    "a write that nothing else sees": writes_to_a_reshape,
    "a write through what is always a view": writes_through_a_reshape,
    "a fallback that no input changes": falls_back,
}


@pytest.mark.parametrize("name", IDIOMS)
def test_an_idiom_works_at_any_size(name, path):
    check_saved(IDIOMS[name], SEQUENCES, path, *SEQUENCE_CALLS)


def test_padding_by_sizes_needs_one_graph(path):
    def skip_connection(x):
        y = F.interpolate(F.max_pool2d(x, 2), scale_factor=2)
        rows, columns = x.shape[2] - y.shape[2], x.shape[3] - y.shape[3]
        return x + F.pad(y, [columns // 2, columns - columns // 2, rows // 2, rows - rows // 2])

    calls = noise((1, 2, 8, 8), (2, 2, 9, 4), (3, 2, 6, 13))
    assert graph_count(check_saved(skip_connection, [InputSpec([None, 2, None, None])], path, *calls)) == 1


def test_broadcasting_needs_one_graph(path):
    def attend(x):
        batch, length, _ = x.shape
        mask = x[:, None, None, :, 0].expand([batch, 1, length, length])
        heads = class_token(x)[:, 1:, None]
        return F.scaled_dot_product_attention(heads, heads, heads, mask), dygrad.arange(
            length - 1, length + 2
        )

    assert graph_count(check_saved(attend, SEQUENCES, path, *SEQUENCE_CALLS)) == 1


def test_a_cache_may_name_its_entries_by_size(path):
    ramps = {}

    def ramp(length):
        return ramps.setdefault(f"{length}", dygrad.arange(length).sum())

    calls = [[dygrad.ones([n]), dygrad.ones([m])] for n, m in [(2, 2), (3, 8), (8, 1)]]
    check_saved(lambda x, y: ramp(x.shape[0]) - ramp(y.shape[0]), [InputSpec([None])] * 2, path, *calls)


def test_the_llama_example_takes_any_length_and_a_cache(path):
    model = llama_model.Llama(llama_model.Config(20, 8, 8, 1, 2, 1, 4, 64, 1e-6, 1e4, True, [])).eval()

    def step(tokens, keys, values):
        cache = {model.layers[0].self_attn: (keys, values)}
        return model(tokens, cache), *cache.values()

    sizes = [(1, 1, 0), (2, 4, 0), (1, 1, 7), (3, 2, 3)]
    calls = [[dygrad.randint(0, 20, [b, n]), *dygrad.randn([2, b, past, 1, 4])] for b, n, past in sizes]
    check_saved(step, [InputSpec([None, None], "int64"), *[InputSpec([None, None, 1, 4])] * 2], path, *calls)


def test_an_error_says_what_the_model_was_given(path):
    with pytest.raises(TypeError) as caught:
        dygrad.jit.save(nn.Embedding(3, 2), path, [InputSpec([None, 7], name="ids")])
    assert "'ids', float32 [2, 7]" in caught.value.__notes__[0]


RARE_SIZES = {
    "an exact length": (lambda x: dygrad.fft.rfft(x, 41), 41),
    "even windows": (lambda x: F.adaptive_avg_pool1d(x[..., ::2], 11), 22),
    "a multiple after a stride": (lambda x: x if x[..., ::8].shape[2] % 11 else -x, 88),
}


@pytest.mark.parametrize("name", RARE_SIZES)
def test_a_size_that_takes_its_own_path_is_found(name, path):
    model, size = RARE_SIZES[name]
    check_saved(model, [InputSpec([1, 1, None])], path, *noise(*[(1, 1, size + n) for n in (-1, 0, 1)]))


def test_a_cache_may_be_empty_and_a_mask_must_span_it(path):
    def step(x, cache, mask):
        assert mask.shape[1] == cache.shape[1] + x.shape[1]
        keys = dygrad.concat([cache, x], 1) if cache.shape[1] > 0 else x
        return (x @ keys.mT + mask[:, None]).softmax() @ keys, keys

    sizes = [(1, 1, 0), (2, 4, 0), (1, 1, 7), (3, 2, 3)]
    calls = [[dygrad.randn(s) for s in ([b, n, 4], [b, past, 4], [b, past + n])] for b, n, past in sizes]
    check_saved(step, [*SEQUENCES * 2, InputSpec([None, None])], path, *calls)


def test_a_model_may_need_a_batch_of_one_and_a_long_input(path):
    def model(x):
        assert x.shape[0] == 1
        return F.max_pool1d(x, 20)

    check_saved(model, [InputSpec([None, 1, None])], path, *noise((1, 1, 20), (1, 1, 77)))


def test_sizes_that_fail_alike_are_not_all_traced(path):
    lengths = []

    def limited(x):
        lengths.append(getattr(x.shape[1], "sample", 0))
        assert x.shape[1] <= 10
        return x

    dygrad.jit.save(limited, path, SEQUENCES)
    assert [n for n in lengths if n > 10] == [11]


def test_an_element_that_only_seems_fixed_is_checked(path):
    def model(x):
        return x + (dygrad.shape(x)[0] // 2**21).item()

    loaded = check_saved(model, [InputSpec([None], "int8")], path, [dygrad.ones([9], "int8")])
    with pytest.raises(ValueError, match="cannot take the sizes"):
        loaded(dygrad.ones([2**21], "int8"))


def writes_to_what_may_be_a_view(x):
    y = x * 1
    y[:, :5].reshape([-1]).scale_(2)
    return y


def writes_to_what_may_be_itself(x):
    y = x * 1
    kept = y[:, :3].contiguous()
    y.scale_(3)
    return kept


def catches_a_size_error(x):
    try:
        return x.reshape([-1, 64])
    except ValueError:
        return x.reshape([-1, 4])


def catches_a_value_error(x):
    try:
        return dygrad.linalg.cholesky(x[0, 0].diag() - 0.9)
    except (ValueError, RuntimeError):
        return x[0, 0].diag()


REFUSED = {
    "scale_(2)": writes_to_what_may_be_a_view,
    "y.scale_(3)": writes_to_what_may_be_itself,
    "POSITIONS[0, :, :": lambda x: POSITIONS[0, :, : x.shape[1]].contiguous().scale_(2),
    "reshape([-1, 64])": catches_a_size_error,
    "cholesky": catches_a_value_error,
    "round(": lambda x: x * round(x.shape[1] / 3, 2),
    "np.log": lambda x: x * np.log(x.shape[1]),
    "np.ones(4) *": lambda x: x + np.ones(4) * x.shape[1],
    "bit_length": lambda x: x * x.shape[1].bit_length(),
    "& 1": lambda x: x if x.shape[1] < 20 else x * (x.shape[1] & 1),
}


@pytest.mark.parametrize("source", REFUSED)
def test_what_would_be_frozen_is_refused_with_its_line(source, path):
    with pytest.raises(UnimplementedError, match=rf'test_model_code.py", line \d+.*\n.*{re.escape(source)}'):
        dygrad.jit.save(REFUSED[source], path, SEQUENCES)


def test_a_size_that_the_model_keeps_is_a_number_afterwards(path):
    kept = []

    def model(x):
        kept.append(x.shape[0])
        return x * kept[0]

    with pytest.raises(UnimplementedError, match="a second call"):
        dygrad.jit.save(model, path, SEQUENCES)
    assert_same([dygrad.ones([1]) * kept[0]], [dygrad.full([1], 2.0)], 0)
    assert (np.log2(kept[0]), pickle.loads(pickle.dumps(kept[0]))) == (1, 2)


class Adapted(nn.Linear):
    """Its `eval` merges an update into the weight, and its `train` takes that out again."""

    is_merged = False

    def _merge(self, wanted):
        if wanted != self.is_merged:
            self.weight.set_value(self.weight + (1 if wanted else -1))
            self.is_merged = wanted

    def eval(self):
        self._merge(True)
        return super().eval()

    def train(self):
        self._merge(False)
        return super().train()

    def forward(self, x):
        return super().forward(x) * (2 if x.shape[1] > 5 else 1)


class Clipping(nn.Linear):
    def forward(self, x):
        self.weight.data = self.weight.clip(-0.1, 0.1)
        return super().forward(x)


@pytest.mark.parametrize("kind", [Adapted, Clipping])
def test_a_layer_that_changes_its_weights_is_left_as_it_was(kind, path):
    layer = kind(4, 3)
    twin = copy.deepcopy(layer).eval()
    before = layer.weight.clone()
    dygrad.jit.save(layer, path, SEQUENCES)
    assert layer.training
    assert_same([layer.weight], [before], 1e-6)
    for (x,) in SEQUENCE_CALLS:
        assert_same([dygrad.jit.load(path)(x)], [twin(x)])


@pytest.mark.parametrize("sizes", [(50,), (7, 9)])
def test_an_unreturned_value_does_not_pin_an_axis_to_1(sizes, path):
    positions = dygrad.ones([1, *sizes, 4])

    def model(x):
        _ = x + positions
        return x * 2

    spec = [InputSpec([None] * (1 + len(sizes)) + [4])]
    check_saved(model, spec, path, *noise((3, *sizes, 4), (2, *[1] * len(sizes), 4)))


def test_the_search_for_sizes_calls_a_small_model_few_times(path):
    calls = []

    def model(x, y):
        calls.append(x.dtype)
        padded = F.pad(y, [2, 3, 0, -1])
        return dygrad.index_select(padded * padded[:1], dygrad.to_tensor([0, 0]), 0)

    spec = [InputSpec([None, 3, None, None]) for _ in range(2)]
    check_saved(model, spec, path, [dygrad.randn([2, 3, 4, 5]), dygrad.randn([3, 3, 6, 2])])
    assert len(calls) <= 20


def test_an_index_that_only_large_sizes_hold_is_found_in_few_calls(path):
    calls = []

    def model(x):
        calls.append(x.dtype)
        return dygrad.index_select(x, dygrad.to_tensor([40]), 2) if x.shape[2] > 3 else x[:, :, :1]

    check_saved(model, [InputSpec([None, 3, None, None])], path, *noise((1, 3, 2, 5), (2, 3, 41, 1)))
    assert len(calls) <= 60


@pytest.mark.parametrize(
    "model",
    [lambda x, y: x // y, lambda x, y: x % y, lambda x, y: x**-y, lambda x, y: 7 // x + x % (y - 1)],
)
def test_a_model_may_divide_by_an_integer_input(model, path):
    inputs = [dygrad.to_tensor([7, -9, 1]), dygrad.to_tensor([2, 4, 3])]
    check_saved(model, [InputSpec([None], "int64") for _ in inputs], path, inputs)


def test_filling_a_tensor_row_by_row_does_not_copy_it_for_each_row(path):
    def model(x):
        out = x * 0
        for row in range(8):
            out[row] = x[row] * row
        return out

    x = dygrad.randn([8, 5])
    check_saved(model, [InputSpec(x.shape)], path, [x])
    predictor = predictor_of(path)
    predictor.run([x])
    written = []

    def watch(op, args, proceed):
        written.append(op.name)
        return proceed(op, args)

    add_observer(watch)
    try:
        predictor.run([x])
    finally:
        remove_observer(watch)
    assert (written.count("index_put_"), written.count("index_put")) == (8, 0)
