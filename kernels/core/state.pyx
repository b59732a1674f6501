"""What each thread sets for itself: grad mode, the current device, autocast and how tensors are saved."""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF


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


cdef object swap(PyObject** field, object value):
    previous = None if field[0] == NULL else <object>field[0]
    Py_XDECREF(field[0])
    field[0] = NULL
    if value is not None:
        Py_INCREF(value)
        field[0] = <PyObject*>value
    return previous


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


def autocast_state():
    cdef PyObject* state = thread_state().autocast
    return None if state == NULL else <object>state


def swap_autocast_state(state):
    return swap(&thread_state().autocast, state)


def swap_saver(saver):
    """Have grad nodes keep `saver(tensor)`, a function of (op, name) that gives the tensor back."""
    return swap(&thread_state().saver, saver)


def swap_write_log(log):
    """Have `log(tensor)` called before each write."""
    return swap(&thread_state().write_log, log)


def write_log():
    cdef PyObject* log = thread_state().write_log
    return None if log == NULL else <object>log


def float_reads():
    """How often this thread has taken floats out of a tensor, where no gradient can follow them."""
    return thread_state().float_reads
