# cython: auto_pickle=False
"""A thread's autocast state, and the interceptor that applies it.

Compiled code needs no lock, which a fork could leave held, and no finalizer in Python, which would swallow Ctrl-C.
"""

from dygrad.kernels.core.op import add_interceptor, remove_interceptor
from dygrad.kernels.core.state import swap_autocast_state

cdef Py_ssize_t alive = 0


def intercept(op, args, proceed):
    state = swap_autocast_state(None)  # the ops that this one calls are parts of it
    if state is None:
        return proceed(op, args)
    try:
        return proceed(op, state.policy.cast_inputs(op, args))
    finally:
        swap_autocast_state(state)


cdef class State:
    """Ops are intercepted only while one lives. It can outlive its `with` block: recompute replays it."""

    cdef readonly object policy

    def __cinit__(self):
        global alive
        alive += 1
        if alive == 1:
            add_interceptor(intercept)

    def __init__(self, policy):
        self.policy = policy

    def __dealloc__(self):
        global alive
        alive -= 1
        if alive == 0:
            remove_interceptor(intercept)


def is_intercepting():
    return alive > 0
