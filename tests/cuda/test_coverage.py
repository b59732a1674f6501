"""Which ops and functions go through the host, wait for the card, or are refused. gpu-ops.md lists them."""

import re
import traceback
import warnings
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.kernels.core.device import CPU, as_device
from dygrad.kernels.core.dtype import float32
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops.complex import FUNCTIONS
from tests.eager.func.test_batched_functions import inputs_of
from tests.ops import table
from tests.ops.harness import HALVES, calls, flatten, is_variable, tensors_in
from tests.parity import table as parity
from tests.python_api.vision.test_detection import detect

pytestmark = pytest.mark.training

ROOT = Path(__file__).parents[2]
LARGEST_READ = 32  # in bytes: a few sizes. More than that is data.
MOST_LAUNCHES = 300
PACKAGES = ("distribution", "geometric", "linalg", "sparse")  # which the doc lists as a whole
NOT_OPS = ("data", "devices", "framework", "loops", "models", "optimizers")
WHOLE_MODELS = re.compile(r"resnet|mobilenet|models|vgg|lenet|resnext", re.IGNORECASE)


def documented(heading):
    """The names in these rows of the doc's table."""
    text = (ROOT / "docs/reference/gpu-ops.md").read_text()
    cells = re.findall(rf"^\| {heading} \|(.*?)\|", text, re.MULTILINE)
    return set(re.findall(r"`(\w+)`", "".join(cells).replace("__getitem__", "get")))


def culprit():
    """The function that the test called, and whether it means to compute on the host."""
    frames = []
    for frame, _ in traceback.walk_stack(None):
        if not frame.f_globals.get("__name__", "").startswith("dygrad"):
            if frames:
                break
        elif not frame.f_code.co_name.startswith(("wrapper", "forward", "<", "grad")):
            frames.append(frame)
    names, modules = [frame.f_code.co_name for frame in frames], [f.f_globals["__name__"] for f in frames]
    packages = [part for module in modules for part in module.split(".") if part in PACKAGES]
    return packages[-1] if packages else names[-1], any(
        "on_host" in name or name == "_read" for name in names
    )


def op_samples():
    """The first samples of each line of the op table, forward and backward, with their names."""
    for case in table.load():
        dtypes = [float32] if float32 in case.dtypes else case.dtypes[:1]
        for call in (list(calls(case, "gpu", dtypes=dtypes)) or list(calls(case, "gpu")))[:3]:
            args, kwargs = call.tensors()
            is_smooth = case.order and call.sample.gradient and call.dtype.is_floating_point
            is_smooth = is_smooth and not (case.is_op and case.function.training)
            pairs = zip(flatten([args, kwargs]), call.items) if is_smooth and case.name != "copy" else ()
            inputs = [x.requires_grad_() for x, item in pairs if is_variable(item)]

            def run(case=case, args=args, kwargs=kwargs, inputs=inputs):
                if outputs := [y for y in tensors_in(case.function(*args, **kwargs)) if not y.stop_gradient]:
                    dygrad.grad(outputs, inputs, [*map(dygrad.ones_like, outputs)], allow_unused=True)

            yield case.name, run


def api_samples():
    for case in parity.load():
        if not case.name.startswith(NOT_OPS) and not WHOLE_MODELS.search(case.name):
            inputs = inputs_of(case)[0]

            def run(case=case, inputs=inputs):
                if not case.is_layer:
                    return case.function(dygrad, *inputs)
                return (case.call or (lambda layer, *xs: layer(*xs)))(case.function(dygrad), *inputs)

            yield case.name, run


def test_the_doc_lists_all_that_goes_to_the_host_or_waits(emulator, monkeypatch):
    on_host, waiting, long, download = set(), set(), set(), emulator.Card.download

    def watched(card, buffer, offset, data):
        name, is_on_host = culprit()
        name = sample if sample in OPS and name not in PACKAGES else name
        if name not in ("numpy", "tolist", "__array__", "__float__", "synchronize"):  # which ask for that
            (on_host if is_on_host or data.nbytes > LARGEST_READ else waiting).add(name)
        download(card, buffer, offset, data)

    for samples in op_samples(), api_samples():
        for sample, run in samples:
            emulator.calls.clear()
            with monkeypatch.context() as patch, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                patch.setattr(emulator.Card, "download", watched)
                run()
            if sample in OPS and emulator.calls.total() > MOST_LAUNCHES:
                long.add(sample)
    assert on_host == documented("Computes on the host")
    assert waiting - on_host == documented("Waits for a number")
    assert long == documented("Makes hundreds of launches")


def test_the_gpu_refuses_no_op_and_no_dtype_that_the_cpu_takes():
    def runs(op, device, dtype):
        return op.composite or any(
            op.has_kernel(device, each) for each in (dtype, float32)[: 1 + (dtype in HALVES)]
        )

    pairs = [
        (op, dtype) for op in OPS.values() if op.needs_kernel for dtype in op.dtypes if runs(op, CPU, dtype)
    ]
    assert len(pairs) > 1000
    assert [(op.name, dtype.name) for op, dtype in pairs if not runs(op, as_device("gpu"), dtype)] == []


def test_cupy_has_each_function_that_library_ops_name(cupy_runtime):
    sources = "".join(path.read_text() for path in (ROOT / "kernels/ops").glob("*.py"))
    names = {*re.findall(r"\bxp\.([\w.]+)", sources), *FUNCTIONS}
    assert {"linalg.eig", "fft.irfftn"} < names
    for name in names:
        reduce(getattr, name.split("."), cupy_runtime.cupy)


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda x: 7 // x, "division by zero"),
        (lambda x: (x + 1) % x, "division by zero"),
        (lambda x: x**-1, "no negative power"),
        (lambda x: 0 ** (x - 1), "no negative power"),
    ],
)
def test_integer_arithmetic_is_checked_on_the_card(emulator, operation, message):
    x = dygrad.arange(100)
    operation(x + 2)
    dygrad.device.synchronize()
    emulator.calls.clear()
    operation(x)
    assert not emulator.calls["download"]
    with pytest.raises(InvalidArgumentError, match=message):
        dygrad.device.synchronize()


def on_gpu_predictor(model, path, shape):
    dygrad.jit.save(model, path, [dygrad.static.InputSpec(shape)])
    config = dygrad.inference.Config(path)
    config.enable_use_gpu()
    return dygrad.inference.create_predictor(config)


def test_a_detector_is_saved_from_the_card_although_its_suppression_runs_on_the_host(tmp_path):
    predictor, x = on_gpu_predictor(detect, tmp_path / "model", [1, 8, 3, 4]), dygrad.randn([1, 8, 3, 4])
    for got, expected in zip(predictor.run([x]), detect(x), strict=True):
        assert got.place.is_gpu_place()
        np.testing.assert_allclose(got.numpy(), expected.numpy(), 1e-5, 1e-5, strict=True)


def test_a_saved_loop_reads_only_its_condition(emulator, tmp_path):
    def halve(x):
        return dygrad.static.nn.while_loop(lambda x: x.max() > 1, lambda x: [x / 2], [x])[0]

    predictor, x = on_gpu_predictor(halve, tmp_path / "model", [None]), dygrad.full([50], 8.0)
    predictor.run([x])
    emulator.calls.clear()
    (out,) = predictor.run([x])
    assert emulator.calls["download"] <= 5 and not emulator.calls["upload"]
    assert out.tolist() == [1] * 50


def test_a_branch_that_is_not_taken_may_fail_while_it_is_traced(tmp_path):
    def guarded(x):
        place = (x.abs().sum() * 0).astype("int64").reshape([1]) + 9
        return dygrad.static.nn.cond(place < 3, lambda: x[place], lambda: x[:1] * 2)

    predictor = on_gpu_predictor(guarded, tmp_path / "model", [3])
    assert predictor.run([dygrad.ones([3])])[0].tolist() == [2]


@pytest.mark.parametrize("has_activations", [False, True], ids=["weight only", "int8"])
def test_a_quantized_model_trains_and_is_served_on_the_card(emulator, tmp_path, has_activations):
    from dygrad.quantization import QAT, QuantConfig, quanters

    dygrad.seed(0)
    quanter, x = quanters.FakeQuanterWithAbsMaxObserver(), dygrad.randn([4, 3, 6, 6])
    qat = QAT(QuantConfig(activation=quanter if has_activations else None, weight=quanter))
    model = qat.quantize(nn.Sequential(nn.Conv2D(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(64, 5)))
    for _ in range(2):
        emulator.calls.clear()
        model(x).sum().backward()
    assert not emulator.calls["download"] and not emulator.calls["upload"]
    expected = model.eval()(x).numpy()
    predictor = on_gpu_predictor(qat.convert(model), tmp_path / "model", x.shape)
    predictor.run([x])
    emulator.calls.clear()
    (out,) = predictor.run([x])
    assert not emulator.calls["download"] and not emulator.calls["upload"]
    np.testing.assert_allclose(out.numpy(), expected, 0, 0.01 * np.abs(expected).max())
