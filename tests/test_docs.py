"""Runs the Python blocks of the manual, a page at a time, each in a process of its own.

A `text` block right after a Python block is what that prints. `python -m tests.test_docs` draws the
tutorial's plots anew.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
INDEX, TUTORIAL = ROOT / "docs/index.md", ROOT / "docs/guide/tutorial.md"
PAGES = [ROOT / "README.md", INDEX, *sorted(ROOT.glob("docs/*/*.md"))]
DECIMAL = re.compile(r"-?\d+\.\d*")

# What a page takes for granted, and what then shows that its code did its job.
AROUND = {
    "checkpoints.md": (
        """
import dygrad
model = dygrad.nn.Linear(2, 2)
optimizer = dygrad.optimizer.Adam(parameters=model.parameters())
""",
        'assert sorted(dygrad.load("run/model.pdparams")) == ["bias", "weight"]',
    ),
    "contributing.md": (
        """
import sys
import numpy as np
from dygrad import Tensor, testing, to_tensor
from dygrad._binding.api import api
from dygrad.eager.rule import rule
from dygrad.kernels.dispatch.declare import unary
from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.ops import activation as ops
from dygrad.nn.functional import soft_margin_loss
from dygrad.nn.layer._spatial import spatial
from dygrad.nn.layer.loss import _Loss
from dygrad.nn.layer.pooling import _MaxPool
from tests.ops.table import _CASES, cases, unary_samples
def unary(name, *args, declare=unary, **options):
    return vars(ops).setdefault(name, declare(name, *args, **options))
""",
        """
x = to_tensor([-1.0, 0.5], "float64", stop_gradient=False)
assert np.allclose(squareplus(x).numpy(), _CASES[-1].reference(x.numpy()))
testing.gradgradcheck(squareplus, x)
""",
    ),
    "pytorch.md": (
        """
shapes = {"0.weight": [8, 4], "0.bias": [8], "2.weight": [3, 8], "2.bias": [3]}
theirs = {key: dygrad.randn(shape) for key, shape in shapes.items()}
dygrad.save(theirs, "torch_model.safetensors")
""",
        'assert dygrad.equal_all(model[2].weight.T, theirs["2.weight"])',
    ),
    "gradient-checks.md": (
        "",
        "check = TestCumsum('test_grad'); check.test_output(); check.test_grad()",
    ),
}
# These need more than `make test` installs, so they are run beside the tests of their topic.
ELSEWHERE = ("onnx.md", "devices.md")


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))


def run_page(page, folder):
    before, after = AROUND.get(page.name, ("", ""))
    script = folder / "page.py"
    script.write_text("\n".join(["import dygrad; dygrad.seed(0)", before, code_of(page), after]), "utf-8")
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "MPLBACKEND": "agg"}
    printed = subprocess.check_output([sys.executable, script], cwd=folder, env=environment, text=True)
    for shown in re.findall(r"```\n\n```text\n(.*?)```", page.read_text("utf-8"), re.S):
        printed = after_output(shown, printed)


def after_output(shown, printed):
    """Find the text in what was printed, and return the rest. Training differs a little between CPUs."""
    found = re.search(f"({DECIMAL.pattern})".join(map(re.escape, DECIMAL.split(shown))), printed)
    assert found, f"the page shows\n{shown}but its code prints\n{printed}"
    expected = [float(number) for number in DECIMAL.findall(shown)]
    assert [float(number) for number in found.groups()] == pytest.approx(expected, abs=0.02), found[0]
    return printed[found.end() :]


def plots_of(page):
    return re.findall(r"!\[.*?\]\((.*?\.png)\)", page.read_text("utf-8"))


@pytest.mark.training
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if code_of(page) and page.name not in ELSEWHERE],
    ids=lambda page: page.name,
)
def test_the_code_on_a_page_runs(page, tmp_path):
    run_page(page, tmp_path)
    assert [plot for plot in plots_of(page) if not (tmp_path / Path(plot).name).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, _, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(#([^)]+))?\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_index_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((.*?)\)", INDEX.read_text("utf-8"), re.M)
    assert sorted(INDEX.parent / page for page in listed) == PAGES[2:]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run_page(TUTORIAL, Path(scratch))
        for plot in plots_of(TUTORIAL):
            shutil.copy(Path(scratch, Path(plot).name), TUTORIAL.parent / plot)
