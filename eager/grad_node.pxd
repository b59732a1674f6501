from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from dygrad.kernels.core.array cimport DG_MAX_RANK
from dygrad.kernels.core.tensor cimport Tensor

# Where the gradient of one input goes: an output slot of an earlier node. NULL for a constant.
cdef struct Edge:
    PyObject* node
    int slot

# What the gradient of one output must look like.
cdef struct SlotMeta:
    PyObject* device
    int dtype, rank
    int64_t shape[DG_MAX_RANK]


cdef class GradNode:
    cdef Edge* edges
    cdef SlotMeta* slots
    cdef int edge_count, slot_count
    cdef uint64_t sequence  # above that of every node that an edge leads to
    cdef bint released  # backward has freed what this node needs to run
    cdef bint broadcasts  # its results may have the output's shape, for the engine to sum back
    cdef public dict _hooks  # slot -> SlotHooks
    cdef public str _origin  # the user's forward line, while debugging
    cdef Edge inline_edges[3]
    cdef SlotMeta inline_slot

    cdef void disconnect(self) noexcept
    cdef int reserve_edges(self, Py_ssize_t count) except -1
    cdef int reserve_slots(self, Py_ssize_t count) except -1
    cdef void describe(self, int slot, Tensor output) noexcept
    cdef void own(self, int slot, Tensor output) noexcept
    cdef int stamp(self) except -1
    cdef int apply(self, PyObject** gradients, PyObject** results, const int* targets) except -1
    cdef int release(self) except -1


cdef inline int give(PyObject** place, object value) except -1:
    # Stores an owned reference in an empty place; None stays NULL.
    if value is not None:
        Py_INCREF(value)
        place[0] = <PyObject*>value
    return 0


cdef inline object peek(PyObject* place):
    return None if place == NULL else <object>place


cdef extern from "Python.h":
    void Py_INCREF(object value)
