"""Choosing devices, and moving tensors and layers between them."""

import pickle
import threading
from pathlib import Path

import numpy as np
import pytest

import dygrad
from dygrad import nn
from dygrad.errors import NotFoundError, UnavailableError
from tests.support import assert_values, leaf, run_python


def test_set_device_takes_names_places_and_indices():
    assert dygrad.set_device("numpy") == dygrad.CustomPlace("numpy", 0)
    assert dygrad.ones([1]).place == dygrad.CustomPlace("numpy", 0)
    dygrad.set_device(1)
    assert (dygrad.get_device(), dygrad.device.device_count()) == ("numpy:1", 2)
    assert nn.Linear(1, 1).weight.device == "numpy:1"
    x = dygrad.ones([1])
    assert x.to(0).device == x.to(device=0).device == nn.Linear(1, 1).to(0).weight.device == "numpy:0"
    dygrad.set_device(dygrad.CPUPlace())
    assert dygrad.get_device() == "cpu"


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("tpu", NotFoundError, "no device type 'tpu'. The types are: cpu, gpu, .*numpy"),
        ("numpy:2", NotFoundError, "numpy:2: this machine has 2"),
        ("numpy:x", ValueError, "named like"),
        (-1, ValueError, "negative"),
        (1.5, TypeError, "set_device: device must be"),
    ],
)
def test_a_bad_device_is_refused_and_changes_nothing(name, kind, message):
    with pytest.raises(kind, match=message):
        dygrad.set_device(name)
    assert dygrad.get_device() == "cpu"


def test_the_device_is_per_thread_and_guards_restore_it():
    seen = []
    with dygrad.device("numpy", 1), pytest.raises(KeyError), dygrad.device.device_guard("numpy:0"):
        thread = threading.Thread(target=lambda: seen.append(dygrad.get_device()))
        thread.start()
        thread.join()
        seen.append(dygrad.get_device())
        raise KeyError
    assert [*seen, dygrad.get_device()] == ["cpu", "numpy:0", "cpu"]


def test_device_names():
    names = [dygrad.device("cpu"), dygrad.device("gpu"), dygrad.device("cuda", 1), dygrad.device(2)]
    assert [(name, name.type, name.index) for name in pickle.loads(pickle.dumps(names))] == [
        ("cpu", "cpu", None),
        ("cuda", "cuda", None),
        ("cuda:1", "cuda", 1),
        ("cuda:2", "cuda", 2),
    ]
    there = dygrad.ones([1]).to("numpy:1")
    assert (dygrad.get_device(there), there.is_cpu, there.is_cuda) == (1, False, False)
    assert dygrad.get_device(there.cpu()) == -1
    assert dygrad.ones([1]).to(there.device).place == there.place


def test_the_inventory():
    assert "numpy" in dygrad.device.get_all_custom_device_type()
    assert {"numpy:0", "numpy:1"} <= set(dygrad.device.get_available_device())
    assert dygrad.is_compiled_with_custom_device("numpy")
    assert not dygrad.is_compiled_with_custom_device("npu") and not dygrad.is_compiled_with_xpu()
    assert dygrad.device.get_device_name("numpy") == "NumPy"


def test_without_a_gpu_the_queries_answer_and_the_rest_explain(monkeypatch):
    def refuse():
        raise UnavailableError("no driver")

    monkeypatch.delitem(dygrad.kernels.devices.backends.drivers, "gpu", raising=False)
    monkeypatch.setattr(dygrad.kernels.devices.backends, "_gpu_driver", refuse)
    assert not dygrad.is_compiled_with_cuda() and not dygrad.cuda.is_available()
    assert (dygrad.device.cuda.device_count(), dygrad.get_cuda_rng_state()) == (0, [])
    dygrad.set_cuda_rng_state([])
    dygrad.device.cuda.empty_cache()
    for function in (dygrad.cuda.synchronize, dygrad.device.cuda.memory_allocated, dygrad.ones([1]).cuda):
        with pytest.raises(UnavailableError, match="no driver"):
            function(7)
    with pytest.raises(ValueError, match="must be a GPU, but it is cpu"):
        dygrad.device.cuda.memory_allocated("cpu")
    with pytest.raises(ValueError, match="each of the 0 GPUs"):
        dygrad.set_cuda_rng_state(dygrad.get_rng_state())


def test_views_move_with_their_values():
    array = np.arange(24.0).reshape(4, 6)
    there = dygrad.to_tensor(array, place="numpy")
    assert_values(there[1:].to("numpy:1"), array[1:])
    assert_values(there[::-1, 1::2].T.cpu(), array[::-1, 1::2].T)
    assert there.to("numpy") is there and there[:0].cpu().shape == [0, 6]


@pytest.mark.parametrize(
    "mix",
    [
        lambda a, b: a + b,
        lambda a, b: a @ b,
        lambda a, b: dygrad.concat([a, b]),
        lambda a, b: a.add_(b),
        lambda a, b: a.__setitem__(0, b[0]),
        lambda a, b: dygrad.gather(a, b[0].astype("int64")),
    ],
)
@pytest.mark.parametrize("other", ["cpu", "numpy:1"])
def test_mixing_devices_names_both(mix, other):
    with pytest.raises(ValueError, match=f"numpy:0.*{other}"):
        mix(dygrad.ones([2, 2]).to("numpy"), dygrad.ones([2, 2]).to(other))


@pytest.mark.training
def test_gradients_of_two_orders_flow_back_through_transfers():
    x = leaf([1.0, 2.0])
    y = (x.to("numpy", "float64") ** 3).to("numpy:1").sum()
    (slope,) = dygrad.grad(y, x, create_graph=True)
    slope.sum().backward()
    assert_values(slope, [3, 12])
    assert_values(x.grad, [6, 12])
    assert x.grad.place == x.place and x.grad.dtype is dygrad.float32


@pytest.mark.training
@pytest.mark.parametrize("lazy", [False, True])
def test_a_layer_moves_with_its_gradients_and_its_optimizer_follows(lazy):
    def train(route):
        dygrad.seed(0)
        model = nn.Sequential(nn.Embedding(6, 3, sparse=True), nn.BatchNorm1D(3), nn.Linear(3, 1))
        optimizer = dygrad.optimizer.Adam(0.1, epsilon=1e-3, parameters=model.parameters(), lazy_mode=lazy)
        for step, name in enumerate(route):
            ids = dygrad.to_tensor([step, 5, 5, 4], place=model[0].weight.place)
            (model(ids) ** 2).sum().backward()
            model.to(name)
            assert model[0].weight.grad.is_selected_rows()
            places = {item.place for item in [*model.state_dict().values(), model[0].weight.grad.indices]}
            assert places == {model[2].weight.grad.place} == {dygrad.ones([]).to(name).place}
            optimizer.step()
            optimizer.clear_grad()
        return [value.numpy() for value in model.state_dict().values()]

    for found, expected in zip(train(["cpu", "numpy", "numpy:1", "cpu"]), train(["cpu"] * 4), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


WITH_TWO_GPUS = """
import dygrad
from dygrad.kernels.devices import backends
from dygrad.kernels.devices import plugin_driver
from tests.devices.numpy_device import NumpyDevice

backends.drivers["gpu"] = plugin_driver.PluginDriver("gpu", NumpyDevice)
plugin_driver.PluginBackend.capability, plugin_driver.PluginBackend.total_memory = (9, 0), 80
cuda = dygrad.cuda
assert dygrad.is_compiled_with_cuda() and cuda.is_available() and cuda.device_count() == 2
assert dygrad.ones([1]).cuda().place == dygrad.CUDAPlace(0)
cuda.set_device(1)
x = dygrad.empty([1024], "uint8")
assert (dygrad.get_device(), x.device, x.is_cuda, cuda.current_device()) == ("gpu:1", "cuda:1", True, 1)
assert x.cuda() is x and dygrad.nn.Linear(1, 1).cuda(0).weight.device == "cuda:0"
assert cuda.memory_allocated() == cuda.memory_allocated("cuda:1") == 1024
del x
cuda.empty_cache()
assert cuda.memory_reserved() == 0
assert cuda.get_device_capability() == (9, 0) and cuda.get_device_properties(0) == ("NumPy", 9, 0, 80)
cuda.manual_seed_all(5)
state, first = dygrad.get_cuda_rng_state(), dygrad.rand([3]).tolist()
assert [each.current_seed() for each in state] == [5, 5]
dygrad.set_cuda_rng_state(state)
assert dygrad.rand([3]).tolist() == first
"""


def test_the_gpu_functions_with_a_stand_in_driver():
    result = run_python(
        f"import sys; sys.path.insert(0, {str(Path(__file__).parents[2])!r})\n{WITH_TWO_GPUS}"
    )
    assert result.returncode == 0, result.stderr
