import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import dygrad

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("project", [ROOT, ROOT / "plugins/opencl"], ids=["dygrad", "opencl"])
def test_the_packages_have_the_version_of_the_module(project):
    text = (project / "pyproject.toml").read_text("utf-8")
    assert re.findall(r'^version = "(.*)"', text, re.MULTILINE) == [dygrad.__version__]


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs a free-threaded Python")
def test_a_free_threaded_python_keeps_the_gil():
    code = "import sys, dygrad; print(sys._is_gil_enabled())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"
    forced = subprocess.run([sys.executable, "-X", "gil=0", "-c", code], capture_output=True, text=True)
    assert forced.returncode == 1 and "dygrad needs the GIL" in forced.stderr
