"""What becomes of a saved model: copies, devices, processes, and Paddle's own scripts."""

import copy
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import dygrad
from dygrad import inference, nn
from dygrad.static import InputSpec
from tests.devices import numpy_device  # noqa: F401
from tests.python_api.jit.models import assert_same, check_saved, predictor_of

pytestmark = pytest.mark.filterwarnings("ignore:jit.to_static")


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1D(8), nn.ReLU())
        self.table = dygrad.randn([8, 8])

    def forward(self, x, scale=1.0):
        return self.body(x) @ (self.table @ self.table) * scale + dygrad.arange(x.shape[0])[:, None]


@pytest.fixture
def model(path):
    model = Net().eval()
    dygrad.jit.save(model, path, [InputSpec([None, 4])])
    return model


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_a_copy_of_a_loaded_layer_has_its_own_weights(duplicate, model, path):
    loaded, x = dygrad.jit.load(path), dygrad.randn([3, 4])
    loaded(x)
    twin = duplicate(loaded)
    assert_same([twin(x)], [model(x)], 0)
    twin.state_dict()["body.0.weight"].set_value(dygrad.zeros([4, 8]))
    assert_same([loaded(x), twin(x)], [model(x), model(x * 0)], 0)


def test_a_loaded_layer_follows_a_replaced_parameter_and_refuses_a_cast(model, path):
    loaded, x = dygrad.jit.load(path), dygrad.randn([3, 4])
    assert dygrad.summary(loaded, (1, 4))["total_params"] >= 56
    setattr(loaded, "body.0.weight", nn.Parameter(dygrad.zeros([4, 8])))
    assert_same([loaded(x)], [model(x * 0)], 0)
    loaded.to(dtype="float64")
    for use in (lambda: loaded(x), lambda: dygrad.jit.save(loaded, path)):
        with pytest.raises(RuntimeError, match="saved as float32.*now float64"):
            use()


def test_a_program_moves_between_devices(model, path):
    x = dygrad.randn([3, 4])
    expected, loaded = model(x), dygrad.jit.load(path).to("numpy")
    assert loaded(x).place == x.to("numpy").place
    assert_same([loaded(x), copy.deepcopy(loaded)(x), loaded.to("cpu")(x)], [expected] * 3)
    with dygrad.device.device_guard("numpy"):
        moved = Net().eval()
        dygrad.jit.save(moved, path, [InputSpec([None, 4])])
        expected = moved(x.to("numpy"))
    config = inference.Config(path)
    config.enable_custom_device("numpy")
    assert_same([*predictor_of(path).run([x]), *inference.create_predictor(config).run([x])], [expected] * 2)


def test_the_first_run_ignores_the_callers_settings(model, path):
    predictor, x = predictor_of(path), dygrad.randn([3, 4])
    dygrad.set_default_dtype("float16")
    try:
        with dygrad.device.device_guard("numpy"), dygrad.amp.auto_cast(dtype="bfloat16"):
            first = predictor.run([x])
    finally:
        dygrad.set_default_dtype("float32")
    assert_same(first, predictor_of(path).run([x]), 0)


def test_the_nan_check_sees_runs_but_not_shape_checks(model, path):
    faulty = dygrad.full([2, 4], float("nan"))
    dygrad.set_flags({"FLAGS_check_nan_inf": True})
    try:
        x = dygrad.ones([3, 4])
        loaded = check_saved(model, [InputSpec([None, 4])], path, [x])
        with pytest.raises(dygrad.errors.NonFiniteError, match="matmul"):
            loaded(faulty)
    finally:
        dygrad.set_flags({"FLAGS_check_nan_inf": False})


def test_clones_may_race_to_their_first_run(model, path):
    predictor, gate = predictor_of(path), threading.Barrier(6)
    inputs = [dygrad.randn([1 + i % 3, 4]) for i in range(6)]

    def serve(x):
        clone = predictor.clone()
        gate.wait()
        return clone.run([x])[0]

    with ThreadPoolExecutor(6) as threads:
        assert_same(list(threads.map(serve, inputs)), [model(x) for x in inputs])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_serves(model, path):
    predictor, x = predictor_of(path), dygrad.randn([3000, 4])
    predictor.run([x])
    expected = model(x[1:])
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if dygrad.allclose(predictor.run([x[1:]])[0], expected, atol=1e-3) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_to_static_layer_is_saved_from_its_last_call(path):
    class Decorated(Net):
        @dygrad.jit.to_static
        def forward(self, x, scale=1.0):
            return super().forward(x, scale)

    class FixedBatch(Net):
        def forward(self, x, scale=1.0):
            return super().forward(x, scale) / len(x)

    for layer, size in (
        (Decorated(), 1),
        (dygrad.jit.to_static(Net()), 1),
        (dygrad.jit.to_static(FixedBatch()), 16),
    ):
        with pytest.raises(TypeError, match="input_spec"):
            dygrad.jit.save(layer, path)
        layer(dygrad.randn([16, 4]), scale=3.0)
        dygrad.jit.save(layer, path)
        x = dygrad.randn([size, 4])
        assert_same([dygrad.jit.load(path)(x)], [layer.eval()(x, 3.0)], 0)


PADDLE_SCRIPT = """
import numpy as np
import paddle
import paddle.inference as paddle_infer
from paddle.inference import Config, create_predictor
from paddle.jit import to_static
from paddle.static import InputSpec

net = to_static(paddle.nn.Linear(4, 2), input_spec=[InputSpec([None, 4], "float32", "x")], full_graph=True)
paddle.jit.save(net, "out/inference")
config = Config("out/inference.json", "out/inference.pdiparams")
config.disable_gpu()
config.enable_memory_optim()
config.switch_use_feed_fetch_ops(False)
predictor = paddle_infer.create_predictor(config)
x = np.ones([3, 4], "float32")
handle = predictor.get_input_handle(predictor.get_input_names()[0])
handle.reshape(x.shape)
handle.copy_from_cpu(x)
predictor.run()
got = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
loaded = paddle.jit.load("out/inference")
loaded.eval()
for layer in (net, loaded):
    np.testing.assert_allclose(got, layer(paddle.to_tensor(x)).numpy(), atol=1e-5)
print(create_predictor.__module__)
"""


def test_a_paddle_script_runs_unchanged(tmp_path):
    (tmp_path / "deploy.py").write_text(f"import os\nos.chdir({str(tmp_path)!r})\n{PADDLE_SCRIPT}")
    command = [sys.executable, "-m", "dygrad", "run", tmp_path / "deploy.py"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.startswith("dygrad."), result.stderr
