"""What Paddle 3 and Paddle 2 export for layers, functions and vision models gives their results."""

import os
import pickle
import subprocess
import sys

import pytest

import dygrad
from dygrad import inference
from tests.paddle_models import zoo
from tests.paddle_models.support import PACKAGES, assert_close

NAMES = [name for name in zoo.GROUPS if name not in zoo.LARGE or "DYGRAD_LARGE_MODELS" in os.environ]


@pytest.fixture(scope="module", params=[".json", ".pdmodel"])
def exported(request, tmp_path_factory):
    folder, settings = tmp_path_factory.mktemp("exported"), {"OMP_NUM_THREADS": "1"}
    if request.param == ".pdmodel":
        settings["PYTHONPATH"] = str(PACKAGES)
    subprocess.run([sys.executable, zoo.__file__, folder, *NAMES], env=os.environ | settings, check=True)
    return lambda name: folder / f"{name}{request.param}"


@pytest.mark.parametrize("name", NAMES)
def test_results_are_paddles(name, exported):
    assert exported(name).exists()
    predictor = inference.create_predictor(inference.Config(exported(name)))
    layer = dygrad.jit.TranslatedLayer(predictor._runner.program)
    for inputs, expected in pickle.loads(exported(name).with_suffix(".pickle").read_bytes()):
        plain = layer(*inputs)
        for results in predictor.run(inputs), plain if type(plain) is list else [plain]:
            for ours, (code, theirs) in zip(results, expected, strict=True):
                assert_close(ours, theirs, code)
