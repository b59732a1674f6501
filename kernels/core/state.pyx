"""What each thread sets for itself: grad mode, the current device, modes and how tensors are saved."""

from cpython.object cimport PyObject
from cpython.ref cimport Py_CLEAR, Py_INCREF


cdef extern from *:
    """
    static inline void *dg_thread_slot(void) {
        static _Thread_local void *slot[8];
        return slot;
    }
    """
    void* dg_thread_slot()


cdef ThreadState* thread_state() noexcept:
    return <ThreadState*>dg_thread_slot()


def is_grad_enabled():
    """Whether ops on this thread are recorded for backward."""
    return not thread_state().no_grad


def set_grad_mode(bint enabled):
    """Returns the previous mode."""
    previous = not thread_state().no_grad
    thread_state().no_grad = not enabled
    return previous


def in_backward():
    return thread_state().backward_depth > 0


def swap_saver(saver):
    """Have grad nodes keep `saver(tensor)`, a function of (op, name) that gives the tensor back."""
    cdef ThreadState* state = thread_state()
    previous = None if state.saver == NULL else <object>state.saver
    Py_CLEAR(state.saver)
    if saver is not None:
        Py_INCREF(saver)
        state.saver = <PyObject*>saver
    return previous


def float_reads():
    """How often this thread has taken floats out of a tensor, where no gradient can follow them."""
    return thread_state().float_reads
