"""Replays a graph: a list of calls whose arguments come from numbered slots."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_GET_ITEM
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.object cimport PyObject
from cpython.tuple cimport PyTuple_GET_ITEM

from dygrad.kernels.core.capi cimport PyObject_Vectorcall
from dygrad.kernels.core.modes cimport swap_autocast
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.storage cimport scheduler
from dygrad.kernels.core.tensor cimport Tensor, is_waiting
from dygrad.kernels.dispatch.op cimport MAX_ARGUMENTS, is_exclusive

from dygrad.kernels.cpu.native import swap_own_threads
from dygrad.kernels.ops.copy import clone


@cython.final
cdef class Call:
    """A slot from 0 up is a register, and slot ~n is the nth fixed argument.

    `dying` are the registers to empty afterwards. `inplace` is the function's form that writes to its first
    argument, if that dies here.
    """

    cdef object function, inplace
    cdef Py_ssize_t* slots
    cdef Py_ssize_t count
    cdef tuple results, dying

    def __cinit__(
        self, function, tuple slots not None, tuple results not None, tuple dying not None, inplace=None
    ):
        self.function, self.results, self.dying, self.inplace = function, results, dying, inplace
        self.slots = <Py_ssize_t*>PyMem_Malloc((len(slots) + 1) * sizeof(Py_ssize_t))
        if self.slots == NULL:
            raise MemoryError()
        for slot in slots:
            self.slots[self.count] = slot
            self.count += 1

    def __dealloc__(self):
        PyMem_Free(self.slots)

    cdef int run(self, list registers, tuple fixed) except -1:
        cdef PyObject* args[MAX_ARGUMENTS]
        cdef Py_ssize_t i
        if self.count > MAX_ARGUMENTS:
            made = self.function(*[<object>at(self.slots[i], registers, fixed) for i in range(self.count)])
        else:
            for i in range(self.count):
                args[i] = at(self.slots[i], registers, fixed)
            function = self.inplace if self.inplace is not None and is_spare(args[0]) else self.function
            made = PyObject_Vectorcall(function, args, self.count, NULL)
        if type(made) is tuple:
            for i, register in enumerate(self.results):
                registers[register] = (<tuple>made)[i]
        else:
            registers[self.results[0]] = made
        for register in self.dying:
            registers[register] = None
        return 0


cdef inline bint is_spare(PyObject* tensor) noexcept:
    return thread_state().no_grad and (<Tensor>tensor).array.contiguous and is_exclusive(tensor)


cdef inline PyObject* at(Py_ssize_t slot, list registers, tuple fixed) noexcept:
    return PyList_GET_ITEM(registers, slot) if slot >= 0 else PyTuple_GET_ITEM(fixed, ~slot)


@cython.final
cdef class Machine:
    """Holds no state between runs, so threads can share it. The inputs go in the first registers."""

    cdef tuple calls, outputs
    cdef Py_ssize_t register_count, fixed_count

    def __cinit__(self, calls, outputs, Py_ssize_t register_count, Py_ssize_t fixed_count):
        self.calls, self.outputs = tuple(calls), tuple(outputs)
        self.register_count, self.fixed_count = register_count, fixed_count
        for call in self.calls:
            self.check_slots([(<Call?>call).slots[i] for i in range((<Call?>call).count)])
        self.check_slots(self.outputs)

    cdef int check_slots(self, slots) except -1:
        for slot in slots:
            if not -self.fixed_count <= slot < self.register_count:
                raise IndexError(f"there is no slot {slot}")
        return 0

    def run(self, list inputs not None, tuple fixed not None, bint records, int threads):
        """The outputs: computed, contiguous, and with memory of their own. The trace has applied autocast."""
        cdef bint no_grad = thread_state().no_grad
        cdef int outer_threads = swap_own_threads(threads) if threads else 0
        thread_state().no_grad = no_grad or not records
        autocast = swap_autocast(None)
        try:
            return owned(self.replay(inputs, fixed))
        finally:
            thread_state().no_grad = no_grad
            swap_autocast(autocast)
            if threads:
                swap_own_threads(outer_threads)

    cpdef list replay(self, list inputs, tuple fixed):
        """The outputs as they come, for a graph inside a run."""
        cdef list registers = inputs + [None] * (self.register_count - len(inputs))
        if len(fixed) != self.fixed_count:
            raise IndexError(f"expected {self.fixed_count} fixed arguments")
        for call in self.calls:
            (<Call>call).run(registers, fixed)
            PyErr_CheckSignals()
        return [<object>at(slot, registers, fixed) for slot in self.outputs]


cdef list owned(list outputs):
    cdef Py_ssize_t i
    cdef bint waits = False
    for i in range(len(outputs)):
        if not ((<Tensor?>outputs[i]).array.contiguous and is_exclusive(PyList_GET_ITEM(outputs, i))):
            outputs[i] = clone(outputs[i])
        waits |= is_waiting(PyList_GET_ITEM(outputs, i))
    if waits:
        scheduler.compute_all([(<Tensor>output).storage for output in outputs])
    return outputs
