"""A short seeded run of each campaign in fuzz/, and proof that the supervisor sees what goes wrong."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

pytestmark = [pytest.mark.training, pytest.mark.skipif(sys.platform != "linux", reason="the cap needs Linux")]


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("campaign", "count"),
    [
        ("calls", 15_000),
        ("ops", 15_000),
        ("files", 3000),
        ("programs", 600),
        ("paddle_programs", 200),
    ],
)
def test_bad_input_gives_a_result_or_a_typed_error(campaign, count):
    result = python("-m", "tests.stress.fuzz", campaign, str(count))
    assert result.returncode == 0, result.stdout + result.stderr
    counts = re.search(r"result ([\d,]+), typed error ([\d,]+)", result.stdout).groups()
    assert all(int(text.replace(",", "")) > count / 10 for text in counts), (
        "too few trials get past the checks"
    )


def test_the_supervisor_reports_a_crash_a_hang_and_a_raw_error_and_goes_on():
    code = """if True:
        import os, signal, types
        from tests.stress.fuzz import supervisor

        def spin():
            while True:
                pass

        def job(name, run):
            return supervisor.Job(name, lambda _: types.SimpleNamespace(run=run), 1)

        supervisor.CPU_SECONDS = 0.2
        crash = lambda: os.kill(os.getpid(), signal.SIGKILL)
        jobs = [job("crashes", crash), job("hangs", spin), job("leaks", {}.popitem), job("works", int)]
        report = supervisor.run(jobs, 0)
        print(*report.faults, report.counts["result"], sep="; ")
    """
    found = python("-c", code)
    assert found.stdout.strip() == "crashes #0: crash (SIGKILL); hangs #0: hang; leaks KeyError; 1", (
        found.stderr
    )
