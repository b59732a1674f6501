"""The one module that calls CuPy: allocate, copy, compile, launch, GEMM, wait, and library calls.

All work goes to the card's default stream, so it runs in the order of issue, and memory can be reused as
soon as its tensor is dropped. The tests' emulator stands in for this module, and for nothing else.
"""

import ctypes
import hashlib
import os
import struct
import tempfile
from collections.abc import Callable, Sequence
from functools import partial, reduce, wraps
from pathlib import Path
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from dygrad.kernels.core.errors import NotFoundError, UnavailableError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.catalogue import Kernel, program
from dygrad.kernels.cuda.libraries.calls import Function, card_error, native, refuse_forked

try:
    import cupy
    from cupy_backends.cuda.api import runtime as cuda
except ImportError as error:
    raise UnavailableError(
        f"the GPU needs CuPy, which cannot be imported ({str(error).strip()}). "
        "Install dygrad[cuda12] or dygrad[cuda13], whichever matches the driver."
    ) from None

# A kernel's arguments: a 64-bit integer or pointer, a double, or the bytes of a structure.
Argument = int | float | bytes
Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_OUT_OF_MEMORY, _NO_DEVICE = 2, 100
_NO_REDUCED_PRECISION_SUMS = 16  # cublasMath_t; without it, cuBLAS may add partial products as halves


class Compiled(NamedTuple):
    binary: bytes
    ptx: bytes
    symbols: list[str]


class Loaded(NamedTuple):
    handle: int
    function: object  # which keeps its module loaded

    def pack(self, args: Sequence[Argument]) -> bytes:
        """Every parameter is whole 64-bit words, so there is no padding."""
        return b"".join(
            [
                arg if isinstance(arg, bytes) else struct.pack("d" if isinstance(arg, float) else "q", arg)
                for arg in args
            ]
        )


def typed_errors(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    @wraps(function)
    def typed(*args: Parameters.args, **options: Parameters.kwargs) -> Result:
        refuse_forked()
        try:
            return function(*args, **options)
        except RuntimeError as error:
            if not type(error).__module__.startswith("cupy"):
                raise
            raise card_error(str(error)) from None

    return typed


def device_count() -> int:
    """At least one: otherwise the error says what is missing."""
    if not cuda.driverGetVersion():
        raise UnavailableError("CuPy is installed, but no GPU driver is. Check that nvidia-smi runs.")
    try:
        count = int(cuda.getDeviceCount())
    except cuda.CUDARuntimeError as error:
        if error.status != _NO_DEVICE:
            raise UnavailableError(f"the GPU driver does not work with this CuPy: {error}.") from None
        count = 0
    if not count:
        raise UnavailableError(
            "CuPy and a driver are installed, but no card is visible. See CUDA_VISIBLE_DEVICES."
        )
    return count


def load_library(name: str) -> ctypes.CDLL | None:
    """One of NVIDIA's, from where CuPy would take it. None if it is missing."""
    if cuda.is_hip:
        return None
    from cuda import pathfinder

    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
    except (OSError, RuntimeError):
        return None


def address(tensor: Tensor) -> int:
    """Of the tensor's first element."""
    buffer: Any = tensor._storage.buffer
    return buffer.ptr + tensor._offset * tensor.dtype.itemsize


def compile_options(architecture: str) -> list[str]:
    """Subnormals are kept and no multiply-add is fused, so that results follow the CPU's."""
    if cuda.is_hip:
        return ["-std=c++17", "-ffp-contract=off"]
    return ["-std=c++17", "--fmad=false", "--ftz=false", f"-arch={architecture}"]


def compile_kernels(source: str, names: Sequence[str], options: Sequence[str]) -> Compiled:
    """Through NVRTC directly, because CuPy's own compile calls append -ftz=true."""
    from cupy_backends.cuda.libs import nvrtc

    unit = nvrtc.createProgram(source, "dygrad.cu", [], [])
    try:
        for name in names:
            nvrtc.addNameExpression(unit, name)
        try:
            nvrtc.compileProgram(unit, list(options))
        except nvrtc.NVRTCError:
            raise UnavailableError(f"NVRTC cannot compile {names[0]}:\n{nvrtc.getProgramLog(unit)}") from None
        is_cubin = any(option.startswith("-arch=sm_") for option in options)
        ptx, symbols = nvrtc.getPTX(unit), [nvrtc.getLoweredName(unit, name) for name in names]
        return Compiled(nvrtc.getCUBIN(unit) if is_cubin else ptx, ptx, symbols)
    finally:
        nvrtc.destroyProgram(unit)


def cached_binary(kernel: Kernel, architecture: str) -> tuple[bytes, str]:
    """A file in the cache holds a checksum, the symbol and the binary. A damaged one is made again."""
    from cupy_backends.cuda.libs import nvrtc

    source, options = program([kernel]), compile_options(architecture)
    key = hashlib.sha256(repr((source, kernel.name, options, architecture, nvrtc.getVersion())).encode())
    folder = Path(os.environ.get("DYGRAD_KERNEL_CACHE") or os.path.expanduser("~/.cache/dygrad/kernels"))
    path = folder / key.hexdigest()
    try:
        stored = path.read_bytes()
    except OSError:
        stored = b""
    if stored[:32] == hashlib.sha256(stored[32:]).digest():
        name, _, binary = stored[32:].partition(b"\n")
        return binary, name.decode()
    binary, _, (symbol,) = compile_kernels(source, [kernel.name], options)
    content = symbol.encode() + b"\n" + binary
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.write(hashlib.sha256(content).digest() + content)
        os.replace(file.name, path)
    except OSError:
        pass  # A cache that cannot be written costs only time.
    return binary, symbol


def _architecture(capability: str) -> str:
    """A card that is newer than NVRTC gets PTX, which its driver compiles."""
    if cuda.is_hip:
        return capability
    from cupy_backends.cuda.libs import nvrtc

    known = nvrtc.getSupportedArchs()
    older = [number for number in known if number < int(capability)]
    return f"compute_{max(older)}" if older and int(capability) not in known else f"sm_{capability}"


class Card:
    @typed_errors
    def __init__(self, index: int) -> None:
        self.index = index
        self._stream = cupy.cuda.Stream.null
        self._blas: tuple[Function, int] | None = None
        try:
            self.architecture = _architecture(cupy.cuda.Device(index).compute_capability)
            self._find_driver()
        except (ImportError, OSError, RuntimeError) as error:
            raise UnavailableError(
                f"gpu:{index} cannot be opened, or NVRTC cannot be loaded: {error}"
            ) from None

    def _find_driver(self) -> None:
        """The C functions that a plan calls: `selection` makes this card current, and then it launches."""
        cuda.setDevice(self.index)
        cuda.free(0)  # makes the context
        if cuda.is_hip:
            driver, argument = ctypes.CDLL("libamdhip64.so"), self.index
            select, launch, self.end_of_extra = driver.hipSetDevice, driver.hipModuleLaunchKernel, 3
        else:
            driver, argument = ctypes.CDLL("libcuda.so.1"), cupy.cuda.driver.ctxGetCurrent()
            select, launch, self.end_of_extra = driver.cuCtxSetCurrent, driver.cuLaunchKernel, 0

        def error(status: int) -> Exception:
            return card_error(str(cupy.cuda.driver.CUDADriverError(status)))

        self.selection, self.launch_kernel = (native(select, error), (argument,)), native(launch, error)
        self.driver = driver

    @typed_errors
    def properties(self) -> tuple[str, int, tuple[int, int]]:
        """The name, the bytes of memory, and the compute capability."""
        found = cuda.getDeviceProperties(self.index)
        return found["name"].decode(), found["totalGlobalMem"], (found["major"], found["minor"])

    @typed_errors
    def allocate(self, nbytes: int) -> Any:
        """Straight from the driver: the engine has its own cache. CuPy's pool serves only library calls."""
        cuda.setDevice(self.index)
        for _ in range(2):
            try:
                return cupy.cuda.Memory(nbytes)
            except cuda.CUDARuntimeError as error:
                if error.status != _OUT_OF_MEMORY:
                    raise
            self.empty_pool()
        raise MemoryError

    @typed_errors
    def empty_pool(self) -> None:
        cuda.setDevice(self.index)
        cupy.get_default_memory_pool().free_all_blocks()

    @typed_errors
    def upload(self, buffer: Any, data: np.ndarray[Any, Any]) -> None:
        """Pageable memory is staged before the call returns, so `data` may then change."""
        cuda.setDevice(self.index)
        cuda.memcpyAsync(buffer.ptr, data.ctypes.data, data.nbytes, cuda.memcpyHostToDevice, self._stream.ptr)

    @typed_errors
    def download(self, buffer: Any, offset: int, data: np.ndarray[Any, Any]) -> None:
        cuda.setDevice(self.index)
        target, source = data.ctypes.data, buffer.ptr + offset
        cuda.memcpyAsync(target, source, data.nbytes, cuda.memcpyDeviceToHost, self._stream.ptr)
        cuda.streamSynchronize(self._stream.ptr)

    @typed_errors
    def synchronize(self) -> None:
        cuda.setDevice(self.index)
        cuda.streamSynchronize(self._stream.ptr)

    @typed_errors
    def select(self) -> None:
        cuda.setDevice(self.index)

    @typed_errors
    def synchronize_streams(self) -> None:
        """Wait for all of them, also those of other libraries."""
        cuda.setDevice(self.index)
        cuda.deviceSynchronize()

    @typed_errors
    def load(self, kernel: Kernel) -> Loaded:
        cuda.setDevice(self.index)
        binary, symbol = cached_binary(kernel, self.architecture)
        module = cupy.cuda.Module()
        module.load(binary)
        function = module.get_function(symbol)
        return Loaded(function.ptr, function)

    @typed_errors
    def blas(self) -> tuple[Function, int]:
        """cublasGemmStridedBatchedEx, and a handle on the default stream."""
        if self._blas is None:
            try:
                from cupy_backends.cuda.libs import cublas
            except ImportError as error:
                raise UnavailableError(f"cuBLAS cannot be loaded: {error}") from None
            cuda.setDevice(self.index)
            handle = cublas.create()
            if cuda.is_hip:  # whose constants CuPy translates
                self._blas = typed_errors(cublas.gemmStridedBatchedEx), handle
            else:
                cublas.setMathMode(handle, _NO_REDUCED_PRECISION_SUMS)
                # CuPy has loaded the library, so its name finds that copy.
                library = ctypes.CDLL(f"libcublas.so.{cublas.getVersion(handle) // 10000}")
                gemm = library.cublasGemmStridedBatchedEx
                self._blas = native(gemm, lambda status: card_error(str(cublas.CUBLASError(status)))), handle
        return self._blas

    @typed_errors
    def library_call(
        self, function: str | Callable[..., Any], outputs: Sequence[Tensor], args: Sequence[Any]
    ) -> None:
        import cupyx

        try:
            call: Any = (
                reduce(getattr, function.split("."), cupy)
                if isinstance(function, str)
                else partial(function, cupy)
            )
        except AttributeError:
            raise NotFoundError(f"{function} is not available on gpu:{self.index}: CuPy lacks it.") from None
        cuda.setDevice(self.index)
        # CuPy would return garbage for a singular matrix, where NumPy raises LinAlgError.
        with self._stream, cupyx.errstate(linalg="raise"):
            results = call(*[self._view(arg) if isinstance(arg, Tensor) else arg for arg in args])
            for out, result in zip(
                outputs, results if isinstance(results, tuple) else [results], strict=True
            ):
                self._view(out)[...] = result

    def _view(self, tensor: Tensor) -> Any:
        storage, itemsize = tensor._storage, tensor.dtype.itemsize
        buffer: Any = storage.buffer
        memory = cupy.cuda.UnownedMemory(buffer.ptr, buffer.size, storage, self.index)
        start = cupy.cuda.MemoryPointer(memory, tensor._offset * itemsize)
        strides = tuple([stride * itemsize for stride in tensor._strides])
        return cupy.ndarray(tensor._shape, tensor.dtype.numpy, start, strides)
