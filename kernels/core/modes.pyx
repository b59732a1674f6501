"""Modes change what ops do on one thread. Observers watch the ops of all threads.

Note: modes. A thread's modes form a stack, ordered by level, whatever order they were entered in. A call of
an op goes to the highest mode. While that runs, the stack holds only the modes below it, so it passes the
call on by calling the op again. Observers see each op that is left when the modes are done.
"""

cimport cython
from cpython.object cimport PyObject
from cpython.ref cimport Py_DECREF, Py_INCREF

from dygrad.kernels.core.state cimport thread_state

cdef enum:
    # A mode that does not see calls must be lower than all that do.
    WRITE_LOG_LEVEL = 0
    TRACER_LEVEL = 100
    AUTOCAST_LEVEL = 1000

WRITE_LOG, TRACER, AUTOCAST = WRITE_LOG_LEVEL, TRACER_LEVEL, AUTOCAST_LEVEL
interceptions, observers = 0, ()


cdef class Mode:
    """A subclass defines `__call__(op, args)` to see calls, or `before_write` to see just the writes."""

    def __cinit__(self):
        self.sees_calls = callable(self)

    def before_write(self, target):
        pass


@cython.final
cdef class ModeStack:
    """Immutable, so that taking modes off and putting them back is one assignment."""


cdef ModeStack pushed(ModeStack below, int level, Mode mode):
    cdef ModeStack stack = ModeStack.__new__(ModeStack)
    stack.level, stack.mode, stack.below = level, mode, below
    stack.autocast = mode if level == AUTOCAST_LEVEL else None if below is None else below.autocast
    stack.tracer = mode if level == TRACER_LEVEL else None if below is None else below.tracer
    return stack


cdef ModeStack replaced(ModeStack stack, int level, Mode mode):
    if stack is not None and stack.level > level:
        return pushed(replaced(stack.below, level, mode), stack.level, stack.mode)
    if stack is not None and stack.level == level:
        stack = stack.below
    return stack if mode is None else pushed(stack, level, mode)


cdef ModeStack swap_stack(ModeStack stack):
    global interceptions
    cdef ModeStack previous = thread_modes()
    interceptions += (stack is not None) - (previous is not None)
    thread_state().modes = NULL
    if stack is not None:
        Py_INCREF(stack)
        thread_state().modes = <PyObject*>stack
    if previous is not None:
        Py_DECREF(previous)
    return previous


cpdef Mode mode_at(int level):
    cdef ModeStack stack = thread_modes()
    while stack is not None and stack.level != level:
        stack = stack.below
    return None if stack is None else stack.mode


cpdef Mode swap_mode(int level, Mode mode):
    """Put a mode, or None, at a level of this thread's stack, and return what was there."""
    cdef Mode previous = mode_at(level)
    if mode is not previous:
        swap_stack(replaced(thread_modes(), level, mode))
    return previous


cpdef Mode swap_autocast(Mode mode):
    return swap_mode(AUTOCAST_LEVEL, mode)


def swap_tracer(Mode mode):
    return swap_mode(TRACER_LEVEL, mode)


def current_autocast():
    return mode_at(AUTOCAST_LEVEL)


def current_tracer():
    return tracer_or_none()


def add_observer(observer):
    """Pass every op, on every thread, through `observer(op, args, proceed)`."""
    global interceptions, observers
    observers += (observer,)
    interceptions += 1


def remove_observer(observer):
    global interceptions, observers
    cdef Py_ssize_t position = observers.index(observer)
    observers = observers[:position] + observers[position + 1:]
    interceptions -= 1


def is_intercepting():
    return interceptions > 0
