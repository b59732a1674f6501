"""Editors and type checkers see the names that exist at run time."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import dygrad
from build_tools import stubs
from tests.public_api import public_members, public_modules, public_names

pytestmark = pytest.mark.training

ROOT = Path(__file__).parents[2]
SCRIPT = Path(__file__).with_name("user_script.py")


@pytest.fixture(autouse=True)
def at_the_root(monkeypatch):
    monkeypatch.chdir(ROOT)


def test_each_declared_method_exists_and_has_those_parameters():
    declared = ast.parse(stubs.tensor_methods()).body[-1].body
    methods = [node for node in declared if isinstance(node, ast.FunctionDef) and not node.decorator_list]
    assert len(methods) > 350
    for node in methods:
        given = node.args
        names = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
        found = list(inspect.signature(getattr(dygrad.Tensor, node.name)).parameters)
        expected = [argument.arg for argument in names if argument][1:]
        assert expected in (found[1:], found), node.name  # the tensor may be the first of `*inputs`


def test_mypy_sees_every_public_name_and_checks_a_script(tmp_path):
    names = [f"dygrad.Tensor.{name}" for name in public_members(dygrad.Tensor)]
    modules = list(public_modules())
    for module in modules:
        names += [f"{module.__name__}.{name}" for name in public_names(module)]
    # Paddle's packages hide some of their modules behind functions, so names are imported from the latter.
    lines = [f"import {module.__name__} as module_{number}" for number, module in enumerate(modules)]
    aliases = {"dygrad.Tensor": "module_0.Tensor"} | {
        m.__name__: f"module_{n}" for n, m in enumerate(modules)
    }
    lines += [f"reveal_type({aliases[name.rpartition('.')[0]]}.{name.rpartition('.')[2]})" for name in names]
    probe = tmp_path / "probe.py"
    probe.write_text("\n".join(lines))
    command = [sys.executable, "-m", "build_tools.typecheck", str(probe), str(SCRIPT)]
    report = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    # The same run checks the project's own source, whose errors are for `make lint`.
    own = (f"{probe.name}:", f"{SCRIPT.name}:")
    errors = [line for line in report if "error:" in line and any(name in line for name in own)]
    assert not errors, "\n".join(errors)
    types = [line.partition("Revealed type is ")[2] for line in report if "Revealed type" in line]
    assert [name for name, found in zip(names, types, strict=True) if found == '"Any"'] == []


def test_the_script_runs(tmp_path):
    done = subprocess.run([sys.executable, SCRIPT, tmp_path / "net.pdparams"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[0, 1]\n", "")
