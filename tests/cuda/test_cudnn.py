"""cuDNN in front of the own kernels, by value. The emulator has a stand-in, and a card the real one."""

import sys
from functools import partial

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import nn
from dygrad.kernels.core import flags
from dygrad.kernels.core.errors import ExternalError
from dygrad.kernels.dispatch.op import OPS

pytestmark = pytest.mark.training

TOLERANCES = {"float32": 1e-5, "float16": 4e-3, "bfloat16": 3e-2}


@pytest.fixture
def set_flag():
    before = {}

    def setting(name, value):
        before.setdefault(name, flags.get(name))
        flags.set(name, value)

    yield setting
    for name, value in before.items():
        flags.set(name, value)


@pytest.fixture(autouse=True)
def ran(request, monkeypatch, on_gpu, set_flag):
    """The names of the graphs that cuDNN runs from now on, without those of the comparisons."""
    from dygrad.kernels.cuda.cudnn import routes
    from dygrad.kernels.cuda.libraries import cudnn

    if request.config.getoption("--emulate"):
        from tests.cuda.emulator import cudnn as stand_in

        monkeypatch.setitem(sys.modules, "cudnn", stand_in)
        stand_in.built.clear()
    else:
        pytest.importorskip("cudnn")
    names, execute, verify = [], cudnn.Execution.__call__, routes._is_verified

    def noting(self, *args):
        wire, settings = self.problem.graph.wire, self.problem.settings
        family = wire.__module__.rpartition(".")[2]
        names.append(settings[0] if family == "convolution" else family)
        execute(self, *args)

    def verifying(*args):
        count, verdict = len(names), verify(*args)
        del names[count:]
        return verdict

    monkeypatch.setattr(cudnn.Execution, "__call__", noting)
    monkeypatch.setattr(routes, "_is_verified", verifying)
    for cached in (cudnn.frontend, cudnn._plan, verify):
        cached.cache_clear()
    cudnn._admitted.clear()
    set_flag("FLAGS_use_cudnn", True)
    return names


@pytest.fixture
def stand_in(emulator):
    return sys.modules["cudnn"]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def agree(function, dtype, *arrays, constants=(), slack=1):
    """The result and the gradients are those of the CPU in float64, on the same rounded values."""

    def results(place, kind):
        def tensor(array):
            made = dygrad.to_tensor(array, place="cpu")
            return (made if array.dtype == bool else made.astype(dtype).astype(kind)).to(place)

        inputs = [tensor(array).requires_grad_() for array in arrays]
        dygrad.seed(3)
        out = function(*inputs, *map(tensor, constants))
        assert out.is_contiguous()
        found = [out, *dygrad.grad(out, inputs, tensor(normal(*out.shape)))]
        return [each.detach().to("cpu").astype("float64").numpy() for each in found]

    for got, expected in zip(results("gpu", dtype), results("cpu", "float64"), strict=True):
        atol = slack * TOLERANCES[dtype] * np.abs(expected).max(initial=0)
        np.testing.assert_allclose(got, expected, rtol=0, atol=atol, equal_nan=False)


CONVOLUTIONS = [
    (F.conv2d, (3, 8, 9, 7), (16, 8, 3, 3), {"padding": 1}),
    (F.conv2d, (2, 3, 12, 12), (8, 3, 7, 7), {"stride": 2, "padding": 3}),
    (F.conv2d, (2, 8, 6, 6), (8, 8, 1, 1), {"stride": 2}),
    (F.conv2d, (1, 6, 8, 9), (4, 3, 2, 3), {"groups": 2, "padding": [0, 1, 2, 0], "dilation": (2, 1)}),
    (F.conv2d, (2, 12, 5, 5), (12, 1, 3, 3), {"groups": 12, "padding": "SAME", "stride": 2}),
    (F.conv2d, (2, 1, 3, 3), (4, 1, 3, 3), {}),
    (partial(F.conv2d, data_format="NHWC"), (2, 5, 6, 8), (4, 8, 3, 3), {}),
    (F.conv1d, (2, 4, 20), (6, 4, 5), {"stride": 3, "padding": 2}),
    (F.conv3d, (1, 2, 4, 5, 6), (3, 2, 2, 3, 1), {"stride": (1, 2, 1), "padding": 1}),
    (F.conv2d_transpose, (2, 8, 4, 5), (8, 3, 3, 3), {"stride": 2, "padding": 1, "output_padding": 1}),
    (F.conv2d_transpose, (1, 4, 3, 3), (4, 2, 2, 2), {"stride": 3, "output_padding": 2, "groups": 2}),
    (F.conv1d_transpose, (2, 3, 7), (3, 5, 4), {"stride": 2, "padding": 1}),
]


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(("function", "x", "weight", "options"), CONVOLUTIONS)
def test_convolution_in_all_three_directions(ran, function, x, weight, options, dtype):
    is_transposed = "transpose" in getattr(function, "__name__", "")
    channels = weight[1] * options.get("groups", 1) if is_transposed else weight[0]
    agree(partial(function, **options), dtype, normal(*x), normal(*weight), normal(channels))
    assert sorted(ran) == ["conv_dgrad", "conv_fprop", "conv_wgrad"]


@pytest.mark.parametrize(
    ("function", "x", "weight"),
    [
        (F.conv2d, (0, 2, 4, 4), (3, 2, 1, 1)),
        (partial(F.conv1d_transpose, dilation=3, output_padding=2), (2, 3, 5), (3, 2, 2)),
    ],
)
def test_what_cudnn_cannot_state_goes_to_the_own_kernels(ran, function, x, weight):
    agree(function, "float16", normal(*x), normal(*weight))
    assert not ran


def test_operands_may_have_any_strides_and_offsets(ran):
    def function(x, weight):
        return F.conv2d(x[1:, :, ::2].flip(3), weight.flatten()[1:].reshape([3, 3, 4, 5]).permute(2, 3, 0, 1))

    agree(function, "bfloat16", normal(3, 5, 9, 5), normal(181))
    assert len(ran) == 3


def test_second_derivatives_of_a_convolution(ran):
    def penalty(x, weight):
        (slope,) = dygrad.grad(F.conv2d(x, weight, stride=2).tanh().sum(), x, create_graph=True)
        return slope * slope

    agree(penalty, "float32", normal(2, 3, 6, 6), normal(4, 3, 3, 3) / 4)
    assert len(ran) > 3


def channels_last(x):
    """The same values, as a convolution leaves them."""
    identity = (
        dygrad.eye(x.shape[1], dtype=x.dtype).to(x.place).reshape([x.shape[1]] * 2 + [1] * (x.ndim - 2))
    )
    return (F.conv1d, F.conv2d, F.conv3d)[x.ndim - 3](x, identity)


@pytest.mark.parametrize("shape", [(4, 16, 3, 5), (3, 8, 7), (2, 8, 2, 3, 2), (3, 5, 4, 4)])
@pytest.mark.parametrize(
    ("op", "adds"), [(op, adds) for op in ("batch_norm", "batch_norm_relu") for adds in (0, 1)]
)
def test_batch_norm_with_its_residual_and_relu(ran, shape, op, adds):
    def function(x, weight, bias, *residual):
        out, mean, variance = OPS[op](channels_last(x), weight, bias, *residual or [None], 1, 0.1)
        statistics = (mean + variance).detach().reshape([-1] + [1] * (x.ndim - 2))
        return out + statistics.astype(out.dtype)

    residual = [normal(1, *shape)[0]] * adds
    agree(function, "float16", normal(*shape), normal(shape[1]), normal(1, shape[1])[0], *residual)
    expected = ["batch_norm"] * (op == "batch_norm_relu" or not adds) + ["batch_norm_grad"]
    assert [name for name in ran if "norm" in name] == (expected if shape[1] % 8 == 0 else [])


AFTER_A_CONVOLUTION = {
    "max_pool": lambda y: F.max_pool2d(y, 3, 2, 1),
    "positions": lambda y: y[:, :, :2, :2] * 0 + F.max_pool2d(y, 3, return_mask=True)[1].astype(y.dtype),
    "avg_pool": lambda y: channels_last(F.avg_pool2d(y, 3, 2, 1, ceil_mode=True, exclusive=False)),
    "pool1d": lambda y: F.max_pool1d(y.flatten(2), 4, 3),
    "fixed_norm": lambda y: F.batch_norm(y, *[dygrad.ones([8], y.dtype).to(y.place)] * 2),
    "no_weights": lambda y: OPS["batch_norm"](y, None, None, None, 1, 0.5)[0],
    "elementwise": lambda y: dygrad.where(y > 0, y * y[0], y.mean([2, 3], keepdim=True)).tanh() + y.flip(0),
    "slices": lambda y: y[:, :4, 1:] * y[:, 4:, :-1] - y[1, 0, 1:],
    "reshapes": lambda y: y.reshape([2, 4, 2, 6, 6]).sin().transpose([0, 2, 1, 3, 4]).reshape([2, -1]) * 2,
    "concat": lambda y: dygrad.concat([y, y.exp()], 1),
    "in_place": lambda y: y.clone().add_(y).scale_(0.5),
    "reductions": lambda y: y.sum([0, 2]) + y.cos().amax([0, 3]),
    "last": lambda y: y.transpose([0, 2, 3, 1]).contiguous().abs(),
}


@pytest.mark.parametrize("fusion_size", [0, 1 << 16])
@pytest.mark.parametrize("name", AFTER_A_CONVOLUTION)
def test_any_op_may_follow_a_result_with_channels_last(set_flag, name, fusion_size):
    set_flag("FLAGS_fusion_min_size", fusion_size)
    set_flag("FLAGS_cudnn_allow_tf32", True)
    # These are exact in TF32, and distinct, so maxima have no ties.
    x = (np.random.default_rng(0).permutation(576).reshape(2, 8, 6, 6) - 287.5) / 256
    agree(lambda x: AFTER_A_CONVOLUTION[name](channels_last(x)), "float32", x, slack=200)


def test_users_see_a_contiguous_tensor(set_flag):
    set_flag("FLAGS_fusion_min_size", 0)
    values = normal(2, 8, 3, 3).astype("float16")
    y = channels_last(dygrad.to_tensor(values))
    doubled, twin = y * 2, y.clone()
    assert y.is_contiguous() and y.strides == doubled.strides == [72, 9, 3, 1]
    y.view([2, -1])[0, 9:18] = 7
    expected = values.copy()
    expected[0, 1] = 7
    for tensor, array in ((channels_last(y), expected), (y, expected), (doubled, values * 2), (twin, values)):
        np.testing.assert_array_equal(tensor.numpy(), array)


def test_a_residual_network_keeps_channels_last_in_both_passes(ran, set_flag, monkeypatch):
    from dygrad.kernels.cuda.cudnn import layouts

    set_flag("FLAGS_fusion_min_size", 0)

    def step(place, dtype):
        dygrad.seed(0)
        stem = nn.Sequential(nn.Conv2D(3, 8, 3), nn.BatchNorm2D(8), nn.ReLU(), nn.MaxPool2D(2))
        path = nn.Sequential(
            nn.Conv2D(8, 16, 3, padding=1), nn.BatchNorm2D(16), nn.GELU(), nn.Conv2D(16, 8, 1)
        )
        x, weights = dygrad.randn([3, 3, 10, 10]), dygrad.randn([3, 8, 4, 4]).to(place)
        stem.to(place), path.to(place)
        with dygrad.amp.auto_cast(place == "gpu", dtype=dtype):
            y = stem(x.to(place))
            loss = ((path(y) + y).tanh() * weights).sum()
        return dygrad.grad(loss, [layer.weight for layer in (*stem[:2], *path[:2], path[3])])

    expected, relaid, copy = step("cpu", "float16"), [], layouts.copy
    step("gpu", "float16")
    del ran[:]
    set_flag("FLAGS_gpu_plan_cache_mb", 0)
    monkeypatch.setattr(layouts, "copy", lambda out, x: relaid.append(x._shape) or copy(out, x))
    for got, wanted in zip(step("gpu", "float16"), expected):
        # Rounding may move a maximum or a ReLU's edge, which changes a whole term.
        assert np.linalg.norm(got.numpy() - wanted.numpy()) < 0.1 * np.linalg.norm(wanted.numpy())
    counts = {"conv_fprop": 3, "conv_dgrad": 2, "conv_wgrad": 3, "batch_norm": 2, "batch_norm_grad": 2}
    assert {name: ran.count(name) for name in ran} == counts
    # Only the input and the weights of windows are copied.
    assert set(relaid) == {(3, 3, 10, 10), (8, 3, 3, 3), (16, 8, 3, 3)}


def attend(query, key, value, mask=None, *, causal=False, dropout=(0, 1.0, 0, 0)):
    return OPS["attention"](query, key, value, mask, 0.3, causal, *dropout)[0]


def padding_mask(hidden, queries=20, keys=21):
    """Row 3 sees no key."""
    seen = normal(2, 1, queries, keys) > -0.5
    seen[:, :, 3] = False
    return seen if hidden is None else np.where(seen, normal(queries, keys), hidden)


ATTENTIONS = {
    "plain": (20, 24, 4, {}, None),
    "causal": (17, 17, 4, {"causal": True}, None),
    "causal with more keys": (16, 27, 4, {"causal": True}, None),
    "grouped": (24, 16, 2, {}, None),
    "bool mask": (20, 21, 4, {}, padding_mask(None)),
    "bool mask and causal": (20, 21, 1, {"causal": True}, padding_mask(None)),
    "mask of keys": (20, 21, 4, {}, np.arange(21) < np.array([21, 9]).reshape(2, 1, 1, 1)),
    "mask for each head": (20, 21, 4, {}, normal(4, 20, 21) + 30),
    "mask of -inf": (20, 21, 4, {}, padding_mask(-np.inf)),
    "mask of -1e9": (20, 21, 4, {}, padding_mask(-1e9)),
    "dropout": (16, 24, 4, {"dropout": (1 << 30, 4 / 3, 5, 9)}, None),
    "dropout and mask": (20, 21, 2, {"dropout": (1 << 31, 2.0, 2**63, 1)}, padding_mask(None)),
}


@pytest.mark.parametrize("name", ATTENTIONS)
def test_attention_and_its_gradient(ran, name):
    queries, keys, key_heads, options, mask = ATTENTIONS[name]
    arrays = normal(2, queries, 4, 8), normal(2, keys, key_heads, 8) + 0.5, normal(2, keys, key_heads, 16)
    dtype = "bfloat16" if name in ("mask of -1e9", "causal") else "float16"
    agree(partial(attend, **options), dtype, *arrays, constants=[] if mask is None else [mask])
    assert ran == ["attention", "attention_grad"]


def test_a_replayed_dropout_takes_the_new_seed():
    arrays = normal(1, 16, 1, 8), normal(1, 17, 1, 8), normal(1, 17, 1, 16)
    for stream in range(2):
        agree(partial(attend, dropout=(1 << 31, 2.0, stream + 4, stream)), "float16", *arrays)


def test_attention_reads_a_packed_projection_where_it_lies(stand_in):
    agree(lambda packed: attend(*packed.unbind(2)), "float16", normal(2, 16, 3, 2, 8))
    assert stand_in.executed[-1].stored[0].stride == [768, 8, 48, 1]


def test_a_mask_that_needs_a_gradient_gets_it_from_the_own_kernel(ran):
    arrays = normal(2, 20, 4, 8), normal(2, 21, 4, 8), normal(2, 21, 4, 16), padding_mask(-1e4)
    agree(attend, "float16", *arrays)
    assert ran == ["attention"]


@pytest.mark.parametrize(
    ("queries", "width", "dtype"), [(1, 8, "float16"), (16, 6, "float16"), (16, 8, "float32")]
)
def test_attention_that_is_not_for_cudnn(ran, queries, width, dtype):
    agree(attend, dtype, normal(1, queries, 2, width), normal(1, 17, 2, width), normal(1, 17, 2, 8))
    assert not ran


def test_backward_may_run_after_cudnn_is_turned_off(ran, set_flag):
    def function(x, *rest):
        set_flag("FLAGS_use_cudnn", True)
        out = attend(channels_last(x).tanh(), *rest)
        set_flag("FLAGS_use_cudnn", False)
        return out

    arrays = normal(2, 20, 4, 8), normal(2, 21, 4, 8), normal(2, 21, 4, 16)
    agree(function, "float16", *arrays, constants=[padding_mask(-np.inf)])
    assert ran == ["conv_fprop", "attention"]


def train_each_kind():
    x = dygrad.to_tensor(normal(2, 16, 2, 8), "float16", stop_gradient=False)
    weight = dygrad.to_tensor(normal(16, 16, 1, 1), "float16", stop_gradient=False)
    y = OPS["batch_norm_relu"](F.conv2d(x, weight), None, None, None, 1, 0.1)[0]
    attend(y, y, y).sum().backward()


GRAPHS = [
    "conv_fprop",
    "conv_dgrad",
    "conv_wgrad",
    "batchnorm",
    "batchnorm_backward",
    "sdpa",
    "sdpa_backward",
]


@pytest.mark.parametrize("fault", ["strides", "nothing written"])
@pytest.mark.parametrize("graph", GRAPHS)
def test_a_plan_that_disagrees_with_the_own_kernel_raises(stand_in, monkeypatch, graph, fault):
    execute = stand_in.pygraph.execute

    def faulty(self, *args, **options):
        if self.names[0] == graph and fault == "strides":
            first = self.stored[0]
            first.stride = [int(np.prod(first.dim[:axis])) for axis in range(4)]
        if self.names[0] != graph or fault == "strides":
            execute(self, *args, **options)

    monkeypatch.setattr(stand_in.pygraph, "execute", faulty)
    for _ in range(2):
        with pytest.raises(
            ExternalError, match="cuDNN 91900 and dygrad's own kernel disagree.*FLAGS_use_cudnn=0"
        ):
            train_each_kind()


def test_plans_are_built_and_compared_once(stand_in, emulator, set_flag):
    set_flag("FLAGS_gpu_plan_cache_mb", 0)
    train_each_kind()
    count = len(stand_in.built)
    assert {graph.names[0] for graph in stand_in.built} == set(GRAPHS)
    emulator.calls.clear()
    train_each_kind()
    assert len(stand_in.built) == count and not emulator.calls["download"] + emulator.calls["synchronize"]
    for side in (9, 12):
        F.conv2d(dygrad.ones([3, 16, side, side], "float16"), dygrad.ones([8, 16, 1, 1], "float16"))
    assert len(stand_in.built) == count + 3  # one comparison serves both sizes


def test_a_plan_that_has_left_the_cache_is_built_again(stand_in):
    from dygrad.kernels.cuda.libraries import cudnn

    assert cudnn._plan.cache_info().maxsize == cudnn.MOST_PLANS
    for count in (2, 3):
        agree(channels_last, "float16", normal(3, 8, 7, 7))
        assert sum(graph.names == ["conv_fprop"] for graph in stand_in.built) == count
        cudnn._plan.cache_clear()


def test_ever_new_shapes_stop_compiling(ran, monkeypatch):
    from dygrad.kernels.cuda.cudnn import batch_norm

    # The comparisons take two.
    monkeypatch.setattr(batch_norm, "_GRAPH", batch_norm._GRAPH._replace(most_shapes=4))
    for length in (3, 4, 5, 6, 3):
        agree(lambda x: OPS["batch_norm"](x, None, None, None, 2, 0.1)[0], "float16", normal(2, length, 8))
    assert ran.count("batch_norm") == 3


@pytest.mark.parametrize("batch", [2, 3], ids=["the small problem", "the real problem"])
def test_without_a_plan_the_own_kernels_run(ran, stand_in, monkeypatch, batch):
    monkeypatch.setattr(stand_in, "supports", lambda graph: batch == 3 and graph.stored[0].dim[0] != 3)

    def function(x, weight):
        y = OPS["batch_norm"](F.conv2d(x, weight), None, None, None, 1, 0.1)[0]
        return attend(y, y, y)

    agree(function, "float16", normal(3, 4, 2, 8), normal(16, 4, 1, 1), slack=3)
    assert not ran


def test_a_frontend_that_fails_is_named(stand_in, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDNN_STATUS_BAD_PARAM")

    monkeypatch.setattr(stand_in.pygraph, "execute", fail)
    with pytest.raises(ExternalError, match="BAD_PARAM.*FLAGS_use_cudnn=0"):
        channels_last(dygrad.ones([2, 8, 3], "float16"))
    monkeypatch.setattr(stand_in.pygraph, "build_operation_graph", fail)
    with pytest.warns(UserWarning, match="own kernel runs.*BAD_PARAM"):
        agree(channels_last, "float16", normal(2, 4, 3))


def test_a_library_that_cannot_be_loaded_gives_one_warning(ran, emulator, monkeypatch):
    monkeypatch.setattr(emulator, "load_library", lambda name: None)
    with pytest.warns(UserWarning, match="cuDNN cannot be loaded .cudart is missing") as caught:
        agree(channels_last, "float16", normal(2, 4, 3))
    assert len(caught) == 1 and not ran and dygrad.get_cudnn_version() is None


def test_without_the_extra_the_table_is_as_it_was(set_flag, monkeypatch):
    from dygrad.kernels.cuda.cudnn import routes

    def table():
        return [OPS[name].kernel_on("gpu", dygrad.float16) for name in routes._routes]

    fronts = table()
    dygrad.backends.cudnn.enabled = False
    own = table()
    monkeypatch.setitem(sys.modules, "cudnn", None)
    dygrad.backends.cudnn.enabled = True
    assert table() == own and not set(own) & set(fronts)


@pytest.mark.parametrize("is_on", [False, True])
def test_the_flags_bar_engines(stand_in, set_flag, is_on):
    notes = stand_in.numerical_note
    set_flag("FLAGS_cudnn_deterministic", is_on)
    train_each_kind()
    for graph in stand_in.built:
        assert (notes.NONDETERMINISTIC in graph.barred) == getattr(graph, "is_deterministic", is_on) == is_on
        assert notes.REDUCED_PRECISION_REDUCTION in graph.barred and notes.TENSOR_CORE not in graph.barred
    set_flag("FLAGS_cudnn_allow_tf32", is_on)
    channels_last(dygrad.ones([2, 8, 3, 3]))
    graph = stand_in.executed[-1]
    assert (notes.TENSOR_CORE not in graph.barred) == graph.stored[0].is_channels_last == is_on
    assert notes.DOWN_CONVERT_INPUTS in graph.barred
    assert dygrad.get_cudnn_version() == 91900 and dygrad.version.cudnn() == "9.19.0"


def test_float32_stays_float32(ran):
    x = dygrad.full([8, 64, 16, 16], 1 + 2**-20)
    assert (channels_last(x) == x).all() and ran == ["conv_fprop"]
