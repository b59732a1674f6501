"""The object behind each public function.

A positional call reaches the op with no Python frame, and a call that fails gets a typed error.
"""

cimport cython
from cpython.exc cimport PyErr_Fetch, PyErr_NormalizeException, PyErr_Restore, PyErr_SetObject
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF

from dygrad.kernels.core.capi cimport (
    PyMethod_New,
    PyObject_Vectorcall,
    PyVectorcall_NARGS,
    dg_enable_method_calls,
    dg_enable_vectorcall,
    items_of,
    pack,
    vectorcall_function,
)
from dygrad.kernels.core.modes cimport ModeStack, interceptions, thread_modes
from dygrad.kernels.dispatch.op cimport Op, invoke

from inspect import signature


cdef extern from *:
    void PyException_SetCause(object error, PyObject* cause)

ctypedef PyObject* (*unchecked_call)(object, PyObject**, size_t, PyObject*) noexcept


@cython.final
@cython.binding(False)
cdef class Function:
    cdef vectorcall_function entry
    cdef readonly object _function
    cdef readonly Op _op
    cdef frozenset keywords  # the function's own; any other goes to `translate`, if there is one
    cdef object translate
    cdef readonly object _precision
    cdef readonly bint _owns_errors
    cdef dict __dict__

    def __cinit__(self, function, Op op, frozenset keywords, translate, precision, bint owns_errors):
        self.entry = <vectorcall_function>guarded
        dg_enable_vectorcall(self, &self.entry)
        self._function = function
        self._op = op
        self.keywords = keywords
        self.translate = translate
        self._precision = precision
        self._owns_errors = owns_errors

    def __call__(self, *args, **keywords):
        if not keywords:
            return self.entry(self, items_of(args), len(args), NULL)
        values, names = args + tuple(keywords.values()), tuple(keywords)
        return self.entry(self, items_of(values), len(args), <PyObject*>names)

    def __get__(self, instance, owner):
        return self if instance is None else PyMethod_New(self, instance)

    @property
    def __code__(self):
        return self._function.__code__

    @property
    def __defaults__(self):
        return self._function.__defaults__

    @property
    def __signature__(self):
        return signature(self._function)

    def __reduce__(self):
        return self.__qualname__

    def __repr__(self):
        return f"<function {self.__qualname__}>"


# Failures are handled through the C API, so that a success pays for no `try` and a traceback gains no frame.
cdef PyObject* guarded(object instance, PyObject** args, size_t flagged_count, PyObject* names) noexcept:
    cdef PyObject* result = (<unchecked_call>enter)(instance, args, flagged_count, names)
    if result == NULL:
        explain_failure(instance, args, PyVectorcall_NARGS(flagged_count), names)
    return result


cdef void explain_failure(object function, PyObject** args, Py_ssize_t count, PyObject* names) noexcept:
    """Replace the pending error with a better one, if there is one."""
    cdef PyObject* kind
    cdef PyObject* error
    cdef PyObject* traceback
    PyErr_Fetch(&kind, &error, &traceback)
    PyErr_NormalizeException(&kind, &error, &traceback)
    better = None
    if isinstance(<object>error, Exception) and traceback != NULL:
        try:
            (<object>error).__traceback__ = <object>traceback
            better = explained(<object>error, function, args, count, names)
        except KeyboardInterrupt as interrupt:
            better = interrupt
        except Exception:  # The stack or the memory is full, or Python is shutting down.
            pass
    if better is None:
        PyErr_Restore(kind, error, traceback)
        return
    PyException_SetCause(better, error)  # which takes the reference
    Py_XDECREF(kind)
    Py_XDECREF(traceback)
    PyErr_SetObject(type(better), better)


cdef object explained(error, function, PyObject** args, Py_ssize_t count, PyObject* names):
    from dygrad._binding.blame import explain

    return explain(error, function, pack(args, count), keywords_of(args + count, names))


cdef dict keywords_of(PyObject** values, PyObject* names):
    return {} if names == NULL else dict(zip(<tuple>names, pack(values, len(<tuple>names))))


cdef object autocast_for(Function function):
    cdef ModeStack stack = thread_modes()
    if stack is None or stack.autocast is None:
        return None
    return stack.autocast if function._precision is not None or function in stack.autocast.functions else None


cdef object enter(object instance, PyObject** args, size_t flagged_count, PyObject* names):
    cdef Function self = <Function>instance
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count)
    if interceptions and (autocast := autocast_for(self)) is not None:
        return autocast.call_as_one_op(self, pack(args, count), keywords_of(args + count, names))
    if names == NULL:
        if self._op is not None and count == self._op.arity:
            return invoke(self._op, args, count)
    elif self.translate is not None and not self.keywords.issuperset(<tuple>names):
        given = keywords_of(args + count, names)
        return self.translate(self._function, self.keywords, pack(args, count), given)
    return PyObject_Vectorcall(self._function, args, flagged_count, names)


dg_enable_method_calls(Function)
