"""The object behind each public function.

A call with the op's arguments reaches it with no Python frame, and a call that fails gets a typed error.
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
from dygrad.kernels.dispatch.op cimport MAX_ARGUMENTS, Op, invoke

from inspect import signature

from dygrad._binding.aliases import own_names


cdef extern from *:
    void PyException_SetCause(object error, PyObject* cause)

ctypedef PyObject* (*unchecked_call)(object, PyObject**, size_t, PyObject*) noexcept


cdef enum:
    MOST_SPELLINGS = 64


@cython.final
cdef class Spelling:
    """The keywords of a call, under the function's own names."""

    cdef tuple names
    cdef Py_ssize_t first_position  # where they are consecutive parameters; else -1


@cython.final
@cython.binding(False)
cdef class Function:
    cdef vectorcall_function entry
    cdef readonly object _function
    cdef readonly Op _op
    cdef frozenset keywords  # the function's own; any other goes to `translate`, if there is one
    cdef object translate
    cdef dict spellings  # for each tuple of keywords that has been given, what `spelled` made of it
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
    cdef Py_ssize_t total = count
    cdef Spelling spelling = None
    if names != NULL:
        spelling = spelled(self, <tuple>names)
        if spelling is None:
            given = keywords_of(args + count, names)
            return self.translate(self._function, self.keywords, pack(args, count), given)
        names = <PyObject*>spelling.names
        total = count + len(spelling.names) if spelling.first_position == count else -1
    if self._op is not None and total == self._op.arity:
        if not self._op.variadic:
            return invoke(self._op, args, total)
        if type(<object>args[0]) is list or type(<object>args[0]) is tuple:
            if 0 < len(<object>args[0]) <= MAX_ARGUMENTS - total:
                return invoke_spread(self._op, args, total)
    return PyObject_Vectorcall(self._function, args, flagged_count, names)


cdef object invoke_spread(Op op, PyObject** args, Py_ssize_t count):
    """Call a variadic op with the items of the first argument."""
    cdef tuple inputs = tuple(<object>args[0])
    cdef PyObject* spread[MAX_ARGUMENTS]
    cdef Py_ssize_t i, length = len(inputs)
    for i in range(length + count - 1):
        spread[i] = items_of(inputs)[i] if i < length else args[i - length + 1]
    return invoke(op, spread, length + count - 1)


cdef Spelling spelled(Function function, tuple given):
    """None if the call must go to `translate`."""
    if function.spellings is None:
        function.spellings = {}
    cdef Spelling spelling = <Spelling>function.spellings.get(given)
    if spelling is not None:
        return spelling
    names = given if function.translate is None else own_names(given, function.keywords)
    if names is None:
        return None
    spelling = Spelling.__new__(Spelling)
    spelling.names, spelling.first_position = names, -1
    if function._op is not None and names:
        code = function._function.__code__
        positional = code.co_varnames[:code.co_argcount]
        if names[0] in positional and positional[positional.index(names[0]):][:len(names)] == names:
            spelling.first_position = positional.index(names[0])
    if len(function.spellings) < MOST_SPELLINGS:
        function.spellings[given] = spelling
    return spelling


dg_enable_method_calls(Function)
