"""Time quantized models and layers.

    python -m benchmarks.int8 [minilm | fashion | weights ...] [--threads N]

`minilm` runs the published int8 file beside ONNX Runtime, and compares both with the float model's sentence
vectors. `fashion` trains the network of examples/fashion_mnist.py, goes on with QAT, and runs both forms in
the predictor. `weights` times `nn.quant.weight_only_linear` beside a float32 `linear`, on the largest weight
of a layer of Llama 7B. Calls alternate in rounds, and a figure is the median round. Exits 1 if MiniLM
is slower or less accurate than ONNX Runtime, or if QAT loses half a point or does not double the speed.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import dygrad
from benchmarks.compare import median_seconds
from benchmarks.inference_models import minilm_file, sentences
from dygrad import inference, nn
from dygrad.nn import quant
from dygrad.quantization import QAT, QuantConfig
from dygrad.quantization.quanters import FakeQuanterWithAbsMaxObserver
from dygrad.static import InputSpec


def race(calls: list[Callable[[], Any]], args: argparse.Namespace) -> list[float]:
    def timed(call: Callable[[], Any]) -> float:
        time.sleep(0.05)  # Another engine's threads may still be spinning.
        return median_seconds(call, args.seconds)

    return [statistics.median(times) for times in zip(*[[*map(timed, calls)] for _ in range(args.rounds)])]


def predictor_of(prefix: Path) -> Any:
    return inference.create_predictor(inference.Config(str(prefix)))


def minilm(args: argparse.Namespace) -> bool:
    import onnxruntime
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    if not (args.folder / "minilm.dygrad").exists():
        dygrad.onnx.convert(path, args.folder / "minilm")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    ours, passed = predictor_of(args.folder / "minilm"), True
    theirs, exact = (onnxruntime.InferenceSession(file, options) for file in (path, minilm_file()))
    for batch in 1, 8:
        arrays = sentences(np.random.default_rng(batch), batch)
        tensors = [*map(dygrad.to_tensor, arrays.values())]
        times = race([partial(ours.run, tensors), partial(theirs.run, None, arrays)], args)
        states = ours.run(tensors)[0].numpy(), theirs.run(None, arrays)[0], exact.run(None, arrays)[0]
        *vectors, wanted = ((x * arrays["attention_mask"][..., None]).sum(1) for x in states)
        errors = [np.linalg.norm(x - wanted) / np.linalg.norm(wanted) for x in vectors]
        print(
            f"MiniLM, batch {batch}: dygrad {times[0] * 1e3:.2f} ms, ONNX Runtime {times[1] * 1e3:.2f} ms, "
            f"{times[1] / times[0]:.2f}x. Error beside float32: {errors[0]:.4f} and {errors[1]:.4f}."
        )
        passed &= times[0] <= times[1] and errors[0] <= 1.05 * errors[1]
    return passed


def save_fashion_networks(args: argparse.Namespace) -> None:
    """The float network trains for as long as the quantized one, so that the last epoch favours neither."""
    from examples import fashion_mnist

    dygrad.seed(0)
    data, model = fashion_mnist.load("train", None), fashion_mnist.network()
    fashion_mnist.train(model, *data, args.epochs)
    config, quanter = QuantConfig(None, None), FakeQuanterWithAbsMaxObserver()
    config.add_type_config([nn.Conv2D, nn.Linear], quanter, quanter)
    qat = QAT(config)
    aware = qat.quantize(model)
    for network in model, aware:
        dygrad.seed(1)
        fashion_mnist.train(network, *data, 1)
    for name, network in ("float", model), ("int8", qat.convert(aware)):
        dygrad.jit.save(network, str(args.folder / name), [InputSpec([None, 1, 28, 28])])


def fashion(args: argparse.Namespace) -> bool:
    from examples import fashion_mnist

    if not (args.folder / "int8.dygrad").exists():
        save_fashion_networks(args)
    images, labels = fashion_mnist.load("test", None)
    predictors = [predictor_of(args.folder / name) for name in ("float", "int8")]
    right = [
        float((dygrad.concat([each.run([x])[0] for x in images.split(50)]).argmax(1) == labels).sum())
        / len(labels)
        for each in predictors
    ]
    print(f"Fashion-MNIST: float32 {right[0]:.2%}, int8 {right[1]:.2%}.")
    passed = right[0] - right[1] < 0.005
    for batch in 1, 32, 256:
        times = race([partial(each.run, [images[:batch]]) for each in predictors], args)
        print(
            f"  batch {batch}: {times[0] * 1e6:.1f} and {times[1] * 1e6:.1f} us, {times[0] / times[1]:.2f}x."
        )
        passed &= times[0] >= 2 * times[1]
    return passed


def weights(args: argparse.Namespace) -> bool:
    weight = dygrad.randn([4096, 11008])
    layers = [partial(nn.functional.linear, weight=weight)]
    for kind, group in ("int8", -1), ("int4", 64):
        packed, scale = quant.weight_quantize(weight, f"weight_only_{kind}", group_size=group)
        options: dict[str, Any] = {"weight_scale": scale, "weight_dtype": kind, "group_size": group}
        layers.append(partial(quant.weight_only_linear, weight=packed, **options))
    for tokens in 1, 4, 32, 256:
        plain, *times = race([partial(layer, dygrad.randn([tokens, 4096])) for layer in layers], args)
        print(
            f"{tokens} x 4096 x 11008: float32 {plain * 1e3:.2f} ms, int8 {plain / times[0]:.2f}x, "
            f"int4 {plain / times[1]:.2f}x."
        )
    return True


def main() -> int:
    parts = {part.__name__: part for part in (minilm, fashion, weights)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("select", nargs="*", help=f"any of: {' '.join(parts)} (default: all)")
    parser.add_argument("--threads", type=int, default=dygrad.get_num_threads())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.2, help="per call and round")
    parser.add_argument("--epochs", type=int, default=2, help="in float32, before the one of QAT")
    parser.add_argument("--folder", type=Path, help="keeps the saved models, for later runs to use")
    args = parser.parse_args()
    if unknown := {*args.select} - {*parts}:
        parser.error(f"nothing is called {sorted(unknown)}")
    if min(args.rounds, args.threads, args.epochs) < 1:
        parser.error("--rounds, --threads and --epochs must be at least 1")
    dygrad.set_num_threads(args.threads)
    with tempfile.TemporaryDirectory() as temporary:
        args.folder = args.folder or Path(temporary)
        args.folder.mkdir(parents=True, exist_ok=True)
        return 0 if all([parts[name](args) for name in args.select or parts]) else 1  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
