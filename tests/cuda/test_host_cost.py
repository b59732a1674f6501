"""The targets of benchmarks/gpu_host_cost.py that are no times, and its verdicts."""

import subprocess
import sys

import pytest

from benchmarks.gpu_host_cost import STEPS, Cost, misses

pytestmark = pytest.mark.training

FRAMES = """
import sys, dygrad
from benchmarks import gpu_host_cost, null_driver
null_driver.install()
dygrad.set_device("gpu")
for name in set(gpu_host_cost.STEPS) - {"gpt2_varying_lengths"}:
    dygrad.set_flags({"FLAGS_use_cudnn": name.endswith("cudnn")})
    step = gpu_host_cost.STEPS[name](gpu_host_cost.Unfilled("dygrad", 1, "gpu"))
    for _ in range(3):
        step()
    sys.setprofile(lambda frame, *_: frame.f_code.co_name == "_issue" and print(name))
    step()
    sys.setprofile(None)
"""


def output(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert not done.stderr
    return done.stdout


def test_no_step_waits_or_launches_or_reserves_too_much(emulator):
    rows = output("-m", "benchmarks.gpu_host_cost", "--seconds", "0.01").splitlines()[1:]
    assert [row.split()[0] for row in rows] == list(STEPS)
    assert {row.partition("MISSED: ")[2] for row in rows} <= {"", "time"}


def test_each_launch_of_a_steady_step_is_replayed(emulator):
    assert output("-c", FRAMES) == ""


@pytest.mark.parametrize(
    ("name", "cost", "missed"),
    [
        ("small_mlp", Cost(29e-6, 10, 0, 1, 9), []),
        ("small_mlp", Cost(31e-6, 10, 0.1, 1, 1), ["time", "waits"]),
        ("lstm_100_steps", Cost(0, 1000, 0, 1, 1), ["launches"]),
        ("gpt2_varying_lengths", Cost(1, 10, 0, 100, 131), ["memory"]),
    ],
)
def test_the_verdict(name, cost, missed):
    assert misses(name, cost) == missed
