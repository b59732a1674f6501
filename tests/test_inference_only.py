"""What the inference-only build does and lacks. `make test-inference` runs this on such a build."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest

import dygrad
from dygrad._variant import INFERENCE_ONLY
from dygrad.kernels import libdygrad
from dygrad.kernels.core.errors import UnavailableError
from dygrad.kernels.dispatch.op import OPS

ROOT = Path(__file__).parent.parent
FLAG_AND_CURE = "DYGRAD_INFERENCE_ONLY=1.*reinstall"

inference_only = pytest.mark.skipif(not INFERENCE_ONLY, reason="needs the inference-only build")


def training_ops():
    folder = ROOT / "kernels" / "ops"
    texts = (path.read_text() for path in (*folder.glob("*_grad.py"), *folder.glob("optimizer*.py")))
    return {name for text in texts for name in re.findall(r'^(\w+) = \w+\(\s*"\1"', text, re.MULTILINE)}


def test_training_ops_and_their_kernels_are_in_the_full_build_alone():
    names = training_ops()
    library = Path(libdygrad.__file__).read_bytes()
    compiled = {name for name in names if name.encode() + b"\0" in library}
    if INFERENCE_ONLY:
        assert compiled == set()
        assert names & set(OPS) == set()
    else:
        assert {"tanh_grad", "adam"} <= compiled
        assert names <= set(OPS)


def test_layers_run_forward_with_and_without_no_grad():
    first, second = dygrad.nn.Linear(4, 8), dygrad.nn.Linear(8, 2)
    model = dygrad.nn.Sequential(first, dygrad.nn.Tanh(), second)
    x = np.linspace(-1, 1, 12, dtype="float32").reshape(3, 4)
    hidden = np.tanh(x @ first.weight.numpy() + first.bias.numpy())
    expected = hidden @ second.weight.numpy() + second.bias.numpy()

    with dygrad.no_grad():
        inside = model(dygrad.to_tensor(x))
    for result in (inside, model(dygrad.to_tensor(x)), dygrad.no_grad()(model.forward)(dygrad.to_tensor(x))):
        np.testing.assert_allclose(result.numpy(), expected, rtol=1e-5, atol=1e-6)


@inference_only
def test_differentiation_names_the_flag_and_the_cure():
    x = dygrad.to_tensor([1.0, 2.0], stop_gradient=False)
    loss = (x * x).sum()
    with pytest.raises(UnavailableError, match=FLAG_AND_CURE):
        loss.backward()
    with pytest.raises(UnavailableError, match=FLAG_AND_CURE):
        dygrad.grad(loss, x)


@inference_only
@pytest.mark.parametrize(
    "statement",
    [
        "import dygrad; dygrad.optimizer",
        "import dygrad.optimizer",
        "import dygrad.optimizer.lr",
        "from dygrad import optimizer",
        "from dygrad.optimizer import Adam",
        "import dygrad.testing",
        "import dygrad.func",
        "from dygrad.func import vmap",
        "import dygrad; dygrad.incubate.autograd.jvp(dygrad.sin, dygrad.ones([1]))",
        "import dygrad.eager",
    ],
)
def test_training_packages_name_the_flag_and_the_cure(statement):
    with pytest.raises(UnavailableError, match=FLAG_AND_CURE):
        exec(statement, {})


@inference_only
def test_a_program_can_probe_for_training():
    assert not hasattr(dygrad, "optimizer")
    with pytest.raises(ImportError):
        importlib.import_module("dygrad.optimizer")
    exec("from dygrad import *", {})


@inference_only
def test_no_training_file_is_installed():
    package = Path(dygrad.__file__).parent
    if package.name == "dygrad":
        files = [path.relative_to(package) for path in package.rglob("*")]
    else:  # an editable install, where only the compiled modules are the build's
        files = [
            path.relative_to(ROOT) for top in ("eager", "python_api") for path in ROOT.glob(f"{top}/**/*.so")
        ]
    training = re.compile(r"(python_api/)?(eager|func|optimizer|testing)\b|kernels/.*(_grad\.|optimizer)")
    assert [path for path in files if training.match(path.as_posix())] == []
