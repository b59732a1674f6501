from cpython.object cimport PyObject

cdef struct ThreadState:
    bint no_grad
    int backward_depth
    PyObject* device
    PyObject* autocast
    PyObject* saver
    PyObject* write_log
    unsigned long float_reads

cdef ThreadState* thread_state() noexcept
