"""What the node tests leave out: dynamic sizes, old opsets, functions, options and the command."""

import subprocess
import sys

import numpy as np
import onnx
import onnx.reference
import pytest

import dygrad
from dygrad.errors import InvalidArgumentError
from dygrad.jit._file import read
from tests.onnx_models.support import assert_same, converted, floats, parsed, predictor_of, runtime_of

IMAGES = [(1, 2, 7, 9), (3, 2, 12, 8), (2, 2, 21, 10)]
CONSTANTS = {
    "w": floats(2, 2, 3, 3),
    "pair": floats(2),
    "zero": 0,
    "one": 1,
    "two": 2,
    "first": [0],
    "last": [-1],
    "half": np.float32(0.5),
    "none": np.zeros(0, np.float32),
}


def ints(*values):
    return f"Constant <value = int64[{len(values)}] {{{', '.join(map(str, values))}}}> ()"


def scales(*values):
    return f"s = Constant <value = float[4] {{1, 1, {', '.join(map(str, values))}}}> ()"


DYNAMIC = [
    (18, 'y = Conv <auto_pad = "SAME_LOWER", strides = [2, 3]> (x, w, pair)'),
    (18, 'y = ConvTranspose <auto_pad = "SAME_UPPER", strides = [2, 2]> (x, w)'),
    (18, "y = MaxPool <kernel_shape = [3, 2], dilations = [2, 3], pads = [1, 0, 1, 1], ceil_mode = 1> (x)"),
    (18, "m, i = MaxPool <kernel_shape = [2, 2], strides = [2, 1]> (x) y = Cast <to = 1> (i)"),
    (18, 'y = AveragePool <kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_UPPER"> (x)'),
    (18, f'{scales(1.5, 0.7)} y = Resize <mode = "linear"> (x, , s)'),
    (18, f'{scales(0.4, 0.6)} y = Resize <mode = "cubic", antialias = 1> (x, , s)'),
    (18, f"s = Shape(x) k = {ints(1, 1, 2, 3)} n = Mul(s, k) y = Resize(x, , , n)"),
    (18, f'n = {ints(5, 4)} y = Resize <mode = "linear", antialias = 1, axes = [2, 3]> (x, , , n)'),
    (
        11,
        f"{scales(2, 3)} "
        'y = Resize <coordinate_transformation_mode = "align_corners", mode = "linear"> (x, none, s)',
    ),
    (10, f"{scales(0.5, 2.5)} y = Resize(x, s)"),
    (7, 'y = Upsample <scales = [1.0, 1.0, 2.0, 3.0], mode = "linear"> (x)'),
    (18, f'p = {ints(0, 0, 2, -1, 0, 0, 3, 4)} y = Pad <mode = "reflect"> (x, p)'),
    (
        18,
        f"s = Shape(x) k = {ints(1, 1, 4, 4)} r = Mod(s, k) p = Concat <axis = 0> (r, r) y = Pad(x, p, half)",
    ),
    (7, "y = Pad <pads = [0, 0, 1, 0, 0, 0, 2, 3], value = 2.0> (x)"),
    (
        7,
        "c = Clip <min = -0.5, max = 0.5> (x) "
        "y = Slice <starts = [1, -3], ends = [1000, -1], axes = [2, 3]> (c)",
    ),
    (
        7,
        "a, b = Split <axis = 1, split = [1, 1]> (x) s = Squeeze <axes = [1]> (a) "
        "y = Unsqueeze <axes = [0]> (s)",
    ),
    (7, "d = Dropout <ratio = 0.3> (x) y, i = TopK <k = 3> (d)"),
    (11, "s = Softmax(x) y = ReduceSum <axes = [0, -1], keepdims = 0> (s)"),
    (11, "y = LogSoftmax <axis = 2> (x)"),
    (18, f"a = {ints(-9)} b = {ints(-1000)} y = Slice(x, a, b, last, last)"),
    (18, "a, y, c = Split <axis = 2, num_outputs = 3> (x)"),
    (18, "s = Shape(x) n = Gather(s, two) r = Range(one, n, two) y = Gather <axis = 2> (x, r)"),
    (
        18,
        "s = Shape(x) n = Gather(s, zero) k = Unsqueeze(n, first) t = Concat <axis = 0> (k, last) "
        "y = Reshape(x, t)",
    ),
    (18, "s = Shape(x) m = ReduceMax(x, first) y = Expand(m, s)"),
    (18, "s = Shape(x) n = Gather(s, two) f = Cast <to = 1> (n) r = Sqrt(f) y = Div(x, r)"),
    (18, "s = Shape(x) t = Tile(x, s) u = Trilu <upper = 0> (t, one) y = CumSum <reverse = 1> (u, two)"),
    (18, 'y = Einsum <equation = "bchw,bdhv->bwv"> (x, x)'),
    (
        18,
        "i = ArgMax <axis = 2> (x) g = GatherElements <axis = 2> (x, i) "
        'y = ScatterElements <axis = 2, reduction = "add"> (x, i, g)',
    ),
    (18, "y = InstanceNormalization(x, pair, pair)"),
    (23, "y = Attention <is_causal = 1> (x, x, x)"),
    (
        18,
        "q = SplitToSequence <axis = 1> (x) a = SequenceAt(q, one) r = SequenceInsert(q, a, zero) "
        "y = ConcatFromSequence <axis = 3> (r)",
    ),
    (
        18,
        """s = Shape(x) n = Gather(s, zero) c = Equal(n, one)
        y = If(c) <then_branch = a () => (float p) { p = Neg(x) }, else_branch = b () => (float q)
        { q = Exp(x) }>""",
    ),
    (
        18,
        """y = Loop(two, , x) <body = a (int64 i, bool c, float[?, ?, ?, ?] v)
        => (bool d, float[?, ?, ?, ?] u)
        { d = Identity(c) f = Cast <to = 1> (i) m = Mul(v, x) u = Add(m, f) }>""",
    ),
]


def on_images(body, opset=18):
    model = parsed(f"g (float[n, 2, h, w] x) => (float y) {{ {body} }}", opset, **CONSTANTS)
    outputs = [model.graph.output[0]]
    outputs += [
        each.g.output[0] for node in model.graph.node for each in node.attribute if "branch" in each.name
    ]
    for port in outputs:
        port.type.tensor_type.ClearField("shape")
    return model


@pytest.mark.parametrize(("opset", "body"), DYNAMIC)
def test_at_sizes_other_than_the_traced(opset, body, tmp_path):
    model = on_images(body, opset)
    ours, theirs = converted(model, tmp_path), runtime_of(model)
    for shape in IMAGES:
        assert_same(ours(floats(*shape)), theirs(floats(*shape)))


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", 'activations = ["Relu", "Tanh"]'),
        ("GRU", "linear_before_reset = 1"),
        ("LSTM", "input_forget = 0"),
        (
            "RNN",
            'activations = ["Affine", "ScaledTanh"], activation_alpha = [0.5, 2.0], '
            "activation_beta = [0.0, 0.3]",
        ),
        ("GRU", "clip = 0.7"),
        ("LSTM", "input_forget = 1, clip = 0.9"),
    ],
)
def test_recurrent_ops_with_lengths_and_states(op, attributes, tmp_path):
    rows = 3 * {"RNN": 1, "GRU": 3, "LSTM": 4}[op]
    model = parsed(
        f"""g (float[steps, n, 4] x, int32[n] lengths, float[2, n, 3] h)
        => (float[steps, 2, n, 3] y, float[2, n, 3] z)
        {{ y, z = {op} <direction = "bidirectional", hidden_size = 3, {attributes}>
        (x, w, r, b, lengths, h) }}""",
        w=floats(2, rows, 4),
        r=floats(2, rows, 3),
        b=floats(2, 2 * rows),
    )
    ours = converted(model, tmp_path)
    for steps, lengths in [(6, [6, 2, 4]), (9, [5])]:
        feeds = floats(steps, len(lengths), 4), np.array(lengths, np.int32), floats(2, len(lengths), 3)
        assert_same(ours(*feeds), runtime_of(model)(*feeds))


def test_a_decoder_with_a_cache_takes_an_empty_one(tmp_path):
    model = parsed(
        """g (float[n, 2, length, 4] x, float[n, 2, past, 4] old, bool[n, 1, length, "past + length"] mask)
        => (float[n, 2, length, 4] y, float[n, 2, ?, 4] k)
        { y, k, v = Attention <is_causal = 1> (x, x, x, mask, old, old) }""",
        24,
    )
    ours, theirs = converted(model, tmp_path), onnx.reference.ReferenceEvaluator(model)
    for batch, length, past in [(1, 5, 0), (1, 1, 5), (3, 2, 9)]:
        feeds = {"x": floats(batch, 2, length, 4), "old": floats(batch, 2, past, 4)}
        feeds["mask"] = floats(batch, 1, length, past + length) > -1
        assert_same(ours(*feeds.values()), theirs.run(None, feeds))


def test_shapes_leave_no_steps_and_fixed_sizes_stay_fixed(tmp_path):
    body = f"s = Shape <end = 1> (x) k = {ints(2, -1)} t = Concat <axis = 0> (s, k) y = Reshape(x, t)"
    converted(on_images(body), tmp_path)
    program = read(str(tmp_path / "model.dygrad"), "test")
    assert [step.op.name for step in program.graphs[0].steps] == ["reshape"]
    assert [(port.name, port.shape) for port in program.outputs] == [("y", (None, 2, None))]


def test_functions_of_the_model(tmp_path):
    model = parsed(
        """g (float[n] x) => (float[n] y) { a = own.Twice <slope = 0.25> (x) y = own.Leak(a) }
        <domain: "own", opset_import: ["": 18]> Leak <alpha: float = 0.5> (x) => (y)
        { y = LeakyRelu <alpha: float = @alpha> (x) }
        <domain: "own", opset_import: ["": 18, "own": 1]> Twice <slope> (x) => (y)
        { a = own.Leak <alpha: float = @slope> (x) y = own.Leak <alpha: float = @slope> (a) }"""
    )
    assert converted(model, tmp_path)(np.array([-32, 3], np.float32))[0].tolist() == [-1, 3]


def test_random_ops_draw_anew(tmp_path):
    body = (
        "u = RandomUniformLike <low = 2.0, high = 4.0> (x) v = RandomNormalLike <mean = 1.0, scale = 2.0> (x)"
    )
    run = converted(parsed(f"g (float[n] x) => (float[n] u, float[n] v) {{ {body} }}"), tmp_path)
    dygrad.seed(0)
    (uniform, normal), (again, _) = run(floats(20000)), run(floats(20000))
    assert 2 <= uniform.min() < 2.01 and 3.99 < uniform.max() < 4 and (uniform != again).any()
    np.testing.assert_allclose([normal.mean(), normal.std()], [1, 2], atol=0.05)


def test_bernoulli_gives_ones_at_the_given_chance(tmp_path):
    run = converted(parsed("g (float[n] x) => (float[n] y) { y = Bernoulli(x) }"), tmp_path)
    dygrad.seed(0)
    assert abs(run(np.full(20000, 0.2, np.float32))[0].mean() - 0.2) < 0.02


def test_shapes_and_example(tmp_path):
    model = parsed("g (float[n, m] x) => (float[?, 37] y) { y = Reshape(x, shape) }", shape=[-1, 37, 13])
    with pytest.raises(InvalidArgumentError, match="node 'y' .Reshape.*--example"):
        converted(model, tmp_path)
    assert converted(model, tmp_path, example={"x": [2, 481]})(floats(3, 962))[0].shape == (6, 37, 13)
    with pytest.raises(InvalidArgumentError, match="481"):
        converted(model, tmp_path, shapes={"x": [None, 481]})(floats(3, 962))
    for option in ("shapes", "example"):
        with pytest.raises(InvalidArgumentError, match=r"inputs are \['x'\]"):
            converted(model, tmp_path, **{option: {"z": [1, 2]}})
        with pytest.raises(InvalidArgumentError, match=f"but {option} has"):
            converted(model, tmp_path, **{option: {"x": [1]}})
    model.graph.input[0].type.tensor_type.ClearField("shape")
    with pytest.raises(InvalidArgumentError, match="--shape x="):
        converted(model, tmp_path)
    assert converted(model, tmp_path, shapes={"x": [-1, 481]})(floats(3, 481))[0].shape == (3, 37, 13)


def test_a_size_that_the_exporter_froze_is_found(tmp_path):
    model = parsed("g (float[n, m] x) => (float[37, n] y) { y = Reshape(x, shape) }", shape=[37, -1])
    assert converted(model, tmp_path)(floats(3, 37))[0].shape == (37, 3)


def python(*arguments, folder):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, check=False, cwd=folder
    )


def test_the_command(tmp_path, pytestconfig):
    source, out = tmp_path / "m.onnx", tmp_path / "new" / "out"
    onnx.save(parsed("g (float[n, m] x) => (float[n, m] y) { y = Neg(x) }"), source)
    command = "-m", "dygrad", "convert", source
    done = python(*command, out, "--shape", "x=-1,2", folder=pytestconfig.rootpath)
    assert (done.returncode, done.stdout) == (0, f"Wrote {out}.dygrad\n")
    assert predictor_of(out)(np.array([[1, 2]], np.float32))[0].tolist() == [[-1, -2]]
    source.write_bytes(b"\xff" * 9)
    failed = python(*command, out, folder=pytestconfig.rootpath)
    assert failed.returncode == 1 and "is damaged" in failed.stderr and "Traceback" not in failed.stderr
    assert predictor_of(out)(np.array([[1, 2]], np.float32))[0].tolist() == [[-1, -2]]


def test_batch_norm_of_one_axis_has_one_channel(tmp_path):
    model = parsed(
        "g (float[n] x) => (float[n] y) { y = BatchNormalization <epsilon = 0.0> (x, s, b, m, v) }",
        **{name: np.float32([value]) for name, value in zip("sbmv", (6, 1, 2, 4))},
    )
    assert_same(converted(model, tmp_path)(np.float32([1, 3, 4])), [np.float32([-2, 4, 7])])


@pytest.mark.parametrize(("opset", "name", "dtype"), [(7, "float", "float32"), (10, "bool", "bool")])
def test_the_mask_of_dropout_has_the_dtype_of_its_opset(opset, name, dtype, tmp_path):
    model = parsed(f"g (float[n] x) => (float[n] y, {name}[n] mask) {{ y, mask = Dropout (x) }}", opset)
    assert_same(converted(model, tmp_path)(floats(3)), [floats(3), np.ones(3, dtype)])


def test_an_integer_input_can_be_a_divisor(tmp_path):
    model = parsed(
        """g (int64[n] x, int64[n] y) => (int64[n] q, int64[n] r, int64[n] f)
        { q = Div (x, y) r = Mod (x, y) f = Mod <fmod = 1> (x, y) }"""
    )
    ours, x, y = converted(model, tmp_path), np.array([7, -7, 7]), np.array([2, 2, -3])
    assert_same(ours(x, y), runtime_of(model)(x, y))
    with pytest.raises(InvalidArgumentError, match="by zero"):
        ours(x, y * 0)
