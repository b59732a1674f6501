"""Imports point one way: between layers, between folders and between files, in Python, Cython and C."""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

from build_tools import sources
from tests.test_layout import PACKAGES, ROOT, imported_names, source_files

# From the top. A folder may import those after it, and none before.
ORDER = """
    python_api eager kernels/cuda kernels/devices kernels/graph kernels/table kernels/ops kernels/cpu
    kernels/dispatch kernels/core kernels/variant
""".split()  # noqa: SIM905
FORBIDDEN = [("python_api/nn", "python_api/distributed")]
TABLES = {"kernels/ops", "eager/rules"}
MOST_MODULES = 30
# In C: a comment, a prototype, or the macro that gives a declared function a symbol for each ISA.
NOT_A_USE = re.compile(r"/\*[\s\S]*?\*/|^\w[^;{}()=]*\([^;{]*\);|^#define (\w+) GEMM_NAME\(\1\)$", re.M)


def module_of(path):
    """A module's sources count as one: x.pyx with x.pxd, and x.c with x.h."""
    return path.relative_to(ROOT).with_suffix("").as_posix()


def python_graph():
    paths = [path for folder in PACKAGES for path in source_files(folder, (".py", ".pyx", ".pxd", ".pxi"))]
    known = {sources.module_name(path.relative_to(ROOT)): module_of(path) for path in paths}
    graph = {module: set() for module in known.values()}
    for path in paths:
        text = re.sub(r"^if (\w+\.)?_?TYPE_CHECKING:.*\n(( .*)?\n)*", "", path.read_text("utf-8"), flags=re.M)
        for name in imported_names(text, dynamic=False):
            graph[module_of(path)] |= {known.get(name) or known.get(name.rpartition(".")[0])} - {None}
    return {module: needs - {module} for module, needs in graph.items()}


def c_graph():
    """From includes, and from each file that uses a function to the file that defines it."""
    texts = {path: path.read_text("utf-8") for path in source_files("kernels", (".c", ".h", ".cu", ".cuh"))}
    definers = {
        name: module_of(path)
        for path, text in texts.items()
        if path.suffix == ".c"
        for name in re.findall(r"^(?!static)\w[^;{}()=]*\b(dg_\w+)\([^;{]*\{", text, re.M)
    }
    graph = {module_of(path): set() for path in texts}
    for path, text in texts.items():
        for name in re.findall(r'^\s*#\s*include "([^"]+)"', text, re.M):
            near = [other for other in texts if other == (path.parent / name).resolve()]
            (found,) = near or [other for other in texts if other.match(name)]
            graph[module_of(path)].add(module_of(found))
        names = re.findall(r"\w+", NOT_A_USE.sub("", text))
        graph[module_of(path)] |= {definers[name] for name in names if name in definers}
    return {module: needs - {module} for module, needs in graph.items()}


GRAPHS = {"Python and Cython": python_graph, "C and CUDA": c_graph}
in_every_language = pytest.mark.parametrize("build", GRAPHS.values(), ids=GRAPHS)


def cycle_in(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return None


def edges(graph):
    return [(Path(module), Path(need)) for module, needs in graph.items() for need in sorted(needs)]


def test_the_scanners_find_imports_of_every_kind():
    python, c = python_graph(), c_graph()
    assert "kernels/dispatch/bodies" in python["kernels/dispatch/declare"]  # inside a function
    assert "kernels/core/modes" in python["kernels/dispatch/op"]  # by cimport
    assert any("kernels/core/array" in needs for needs in c.values())
    assert "kernels/cpu/matmul/gemm_simd" in c["kernels/cpu/matmul/matmul_simd"]  # by a call
    assert cycle_in({"a": {"b"}, "b": {"a"}}) and not cycle_in({"a": {"b"}})


@in_every_language
def test_no_module_is_in_a_cycle(build):
    assert cycle_in(build()) is None


@in_every_language
def test_layers_import_only_those_below(build):
    def rank(module):
        return next(place for place, folder in enumerate(ORDER) if module.is_relative_to(folder))

    found = [edge for edge in edges(build()) if "__init__" not in (edge[0].name, edge[1].name)]
    assert [(module, need) for module, need in found if rank(need) < rank(module)] == []
    for folder, other in FORBIDDEN:
        assert [(a, b) for a, b in found if a.is_relative_to(folder) and b.is_relative_to(other)] == []


@in_every_language
def test_the_rooms_of_a_back_end_import_one_way(build):
    rooms = {}
    for module, need in edges(build()):
        if module.parts[0] == "kernels" and min(len(module.parts), len(need.parts)) > 3:
            rooms.setdefault(module.parent, set()).update({need.parent} - {module.parent})
    assert cycle_in(rooms) is None


def test_only_a_plain_table_has_many_modules():
    folders = {}
    for module in {*python_graph(), *c_graph()}:
        folder, _, name = module.rpartition("/")
        folders[folder] = folders.get(folder, 0) + (name != "__init__")
    assert {folder for folder, count in folders.items() if count > MOST_MODULES} <= TABLES
