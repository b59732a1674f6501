"""A chain of ops is one launch, with the bits of the ops run one by one."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.cuda.chains import FORMULAS, outcome, too_large_for_arguments


@pytest.mark.parametrize("name", FORMULAS)
def test_launches_and_bits(launched, any_grid, name):
    formula, launches = FORMULAS[name]
    expected = outcome(formula, False, launched)
    assert len(launched) > launches
    assert outcome(formula, True, launched) == expected
    assert len(launched) == launches


def test_other_numbers_and_sizes_take_the_same_kernel(launched):
    kernels = set()
    for scale, shift, rows in [(2.0, 2.0, 6), (0.5, -3, 7), (True, 1e30, 301)]:

        def formula(x, y, row, scale=scale, shift=shift):
            return (x * scale + shift) * row - y

        assert outcome(formula, False, launched, rows) == outcome(formula, True, launched, rows)
        kernels.update(launched)
    assert len(kernels) == 1


def test_only_a_chain_that_is_too_large_for_arguments_is_uploaded(launched):
    for formula, _ in FORMULAS.values():
        outcome(formula, True, launched)
        assert ("Uploaded" in launched[0].name) == (formula is too_large_for_arguments)


def test_random_programs(request):
    runner = ["-m", "tests.cuda.emulator"] if request.config.getoption("--emulate") else []
    command = [sys.executable, *runner, "tests/stress/endurance/fusion.py", "40", "0", "gpu"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
