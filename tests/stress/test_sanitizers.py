"""Faults planted on purpose, which the sanitized build must catch. `make sanitize` runs them."""

import os

import pytest

from tests.support import run_python

pytestmark = pytest.mark.skipif("DYGRAD_TEST_SANITIZED" not in os.environ, reason="needs the sanitized build")

PRELUDE = """
import ctypes, numpy as np, dygrad
from dygrad.kernels.dispatch.interop import host_view

def address(tensor):
    return host_view(tensor).ctypes.data

def tensor_at(address, count):
    return dygrad.from_dlpack(np.frombuffer((ctypes.c_float * count).from_address(address), "float32"))
"""


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        # Five elements lie in a block of 64 bytes, which the normal build would let a kernel read.
        ("x = dygrad.ones([5]); tensor_at(address(x), 6).exp()", "heap-buffer-overflow"),
        ("stale = tensor_at(address(dygrad.ones([99])), 99); stale.sum()", "use-after-poison"),
        (
            "stale = tensor_at(address(dygrad.ones([5])), 5); x = dygrad.ones([5]); stale.sum()",
            "heap-use-after",
        ),
        ("ctypes.string_at(id(dygrad.ones([5])), 64)", "heap-use-after-free"),
    ],
)
def test_a_planted_fault_is_caught(fault, report):
    result = run_python(PRELUDE + fault)
    assert result.returncode != 0
    assert report in result.stderr


def test_the_kernels_have_both_sanitizers():
    from dygrad.kernels import libdygrad

    with open(libdygrad.__file__, "rb") as file:
        library = file.read()
    assert b"__asan_report_load" in library
    assert b"__ubsan_handle_add_overflow_abort" in library
