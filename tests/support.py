"""Small helpers that many test files share."""

import subprocess
import sys

import numpy as np

import dygrad


def leaf(values, dtype="float32"):
    return dygrad.to_tensor(values, dtype=dtype, stop_gradient=False)


def const(values, dtype="float32"):
    return dygrad.to_tensor(values, dtype=dtype)


def assert_values(tensor, expected, rtol=1e-6):
    expected = np.asarray(expected, dtype="float64")
    assert tensor.shape == list(expected.shape)
    np.testing.assert_allclose(tensor.numpy().astype("float64"), expected, rtol=rtol, atol=0)


def allocated_by(action):
    """How many more bytes the CPU's tensors take after `action()`."""
    before = dygrad.device.memory_allocated("cpu")
    action()
    return dygrad.device.memory_allocated("cpu") - before


def run_python(code, env=None):
    """Run code in a new interpreter, for what could crash or must happen at import."""
    return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, timeout=300)


def at_thread_counts(compute, *counts):
    """What `compute()` returns with each number of threads."""
    before, found = dygrad.get_num_threads(), []
    try:
        for count in counts:
            dygrad.set_num_threads(count)
            found.append(compute())
    finally:
        dygrad.set_num_threads(before)
    return found
