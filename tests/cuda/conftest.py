"""These tests run with --device gpu: on the emulator with --emulate, and else on a card."""

import ctypes
import importlib.util
from pathlib import Path

import pytest

import dygrad
from dygrad.kernels.core.device import as_device


@pytest.fixture(autouse=True)
def on_gpu(device):
    if device != "gpu":
        pytest.skip("needs a C++ compiler and NVRTC (make test-cuda), or a card (make gpu-check)")
    before = dygrad.get_device()
    dygrad.set_device("gpu")
    from dygrad.kernels.cuda.runtime.recording import forget_plans

    forget_plans()  # A plan would outlast what a test patches in a launcher.
    yield
    forget_plans()
    dygrad.set_device(before)
    dygrad.device.synchronize("gpu")  # no bad index may be left for the next test


@pytest.fixture
def emulator(request, on_gpu):
    if not request.config.getoption("--emulate"):
        pytest.skip("runs on the emulator only")
    from tests.cuda.emulator import runtime

    runtime.calls.clear()
    return runtime


@pytest.fixture
def cupy_runtime(emulator):
    """The real module that the emulator stands in for."""
    path = Path(dygrad.kernels.__file__).parent / "cuda/libraries/card.py"
    spec = importlib.util.spec_from_file_location("cupy_runtime", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def launched(monkeypatch, on_gpu):
    """The kernels that are launched from now on."""
    from dygrad.kernels.cuda.runtime.recording import forget_plans

    backend, kernels = as_device("gpu").backend, []
    driver = backend.card.launch_kernel
    launch = ctypes.PYFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * 11)(driver.address)

    def noting(handle, *args):
        kernels.extend(kernel for kernel, loaded in backend._loaded.items() if loaded.handle == handle)
        if status := launch(handle, *args):
            raise driver.error(status)

    monkeypatch.setattr(backend.card, "launch_kernel", noting)
    forget_plans()
    return kernels


@pytest.fixture
def deterministic():
    dygrad.set_flags({"FLAGS_cudnn_deterministic": True})
    yield
    dygrad.set_flags({"FLAGS_cudnn_deterministic": False})


@pytest.fixture(params=[None, 2], ids=["full grid", "two blocks"])
def any_grid(request, monkeypatch):
    """A grid that is too small makes every kernel loop."""
    if request.param:
        monkeypatch.setattr("dygrad.kernels.cuda.runtime.backend.MAX_BLOCKS", request.param)
