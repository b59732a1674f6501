cimport cython
from cpython.object cimport PyObject

from dygrad.kernels.core.state cimport thread_state


cdef class Mode:
    cdef bint sees_calls


@cython.final
cdef class ModeStack:
    cdef int level
    cdef Mode mode
    cdef ModeStack below
    cdef Mode autocast, tracer  # found once, since they are asked for so often


# The threads that have a mode, plus the observers. While it is 0, a call asks nothing more.
cdef int interceptions
cdef tuple observers

cdef ModeStack swap_stack(ModeStack stack)
cpdef Mode swap_autocast(Mode mode)


cdef inline ModeStack thread_modes():
    cdef PyObject* stack = thread_state().modes if interceptions else NULL
    return None if stack == NULL else <ModeStack>stack


cdef inline object tracer_or_none():
    if not interceptions:
        return None
    cdef ModeStack stack = thread_modes()
    return None if stack is None else stack.tracer
