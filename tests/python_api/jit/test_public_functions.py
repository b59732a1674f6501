"""Each call in the parity tables, saved with a free first axis, is either refused or right."""

import re

import numpy as np
import pytest

import dygrad
from dygrad._capture.paths import capture
from dygrad._capture.recording import UntraceableError
from dygrad.errors import InvalidArgumentError, OutOfRangeError
from dygrad.jit import _file
from dygrad.kernels.core.nesting import replace_leaves
from dygrad.kernels.graph.structure import flattened, replaced
from dygrad.static import InputSpec
from tests.parity.table import Fixed, load
from tests.python_api.jit.models import assert_same, predictor_of, tensors_of

NO_MODELS = {"optimizers", "framework", "data", "devices", "models", "vision"}


def for_arrays(data, function):
    return replaced(data, lambda leaf: function(leaf) if isinstance(leaf, np.ndarray) else leaf)


def arguments_of(case):
    args = replace_leaves(list(case.inputs), lambda leaf: leaf.array, Fixed)
    return for_arrays(args, lambda array: array.astype(case.dtype) if array.dtype == np.float64 else array)


def model_of(case):
    if not case.is_layer:
        return lambda *args: tensors_of(case.function(dygrad, *args))
    layer = case.function(dygrad)
    layer.eval()
    return lambda *args: tensors_of(case.call(layer, *args) if case.call else layer(*args))


def with_rows(args, change):
    def resized(array):
        return array[np.arange(change(len(array))) % len(array)] if array.ndim and len(array) else array

    return for_arrays(args, lambda array: dygrad.to_tensor(resized(array)))


def outputs_or_none(model, args):
    dygrad.seed(1)
    try:
        return model(*args)
    except (InvalidArgumentError, OutOfRangeError):  # it does not take these sizes
        return None


def is_saved(case, path):
    args = arguments_of(case)
    shapes = tuple(leaf.shape for _, leaf in flattened(args) if isinstance(leaf, np.ndarray))
    model = model_of(case) if shapes else None
    if model is None or not model(*with_rows(args, int)):
        return False
    spec = for_arrays(args, lambda array: InputSpec([None, *array.shape[1:]][: array.ndim], array.dtype))
    try:
        _file.write(capture(model, spec, [shapes]), f"{path}.dygrad")
    except UntraceableError:
        return False
    except ValueError as error:
        # Made-up data cannot meet these conditions.
        assert re.search("positive definite|counts that add up|input_lengths must be in", str(error))
        return False
    predictor = predictor_of(path)
    for change in (int, lambda rows: 1, lambda rows: rows + 3):
        if (expected := outputs_or_none(model, with_rows(args, change))) is not None:
            dygrad.seed(1)
            assert_same(predictor.run(tensors_of(with_rows(args, change))), expected, 1e-3)
    return True


@pytest.mark.training  # one build is enough
@pytest.mark.filterwarnings("ignore")
def test_each_case_is_refused_or_right(path):
    saved, faults = 0, {}
    for case in load():
        try:
            saved += case.name.partition(":")[0] not in NO_MODELS and is_saved(case, path)
        except Exception as error:
            faults[case.name] = error
    assert not faults, "\n".join(f"{name}: {error!r}" for name, error in faults.items())
    assert saved >= 880
