from cpython.object cimport PyObject
from libc.stdint cimport uint64_t

from dygrad.eager.grad_node cimport GradNode

cdef struct Step:
    PyObject* node  # borrowed: the roots keep the whole graph alive
    uint64_t priority
    int waiting  # edges that have yet to deliver
    int first_target, first_place
    bint runs, is_captured


cdef class Schedule:
    cdef Step* steps
    cdef int* targets  # for each edge, the step that it delivers to, or -1
    cdef int* table
    cdef int* ready
    cdef int step_count, step_capacity, target_count, target_capacity, ready_count
    cdef int place_count, most_edges

    cdef int find(self, PyObject* node) noexcept
    cdef int step_of(self, GradNode node) except -1
    cdef int grow(self) except -1
    cdef int explore(self, uint64_t earliest, set blocked) except -1
    cdef int prune(self, dict captured) except -1
    cdef int start(self) except -1
    cdef void push(self, int step) noexcept
    cdef int pop(self) noexcept
