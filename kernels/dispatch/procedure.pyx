"""Ops that only write to their arguments."""

cimport cython
from cpython.object cimport PyObject

from dygrad.kernels.core.capi cimport PyObject_Vectorcall, items_of
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.tensor cimport Tensor, is_tensor
from dygrad.kernels.dispatch.op cimport Kernel, Op, kernel_for, launch
from dygrad.kernels.dispatch.snapshot cimport before_write
from dygrad.kernels.dispatch.write cimport check_writable

from dygrad.kernels.dispatch.op import split_names


@cython.final
cdef class Procedure(Op):
    """Changes tensors, or lists of them, in place and with no history, as an optimizer does."""

    cdef readonly tuple writes
    cdef unsigned written

    def __init__(self, str name, str params, dtypes, str writes, composite):
        Op.__init__(self, name, params, "", dtypes, composite, "")
        self.takes_lists = True
        self.writes = split_names(writes)
        for item in self.writes:
            self.written |= 1 << self.inputs.index(item)

    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef Tensor first = None
        cdef list targets = []
        cdef Tensor item
        cdef PyObject** items
        cdef Py_ssize_t i, j, length
        for i in range(count):
            items, length = &args[i], 1
            if isinstance(<object>args[i], (list, tuple)):
                items, length = items_of(<object>args[i]), len(<object>args[i])
            for j in range(length):
                if not is_tensor(items[j]):
                    continue
                item = <Tensor>items[j]
                if first is None:
                    first = item
                elif item.storage.device is not first.storage.device:
                    raise self.mixed_devices(first.storage.device, item.storage.device)
                if self.written >> i & 1:
                    check_writable(item, self.name)
                    targets.append(item)
        if first is not None:
            self.run(first, args, count, targets)

    cdef int run(self, Tensor first, PyObject** args, Py_ssize_t count, list targets) except -1:
        cdef Kernel kernel = kernel_for(self, first.storage.device, first.array.dtype)
        cdef Tensor target
        cdef bint no_grad = thread_state().no_grad
        # All copies come first, so that a lack of memory leaves every tensor as it was.
        for target in targets:
            before_write(target)
        if kernel is not None:
            launch(kernel, self, args, count)
        elif not self.dtype_mask >> first.array.dtype & 1:
            raise self.missing_kernel(first.storage.device, first.array.dtype)
        elif self.composite is None:
            launch(self.substitute(first.storage.device, first.array.dtype), self, args, count)
        else:
            thread_state().no_grad = True
            try:
                PyObject_Vectorcall(self.composite, args, count, NULL)
            finally:
                thread_state().no_grad = no_grad
        for target in targets:
            target.storage.version += 1
        return 0
