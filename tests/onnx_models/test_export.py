"""Exported models, checked by onnx and run by ONNX Runtime."""

import math

import numpy as np
import onnx
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

import dygrad
import dygrad.nn.functional as F
from dygrad import nn
from dygrad.errors import InvalidArgumentError, UnimplementedError
from dygrad.kernels.core.dtype import float32, int64
from dygrad.static import InputSpec
from examples.deepfefm import DeepFEFM
from tests.onnx_models.support import assert_same, floats, predictor_of, runtime_of
from tests.ops import table
from tests.ops.harness import calls, map_nest, tensors_in


def exported(model, specs, folder, opset=None):
    dygrad.onnx.export(model, folder / "model", specs, opset)
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    return runtime_of(folder / "model.onnx")


def eagerly(model, *arrays):
    if isinstance(model, nn.Layer):
        model.eval()
    return [out.numpy() for out in tensors_in(model(*map(dygrad.to_tensor, arrays)))]


def op_types(folder):
    return [node.op_type for node in onnx.load(folder / "model.onnx").graph.node]


def mlp():
    return nn.Sequential(
        nn.Linear(4, 9), nn.GELU(), nn.Dropout(), nn.BatchNorm1D(9), nn.Linear(9, 3), nn.Softmax()
    )


def cnn():
    return nn.Sequential(
        nn.Conv2D(3, 4, 3, stride=2, padding="SAME"),
        nn.GroupNorm(2, 4),
        nn.Hardswish(),
        nn.MaxPool2D(2, ceil_mode=True),
        nn.Conv2DTranspose(4, 4, 3, stride=2, output_padding=1),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.AvgPool2D(3, 2, 1),
    )


def transformer():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16), 2)


SEQUENCES = [(1, 1, 8), (3, 11, 8)]
IMAGES = [(1, 3, 33, 20), (2, 3, 16, 47)]
MODELS = {
    "mlp": (mlp, [(1, 4), (7, 4), (0, 4)], [None, 4], (9, 13, 21)),
    "cnn": (cnn, IMAGES, [None, 3, None, None], (11, 17)),
    "resnet18": (dygrad.vision.models.resnet18, IMAGES, [None, 3, None, None], (None,)),
    "lstm": (lambda: nn.LSTM(8, 5, 2, direction="bidirect"), SEQUENCES, [None, None, 8], (10, 17)),
    "projected": (lambda: nn.LSTM(8, 5, proj_size=3), [(2, 3, 8)], [None, 3, 8], (None,)),
    "gru": (lambda: nn.GRU(8, 5, time_major=True), SEQUENCES, [None, None, 8], (11,)),
    "rnn": (lambda: nn.SimpleRNN(8, 5, activation="relu"), SEQUENCES, [None, None, 8], (None,)),
    "transformer": (transformer, SEQUENCES, [None, None, 8], (9, 12, 17, 23)),
}


@pytest.mark.parametrize(("name", "opset"), [(name, opset) for name in MODELS for opset in MODELS[name][3]])
def test_models_and_their_way_back(name, opset, tmp_path):
    make, shapes, spec, _ = MODELS[name]
    dygrad.seed(0)
    model = make()
    theirs = exported(model, [InputSpec(spec)], tmp_path, opset)
    assert model.training and "If" not in op_types(tmp_path)
    assert onnx.load(tmp_path / "model.onnx").opset_import[0].version == (opset or 17)
    back = predictor_of(dygrad.onnx.convert(tmp_path / "model.onnx", tmp_path / "back"))
    for shape in shapes:
        expected = eagerly(model, floats(*shape))
        assert_same(theirs(floats(*shape)), expected)
        assert_same(back(floats(*shape)), expected)


def test_deepfefm(tmp_path):
    model = DeepFEFM(50, fields=6)
    run = exported(model, [InputSpec([None, 6], "int64")], tmp_path)
    back = predictor_of(dygrad.onnx.convert(tmp_path / "model.onnx", tmp_path / "back"))
    for batch in (1, 9):
        ids = np.random.default_rng(batch).integers(0, 50, (batch, 6))
        assert_same(run(ids), eagerly(model, ids), 1e-6)
        assert_same(back(ids), eagerly(model, ids), 1e-6)


@pytest.mark.parametrize("layer", [nn.LSTM, nn.GRU])
def test_sequence_lengths(layer, tmp_path):
    model = layer(8, 5, direction="bidirect")

    def forward(x, lengths):
        return model(x, sequence_length=lengths)

    run = exported(forward, [InputSpec([None, None, 8]), InputSpec([None], "int64")], tmp_path)
    feeds = floats(3, 7, 8), np.array([7, 1, 4])
    assert_same(run(*feeds), eagerly(forward, *feeds))
    # Each direction is one node, which takes the sequence and the weight, with no product before it.
    assert op_types(tmp_path).count(layer.__name__) == 2 and not {"Gemm", "MatMul"} & {*op_types(tmp_path)}


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_interpolation(mode, tmp_path):
    options = [{"scale_factor": 3}, {"scale_factor": 0.7}, {"size": [5, 13]}]
    if mode != "nearest":
        options += [{"size": [5, 13], "align_corners": True}, {"size": [3, 4], "antialias": True}]

    def forward(x):
        return [F.interpolate(x, mode=mode, **each) for each in options]

    for spec, shapes in (([None, 3, None, None], IMAGES), (IMAGES[0], IMAGES[:1])):
        run = exported(forward, [InputSpec(spec)], tmp_path)
        for shape in shapes:
            assert_same(run(floats(*shape)), eagerly(forward, floats(*shape)))


def test_checks_of_values_are_kept(tmp_path):
    run = exported(F.binary_cross_entropy, [InputSpec([None]), InputSpec([None])], tmp_path)
    half = np.full(3, 0.5, np.float32)
    assert_same(run(half, half), eagerly(F.binary_cross_entropy, half, half))
    with pytest.raises(runtime_errors.InvalidArgument, match="binary_cross_entropy"):
        run(half + 1, half)


def test_arithmetic_on_sizes(tmp_path):
    def forward(x):
        n, m = x.shape
        part = x[: (n + 1) // 2, -((m - 9) % 3) - 1 :] * math.ceil(n / 3) / m**0.5
        return part, x[-4::-1], dygrad.arange((2 - n) // 3, m), dygrad.shape(x)

    run = exported(forward, [InputSpec([None, None])], tmp_path)
    for shape in [(1, 3), (4, 7), (9, 11)]:
        assert_same(run(floats(*shape)), eagerly(forward, floats(*shape)))


def test_a_branch_on_sizes_becomes_an_if(tmp_path):
    linear = nn.Linear(4, 4)

    def forward(x):
        x = linear(x)
        return x * 2 if x.shape[0] == 1 else x[:20] + 1 if x.shape[0] > 20 else x.tanh()

    run = exported(forward, [InputSpec([None, 4])], tmp_path)
    assert op_types(tmp_path).count("If") == op_types(tmp_path).count("Gemm") == 1
    for batch in (1, 2, 20, 21, 50):
        assert_same(run(floats(batch, 4)), eagerly(forward, floats(batch, 4)))


def test_a_branch_has_its_own_constants(tmp_path):
    def forward(x):
        return F.interpolate(x.mean(0, True), [4, 4]) if x.shape[0] > 2 else x

    run = exported(forward, [InputSpec([None, 1, 2, 2])], tmp_path)
    for batch in (2, 3):
        assert_same(run(floats(batch, 1, 2, 2)), eagerly(forward, floats(batch, 1, 2, 2)))


def test_a_branch_that_changes_nothing_is_left_out(tmp_path):
    exported(lambda x: x.tanh() if x.shape[0] > 3 else dygrad.tanh(x), [InputSpec([None])], tmp_path)
    assert op_types(tmp_path) == ["Tanh"]


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: -x if x.shape[0] > 5_000_000 else x + 0,
        lambda x: dygrad.concat([x, rest := x[5_000_000:]]) + rest.shape[0],
        lambda x: x + dygrad.zeros([x.shape[0] // 5_000_000]).shape[0],
    ],
)
def test_sizes_that_were_not_traced_fail_and_give_no_wrong_value(forward, tmp_path):
    run = exported(forward, [InputSpec([None], "int8")], tmp_path)
    assert run(np.ones(9, np.int8))[0].tolist() == [1] * 9
    with pytest.raises(runtime_errors.InvalidArgument, match="path_that_was_not_exported"):
        run(np.ones(5_000_001, np.int8))


def test_a_weight_that_a_loop_uses_is_stored_once(tmp_path):
    cell = nn.LSTMCell(8, 5)

    def forward(x):
        states = None
        for step in x.unbind(1):
            states = cell(step, states)[1]
        return states

    run = exported(forward, [InputSpec([None, 4, 8])], tmp_path)
    assert_same(run(floats(3, 4, 8)), eagerly(forward, floats(3, 4, 8)))
    shapes = [each.dims for each in onnx.load(tmp_path / "model.onnx").graph.initializer]
    assert shapes.count([1, 20, 5]) == 1


def test_names(tmp_path):
    specs = [InputSpec([None, 3], name="a"), InputSpec([3], "float32")]
    run = exported(
        lambda x, y: {"sum": x + y, "again": x + y, "a": x, "ones": dygrad.ones([2])}, specs, tmp_path
    )
    graph = onnx.load(tmp_path / "model.onnx").graph
    assert [port.name for port in (*graph.input, *graph.output)] == [
        "a",
        "y",
        "sum",
        "again",
        "a_output",
        "ones",
    ]
    x, y = floats(2, 3), floats(3)
    assert_same(run(x, y), [x + y, x + y, x, np.ones(2, np.float32)])


def test_a_loaded_program(tmp_path):
    model = mlp()
    dygrad.jit.save(model, tmp_path / "saved", [InputSpec([None, 4])])
    run = exported(dygrad.jit.load(tmp_path / "saved"), None, tmp_path)
    assert_same(run(floats(5, 4)), eagerly(model, floats(5, 4)))


def test_large_weights_go_to_a_second_file(tmp_path, monkeypatch):
    monkeypatch.setattr("dygrad.onnx._export.model.MOST_BYTES_IN_ONE_FILE", 1000)
    model = nn.Sequential(nn.Linear(40, 50), nn.Linear(50, 30))
    run = exported(model, [InputSpec([None, 40])], tmp_path)
    assert (tmp_path / "model.onnx.data").stat().st_size == 4 * (40 * 50 + 50 * 30)
    assert_same(run(floats(2, 40)), eagerly(model, floats(2, 40)))


def test_one_error_lists_all_and_the_old_file_stays(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"old")
    with pytest.raises(UnimplementedError) as caught:
        exported(
            lambda x: dygrad.linalg.svdvals(x).cumsum(0) + dygrad.linalg.pinv(x),
            [InputSpec([3, 3])],
            tmp_path,
            9,
        )
    assert str(caught.value).splitlines()[1:] == [
        "  cumsum: it needs opset_version 11 or later",
        "  pinv: ONNX has no such op",
        "  svdvals: ONNX has no such op",
    ]
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x * 1).scatter_(1, x.argmax(1, True), 2.0),
        lambda x: x.t().diag_embed(-1),
        lambda x: x.cummax(1)[0],
    ],
    ids=["an op in place that ONNX lacks", "a step that depends on a size", "a scan"],
)
def test_indexing_at_other_sizes(function, tmp_path):
    run = exported(function, [InputSpec([None, 5])], tmp_path, 19)
    for rows in 1, 4:
        x = np.random.default_rng(0).standard_normal((rows, 5), "float32")
        assert_same(run(x), eagerly(function, x), 1e-6)


def test_arguments(tmp_path):
    specs = [InputSpec([2])]
    for opset in (8, 999):
        with pytest.raises(InvalidArgumentError, match="opset_version"):
            dygrad.onnx.export(F.relu, tmp_path / "model", specs, opset)
    with pytest.raises(InvalidArgumentError, match="prefix"):
        dygrad.onnx.export(F.relu, f"{tmp_path}/", specs)
    with pytest.raises(UnimplementedError, match="output_spec"):
        dygrad.onnx.export(F.relu, tmp_path / "model", specs, output_spec=[dygrad.ones([2])])
    with pytest.raises(UnimplementedError, match=r"onnx\.export: the model branches"):
        dygrad.onnx.export(lambda x: x if x.sum() > 0 else -x, tmp_path / "model", specs)


# Ops that ONNX lacks or that only train; and attention and recurrence, whose other results are for training.
NOT_EXPORTED = """as_complex as_real attention bitcast cholesky complex_divide complex_function
complex_multiply complex_pow conjugate descend dropout eig eigh eigvalsh fft frexp_exponent from_parts inverse
irfft ldexp moving_average nextafter pinv projected_lstm qr recurrence rfft slogdet solve svd svdvals
triangular_solve score_decays unsuppressed"""


def _is_exported(case):
    name = case.is_op and case.function.name
    is_forward = name and case.function.outputs and case.function.inputs and not case.function.training
    return (
        is_forward and name not in NOT_EXPORTED.split() and not case.name.endswith(("bfloat16", "64", "128"))
    )


def check_sample(call, opset, folder):
    arguments = call.tensors()

    def forward(*inputs):
        given = iter(inputs)
        args, kwargs = map_nest(lambda x: next(given) if isinstance(x, dygrad.Tensor) else x, arguments)
        return call.case.function(*args, **kwargs)

    arrays = [x.numpy() for x in tensors_in(arguments)]
    run = exported(forward, [InputSpec.from_numpy(array) for array in arrays], folder, opset)
    assert_same(run(*arrays), eagerly(forward, *arrays), 2e-4)


@pytest.mark.parametrize(("opset", "dtype"), [(19, float32), (26, int64)])
def test_the_samples_of_every_op(opset, dtype, tmp_path):
    """Runtimes differ among themselves on NaN, infinities and empty tensors."""
    checked = 0
    for case in filter(_is_exported, table.load()):
        usable = [
            call
            for call in calls(case, "cpu", dtypes=[dtype])
            if all(x.size and np.isfinite(x.numpy()).all() for x in tensors_in(call.tensors()))
        ]
        for call in usable[:: len(usable) // 3 + 1]:
            with call.labelled():
                check_sample(call, opset, tmp_path)
            checked += 1
    assert checked > 100


@pytest.mark.parametrize("opset", [9, 11, 17])
def test_large_integers_keep_their_digits(opset, tmp_path):
    def forward(x, y):
        near = 2**60 + y
        return x**2, x**5, x**0, x**y, x // y, x % y, near.argmax(), near.argmin(), (x * 2**31).argmin()

    run = exported(forward, [InputSpec([None], "int64"), InputSpec([None], "int64")], tmp_path, opset)
    feeds = np.array([2**30 - 1, -297719267, 3, -1, 2, 5]), np.array([2, 1, 39, -3, -1, 100])
    assert [out.tolist() for out in run(*feeds)] == [out.tolist() for out in eagerly(forward, *feeds)]
