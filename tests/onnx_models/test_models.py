"""Whole models, converted, against ONNX Runtime."""

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper

import dygrad
from tests.onnx_models.support import assert_same, converted, floats, predictor_of, runtime_of


def resnet18():
    """The graph that exporters write for it, with random weights."""
    random, nodes, weights = np.random.default_rng(0), [], []

    def add(op, *inputs, **attributes):
        names = []
        for each in inputs:
            if isinstance(each, np.ndarray):
                weights.append(numpy_helper.from_array(each.astype(np.float32), f"w{len(weights)}"))
            names.append(weights[-1].name if isinstance(each, np.ndarray) else each)
        nodes.append(helper.make_node(op, names, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def conv(x, old, new, size, stride):
        weight = random.standard_normal((new, old, size, size), np.float32) / np.sqrt(old * size * size)
        x = add("Conv", x, weight, strides=[stride] * 2, pads=[size // 2] * 4)
        scale, bias, mean, variance = random.uniform(0.5, 1.5, (4, new))
        return add("BatchNormalization", x, scale, bias - 1, mean - 1, variance)

    x = add(
        "MaxPool", add("Relu", conv("image", 3, 64, 7, 2)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
    )
    old = 64
    for new in (64, 64, 128, 128, 256, 256, 512, 512):
        y = conv(add("Relu", conv(x, old, new, 3, new // old)), new, new, 3, 1)
        x, old = add("Relu", add("Add", y, x if new == old else conv(x, old, new, 1, 2))), new
    features = add("Flatten", add("GlobalAveragePool", x))
    logits = add("Gemm", features, random.normal(0, 0.04, (1000, 512)), random.normal(size=1000), transB=1)
    ports = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("image", ["batch", 3, "height", "width"]), (logits, ["batch", 1000]))
    ]
    graph = helper.make_graph(nodes, "resnet18", *ports, weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def test_resnet18(tmp_path):
    model = resnet18()
    ours, theirs = converted(model, tmp_path), runtime_of(model)
    for shape in [(1, 3, 224, 224), (3, 3, 64, 97), (8, 3, 32, 32)]:
        assert_same(ours(floats(*shape)), theirs(floats(*shape)))


def test_minilm(tmp_path):
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    ours, theirs = predictor_of(dygrad.onnx.convert(source, tmp_path / "minilm")), runtime_of(source)
    random = np.random.default_rng(0)
    for batch, length in [(1, 1), (1, 12), (4, 37), (2, 200)]:
        ids = random.integers(0, 30522, (batch, length))
        mask = (np.arange(length) < random.integers(1, length + 1, (batch, 1))).astype(np.int64)
        assert_same(ours(ids, mask, ids % 2), theirs(ids, mask, ids % 2))
