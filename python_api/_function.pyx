"""The object behind each public function: a positional call reaches the op with no Python frame."""

cimport cython
from cpython.object cimport PyObject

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
    cdef frozenset keywords  # the function's own; any other goes to `translate`
    cdef object translate
    cdef dict __dict__

    def __cinit__(self, function, Op op, frozenset keywords not None, translate):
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

    def __reduce__(self):
        return self.__qualname__

    def __repr__(self):
        return f"<function {self.__qualname__}>"


cdef object enter(object instance, PyObject** args, size_t flagged_count, PyObject* names):
    cdef Function self = <Function>instance
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count)
    if names == NULL:
        if self._op is not None and count == self._op.arity:
            return invoke(self._op, args, count)
    elif not self.keywords.issuperset(<tuple>names):
        values = pack(args + count, len(<tuple>names))
        return self.translate(
            self._function, self.keywords, pack(args, count), dict(zip(<tuple>names, values))
        )
    return PyObject_Vectorcall(self._function, args, flagged_count, names)


dg_enable_method_calls(Function)
