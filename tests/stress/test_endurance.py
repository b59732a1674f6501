"""Short forms of the programs in endurance/. For a full run, give one a larger count, as in
`python -m tests.stress.endurance.memory 100000`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TRAINING = {"memory": 1000, "threads": 10, "first_use": 8, "interrupts": 1000}
RUNS = [
    *(pytest.param(*run, marks=pytest.mark.training) for run in TRAINING.items()),
    ("kills", 10),
    ("fusion", 1500),
]


@pytest.mark.parametrize(("program", "count"), RUNS)
def test_endurance(program, count):
    if program == "memory" and "DYGRAD_TEST_SANITIZED" in os.environ:
        pytest.skip("AddressSanitizer holds on to freed memory")
    command = [sys.executable, "-m", f"tests.stress.endurance.{program}", str(count)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
