"""The object behind each public function.

A positional call reaches the op with no Python frame, and a call that fails gets a typed error.
"""

cimport cython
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
from dygrad.kernels.core.op cimport Op, invoke


@cython.final
@cython.binding(False)
cdef class Function:
    cdef vectorcall_function entry
    cdef readonly object _function
    cdef readonly Op _op
    cdef frozenset keywords  # the function's own; any other goes to `translate`, if there is one
    cdef object translate
    cdef dict __dict__

    def __cinit__(self, function, Op op, frozenset keywords, translate):
        self.entry = enter
        dg_enable_vectorcall(self, &self.entry)
        self._function = function
        self._op = op
        self.keywords = keywords
        self.translate = translate

    def __call__(self, *args, **keywords):
        if not keywords:
            return enter(self, items_of(args), len(args), NULL)
        values, names = args + tuple(keywords.values()), tuple(keywords)
        return enter(self, items_of(values), len(args), <PyObject*>names)

    def __get__(self, instance, owner):
        return self if instance is None else PyMethod_New(self, instance)

    @property
    def __code__(self):
        return self._function.__code__

    @property
    def __defaults__(self):
        return self._function.__defaults__

    def __reduce__(self):
        return self.__qualname__

    def __repr__(self):
        return f"<function {self.__qualname__}>"


ctypedef PyObject* (*unchecked_call)(object, PyObject**, size_t, PyObject*) noexcept


cdef object enter(object instance, PyObject** args, size_t flagged_count, PyObject* names):
    # Called through this type so that a success does not pay for entering a `try`.
    cdef PyObject* result = (<unchecked_call>forward)(instance, args, flagged_count, names)
    if result == NULL:
        fail(<Function>instance, args, PyVectorcall_NARGS(flagged_count), names)
    value = <object>result
    Py_XDECREF(result)
    return value


cdef int fail(Function self, PyObject** args, Py_ssize_t count, PyObject* names) except -1:
    try:
        raise_pending()
    except Exception as error:
        keys = () if names == NULL else <tuple>names
        keywords = dict(zip(keys, pack(args + count, len(keys))))
        better = explained(error, self, pack(args, count), keywords)
        if better is None:
            raise
        raise better from error


cdef inline int raise_pending() except -1:
    return -1


cdef object explained(error, function, tuple args, dict keywords):
    try:
        from dygrad._blame import explain

        return explain(error, function, args, keywords)
    except Exception:  # The stack or the memory is full, or Python is shutting down.
        return None


cdef object forward(object instance, PyObject** args, size_t flagged_count, PyObject* names):
    cdef Function self = <Function>instance
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count)
    if names == NULL:
        if self._op is not None and count == self._op.arity:
            return invoke(self._op, args, count)
    elif self.translate is not None and not self.keywords.issuperset(<tuple>names):
        values = pack(args + count, len(<tuple>names))
        return self.translate(
            self._function, self.keywords, pack(args, count), dict(zip(<tuple>names, values))
        )
    return PyObject_Vectorcall(self._function, args, flagged_count, names)


dg_enable_method_calls(Function)
