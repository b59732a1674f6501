"""Every public function, layer and optimizer that Paddle also has must be named in a table."""

import ast
import importlib
from pathlib import Path
from types import ModuleType

import pytest

MODULES = [
    "",
    ".nn",
    ".nn.functional",
    ".optimizer",
    ".optimizer.lr",
    ".linalg",
    ".fft",
    ".distribution",
    ".audio.features",
    ".audio.functional",
]


def names_in_tables():
    names = set()
    for path in Path(__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute):
                names.add(node.attr)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                names.update(node.value.split())
    return names


@pytest.mark.parametrize("path", MODULES)
def test_every_shared_name_is_compared(path):
    ours, theirs = importlib.import_module(f"dygrad{path}"), importlib.import_module(f"paddle{path}")
    shared = {
        name: value
        for name in dir(ours)
        if not name.startswith("_") and hasattr(theirs, name)
        if callable(value := getattr(ours, name)) and not isinstance(value, ModuleType)
    }
    named = names_in_tables()
    # A second spelling is the same object, and an in-place form is checked against its function.
    compared = {
        id(value) for name, value in shared.items() if name.removesuffix("_") in named or name in named
    }
    assert [name for name, value in shared.items() if id(value) not in compared] == []
