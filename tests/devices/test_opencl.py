"""The OpenCL plug-in. These skip without it or a platform, unless DYGRAD_REQUIRE_OPENCL is set."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dygrad
from dygrad.errors import OutOfRangeError, ResourceExhaustedError, UnavailableError
from tests.support import run_python
from tests.test_docs import ROOT, run_page


@pytest.fixture(autouse=True)
def _on_opencl(opencl):
    dygrad.set_device(opencl)


def test_a_bad_index_is_reported_once_at_the_next_read_and_writes_nothing():
    x = dygrad.zeros([4])
    x.index_add_(dygrad.to_tensor([0, 9]), 0, dygrad.ones([2]))
    x.index_add_(dygrad.to_tensor([1, 1]), 0, dygrad.ones([2]))
    dygrad.gather(x, dygrad.to_tensor([-7]))
    with pytest.raises(OutOfRangeError, match="index_add: index 9 is out of range for an axis of size 4"):
        x.numpy()
    assert x.tolist() == [0, 2, 0, 0]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_half_value_and_every_tie_converts_as_on_the_cpu(dtype):
    halves = dygrad.to_tensor(np.arange(1 << 16).astype("int16"), place="cpu").view(dtype)
    exact = halves.astype("float64")
    ties = (exact[1:] + exact[:-1]) / 2
    sources = [
        halves,
        ties.float(),
        ties * (1 + 2.0**-40),
        ties * (1 - 2.0**-40),
        ties.long(),
        ties.long() + 1,
    ]
    for source in sources:
        found = source.to("opencl").astype(dtype).astype("float32")
        np.testing.assert_array_equal(found.numpy(), source.astype(dtype).astype("float32").numpy())


def test_large_shapes_take_several_passes():
    array = np.random.default_rng(0).uniform(size=(700, 301)).astype("float32")
    x, wide = dygrad.to_tensor(array), array.astype("float64")
    for found, expected in [(x.sum(), wide.sum()), (x.max(0), wide.max(0)), (x.T @ x, wide.T @ wide)]:
        np.testing.assert_allclose(found.numpy(), expected, rtol=2e-6)


def test_threads_share_the_queue(opencl):
    def work(start):
        x, order = dygrad.to_tensor([start, 0.0], place=opencl), dygrad.to_tensor([1, 0], place=opencl)
        for _ in range(50):
            x = dygrad.gather(x + 1, order)
        return x.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [[start + 50, 50] for start in range(4)]


def test_running_out_of_memory_leaves_the_device_working():
    with pytest.raises(ResourceExhaustedError, match="on opencl:0"):
        dygrad.empty([1 << 45])
    assert dygrad.ones([3]).sum().item() == 3


@pytest.mark.parametrize(
    "status", ["MEM_OBJECT_ALLOCATION_FAILURE", "OUT_OF_RESOURCES", "OUT_OF_HOST_MEMORY"]
)
def test_the_drivers_errors_for_lack_of_memory_are_typed(monkeypatch, status):
    import pyopencl as cl

    def refuse(*_):
        raise cl.MemoryError(cl._cl._ErrorRecord("create_buffer", getattr(cl.status_code, status), ""))

    dygrad.ones([1])
    dygrad.device.empty_cache()
    monkeypatch.setattr(cl, "Buffer", refuse)
    with pytest.raises(ResourceExhaustedError, match="on opencl:0"):
        dygrad.empty([1 << 20])


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc, and limits that are enforced")
def test_memory_that_the_driver_cannot_get_is_an_error_and_no_abort():
    run_python("""
import resource, dygrad
dygrad.set_device("opencl")
dygrad.ones([1 << 20])[-1].item()
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (200 << 20),) * 2)
try:
    assert dygrad.ones([1 << 27])[-1].item() == 1  # A card has memory of its own.
except dygrad.errors.ResourceExhaustedError:
    assert dygrad.ones([1 << 20])[-1].item() == 1
""")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_an_error_and_does_not_hang():
    x = dygrad.ones([2])
    if (child := os.fork()) == 0:
        try:
            x.numpy()
        except UnavailableError:
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_without_a_platform_set_device_says_so(tmp_path):
    environment = {**os.environ, "OCL_ICD_VENDORS": str(tmp_path)}
    result = run_python("import dygrad; dygrad.set_device('opencl')", environment)
    assert "(Unavailable) there is no OpenCL platform" in result.stderr


@pytest.mark.training
def test_the_code_in_the_manual_runs(tmp_path):
    run_page(ROOT / "docs/guide/devices.md", tmp_path)
