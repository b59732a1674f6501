import sys
from pathlib import Path

import pytest

from build_tools import dependencies, step


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_file(name, text=""):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    return write_file


def test_a_cython_module_depends_on_what_it_cimports_transitively(write):
    text = """
from dygrad.kernels.a cimport A
from dygrad.kernels cimport (
    b as renamed,
    c,
)
cimport libc.math, dygrad.kernels.d as d
from dygrad.kernels.unrelated import thing
include "part.pxi"
"""
    expected = [
        write("eager/main.pyx", text),
        write("eager/main.pxd", "from dygrad.kernels.e cimport *"),
        write("eager/part.pxi"),
        write("kernels/a.pxd", "from dygrad.kernels.f cimport F"),
        write("kernels/f.pxd", "from dygrad.kernels.a cimport A"),
        *(write(f"kernels/{name}.pxd") for name in "bcde"),
    ]
    write("kernels/unrelated.pxd")
    assert dependencies.of_cython(expected[0]) == sorted(expected)


def test_c_depends_on_what_it_includes_transitively(write):
    expected = [
        write("cpu/main.c", '#include <math.h>\n#if X\n#  include "a.h"\n#endif\n#include "found.h"'),
        write("cpu/a.h", '#include "../core/b.h"'),
        write("core/b.h"),
        write("core/found.h"),
    ]
    write("cpu/math.h")
    assert dependencies.of_c(expected[0], [Path("core")]) == sorted(expected)


def test_a_step_runs_only_for_content_that_it_has_not_seen(write):
    source, output, runs = write("in", "1"), Path("build/out"), write("runs")
    copy = "import shutil; shutil.copy('in', 'build/out'); open('runs', 'a').write('x')"

    def make(*flags, version="1", cache=None):
        step.make(
            output, flags, [source], tool=[sys.executable, "-c", copy], tool_version=version, cache=cache
        )
        return output.read_text(), len(runs.read_text())

    assert make() == make() == ("1", 1)
    assert make("-O2") == ("1", 2)
    assert make("-O2", version="2") == ("1", 3)
    assert make(cache="cache") == ("1", 4)
    source.write_text("2")
    assert make(cache="cache") == ("2", 5)
    source.write_text("1")
    assert make(cache="cache") == ("1", 5)


def test_a_failed_step_reports_and_is_never_taken_for_done(write):
    fail = [sys.executable, "-c", "open('out', 'w').close(); raise SystemExit('the reason')"]
    for _ in range(2):
        with pytest.raises(step.BuildError, match="\nthe reason"):
            step.make(Path("out"), [], [], tool=fail, tool_version="1", cache="cache")
