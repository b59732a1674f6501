from cpython.object cimport PyObject

cdef struct ThreadState:
    bint no_grad
    int backward_depth, composite_depth
    PyObject* device
    PyObject* modes
    PyObject* saver
    unsigned long float_reads

cdef ThreadState* thread_state() noexcept
