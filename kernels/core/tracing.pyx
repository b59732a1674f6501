"""The slot through which a tracer sees what is not an op: reads of sizes and values, aliases and writes."""

from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF


cdef extern from *:
    """
    static _Thread_local PyObject *dg_tracer;
    """
    PyObject* dg_tracer


cdef class Symbol:
    """A number that is known only when a traced program runs. Argument checks let it through to the op.

    A subclass gives it arithmetic, `apply(kind, *operands)`, and `sample`, the number at the traced sizes.
    """


tracing_threads = 0


cdef object thread_tracer():
    return None if dg_tracer == NULL else <object>dg_tracer


def current_tracer():
    return tracer_or_none()


def swap_tracer(tracer):
    """Set this thread's tracer, or None, and return the previous one."""
    global dg_tracer, tracing_threads
    previous = thread_tracer()
    tracing_threads += (tracer is not None) - (previous is not None)
    Py_XDECREF(dg_tracer)
    dg_tracer = NULL
    if tracer is not None:
        Py_INCREF(tracer)
        dg_tracer = <PyObject*>tracer
    return previous


def typical(size):
    """A plain number for a choice that changes no result, such as the cheapest order of some products."""
    return size.sample if isinstance(size, Symbol) else size


# The built-in max and min compare, and each way that a comparison goes needs a trace of its own.
def larger(one, other):
    return extreme("max", one, other)


def smaller(one, other):
    return extreme("min", one, other)


cdef object extreme(str kind, object one, object other):
    if isinstance(one, Symbol) or isinstance(other, Symbol):
        return (one if isinstance(one, Symbol) else other).apply(kind, one, other)
    return max(one, other) if kind == "max" else min(one, other)
