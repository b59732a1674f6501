"""Copies whose composites compute with sizes, exported with those sizes left free."""

import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad.static import InputSpec
from tests.onnx_models.support import assert_same, floats
from tests.onnx_models.test_export import eagerly, exported

MODELS = {
    "roll": lambda x: x.roll([2, -9, 1], [1, 2, 1]),
    "flat roll": lambda x: x.roll(5),
    "reflect": lambda x: F.pad(x, [2, 1], "reflect"),
    "replicate": lambda x: F.pad(x, [-1, 3], "replicate"),
    "circular": lambda x: F.pad(x, [9, 2], "circular"),
    "value": lambda x: F.pad(x, [1, 2], value=3.0),
    "triangles": lambda x: x.tril(1) - x.triu(x.shape[1] - 5),
    "linspace": lambda x: x * dygrad.linspace(-1, 2, x.shape[2]),
    "cross": lambda x: dygrad.cross(x[..., :3], x[..., 1:4], 2),
    "expand": lambda x: x[:, :1].expand([-1, x.shape[2], -1]),
    "soft labels": lambda x: F.cross_entropy(x, F.softmax(-x, 1), soft_label=True, axis=1),
}


@pytest.mark.parametrize("name", MODELS)
def test_at_other_sizes(name, tmp_path):
    run = exported(MODELS[name], [InputSpec([2, None, None], "float32")], tmp_path)
    for shape in [(2, 4, 5), (2, 7, 11)]:
        x = floats(*shape)
        assert_same(run(x), eagerly(MODELS[name], x), 1e-5)
