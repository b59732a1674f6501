"""`make gpu-check` blames the test that loses the card, and goes on."""

import subprocess
import sys

import pytest

from tests.cuda import isolation

PLANTED = ["tests/cuda/planted.py", "--device", "gpu", "--emulate"]


def test_a_test_that_loses_the_card_or_its_process_fails_alone(emulator):
    found = isolation.run_tests(PLANTED, 1, 600)
    states = ["passed", "failed", "passed", isolation.DIED, "failed", "skipped", "passed"]
    assert list(found.values()) == states and not isolation.report(found)


def test_in_one_process_an_illegal_address_fails_the_next_test_too(emulator):
    command = [sys.executable, "-m", "pytest", *PLANTED, "-p", "no:cacheprovider", "-k", "address"]
    output = subprocess.run(command, capture_output=True, text=True).stdout
    assert "test[after address] - dygrad" in output and "CUDA_ERROR_ILLEGAL_ADDRESS" in output


@pytest.mark.parametrize(("arguments", "seconds"), [(["--no-such-option"], 600), (PLANTED, 0.01)])
def test_a_run_that_does_not_start_is_no_pass(emulator, arguments, seconds):
    assert not isolation.report(isolation.run_tests(arguments, 1, seconds))
