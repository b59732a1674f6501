"""Stands in for kernels/cuda/libraries/card.py. Kernels run on the CPU, and NumPy plays cuBLAS and CuPy."""

import ctypes
import itertools
import mmap
import struct
import threading
from collections import Counter, defaultdict
from functools import cache, partial, reduce

import numpy as np

from dygrad.kernels.core.dtype import as_dtype
from dygrad.kernels.core.errors import NotFoundError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cuda.libraries.calls import card_error, compute_type, native, refuse_forked
from tests.cuda.emulator import array_library, compiler

Argument = int | float | bytes

MEMORY_BYTES, GRANULE, RED_ZONE = 1 << 31, 256, 4096
MAX_ARGUMENT_BYTES = 4096
INTEGER_OR_POINTER, DOUBLE = -1, -2  # as in cuda.h

# Last to first, so that a kernel that counts on the natural order fails. A test may set 1.
order = -1
# How often each kernel was launched, by name, and "upload", "download", "synchronize" and "gemm" called.
calls = Counter()
# If set, a kernel's fault is not raised. As on a card, every later call fails instead.
acts_like_a_card = False
_lost = []


class KernelFault(AssertionError):
    """A kernel, or a launch, broke a rule of CUDA."""


def _zeros(count, dtype):
    """Pages that cost nothing until they are touched."""
    return np.frombuffer(mmap.mmap(-1, count * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE), dtype)


_memory = _zeros(MEMORY_BYTES, np.uint8)
_owners, _ends = _zeros(MEMORY_BYTES // GRANULE, np.uint32), _zeros(MEMORY_BYTES // GRANULE, np.int64)
_START = _memory.ctypes.data

# PyDLL keeps the GIL, and the machine is not reentrant.
_machine = ctypes.PyDLL(str(compiler.machine_library()), ctypes.RTLD_GLOBAL)
_machine.set_memory.argtypes = [ctypes.c_size_t] * 4
_machine.open_image.argtypes, _machine.open_image.restype = [ctypes.c_size_t], ctypes.c_size_t
_machine.launch.argtypes = [*[ctypes.c_size_t] * 2, *[ctypes.c_int] * 3, ctypes.c_char_p, ctypes.c_size_t]
_machine.launch.restype = ctypes.c_char_p
_machine.set_memory(_START, MEMORY_BYTES, _owners.ctypes.data, _ends.ctypes.data)


class Segment:
    """With a red zone on each side."""

    top = RED_ZONE
    freed = defaultdict(list)  # noqa: RUF012

    def __init__(self, size):
        self.size = 0
        if self.freed[size]:
            self.ptr = self.freed[size].pop()
        elif Segment.top + size + RED_ZONE > MEMORY_BYTES:
            raise MemoryError
        else:
            self.ptr = _START + Segment.top
            Segment.top += -(-size // GRANULE) * GRANULE + RED_ZONE
        self.size = size

    def __del__(self):
        if self.size:
            self.freed[self.size].append(self.ptr)


def fence(ptr, nbytes, owners=_owners, ends=_ends, memory=_memory, start=_START, granule=GRANULE):
    """Let kernels use the bytes of a new tensor, which are NaN at first. -1 ends that.

    The defaults outlive this module's globals, which go before the last tensors do.
    """
    offset = ptr - start
    first = offset // granule
    if nbytes < 0:
        owners[first : -(-ends[first] // granule)] = ends[first] = 0
    else:
        owners[first : first - (-nbytes // granule)], ends[first] = first, offset + nbytes
        memory[offset : offset + nbytes] = 0xFF


def device_bytes(ptr, nbytes):
    offset = ptr - _START
    if nbytes and not 0 < offset <= _ends[_owners[offset // GRANULE]] - nbytes:
        raise KernelFault(f"a copy of {nbytes} bytes lies outside its tensor")
    return _memory[offset : offset + nbytes]


def device_count():
    return 2


def load_library(name):
    from tests.cuda.emulator import cublas_lt

    return cublas_lt.library


def address(tensor):
    return tensor._storage.buffer.ptr + tensor._offset * tensor.dtype.itemsize


class _Export(ctypes.Structure):
    _fields_ = (("run", ctypes.c_size_t), ("parameters", ctypes.c_int * 24))


@cache
def _open(unit):
    library = ctypes.CDLL(str(compiler.kernel_library(unit)))
    return library, _machine.open_image(_Export.in_dll(library, "kernel_0").run)


def exported(kernel):
    """The kernel's entry, its library's image, and its parameters, coded as in cuda.h."""
    unit = compiler.unit_of(kernel)
    library, image = _open(unit)
    export = _Export.in_dll(library, f"kernel_{unit.index(kernel)}")
    return export.run, image, list(itertools.takewhile(bool, export.parameters))


def strided(start, dtype, shape, strides):
    offset, itemsize = start - _START, dtype.itemsize
    end = offset + (sum((size - 1) * stride for size, stride in zip(shape, strides)) + 1) * itemsize
    if min(strides) < 0 or offset % itemsize or end > _ends[_owners[offset // GRANULE]]:
        raise KernelFault(
            f"a library's operand of shape {shape} and strides {strides} lies outside its tensor"
        )
    return np.ndarray(shape, dtype, _memory, offset, [stride * itemsize for stride in strides])


_failure = threading.local()


def c_function(function, types):
    """`function` behind a C pointer. `types` has i for an int, q for 64 bits. An error becomes a status."""

    def call(*args):
        try:
            function(*args)
        except BaseException as error:
            _failure.error = error
            return 1
        return 0

    parameters = [{"i": ctypes.c_int, "q": ctypes.c_int64}[code] for code in types]
    return native(ctypes.PYFUNCTYPE(ctypes.c_int, *parameters)(call), lambda _: vars(_failure).pop("error"))


class Loaded:
    every = []  # noqa: RUF012

    def __init__(self, kernel):
        self.kernel, (self.run, self.image, self.parameters) = kernel, exported(kernel)
        codes = [{INTEGER_OR_POINTER: "q", DOUBLE: "d"}.get(code, f"{code}s") for code in self.parameters]
        self.packing = struct.Struct("".join(codes))
        if self.packing.size > MAX_ARGUMENT_BYTES or any(code > 0 and code % 8 for code in self.parameters):
            raise KernelFault(f"{kernel} takes too many bytes, or a parameter that is not whole 64-bit words")
        self.every.append(self)
        self.handle = self.every.index(self)

    def pack(self, args):
        codes = {int: INTEGER_OR_POINTER, float: DOUBLE}
        given = [len(arg) if type(arg) is bytes else codes.get(type(arg)) for arg in args]
        if given != self.parameters:
            raise KernelFault(
                f"{self.kernel} has the parameters {self.parameters}, but the arguments are {given}"
            )
        return self.packing.pack(*args)


def _launch_kernel(handle, blocks, blocks_y, blocks_z, threads, y, z, shared, stream, arguments, extra):
    """cuLaunchKernel, with the arguments in one buffer."""
    loaded, (first, buffer, second, size, end) = (
        Loaded.every[handle],
        (ctypes.c_int64 * 5).from_address(extra),
    )
    assert (blocks_y, blocks_z, y, z, shared, stream, arguments) == (1, 1, 1, 1, 0, 0, 0)
    assert (first, second, end, ctypes.c_size_t.from_address(size).value) == (1, 2, 0, loaded.packing.size)
    calls[loaded.kernel.name] += 1
    packed = ctypes.string_at(buffer, loaded.packing.size)
    fault = _machine.launch(loaded.run, loaded.image, blocks, threads, order, packed, len(packed))
    if fault and acts_like_a_card:
        _lost.append(f"CUDA_ERROR_ILLEGAL_ADDRESS: {fault.decode()}")
    elif fault:
        raise KernelFault(f"{loaded.kernel}: {fault.decode()}")


def _gemm(handle, flip_a, flip_b, m, n, k, alpha, *rest):
    """cublasGemmStridedBatchedEx."""
    calls["gemm"] += 1
    a, b, beta, c, (batches, compute, algorithm) = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13:]
    dtype, sizes = {0: "float32", 1: "float64", 2: "float16", 14: "bfloat16"}[c[1]], (batches, m, n, k)
    assert a[1] == b[1] == c[1] and (compute, algorithm) == (compute_type(dtype), -1)
    stored, wide = as_dtype(dtype).numpy, np.float64 if dtype == "float64" else np.float32
    alpha, beta = (np.frombuffer(ctypes.string_at(at, 8), wide)[0] for at in (alpha, beta))

    def operand(rows, columns, transposed, start, kind, leading, batch_stride):
        if not max(1, columns if transposed else rows) <= leading or min(sizes) < 1:
            raise KernelFault(f"cuBLAS refuses the leading dimension {leading} for the sizes {sizes}")
        strides = (leading, 1) if transposed else (1, leading)
        return strided(start, stored, (batches, rows, columns), (batch_stride, *strides))

    out = operand(m, n, False, *c)
    with np.errstate(all="ignore"):
        product = alpha * (operand(m, k, flip_a, *a).astype(wide) @ operand(k, n, flip_b, *b).astype(wide))
        out[...] = product + beta * out.astype(wide) if beta else product


def _refuse_lost(*_):
    if _lost:
        raise card_error(_lost[0])


def typed_errors(function):
    def typed(*args, **options):
        refuse_forked()
        _refuse_lost()
        return function(*args, **options)

    return typed


class Card:
    launch_kernel, end_of_extra = c_function(_launch_kernel, "qiiiiiiiqqq"), 0
    selection = c_function(_refuse_lost, "q"), (1,)
    _blas = c_function(_gemm, "qiiiiiq" + "qiiq" * 2 + "q" + "qiiq" + "iii"), 1

    def __init__(self, index):
        self.index, self.fence = index, fence

    def empty_pool(self):
        pass

    def properties(self):
        return "emulator", MEMORY_BYTES, (8, 0)

    @typed_errors
    def allocate(self, nbytes):
        return Segment(nbytes)

    @typed_errors
    def upload(self, buffer, data):
        calls["upload"] += 1
        device_bytes(buffer.ptr, data.size)[:] = data

    @typed_errors
    def download(self, buffer, offset, data):
        calls["download"] += 1
        data[:] = device_bytes(buffer.ptr + offset, data.size)

    @typed_errors
    def synchronize(self):
        calls["synchronize"] += 1

    def load(self, kernel):
        return Loaded(kernel)

    def blas(self):
        return self._blas

    def library_call(self, function, outputs, args):
        try:
            call = (
                reduce(getattr, function.split("."), array_library)
                if isinstance(function, str)
                else partial(function, array_library)
            )
        except AttributeError:
            raise NotFoundError(f"{function} is not available on gpu:{self.index}: CuPy lacks it.") from None
        results = call(*[self._view(arg) if isinstance(arg, Tensor) else arg for arg in args])
        for out, result in zip(outputs, results if isinstance(results, tuple) else [results], strict=True):
            self._view(out)[...] = result

    def _view(self, tensor):
        strides = [stride * tensor.dtype.itemsize for stride in tensor._strides]
        return np.ndarray(tensor._shape, tensor.dtype.numpy, _memory, address(tensor) - _START, strides)
