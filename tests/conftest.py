import signal

import pytest

from dygrad._variant import INFERENCE_ONLY
from dygrad.kernels.core import flags
from dygrad.kernels.table import all_ops

all_ops()  # Tests walk the table, and find ops in it by name.

# These import packages that the inference-only build lacks, so they cannot even be collected there.
collect_ignore = ["eager", "python_api/optimizer", "python_api/testing"] if INFERENCE_ONLY else []
# They need real Paddle or other packages, so make targets of their own name them.
collect_ignore += ["parity", "paddle_models", "onnx_models", "projects"]


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="the device that the op suite runs on")
    parser.addoption("--emulate", action="store_true", help="run the CUDA sources on the CPU, as the gpu")


def pytest_configure(config):
    # A shell starts background jobs with Ctrl-C ignored, and some tests press it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if config.getoption("--device") == "gpu":  # tests/cuda/test_cudnn.py turns it on.
        flags.set("FLAGS_use_cudnn", False)
    if config.getoption("--emulate"):
        from tests.cuda import emulator

        emulator.install(build_all=not hasattr(config, "workerinput"))


@pytest.fixture(scope="session")
def device(request):
    return request.config.getoption("--device")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by marker
def pytest_collection_modifyitems(config, items):
    eager = config.rootpath / "tests" / "eager"
    for item in items:
        if item.path.is_relative_to(eager):
            item.add_marker(pytest.mark.training)


def pytest_runtest_setup(item):
    if INFERENCE_ONLY and item.get_closest_marker("training"):
        pytest.skip("needs autograd, which this build leaves out")
