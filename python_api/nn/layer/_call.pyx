# cython: auto_pickle=False
"""Calling a layer, with no Python frame and no tuple of arguments between the caller and `forward`."""

from cpython.object cimport PyObject

from dygrad.kernels.core.capi cimport PyVectorcall_NARGS, dg_enable_vectorcall, pack, vectorcall_function


cdef extern from *:
    """
    #define has_call_of(instance, kind) (Py_TYPE(instance)->tp_call == ((PyTypeObject *)kind)->tp_call)
    #define go_deeper() (Py_EnterRecursiveCall(" while calling a layer") ? -1 : 0)
    #define call_slot(instance, args, keywords) Py_TYPE(instance)->tp_call(instance, args, keywords)
    """
    bint has_call_of(object instance, object kind)
    object call_slot(object instance, tuple args, dict keywords)
    object PyObject_VectorcallMethod(object name, PyObject** args, size_t count, PyObject* keywords)
    int go_deeper() except -1
    void Py_LeaveRecursiveCall()

cdef enum:
    MOST_ARGUMENTS = 15


cdef class CallableLayer:
    cdef vectorcall_function entry
    cdef public dict _forward_pre_hooks, _forward_post_hooks

    def __cinit__(self):
        self._forward_pre_hooks = {}
        self._forward_post_hooks = {}
        self.entry = enter
        dg_enable_vectorcall(self, &self.entry)

    def __call__(self, /, *inputs, **kwargs):
        if self._forward_pre_hooks or self._forward_post_hooks:
            return self._call_with_hooks(inputs, kwargs)
        return self.forward(*inputs, **kwargs)


cdef object enter(object instance, PyObject** args, size_t flagged_count, PyObject* names):
    cdef CallableLayer self = <CallableLayer>instance
    cdef Py_ssize_t i, count = PyVectorcall_NARGS(flagged_count)
    cdef Py_ssize_t total = count if names == NULL else count + len(<tuple>names)
    cdef PyObject* joined[MOST_ARGUMENTS + 1]
    go_deeper()
    try:
        # A subclass may define `__call__`, or be given one later.
        if (
            self._forward_pre_hooks
            or self._forward_post_hooks
            or total > MOST_ARGUMENTS
            or not has_call_of(instance, CallableLayer)
        ):
            keywords = {} if names == NULL else dict(zip(<tuple>names, pack(args + count, total - count)))
            return call_slot(instance, pack(args, count), keywords)
        joined[0] = <PyObject*>instance
        for i in range(total):
            joined[i + 1] = args[i]
        return PyObject_VectorcallMethod("forward", joined, count + 1, names)
    finally:
        Py_LeaveRecursiveCall()
