"""Fingerprints, which tell whether a tensor was computed again with the same values, without keeping them."""

from cpython.object cimport Py_TYPE, PyObject
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from dygrad.kernels.core.array cimport dg_extent, dg_is_half, dg_itemsize, dg_may_overlap_itself
from dygrad.kernels.core.tensor cimport Tensor, bind_memory
from dygrad.kernels.dispatch.op cimport converted

from dygrad.kernels.core.dtype import float32
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops.copy import cast, concat, embed
from dygrad.kernels.ops.view import reshape

# A prime, so that the rows of the sums do not line up with an axis of the tensor.
cdef int64_t WIDTH = 509


cdef inline uint64_t mixed(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ state >> 29


cdef uint64_t hash_bytes(const char* data, int64_t size) noexcept nogil:
    # Independent chains, so that their multiplications overlap.
    cdef uint64_t chains[8]
    cdef uint64_t words[8]
    cdef uint64_t total = size
    cdef int64_t start, i
    for i in range(8):
        chains[i] = i + 1
    for start in range(0, size, 64):
        if size - start >= 64:
            memcpy(words, data + start, 64)
        else:
            for i in range(8):
                words[i] = 0
            memcpy(words, data + start, size - start)
        for i in range(8):
            chains[i] = mixed(chains[i], words[i])
    for i in range(8):
        total = mixed(total, chains[i])
    return total


def fingerprint(Tensor tensor not None):
    """On the host, a hash of the bits. Elsewhere sums may run in any order, so it is some rounded sums."""
    cdef int64_t low, high, count = tensor.array.numel, size = dg_itemsize(tensor.array.dtype)
    cdef uint64_t digest
    if not tensor.storage.device.is_host:
        return sums_of(tensor) if count else 0
    dg_extent(&tensor.array, &low, &high)
    if high - low != count or dg_may_overlap_itself(&tensor.array):
        tensor, low = converted(tensor, tensor.array.dtype), 0
    cdef const char* data = bind_memory(tensor) + (low - tensor.array.offset) * size
    if count * size < 1 << 16:
        return hash_bytes(data, count * size)
    with nogil:
        digest = hash_bytes(data, count * size)
    return digest


cdef tuple sums_of(Tensor tensor):
    cdef int64_t count = tensor.array.numel, width = min(count, WIDTH), rows = (count + width - 1) // width
    tolerance = 0.05 if dg_is_half(tensor.array.dtype) else 1e-4
    flat = reshape(cast(abs(tensor) if tensor.dtype.is_complex else tensor, float32), (count,))
    table = reshape(embed(flat, (rows * width,), (slice(count),)), (rows, width))
    return concat(reduction.sum(table, 0, False), reduction.sum(table, 1, False), 0), tolerance


def fields_of(instance):
    """The bytes of a compiled object's own fields."""
    cdef Py_ssize_t header = sizeof(PyObject)
    return (<const char*><PyObject*>instance)[header:Py_TYPE(instance).tp_basicsize]


def all_match(list firsts, list seconds):
    """Whether two lists of fingerprints agree. It waits once for each device."""
    cdef dict faults = {}
    for first, second in zip(firsts, seconds):
        if type(first) is tuple and type(second) is tuple:
            (old, tolerance), new = first, second[0]
            scale = abs(old) + reduction.mean(abs(old), None, False)
            differs = (abs(new - old) > tolerance * scale) | ((old == old) != (new == new))
            faults[old._device] = reduction.sum(differs, None, False) + faults.get(old._device, 0)
        elif first != second:
            return False
    return not any(faults.values())
