"""What Paddle 2 quantized gives its results, on the integer kernels. Paddle 3 cannot export such models."""

import os
import pickle
import subprocess
import sys

import pytest

from dygrad import inference
from dygrad.kernels.graph import passes
from tests.paddle_models import quantize
from tests.paddle_models.support import PACKAGES, assert_close


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, settings = (
        tmp_path_factory.mktemp("quantized"),
        {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(PACKAGES)},
    )
    subprocess.run([sys.executable, quantize.__file__, folder], env=os.environ | settings, check=True)
    return folder


@pytest.mark.parametrize("kind", quantize.KINDS)
def test_results_are_paddles(kind, folder, monkeypatch):
    ops = []
    monkeypatch.setattr(passes, "PASSES", [*passes.PASSES, lambda editor: ops.extend(editor.steps())])
    predictor = inference.create_predictor(inference.Config(folder / f"{kind}.pdmodel"))
    for inputs, (expected,) in pickle.loads((folder / f"{kind}.pickle").read_bytes()):
        assert_close(predictor.run(inputs)[0], expected)
    assert {"packed_integer_conv", "packed_integer_linear"} <= {step.op.name for step in ops}
