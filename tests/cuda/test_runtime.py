"""The module that calls CuPy, with the real CuPy and NVRTC. Only the calls that need a driver are mocked."""

import ctypes
import re
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

import dygrad
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.errors import ExternalError, ResourceExhaustedError, UnavailableError
from dygrad.kernels.cuda.catalogue import KERNELS


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DYGRAD_KERNEL_CACHE", str(tmp_path / "kernels"))
    return tmp_path / "kernels"


@pytest.fixture
def library(cupy_runtime, monkeypatch):
    """The driver's and cuBLAS's functions. Each notes its arguments, and returns the next of `statuses`."""
    found = SimpleNamespace(calls=[], statuses=[], opened=[], reading=lambda *args: args)

    def function(name, count):
        def call(*args):
            found.calls.append((name, args if count == 1 else found.reading(*args)))
            return found.statuses.pop(0) if found.statuses and count > 1 else 0

        setattr(found, name, ctypes.PYFUNCTYPE(ctypes.c_int, *[ctypes.c_int64] * count)(call))

    for name, count in (("cuCtxSetCurrent", 1), ("cuLaunchKernel", 11), ("cublasGemmStridedBatchedEx", 23)):
        function(name, count)
    loader = SimpleNamespace(CDLL=lambda name: found.opened.append(name) or found)
    monkeypatch.setattr(cupy_runtime, "ctypes", loader)
    return found


class CUDADriverError(RuntimeError):
    """CuPy's own asks the driver for its text."""

    __module__ = "cupy_backends.cuda.api.driver"

    def __init__(self, status):
        names = {1: "INVALID_VALUE", 2: "OUT_OF_MEMORY", 700: "ILLEGAL_ADDRESS"}
        super().__init__(f"CUDA_ERROR_{names[status]}")


@pytest.fixture
def card(cupy_runtime, monkeypatch, cache, library):
    """A card of capability 8.0."""
    cupy, cuda = cupy_runtime.cupy, cupy_runtime.cuda
    for name in ("setDevice", "free", "memcpyAsync", "streamSynchronize"):
        monkeypatch.setattr(cuda, name, MagicMock())
    monkeypatch.setattr(cupy, "get_default_memory_pool", MagicMock())
    monkeypatch.setattr(cupy.cuda, "Device", lambda index: SimpleNamespace(compute_capability="80"))
    monkeypatch.setattr(cupy.cuda, "Module", MagicMock())
    monkeypatch.setattr(cupy.cuda.driver, "ctxGetCurrent", lambda: 55)
    monkeypatch.setattr(cupy.cuda.driver, "CUDADriverError", CUDADriverError)
    cupy.cuda.Module.return_value.get_function.return_value.ptr = 77
    return cupy_runtime.Card(0)


@pytest.fixture
def backend(card, monkeypatch):
    """The real back end over that card, with something in its cache."""
    backend = as_device("gpu").backend
    dygrad.empty([1 << 24])
    assert backend.device.allocator.cached
    monkeypatch.setattr(backend, "card", card)
    monkeypatch.setattr(backend, "_loaded", {})
    return backend


@pytest.fixture
def cublas(monkeypatch, cupy_runtime):
    """Importing the binding needs libcublas, which is too large to install for this."""
    import cupy_backends.cuda.libs

    class CUBLASError(RuntimeError):
        __module__ = "cupy_backends.cuda.libs.cublas"

        def __init__(self, status):
            super().__init__({1: "CUBLAS_STATUS_NOT_INITIALIZED", 7: "CUBLAS_STATUS_INVALID_VALUE"}[status])

    binding = MagicMock(CUBLASError=CUBLASError)
    binding.create.return_value, binding.getVersion.return_value = 99, 130100
    monkeypatch.setitem(vars(cupy_backends.cuda.libs), "cublas", binding)
    return binding


def raising(error):
    return MagicMock(side_effect=error)


def test_without_cupy_the_error_says_so():
    code = "import sys; sys.modules['cupy'] = None; import dygrad; dygrad.set_device('gpu')"
    errors = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert re.search(r"UnavailableError.*needs CuPy.*dygrad\[cuda12\]", errors)


@pytest.mark.parametrize(
    ("driver", "status", "message"),
    [(0, 35, "no GPU driver"), (11000, 35, "driver does not work.*Insufficient"), (13000, 100, "no card")],
)
def test_without_a_driver_or_a_card_the_error_says_which(cupy_runtime, monkeypatch, driver, status, message):
    cuda = cupy_runtime.cuda
    monkeypatch.setattr(cuda, "driverGetVersion", lambda: driver)
    monkeypatch.setattr(cuda, "getDeviceCount", raising(cuda.CUDARuntimeError(status)))
    with pytest.raises(UnavailableError, match=message):
        cupy_runtime.device_count()


def test_every_name_that_it_takes_from_cupy_exists(cupy_runtime):
    import cupyx
    from cupy_backends.cuda.libs import nvrtc

    roots = {"cupy": cupy_runtime.cupy, "cuda": cupy_runtime.cuda, "cupyx": cupyx, "nvrtc": nvrtc}
    used = re.findall(rf"(?<![\w.])({'|'.join(roots)})((?:\.\w+)+)", Path(cupy_runtime.__file__).read_text())
    assert len(used) > 30
    for root, path in used:
        found = roots[root]
        for name in path[1:].split("."):
            found = getattr(found, name)


def test_no_other_module_imports_cupy(cupy_runtime):
    sources = Path(cupy_runtime.__file__).parents[2].rglob("*.py")
    importing = [
        path.name for path in sources if re.search(r"^\s*(from|import) cupy", path.read_text(), re.M)
    ]
    assert sorted(importing) == ["card.py", "streams.py"]


def test_a_kernel_is_compiled_once_unless_its_file_is_damaged(cupy_runtime, monkeypatch, cache):
    compiling = MagicMock(side_effect=cupy_runtime.compile_kernels)
    monkeypatch.setattr(cupy_runtime, "compile_kernels", compiling)
    kernel = KERNELS["arange<float>"]
    first = cupy_runtime.cached_binary(kernel, "sm_80")
    assert cupy_runtime.cached_binary(kernel, "sm_80") == first and compiling.call_count == 1
    (path,) = cache.iterdir()
    path.write_bytes(path.read_bytes()[:-1])
    assert cupy_runtime.cached_binary(kernel, "sm_80") == first and compiling.call_count == 2
    assert cupy_runtime.cached_binary(kernel, "sm_90") != first
    assert cupy_runtime.cached_binary(KERNELS["arange<int>"], "sm_80") != first


def test_a_cache_that_cannot_be_written_is_no_error(cupy_runtime, cache):
    cache.write_text("a file is in the way")
    binary, symbol = cupy_runtime.cached_binary(KERNELS["arange<float>"], "sm_80")
    assert symbol.encode() in binary


def test_a_card_newer_than_nvrtc_gets_ptx(cupy_runtime, cache):
    architecture = cupy_runtime._architecture("990")
    assert architecture.startswith("compute_") and cupy_runtime._architecture("90") == "sm_90"
    assert b".entry" in cupy_runtime.cached_binary(KERNELS["arange<float>"], architecture)[0]


def test_a_launch_passes_its_arguments_in_one_buffer(cupy_runtime, backend, library):
    def reading(*args):
        first, buffer, second, size, end = (ctypes.c_int64 * 5).from_address(args[-1])
        return (
            *args[:-1],
            first,
            second,
            end,
            ctypes.string_at(buffer, ctypes.c_size_t.from_address(size).value),
        )

    library.reading = reading
    backend.launch(KERNELS["arange<float>"], 700, -7, 0.5, b"sixteen bytes.\0\0")
    module = cupy_runtime.cupy.cuda.Module.return_value
    assert module.get_function.call_args.args[0].encode() in module.load.call_args.args[0]
    assert hasattr(cupy_runtime.cupy.cuda.Function, "ptr") and library.opened == ["libcuda.so.1"]
    packed = struct.pack("qd", -7, 0.5) + b"sixteen bytes.\0\0"
    assert library.calls == [
        ("cuCtxSetCurrent", (55,)),
        ("cuLaunchKernel", (77, 3, 1, 1, 256, 1, 1, 0, 0, 0, 1, 2, 0, packed)),
    ]


@pytest.mark.parametrize(
    ("statuses", "error", "message"),
    [
        ([1], ExternalError, "driver or a library failed: CUDA_ERROR_INVALID_VALUE"),
        ([700], ExternalError, "ILLEGAL_ADDRESS.*cannot use the GPU again"),
        ([2, 2], ResourceExhaustedError, "no memory left"),
    ],
)
def test_a_launch_that_fails_raises_a_typed_error(backend, library, statuses, error, message):
    library.statuses = list(statuses)
    with pytest.raises(error, match=message):
        backend.launch(KERNELS["arange<float>"], 1, 0, 1)
    assert [name for name, _ in library.calls].count("cuLaunchKernel") == len(statuses)


@pytest.mark.parametrize("short", ["module", "launch", "cuBLAS"])
def test_what_is_short_of_memory_is_tried_again_with_the_cache_empty(
    cupy_runtime, backend, library, cublas, short
):
    cached = backend.device.allocator.cached
    if short == "module":
        cupy_runtime.cupy.cuda.Module.return_value.load.side_effect = [CUDADriverError(2), None]
    library.statuses = [2] * (short == "launch")
    cublas.create.side_effect = [cublas.CUBLASError(1)] * (short == "cuBLAS") + [99]
    backend.launch(KERNELS["arange<float>"], 1, 0, 1)
    backend.gemm("float32", (1, 1, 1, 1), 1.0, (8, False, 1, 0), (8, False, 1, 0), 0.0, 8)
    assert backend.device.allocator.cached <= cached - (1 << 26)
    cupy_runtime.cupy.get_default_memory_pool().free_all_blocks.assert_called_once()


def test_cupys_errors_are_typed(cupy_runtime, backend, library, cublas):
    cuda = cupy_runtime.cuda
    cuda.streamSynchronize.side_effect = cuda.CUDARuntimeError(700)
    with pytest.raises(ExternalError, match="cudaErrorIllegalAddress.*CUDA_LAUNCH_BLOCKING"):
        backend.synchronize()
    library.statuses = [7]
    with pytest.raises(ExternalError, match="CUBLAS_STATUS_INVALID_VALUE"):
        backend.gemm("float32", (1, 1, 1, 1), 1.0, (8, False, 1, 0), (8, False, 1, 0), 0.0, 8)


def test_copies_go_the_right_way(cupy_runtime, card):
    cuda, buffer, data = cupy_runtime.cuda, SimpleNamespace(ptr=4096), np.zeros(10, np.uint8)
    card.upload(buffer, data)
    cuda.memcpyAsync.assert_called_with(4096, data.ctypes.data, 10, cuda.memcpyHostToDevice, 0)
    cuda.streamSynchronize.assert_not_called()
    card.download(buffer, 8, data)
    cuda.memcpyAsync.assert_called_with(data.ctypes.data, 4104, 10, cuda.memcpyDeviceToHost, 0)
    cuda.streamSynchronize.assert_called_once_with(0)


def test_out_of_memory_empties_cupys_pool_and_then_is_a_memory_error(cupy_runtime, card, monkeypatch):
    cupy, full = cupy_runtime.cupy, cupy_runtime.cuda.CUDARuntimeError(2)
    monkeypatch.setattr(cupy, "get_default_memory_pool", MagicMock())
    monkeypatch.setattr(cupy.cuda, "Memory", raising([full, "memory", full, full]))
    assert card.allocate(64) == "memory"
    cupy.get_default_memory_pool().free_all_blocks.assert_called_once()
    with pytest.raises(MemoryError):
        card.allocate(64)


@pytest.mark.parametrize(
    ("dtype", "kind", "compute"),
    [("float16", 2, 68), ("bfloat16", 14, 68), ("float32", 0, 68), ("float64", 1, 70)],
)
def test_gemm_follows_the_signature_of_cublas(backend, library, cublas, dtype, kind, compute):
    def reading(*args):
        factor = ctypes.c_double if compute == 70 else ctypes.c_float
        return [factor.from_address(arg).value if i in (6, 15) else arg for i, arg in enumerate(args)]

    library.reading = reading
    backend.gemm(dtype, (2, 3, 4, 5), 2.0, (1000, True, 6, 0), (2000, False, 7, 28), 0.5, 3000)
    operands = 1000, kind, 6, 0, 2000, kind, 7, 28
    expected = [99, 1, 0, 3, 4, 5, 2.0, *operands, 0.5, 3000, kind, 3, 12, 2, compute, -1]
    assert library.calls == [("cuCtxSetCurrent", (55,)), ("cublasGemmStridedBatchedEx", expected)]
    assert library.opened[-1] == "libcublas.so.13"
    cublas.setMathMode.assert_called_once_with(99, 16)
