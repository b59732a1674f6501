"""What ONNX Runtime's own quantizer writes runs on the integer kernels, with the reference's results."""

import numpy as np
import pytest

import dygrad
from dygrad import inference, nn
from dygrad.kernels.graph import passes
from dygrad.quantization import PTQ, QuantConfig
from dygrad.quantization.observers import AbsmaxObserver
from dygrad.static import InputSpec

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
tool = pytest.importorskip("onnxruntime.quantization")

IMAGES = np.random.default_rng(0).standard_normal((16, 3, 12, 12), np.float32)
UNSIGNED = {"activation_type": tool.QuantType.QUInt8}
FORMS = {
    "dynamic": None,
    "qdq": {},
    "qdq per channel": {"per_channel": True, **UNSIGNED},
    "qdq unsigned": {"weight_type": tool.QuantType.QUInt8, **UNSIGNED},
    "operators": {
        "quant_format": tool.QuantFormat.QOperator,
        "op_types_to_quantize": ["Conv", "MatMul"],
        "per_channel": True,
        **UNSIGNED,
    },
}


class Calibration(tool.CalibrationDataReader):
    def __init__(self):
        self.batches = iter([{"x": IMAGES}])

    def get_next(self):
        return next(self.batches, None)


@pytest.mark.parametrize("form", FORMS)
def test_a_quantized_model_runs_on_the_integer_kernels(form, tmp_path, monkeypatch):
    dygrad.seed(0)
    model = nn.Sequential(
        *[
            nn.Conv2D(3, 16, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool2D(2),
            nn.Conv2D(16, 16, 3, groups=16),
            nn.ReLU(),
        ],
        *[
            nn.Conv2D(16, 24, 1),
            nn.Flatten(),
            nn.Linear(384, 40),
            nn.ReLU(),
            nn.Linear(40, 10, bias_attr=False),
        ],
    )
    dygrad.onnx.export(model, str(tmp_path / "float"), [InputSpec([None, 3, 12, 12], name="x")])
    paths = tmp_path / "float.onnx", tmp_path / "int8.onnx"
    if FORMS[form] is None:
        tool.quantize_dynamic(*paths, weight_type=tool.QuantType.QUInt8)
    else:
        tool.quantize_static(*paths, Calibration(), **FORMS[form])
    names = []
    monkeypatch.setattr(
        passes, "PASSES", [*passes.PASSES, lambda editor: names.extend(s.op.name for s in editor.steps())]
    )
    dygrad.onnx.convert(paths[1], tmp_path / "int8")
    got = inference.create_predictor(inference.Config(str(tmp_path / "int8"))).run([IMAGES])[0].numpy()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL  # It rounds more.
    options.add_session_config_entry("session.x64quantprecision", "1")  # Without VNNI, its sums saturate.
    (wanted,) = onnxruntime.InferenceSession(paths[1], options).run(None, {"x": IMAGES})
    error = np.linalg.norm(wanted - model(dygrad.to_tensor(IMAGES)).numpy())
    assert np.linalg.norm(got - wanted) < error / 4  # A tie may round the other way.
    assert names.count("packed_integer_conv") == 3
    assert names.count("packed_integer_linear") == (1 if form == "operators" else 2)  # Gemm has no such form.


def test_a_converted_model_is_exported_with_integer_ops(tmp_path):
    dygrad.seed(0)
    ptq, x = PTQ(QuantConfig(AbsmaxObserver(7), AbsmaxObserver(7))), dygrad.to_tensor(IMAGES)
    model = ptq.quantize(nn.Sequential(nn.Conv2D(3, 4, 3, 2, 1), nn.Flatten(), nn.Linear(144, 5)).eval())
    model(x)
    model = ptq.convert(model)
    dygrad.onnx.export(model, str(tmp_path / "int8"), [InputSpec([None, 3, 12, 12], name="x")])
    assert {"ConvInteger", "MatMulInteger"} <= {
        node.op_type for node in onnx.load(tmp_path / "int8.onnx").graph.node
    }
    (got,) = onnxruntime.InferenceSession(tmp_path / "int8.onnx").run(None, {"x": IMAGES})
    np.testing.assert_allclose(got, model(x).numpy(), atol=1e-5)
