"""Paddle 2 quantizes a network in each of its ways, and stores what its predictor then computes.

python tests/paddle_models/quantize.py FOLDER
"""

import pickle
import sys
from pathlib import Path

import numpy as np

KINDS = ["PTQ", "QAT", "abs_max", "channel_wise_abs_max", "onnx_format"]


def export(kind, path):
    import paddle
    from paddle import inference, nn, quantization
    from paddle.quantization.observers import AbsmaxObserver
    from paddle.quantization.quanters import FakeQuanterWithAbsMaxObserver

    # It calls float() on a vector, which NumPy no longer allows.
    quantization.imperative.utils.fp_numpy_to_naive = lambda x: x.item() if x.size == 1 else x.tolist()
    paddle.seed(0)
    convolutions = nn.Conv2D(3, 8, 3, padding=1), nn.BatchNorm2D(8), nn.ReLU(), nn.Conv2D(8, 8, 3, groups=8)
    model = nn.Sequential(*convolutions, nn.Hardswish(), nn.Flatten(), nn.Linear(288, 5))
    if kind in ("PTQ", "QAT"):
        factory = AbsmaxObserver() if kind == "PTQ" else FakeQuanterWithAbsMaxObserver()
        method = getattr(quantization, kind)(quantization.QuantConfig(factory, factory))
        model.eval() if kind == "PTQ" else model.train()
        model = method.quantize(model)
    else:
        weights = "abs_max" if kind == "abs_max" else "channel_wise_abs_max"
        method = quantization.ImperativeQuantAware(
            weight_quantize_type=weights, onnx_format=kind == "onnx_format"
        )
        method.quantize(model)
    for _ in range(9):
        model(paddle.randn([4, 3, 8, 8]))
    model.eval()
    specs = [paddle.static.InputSpec([None, 3, 8, 8], name="x")]
    if kind in ("PTQ", "QAT"):
        paddle.jit.save(method.convert(model), path, specs)
    else:
        method.save_quantized_model(model, path, specs)
    config = inference.Config(f"{path}.pdmodel", f"{path}.pdiparams")
    config.switch_ir_optim(False)
    config.disable_glog_info()
    predictor, runs = inference.create_predictor(config), []
    for batch in (1, 3):  # The larger one also goes beyond the scales.
        x = np.random.default_rng(0).standard_normal((batch, 3, 8, 8), np.float32) * batch
        predictor.get_input_handle("x").copy_from_cpu(x)
        predictor.run()
        runs.append(([x], [predictor.get_output_handle(*predictor.get_output_names()).copy_to_cpu()]))
    Path(f"{path}.pickle").write_bytes(pickle.dumps(runs))


if __name__ == "__main__":
    for kind in KINDS:
        export(kind, str(Path(sys.argv[1], kind)))
