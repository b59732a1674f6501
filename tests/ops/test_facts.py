"""What each op declares about itself is true."""

import re
from pathlib import Path

import numpy as np

import dygrad
from build_tools.sources import says_training_only
from dygrad.kernels.core.dtype import complex128, float64
from dygrad.kernels.dispatch.op import OPS
from tests.ops.harness import calls, for_each_case, tensors_in


def is_linear_at(call):
    def results(arrays):
        dygrad.seed(0)
        made = call.apply([dygrad.to_tensor(array, float64, call.device.place) for array in arrays])
        return [x.numpy() for x in tensors_in(made) if x.dtype in (float64, complex128)]

    rng = np.random.default_rng(0)
    first, second = ([rng.standard_normal(x.shape) for x in call.variables()] for _ in range(2))
    mixed = results([2 * a - 3 * b for a, b in zip(first, second)])
    expected = [2 * a - 3 * b for a, b in zip(results(first), results(second))]
    return all(np.allclose(a, b, equal_nan=True) for a, b in zip(mixed, expected))


@for_each_case(lambda case: case.is_op and case.function.linear and float64 in case.dtypes)
def test_an_op_that_is_declared_linear_is(case, device):
    count = len(case.function.attrs)
    for call in calls(case, device, dtypes=[float64]):
        inputs = call.sample.args[: len(call.sample.args) - count]
        if call.variables() and not any(isinstance(x, int | float) for x in inputs):
            with call.labelled():
                assert is_linear_at(call)


def test_axes_shapes_and_the_like_state_their_kind():
    usual = {"axis": "Axis", "axes": "Axes", "shape": "Shape", "dtype": "DType", "device": "Device"}
    found = [(op, name, kind) for op in OPS.values() for name, kind in zip(op.attrs, op.attr_kinds)]
    assert [(op, name) for op, name, kind in found if usual.get(name, kind) != kind] == []


def test_autocast_is_told_of_real_inputs():
    assert [op for op in OPS.values() if not set(op.data or ()) <= set(op.inputs)] == []


def test_no_file_mixes_forward_and_training_ops():
    for path in (Path(__file__).parents[2] / "kernels/ops").glob("[a-z]*.py"):
        text = path.read_text("utf-8")
        declared = [op for name, op in OPS.items() if re.search(rf'^{name} = \w+\(\s*"{name}"', text, re.M)]
        assert [op for op in declared if op.training != says_training_only(path)] == []
