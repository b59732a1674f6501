import itertools
import os

import pytest

import dygrad
from dygrad.device import plugin
from dygrad.kernels.core.device import as_device
from dygrad.kernels.devices import backends
from tests.devices.numpy_device import NumpyDevice

_serials = itertools.count()


@pytest.fixture(autouse=True)
def _restore_device_and_drivers():
    drivers = dict(backends.drivers)
    with dygrad.device.device_guard("cpu"):
        yield
    backends.drivers.clear()
    backends.drivers.update(drivers)
    dygrad.set_flags({"FLAGS_host_fallback": False})


@pytest.fixture
def calls():
    """The counts of the kernels and copies of numpy:0, from now on."""
    counts = as_device("numpy").backend.plugin.calls
    counts.clear()
    return counts


@pytest.fixture
def variant():
    """Makes a new type from NumpyDevice. `change(op, dtype, kernel)` gives the kernel to use instead."""

    def make(change=lambda op, dtype, kernel: kernel, **attributes):
        def kernel(self, op, dtype):
            return change(op, dtype, NumpyDevice.kernel(self, op, dtype))

        name = f"variant{next(_serials)}"
        plugin.register(name, type(name, (NumpyDevice,), {"kernel": kernel, **attributes}))
        return name

    return make


@pytest.fixture(scope="session")
def opencl():
    try:
        return as_device("opencl").name
    except (dygrad.errors.NotFoundError, dygrad.errors.UnavailableError) as error:
        if os.environ.get("DYGRAD_REQUIRE_OPENCL"):
            raise
        pytest.skip(f"OpenCL is not tested: {error}")
