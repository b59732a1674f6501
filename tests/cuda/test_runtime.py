"""The module that calls CuPy, with the real CuPy and NVRTC. Only the calls that need a driver are mocked."""

import ctypes
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

from dygrad.kernels.core.errors import UnavailableError
from dygrad.kernels.cuda.catalogue import KERNELS


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DYGRAD_KERNEL_CACHE", str(tmp_path / "kernels"))
    return tmp_path / "kernels"


@pytest.fixture
def card(cupy_runtime, monkeypatch, cache):
    """A card of capability 8.0."""
    cupy, cuda = cupy_runtime.cupy, cupy_runtime.cuda
    for name in ("setDevice", "memcpyAsync", "streamSynchronize"):
        monkeypatch.setattr(cuda, name, MagicMock())
    monkeypatch.setattr(cupy.cuda, "Device", lambda index: SimpleNamespace(compute_capability="80"))
    monkeypatch.setattr(cupy.cuda, "Module", MagicMock())
    return cupy_runtime.Card(0)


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
    assert importing == ["card.py"]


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


def test_a_launch_passes_structures_by_value(cupy_runtime, card):
    card.load(KERNELS["arange<float>"])(3, 64, (7, 0.5, b"sixteen bytes.\0\0"))
    module = cupy_runtime.cupy.cuda.Module.return_value
    assert module.get_function.call_args.args[0].encode() in module.load.call_args.args[0]
    grid, block, (integer, real, structure), shared, stream = module.get_function.return_value.call_args.args
    assert (grid, block, integer, real, shared, stream.ptr) == ((3,), (64,), 7, 0.5, 0, 0)
    assert structure.size == 1
    assert ctypes.string_at(structure.__array_interface__["data"][0], 16) == b"sixteen bytes.\0\0"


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
def test_gemm_follows_the_signature_of_cublas(card, monkeypatch, dtype, kind, compute):
    import cupy_backends.cuda.libs

    def gemm(handle, flip_a, flip_b, m, n, k, alpha, *rest):
        factor = ctypes.c_double if compute == 70 else ctypes.c_float
        assert (handle, flip_a, flip_b, m, n, k) == (99, 1, 0, 3, 4, 5)
        assert (factor.from_address(alpha).value, factor.from_address(rest[8]).value) == (2, 0.5)
        assert rest[:8] == (1000, kind, 6, 0, 2000, kind, 7, 28)
        assert rest[9:] == (3000, kind, 3, 12, 2, compute, -1)

    # Importing the binding needs libcublas, which is too large to install for this.
    cublas = MagicMock(CUBLAS_COMPUTE_32F=68, CUBLAS_COMPUTE_64F=70, CUBLAS_GEMM_DEFAULT=-1)
    cublas.create.return_value, cublas.gemmStridedBatchedEx.side_effect = 99, gemm
    monkeypatch.setitem(vars(cupy_backends.cuda.libs), "cublas", cublas)
    card._stream = MagicMock()
    card.gemm(dtype, (2, 3, 4, 5), 2.0, (1000, True, 6, 0), (2000, False, 7, 28), 0.5, 3000)
    cublas.gemmStridedBatchedEx.assert_called_once()
