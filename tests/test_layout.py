"""The rules of the source tree."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = {"kernels": "dygrad.kernels", "eager": "dygrad.eager", "python_api": "dygrad"}
IMPORT = re.compile(
    r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?c?import[ \t]+(\([^)]*\)|.*)"
    r"|\b(?:import_module|__import__)\(\s*f?[\"']([\w.]+)",
    re.MULTILINE,
)


def source_files(folder, suffixes=(".py", ".pyx", ".pxd", ".pxi", ".pyi")):
    return sorted(path for path in (ROOT / folder).rglob("*") if path.suffix in suffixes)


def imported_names(text, dynamic=True):
    """The dotted names that Python or Cython source imports, at any indentation."""
    code = re.sub(r'"""[\s\S]*?"""|#.*', "", text)
    for origin, names, by_name in IMPORT.findall(code):
        if dynamic and by_name:
            yield by_name
        for name in re.findall(r"([\w.*]+)(?:\s+as\s+\w+)?", names):
            yield f"{origin}.{name}" if origin else name


def imports(folder, suffixes=(".py", ".pyx", ".pxd", ".pxi", ".pyi")):
    for path in source_files(folder, suffixes):
        for name in imported_names(path.read_text("utf-8")):
            yield str(path.relative_to(ROOT)), name


def is_within(name, *packages):
    return any(name == package or name.startswith(package + ".") for package in packages)


def test_the_scanner_sees_every_form_of_import():
    text = """
import a.b as c, d  # import nothing
from e cimport (
    f,
    g as h,
)
def late():
    cimport i.j
    import_module("k.l")
"""
    assert list(imported_names(text)) == ["a.b", "d", "e.f", "e.g", "i.j", "k.l"]


@pytest.mark.parametrize(
    ("folder", "allowed"), [("kernels", ["dygrad.kernels"]), ("eager", ["dygrad.kernels", "dygrad.eager"])]
)
def test_imports_point_from_the_api_to_eager_to_kernels(folder, allowed):
    # Stubs are left out: Tensor's stub names types from every layer, and never runs.
    found = imports(folder, (".py", ".pyx", ".pxd", ".pxi"))
    assert [item for item in found if is_within(item[1], "dygrad") and not is_within(item[1], *allowed)] == []


@pytest.mark.parametrize("folder", PACKAGES)
def test_imports_are_absolute_and_name_only_what_is_installed(folder):
    foreign = ("torch", "paddle", "tests", "build_tools", "benchmarks", *PACKAGES)
    assert [item for item in imports(folder) if item[1][0] == "." or is_within(item[1], *foreign)] == []


@pytest.mark.parametrize("folder", PACKAGES)
def test_every_compiled_module_has_a_stub(folder):
    assert [path for path in source_files(folder, [".pyx"]) if not path.with_suffix(".pyi").exists()] == []


@pytest.mark.parametrize("folder", PACKAGES)
def test_every_module_lies_in_a_package(folder):
    # The build finds packages by their __init__.py, so a wheel would lack any other folder.
    assert [path for path in source_files(folder) if not path.with_name("__init__.py").exists()] == []


def test_importing_dygrad_loads_no_package_but_numpy():
    code = "import sys, numpy; before = set(sys.modules); import dygrad; print(*set(sys.modules) - before)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    loaded = {name.partition(".")[0] for name in output.split()} - sys.stdlib_module_names - {"numpy"}
    assert {name for name in loaded if "cython" not in name} == {"dygrad"}


def test_importing_dygrad_loads_no_gradient_rules():
    code = "import sys, dygrad; assert not [name for name in sys.modules if '.eager.rules.' in name]"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_importing_dygrad_installs_no_import_hook():
    code = "import sys; before = sys.meta_path + sys.path_hooks; import dygrad.nn; "
    code += "assert before == sys.meta_path + sys.path_hooks"
    subprocess.run([sys.executable, "-c", code], check=True)
