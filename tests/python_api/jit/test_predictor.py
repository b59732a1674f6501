import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dygrad
from dygrad import inference, nn
from dygrad.static import InputSpec
from tests.python_api.jit.models import assert_same, check_saved, predictor_of


class Ranker(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.norm, self.head = nn.Embedding(10, 4), nn.BatchNorm1D(4), nn.Linear(4, 2)

    def forward(self, ids, features, scale=1.0):
        hidden = self.norm(self.words(ids).mean(1) + features)
        return {"scores": self.head(hidden) * scale, "rest": [hidden, (None, "v1")]}


SPEC = [InputSpec([None, None], "int64"), InputSpec([None, 4], name="dense")]


def batch(size, length=3):
    return [dygrad.randint(0, 10, [size, length]), dygrad.randn([size, 4])]


@pytest.fixture(scope="module")
def model():
    return Ranker().eval()


@pytest.fixture(scope="module")
def prefix(model, tmp_path_factory):
    prefix = tmp_path_factory.mktemp("saved") / "new folder" / "ranker.v1"
    dygrad.jit.save(model, prefix, SPEC)
    return str(prefix)


def expected(model, inputs):
    result = model(*inputs)
    return [result["scores"], result["rest"][0]]


def test_one_file_holds_the_model(prefix, tmp_path):
    dygrad.jit.save(dygrad.jit.load(prefix), tmp_path / "again.dygrad")
    for name in ("again.json", "again.pdiparams"):  # Paddle's names, which are not needed
        (tmp_path / name).unlink()
    assert [path.name for path in tmp_path.iterdir()] == ["again.dygrad"]
    inputs = batch(3)
    assert_same(predictor_of(tmp_path / "again").run(inputs), predictor_of(prefix).run(inputs), 0)


def test_a_loaded_layer_returns_what_the_model_did_and_takes_names(model, prefix):
    ids, dense = batch(5)
    loaded = dygrad.jit.load(prefix)
    result = loaded(ids.numpy(), dense=dense)
    assert isinstance(loaded, dygrad.jit.TranslatedLayer)
    assert (list(result), result["rest"][1]) == (["scores", "rest"], (None, "v1"))
    assert_same([result["scores"], result["rest"][0]], expected(model, [ids, dense]), 0)
    with pytest.raises(ValueError, match="dense"):
        loaded(ids, features=dense)


def test_a_loaded_layer_has_the_models_state(model, prefix):
    loaded, other, inputs = dygrad.jit.load(prefix), Ranker().eval(), batch(2)
    assert sorted(loaded.state_dict()) == sorted(model.state_dict())
    loaded(*inputs)
    loaded.set_state_dict(other.state_dict())
    assert_same(expected(loaded, inputs), expected(other, inputs), 0)


@pytest.mark.training
def test_a_loaded_layer_has_the_models_gradients(model, prefix):
    loaded, inputs = dygrad.jit.load(prefix), batch(4)
    names = ["words.weight", "norm.bias", "head.weight"]
    gradients = [
        dygrad.grad(layer(*inputs)["scores"].square().sum(), [layer.state_dict()[name] for name in names])
        for layer in (loaded, model)
    ]
    assert_same(*gradients, 1e-6)


def test_input_spec_nests_and_takes_tensors_and_other_values(model, tmp_path):
    def nested(inputs, scale):
        return model(inputs["ids"], inputs["dense"][0], scale)

    ids, dense = batch(2)
    dygrad.jit.save(nested, tmp_path / "m", [{"ids": ids, "dense": [SPEC[1]]}, 3.0])
    assert predictor_of(tmp_path / "m").get_input_names() == ["dense", "ids"]
    got = dygrad.jit.load(tmp_path / "m")({"ids": ids, "dense": [dense]})
    assert_same([got["scores"]], [model(ids, dense, 3.0)["scores"]], 0)


@pytest.mark.filterwarnings("ignore:jit.to_static")
def test_input_spec_comes_from_to_static(tmp_path):
    class Decorated(nn.Layer):
        @dygrad.jit.to_static(input_spec=[InputSpec([None, 2])])
        def forward(self, x):
            return x * 2

    for layer in (Decorated(), dygrad.jit.to_static(nn.Linear(2, 2), [InputSpec([None, 2])])):
        check_saved(layer, None, tmp_path / "m", [dygrad.randn([3, 2])])
    with pytest.raises(TypeError, match="input_spec must be a list"):
        dygrad.jit.save(nn.Linear(2, 2), tmp_path / "m")
    with pytest.raises(NotImplementedError, match="output_spec"):
        dygrad.jit.save(Decorated(), tmp_path / "m", output_spec=[0])


@pytest.mark.parametrize(
    "names",
    ["{0}", "{0}.dygrad", "{0}.json|{0}.pdiparams", "{0}.pdmodel|{0}.pdiparams", "{1}", "{1}|ranker.v1"],
)
def test_config_takes_each_name_of_the_model(names, model, prefix):
    config = inference.Config(*names.format(prefix, prefix.rpartition("/")[0]).split("|"))
    inputs = batch(2)
    assert_same(inference.create_predictor(inference.Config(config)).run(inputs), expected(model, inputs))


def test_config_refuses_what_it_cannot_honour(prefix):
    with pytest.raises(ValueError, match="same prefix"):
        inference.create_predictor(inference.Config(prefix + ".json", "other.pdiparams"))
    with pytest.raises(FileNotFoundError, match="no saved program"):
        inference.create_predictor(inference.Config(prefix + "x"))
    with pytest.raises(ValueError, match="names no model"):
        inference.create_predictor(inference.Config())
    with pytest.raises(NotImplementedError, match="precision"):
        inference.Config(prefix).enable_use_gpu(100, 0, inference.PrecisionType.Half)
    with pytest.raises(ValueError, match="at least 1"):
        inference.Config(prefix).set_cpu_math_library_num_threads(0)
    config = inference.Config(prefix)
    config.enable_custom_device("no_such_device")
    with pytest.raises(RuntimeError, match="no_such_device"):
        inference.create_predictor(config)


@pytest.mark.parametrize("switch", ["disable_mkldnn", "disable_onednn", "enable_mkldnn", "enable_onednn"])
def test_onednn_changes_no_result(switch, prefix):
    config, inputs = inference.Config(prefix), batch(3)
    getattr(config, switch)()
    assert config.mkldnn_enabled() is config.onednn_enabled() is switch.startswith("enable")
    assert_same(inference.create_predictor(config).run(inputs), predictor_of(prefix).run(inputs), 0)


def test_threads_are_the_predictors_own(prefix):
    from dygrad.kernels.core.modes import add_observer, remove_observer

    config, before, seen = inference.Config(prefix), dygrad.get_num_threads(), set()
    config.set_cpu_math_library_num_threads(before + 1)
    predictor, inputs = inference.create_predictor(config), batch(2)
    predictor.run(inputs)

    def watch(op, args, proceed):
        seen.add(dygrad.get_num_threads())
        return proceed(op, args)

    add_observer(watch)
    try:
        predictor.run(inputs)
    finally:
        remove_observer(watch)
    assert (seen, dygrad.get_num_threads()) == ({before + 1}, before)


def test_handles(model, prefix):
    predictor, inputs = predictor_of(prefix), batch(6)
    assert predictor.get_input_names() == ["ids", "dense"]
    assert predictor.get_output_names() == ["scores", "output_1"]
    ids, dense = map(predictor.get_input_handle, predictor.get_input_names())
    scores = predictor.get_output_handle("scores")
    assert (dense.shape(), ids.type()) == ([-1, 4], inference.DataType.INT64)
    array = inputs[0].numpy()
    ids.reshape(array.shape)
    ids.copy_from_cpu(array)
    array[:] = 0
    with pytest.raises(RuntimeError, match=r"'dense' is not set.*float32 \[None, 4\]"):
        predictor.run()
    with pytest.raises(RuntimeError, match="until run"):
        scores.copy_to_cpu()
    dense.share_external_data(inputs[1])
    predictor.run()
    assert scores.shape() == [6, 2]
    np.testing.assert_allclose(scores.copy_to_cpu(), model(*inputs)["scores"].numpy(), atol=1e-5)
    with pytest.raises(ValueError, match=r"\['ids', 'dense'\]"):
        predictor.get_input_handle("x")


@pytest.mark.parametrize(
    "change, kind, message",
    [
        (lambda ids, x: [ids], ValueError, r"2 inputs \('ids', int64 \[None, None\]; 'dense'"),
        (lambda ids, x: [ids, x[:, :3]], ValueError, r"'dense' must be float32 \[None, 4\].*\[3, 3\]"),
        (lambda ids, x: [ids, x[0]], ValueError, r"'dense' must be float32 \[None, 4\].*\[4\]"),
        (lambda ids, x: [ids, x.numpy().astype("float64")], TypeError, "float32.*but it is float64"),
        (lambda ids, x: [ids, None], TypeError, "'dense' must be a Tensor or a NumPy array"),
        (lambda ids, x: [ids, x[:2]], ValueError, r"cannot take the sizes 'ids' \[3, 3\], 'dense' \[2, 4\]"),
        (lambda ids, x: [ids + 10, x], IndexError, "out of range"),
        (lambda ids, x: ids, TypeError, "must be a list"),
    ],
)
def test_a_wrong_input_names_what_was_expected(change, kind, message, model, prefix):
    predictor, inputs = predictor_of(prefix), batch(3)
    with pytest.raises(kind, match=message):
        predictor.run(change(*inputs))
    assert_same(predictor.run(inputs), expected(model, inputs))


@pytest.mark.parametrize("optimizes", [True, False])
def test_outputs_share_no_memory_with_inputs_weights_or_each_other(optimizes, tmp_path):
    weight = dygrad.ones([2])
    dygrad.jit.save(lambda x: (x, weight, weight[:1], *[x * 2] * 2), tmp_path / "m", [InputSpec([2])])
    predictor, x = predictor_of(tmp_path / "m", optimizes), dygrad.ones([2])
    first = predictor.run([x])
    for output in first:
        output.add_(dygrad.to_tensor(10.0))
    assert [output.tolist() for output in first] == [[11, 11], [11, 11], [11], [12, 12], [12, 12]]
    assert [output.tolist() for output in predictor.run([x])] == [[1, 1], [1, 1], [1], [2, 2], [2, 2]]


def test_a_run_keeps_only_the_live_buffers(tmp_path):
    def chain(x):
        for _ in range(30):
            x = dygrad.sin(x)
        return x

    dygrad.jit.save(chain, tmp_path / "m", [InputSpec([None])])
    predictor, x = predictor_of(tmp_path / "m"), dygrad.ones([1 << 16])
    dygrad.device.reset_max_memory_allocated()
    before = dygrad.device.memory_allocated()
    predictor.run([x])
    assert dygrad.device.max_memory_allocated() - before <= 2 * 4 << 16


def test_clones_serve_from_several_threads(model, prefix):
    pool = inference.PredictorPool(inference.Config(prefix), 8)
    requests = [[batch(1 + (7 * i + thread) % 90 * 40, 1 + i % 5) for i in range(12)] for thread in range(8)]

    def serve(thread):
        predictor, results = pool.retrieve(thread), []
        for inputs in requests[thread]:
            for name, tensor in zip(predictor.get_input_names(), inputs):
                predictor.get_input_handle(name).copy_from_cpu(tensor.numpy())
            predictor.run()
            results.append(dygrad.to_tensor(predictor.get_output_handle("scores").copy_to_cpu()))
        return results

    with ThreadPoolExecutor(8) as threads:
        for thread, results in enumerate(threads.map(serve, range(8))):
            assert_same(results, [model(*inputs)["scores"] for inputs in requests[thread]])


def test_inspect(prefix):
    def inspect(path):
        return subprocess.run(
            [sys.executable, "-m", "dygrad", "inspect", path], capture_output=True, text=True
        )

    rows = [" ".join(line.split()) for line in inspect(prefix + ".dygrad").stdout.splitlines()]
    wanted = {"ids int64 [None, None]", "scores float32 [None, 2]", "embedding 1"}
    assert {*wanted, "weights 264 bytes, 66 elements, 7 tensors"} <= set(rows)
    refused = inspect(__file__)
    assert refused.returncode == 2
    assert "is not a program" in refused.stderr
    assert "Traceback" not in refused.stderr


def test_guards_and_stated_shapes_are_still_checked_after_many_sizes(path):
    def model(x):
        return x * dygrad.shape(x).float().sqrt() if x.shape[0] % 4 else -x, x[1_500_000:]

    dygrad.jit.save(model, path, [InputSpec([None])])
    predictor = predictor_of(path)
    for size in range(1, 30):
        got, _ = predictor.run([np.ones(size, np.float32)])
        np.testing.assert_allclose(got.numpy(), np.full(size, size**0.5 if size % 4 else -1), rtol=1e-6)
    with pytest.raises(dygrad.errors.InvalidArgumentError, match=r"cannot take the sizes 'x' \[1500001\]"):
        predictor.run([np.ones(1_500_001, np.float32)])
