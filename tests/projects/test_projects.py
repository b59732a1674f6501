"""Each driver runs on dygrad and on real Paddle, and must record the same numbers.

`make test-projects` installs requirements.txt into a folder that only the drivers see.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

DRIVERS = sorted(Path(__file__).with_name("drivers").glob("train_*.py"))
LAUNCHERS = {"dygrad": ["-m", "dygrad", "run"], "paddle": []}
PACKAGES = str(Path(sys.prefix, "projects"))
SETTINGS = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MPLBACKEND": "agg",
    "OMP_NUM_THREADS": "1",
}
# PaddleFormers pickles an object of its own class. dygrad reads the flag before a driver starts.
SETTINGS["FLAGS_trust_checkpoints"] = "1"


def run(driver, framework, folder):
    folder.mkdir()
    process = subprocess.run(
        [sys.executable, *LAUNCHERS[framework], driver],
        cwd=folder,
        env={**os.environ, **SETTINGS, "PYTHONPATH": PACKAGES, "HOME": str(folder)},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert process.returncode == 0, f"on {framework}:\n{process.stderr[-5000:]}"
    result = json.loads((folder / "result.json").read_text())
    assert result["framework"] == framework
    return result


@pytest.mark.parametrize("driver", DRIVERS, ids=lambda path: path.stem.removeprefix("train_"))
def test_a_project_trains_as_on_paddle(driver, tmp_path):
    with ThreadPoolExecutor() as pool:
        ours, theirs = pool.map(lambda name: run(driver, name, tmp_path / name), LAUNCHERS)
    for name, time in ours["step_ms"].items():  # shown by `pytest -s`
        print(f"\n{name}: a step takes {time:.2f} ms, and {theirs['step_ms'][name]:.2f} on Paddle", end="")
    assert ours["values"].keys() == theirs["values"].keys() and ours["step_ms"]
    for name, expected in theirs["values"].items():
        scale = np.abs(expected).max()
        assert scale > 0, f"{name} shows nothing"
        np.testing.assert_allclose(ours["values"][name], expected, 0, 2e-4 * scale, False, name)
