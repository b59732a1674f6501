"""The module that all C kernels link into. It gives each op those of the chosen ISA."""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cpython.long cimport PyLong_AsUnsignedLongLongMask
from cpython.object cimport PyObject
from libc.stdint cimport int64_t
from libc.stdlib cimport free
from libc.string cimport strcmp, strlen

from dygrad.kernels.core.array cimport DG_COMPLEX128, DG_COMPLEX64, DG_FLOAT64, DG_INT64, dg_array
from dygrad.kernels.core.capi cimport NONE, items_of
from dygrad.kernels.core.dtype cimport DType
from dygrad.kernels.core.tensor cimport Tensor, bind_memory, is_tensor, tensor_over
from dygrad.kernels.dispatch.fusion.chain cimport Chain, Value
from dygrad.kernels.dispatch.op cimport MAX_ARGUMENTS, Kernel, Op, converted, copy_into

import os

from dygrad.kernels.core.dtype import ALL
from dygrad.kernels.core.errors import (
    InvalidArgumentError,
    InvalidTypeError,
    OutOfRangeError,
    ResourceExhaustedError,
    UnavailableError,
)


cdef extern from "elementwise/map.h" nogil:
    enum:
        DG_MAX_OPERANDS
        DG_OK
        DG_NO_MEMORY
        DG_BAD_INDEX

    ctypedef struct dg_arg:
        const dg_array* array
        const dg_array** arrays
        int64_t integer
        double real
        int64_t count

    ctypedef struct dg_status:
        int code
        int64_t index, size
        const char* message

    ctypedef struct dg_kernel:
        const char* op
        const char* signature
        unsigned dtypes
        int isa
        dg_status (*function)(const dg_arg* args) noexcept nogil
        dg_kernel* next

    ctypedef struct dg_map_op:
        int cost

    int dg_selected_isa
    int dg_supported_isa()
    const dg_kernel* dg_kernels()
    const dg_map_op* dg_find_map(const char* op)
    void dg_map(const dg_map_op* op, int dtype, const dg_array* out, const dg_array** inputs)
    void dg_copy(const dg_array* out, const dg_array* source)


cdef extern from "conv/winograd.h" nogil:
    void dg_allow_winograd(bint allowed)


cdef extern from "runtime/pool.h" nogil:
    enum:
        DG_MAX_THREADS

    int dg_num_threads()
    void dg_set_num_threads(int count)
    int dg_swap_own_threads(int count)
    void dg_trim_scratch()
    void dg_parallel_for(int64_t, int64_t, void (*task)(void*, int64_t, int64_t) noexcept, void* job)


include "launch.pxi"
include "chains.pxi"
include "handles.pxi"
include "python_kernels.pxi"

MAX_THREADS = DG_MAX_THREADS
ISAS = ("baseline", "avx2", "avx512")

cdef ChainRunner chain_runner = ChainRunner()


cdef int select_isa() except -1:
    global dg_selected_isa
    supported = ISAS[:dg_supported_isa() + 1]
    wanted = os.environ.get("DYGRAD_ISA", "").strip().lower() or supported[-1]
    if wanted not in supported:
        raise UnavailableError(f"DYGRAD_ISA is {wanted!r}, but this CPU offers: {', '.join(supported)}.")
    dg_selected_isa = ISAS.index(wanted)
    return 0


cdef int register_map(Op op, const dg_map_op* loops) except -1:
    cdef MapKernel kernel
    cdef DType dtype
    for dtype in op.dtypes:
        if loops == NULL or dtype.code < DG_COMPLEX64:
            kernel = MapKernel()
            kernel.loops, kernel.dtype = loops, dtype.code
            kernel.chain_runner, kernel.cost = chain_runner, 1 if loops == NULL else loops.cost
            op.register("cpu", (dtype,), kernel)
    return 0


def register_kernels(Op op not None):
    """Give an op its C kernels, of the highest ISA that is allowed."""
    cdef const dg_kernel* entry
    cdef NativeKernel kernel
    cdef bytes name = op.name.encode()
    cdef int isa
    if name == b"copy":
        register_map(op, NULL)
    elif hasattr(op, "body") and dg_find_map(name) != NULL:
        register_map(op, dg_find_map(name))
    for isa in range(dg_selected_isa + 1):
        entry = dg_kernels()
        while entry != NULL:
            if entry.isa == isa and strcmp(entry.op, name) == 0:
                kernel = NativeKernel()
                kernel.entry, kernel.letters = entry, strlen(entry.signature)
                kernel.takes_chains = b"e" in <bytes>entry.signature
                dtypes = [dtype for dtype in ALL if entry.dtypes >> (<DType>dtype).code & 1]
                op.register("cpu", dtypes, kernel)
            entry = entry.next


def selected_isa():
    return ISAS[dg_selected_isa]


def supported_isas():
    return ISAS[:dg_supported_isa() + 1]


def get_num_threads():
    return dg_num_threads()


def set_num_threads(int count):
    with nogil:
        dg_set_num_threads(count)


def swap_own_threads(int count):
    return dg_swap_own_threads(count)


def allow_winograd(bint allowed):
    dg_allow_winograd(allowed)


select_isa()
