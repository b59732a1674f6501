"""Valid calls for what the op and parity tables leave out, or make by a path that cannot be watched."""

import functools
import tempfile

import numpy as np

import dygrad
from dygrad import nn
from tests.stress.fuzz.values import Array, Made


def floats(*shape, trains=False):
    return Array(np.array([0.5, 0.25, 0.75, 0.125]), shape, dygrad.float32, trains)


def integers(*shape):
    return Array(np.array([1, 0, -1]), shape, dygrad.int64)


def mask(*shape):
    return Array(np.array([True, False, True]), shape, dygrad.bool)


def _sparse_gradient():
    table = nn.Embedding(4, 3, sparse=True)
    table(dygrad.to_tensor([1, 3, 1])).sum().backward()
    return table.weight.grad


def _trained(kind):
    layer = nn.Linear(3, 3)
    layer(dygrad.ones([2, 3])).sum().backward()
    return getattr(dygrad.optimizer, kind)(0.1, parameters=layer.parameters())


@functools.cache
def saved_model():
    """A folder that lasts as long as the process that asks first."""
    folder = tempfile.TemporaryDirectory()
    dygrad.jit.save(
        nn.Linear(3, 2), f"{folder.name}/model", [dygrad.static.InputSpec([None, 3], name="weight")]
    )
    return folder


def _config():
    return dygrad.inference.Config(saved_model().name)


def _predictor():
    return dygrad.inference.create_predictor(_config())


PREDICTOR = Made("Predictor", _predictor)
HANDLE = Made("handle", lambda: _predictor().get_input_handle("weight"))
LOADED = Made("TranslatedLayer", lambda: dygrad.jit.load(f"{saved_model().name}/model"))
KEYS = [
    1,
    slice(1, None, 2),
    (0, ..., None, slice(None, None, -1)),
    integers(2),
    [0, 2],
    mask(3),
    mask(3, 4),
    (integers(2, 1), slice(None), integers(3)),
    (slice(None), mask(4), 0),
    (True, [[0, 1]], -1),
]
LAYER = Made("Linear(3, 3)", lambda: nn.Linear(3, 3))
SINE = Made("sin", lambda: dygrad.sin)

# Each call's arguments, by position.
CALLS = {
    "Tensor.__getitem__": [(floats(3, 4, 2, trains=True), key) for key in KEYS],
    "Tensor.__setitem__": [(floats(3, 4, 2), key, v) for key in KEYS for v in (1.5, floats(1, trains=True))],
    "Tensor.to": [(floats(2), ("cpu", "float64"))],
    "as_complex": [(floats(3, 2),)],
    "as_real": [(Array(np.array([1j]), (2,), dygrad.complex64),)],
    "func.jvp": [(SINE, (floats(2, trains=True),), (floats(2),))],
    "func.stack_module_state": [([LAYER, LAYER],)],
    "func.vjp": [(SINE, (floats(2),))],
    "incubate.autograd.Hessian": [(Made("sum", lambda: dygrad.sum), floats(2))],
    "get_flags": [(["FLAGS_check_nan_inf"],)],
    "set_flags": [({"FLAGS_check_nan_inf": False},), ({"FLAGS_allocator_cache_mb": 8},)],
    "scatter_": [(floats(3, 2), Array(np.array([1, 0]), (2,), dygrad.int64), floats(2, 2))],
    "utils.require_version": [("2.6", "3.4")],
    "where": [(mask(3), floats(2, 3, trains=True), floats(3))],
    "where_": [(mask(3), floats(2, 3), floats(3))],
    "io.random_split": [(list(range(4)), [1, 3])],
    "inference.Predictor.run": [(PREDICTOR, [floats(2, 3)]), (PREDICTOR, [np.ones((1, 3), "float32")])],
    "inference.Tensor.copy_from_cpu": [(HANDLE, np.ones((2, 3), "float32"))],
    "jit.TranslatedLayer.forward": [(LOADED, (floats(2, 3),))],
    "io.Subset": [(list(range(4)), [1, 3])],
    "nn.RMSNorm.forward": [(Made("RMSNorm(3)", lambda: nn.RMSNorm(3)), floats(2, 3))],
    "nn.Linear.__call__": [(LAYER, (floats(2, 3),))],
    "nn.Linear.load_state_dict": [(LAYER, {"weight": floats(3, 3), "bias": np.ones(3, "float32")})],
}

# For a parameter that no call gives, by a pattern of its name.
GUESSES = {
    r"img|pic": Made("image", lambda: np.ones((6, 5, 3), "uint8")),
    r"^(layer|model|models|net|sublayer|module)$": LAYER,
    r"^param(eter)?s$": Made("parameters", lambda: nn.Linear(3, 3).parameters()),
    r"^param(eter)?$": Made("parameter", lambda: nn.Linear(3, 3).weight),
    r"^optimizer$": Made("Adam", lambda: _trained("Adam")),
    r"hook|func|fn|closure|lambda": Made("identity", lambda: lambda *args, **_: args[0] if args else 1.0),
    r"dataset|data_source": Made("dataset", lambda: dygrad.io.TensorDataset([dygrad.ones([4, 2])])),
    r"^name$|key|target": "weight",
    r"shape|size$": [2, 3],
    r"dtype|^d$": "float32",
    r"device": "cpu",
    r"^config$": Made("Config", _config),
    r"state": {},
}

# Instances of the classes that users do not construct.
INSTANCES = {
    "autograd.SelectedRows": Made("SelectedRows", _sparse_gradient),
    "dtype": dygrad.float32,
    "inference.Tensor": HANDLE,
    "jit.TranslatedLayer": LOADED,
}
