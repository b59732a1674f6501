"""Unsupported, damaged and hostile models."""

import numpy as np
import onnx
import pytest
from onnx import helper

import dygrad
from dygrad.errors import DygradError, InvalidArgumentError, InvalidTypeError, UnimplementedError
from tests.onnx_models.support import converted, floats, parsed, predictor_of


def on_vectors(body, opset=18, functions="", **initializers):
    return parsed(
        f"g (float[3] x, int64[1] k) => (float[3] y) {{ {body} }} {functions}", opset, **initializers
    )


def test_one_error_lists_all_that_is_unsupported(tmp_path):
    model = on_vectors(
        """a = own.Mystery(x) b = own.Mystery(a) c = Relu <slope = 2.0> (b) d = Cast <to = 12> (c)
        e = TfIdfVectorizer(x)
        h = Pad <mode = "mirror"> (x, p) i = own.Wrapper(x)
        j = RandomNormalLike <seed = 1.0> (x)
        y = If(t) <then_branch = a () => (float[3] u) { u = StringNormalizer(x) },
                   else_branch = b () => (float[3] v) { v = Neg(x) }>""",
        functions='<domain: "own", opset_import: ["": 18]> Wrapper (x) => (y) { y = Multinomial(x) }',
        p=[1, 1],
        t=True,
        wide=np.uint16(1),
    )
    with pytest.raises(UnimplementedError) as caught:
        converted(model, tmp_path)
    assert str(caught.value).splitlines()[1:] == [
        "  Pad with mode='mirror': node 'h'",
        "  the attribute seed of RandomNormalLike: node 'j'",
        "  the attribute slope of Relu: node 'c'",
        "  the dtype uint16: initializer 'wide'",
        "  the dtype uint32: node 'd'",
        "  the op Multinomial: node 'y'",
        "  the op StringNormalizer: node 'u'",
        "  the op TfIdfVectorizer: node 'e'",
        "  the op own.Mystery: node 'a' and 1 more",
    ]
    assert not (tmp_path / "model.dygrad").exists()


@pytest.mark.parametrize(("opset", "says"), [(6, "the op Add of opset 6"), (9999, "opset 9999")])
def test_opsets_out_of_range(opset, says, tmp_path):
    model = on_vectors("y = Add(x, x)")
    model.opset_import[0].version = opset
    with pytest.raises(UnimplementedError, match=says):
        converted(model, tmp_path)


def loop(count, again):
    body = f"a (int64 i, bool c, float[3] v) => (bool d, float[3] u) {{ u = Identity(v) {again} }}"
    return f"y = Loop({count}, yes, x) <body = {body}>"


@pytest.mark.parametrize(
    ("body", "kind", "says"),
    [
        ("y = Neg(z) z = Neg(y)", InvalidArgumentError, "'z' is an input of node 'y'"),
        ("z = Neg(x)", InvalidArgumentError, "'y' is an output"),
        ("y = Neg(x) y = Abs(x)", InvalidArgumentError, "has a value already"),
        ("y = Add(x)", InvalidArgumentError, "lacks its input B"),
        ("y = Neg(x, x)", InvalidArgumentError, "has 2 inputs"),
        ("y = Concat(x, x)", InvalidArgumentError, "lacks its attribute axis"),
        ('y = Softmax <axis = "one"> (x)', InvalidArgumentError, "must be of type INT"),
        ("y = Softmax <axis = 4> (x)", IndexError, r"node 'y' \(Softmax\): axis 4"),
        ("y = Add(x, k)", InvalidTypeError, r"must be a tensor\(float\), not a tensor\(int64\)"),
        ("y = Conv(x, x)", InvalidArgumentError, r"node 'y' \(Conv\)"),
        ("y = ConstantOfShape(huge)", MemoryError, "ConstantOfShape"),
        ("y = Unsqueeze(x, k)", UnimplementedError, "an axis must be a constant"),
        (loop("few", "d = Identity(c)"), UnimplementedError, "unrolls to more than 100 nodes"),
    ],
)
def test_graphs_that_make_no_sense(body, kind, says, tmp_path, monkeypatch):
    monkeypatch.setattr("dygrad._capture.evaluator._MOST_UNROLLED_NODES", 100)
    with pytest.raises(kind, match=says) as caught:
        converted(on_vectors(body, huge=[2**40, 2**40], few=60, yes=True), tmp_path)
    assert isinstance(caught.value, DygradError)


@pytest.mark.parametrize("callee", [lambda i: 0, lambda i: i + 1])
def test_functions_that_never_end(callee, tmp_path, monkeypatch):
    monkeypatch.setattr("dygrad.onnx._lowering._MOST_EXPANDED_NODES", 3000)
    head = '<domain: "own", opset_import: ["": 18, "own": 1]>'
    functions = [
        f"{head} F{i} (x) => (y) {{ a = own.F{callee(i)}(x) y = own.F{callee(i)}(a) }}" for i in range(40)
    ]
    with pytest.raises(InvalidArgumentError, match="calls itself, or expands to too many nodes"):
        converted(on_vectors("y = own.F0(x)", functions="\n".join(functions)), tmp_path)


@pytest.mark.parametrize("dims", [[4], [-3], [2**40, 2**40], [1] * 99])
@pytest.mark.parametrize("raw", [False, True])
def test_a_tensor_that_does_not_fill_its_shape(dims, raw, tmp_path):
    model = on_vectors("y = Add(x, w)")
    data = {"raw_data": bytes(12)} if raw else {"float_data": [1, 2, 3]}
    model.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=dims, **data)
    with pytest.raises(DygradError, match="convert"):
        converted(model, tmp_path)


def with_external_data(folder, **fields):
    model = on_vectors("y = Add(x, w)")
    tensor = model.graph.initializer.add(
        name="w", data_type=onnx.TensorProto.FLOAT, dims=[3], data_location=1
    )
    for key, value in fields.items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data_stays_in_the_models_folder(tmp_path):
    folder, cache = tmp_path / "model", tmp_path / "cache"
    (folder / "inner").mkdir(parents=True)
    for path in (folder / "inner" / "data", tmp_path / "outside"):
        path.write_bytes(np.arange(5, dtype=np.float32).tobytes())
    (folder / "link").symlink_to(tmp_path / "outside")
    for fields, says in [
        ({"location": "../outside"}, "outside the model's folder"),
        ({"location": tmp_path / "outside"}, "outside the model's folder"),
        ({"location": "link"}, "outside the model's folder"),
        ({"location": "inner"}, "no such file"),
        ({"location": "inner/data", "offset": 12}, "does not hold"),
        ({"location": "inner/data", "offset": -4}, "does not hold"),
        ({"location": "inner/data", "length": 2**60}, "does not hold"),
        ({"location": "inner/data", "offset": "far"}, "no number"),
    ]:
        with pytest.raises(InvalidArgumentError, match=says):
            dygrad.onnx.convert(with_external_data(folder, **fields), tmp_path / "out")

    # As a download cache lays it out: two links into one folder.
    cache.mkdir()
    (folder / "data").write_bytes((tmp_path / "outside").read_bytes())
    source = with_external_data(folder, location="data", offset=8, length=12)
    for name in ("model.onnx", "data"):
        (cache / name).symlink_to(folder / name)
    for path in (source, cache / "model.onnx"):
        run = predictor_of(dygrad.onnx.convert(path, tmp_path / "out"))
        assert run(np.zeros(3, np.float32), np.zeros(1, np.int64))[0].tolist() == [2, 3, 4]


def test_a_changed_byte_gives_a_model_or_a_typed_error(tmp_path):
    model = parsed(
        """g (float[1, 1, 4] x) => (float[1, 2] y) { c = Conv <pads = [1, 1], strides = [2]> (x, w)
        s = Shape <end = 1> (c) t = Concat <axis = 0> (s, rest) r = Reshape(c, t)
        y = Gelu <approximate = "tanh"> (r) }""",
        20,
        w=floats(1, 1, 3),
    )
    model.graph.initializer.append(helper.make_tensor("rest", onnx.TensorProto.INT64, [1], [-1]))
    whole, refused = model.SerializeToString(), 0
    for position, byte in enumerate(whole):
        for data in (
            whole[:position],
            *[whole[:position] + bytes([byte ^ bit]) + whole[position + 1 :] for bit in (1, 128)],
        ):
            (tmp_path / "model.onnx").write_bytes(data)
            try:
                dygrad.onnx.convert(tmp_path / "model.onnx", tmp_path / "out")
            except DygradError:
                refused += 1
    assert 2 * len(whole) < refused < 3 * len(whole)
