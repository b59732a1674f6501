from cpython.object cimport PyObject

cdef struct ThreadState:
    bint no_grad
    int backward_depth
    PyObject* device
    PyObject* autocast
    PyObject* saved_tensor_hooks

cdef ThreadState* thread_state() noexcept
