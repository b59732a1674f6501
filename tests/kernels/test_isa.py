"""The rest of the suite sees only the CPU's highest ISA, so the value tests run again on each lower one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import dygrad

ROOT = Path(__file__).parents[2]
ISAS = ["baseline", "avx2", "avx512"]


def python_on(isa, *arguments):
    env = {**os.environ, "DYGRAD_ISA": isa}
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("isa", ISAS[:-1])
def test_values_are_right_on_a_lower_isa(isa):
    if ISAS.index(isa) >= ISAS.index(dygrad.build_info()["isa"]):
        pytest.skip(f"{isa} is not below the ISA that the suite runs on")
    assert python_on(isa, "-c", "import dygrad; print(dygrad.build_info()['isa'])").stdout.strip() == isa
    options = ["-q", "--maxfail=10", "--tb=short", "-p", "no:cacheprovider", f"--ignore={__file__}"]
    result = python_on(isa, "-m", "pytest", *options, "tests/kernels", "tests/ops/test_values.py")
    assert result.returncode == 0, result.stdout + result.stderr


def test_an_unknown_isa_is_an_error():
    result = python_on("sse9", "-c", "import dygrad")
    assert result.returncode == 1
    assert "DYGRAD_ISA" in result.stderr and "sse9" in result.stderr
