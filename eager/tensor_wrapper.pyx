"""The tensor wrapper: a value saved for backward.

It is a snapshot of memory and layout, never the tensor, which may own the node that holds the wrapper.
"""

cimport cython
from cpython.object cimport PyObject

from dygrad.kernels.core.capi cimport dg_keep_spares, dg_park, dg_reuse, dg_salvage, dg_spares
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.tensor cimport Tensor, tensor_over
from dygrad.kernels.dispatch.snapshot cimport Snapshot, capture, detach


cdef class TensorWrapper(Snapshot):
    cpdef Tensor unwrap(self, str op, str name):
        """The saved value, with no history. `op` and `name` are for the error if it cannot be had."""
        return tensor_over(self.storage, &self.layout)


@cython.final
cdef class DeferredWrapper(TensorWrapper):
    """Holds the function that the thread's saver gave for the tensor, in place of its memory."""

    cdef object restore

    cpdef Tensor unwrap(self, str op, str name):
        return self.restore(op, name)


cdef dg_spares spares


cdef void recycle(PyObject* dying) noexcept:
    detach(<Snapshot>dying)
    if dg_salvage(&spares, dying):
        (<TensorWrapper>dying).storage = None
        dg_park(&spares, dying)


dg_keep_spares(&spares, TensorWrapper, recycle)


cpdef TensorWrapper wrap(Tensor tensor, int slot, bint is_output):
    cdef TensorWrapper wrapper
    if thread_state().saver == NULL:
        wrapper = <TensorWrapper>dg_reuse(&spares) if spares.count else TensorWrapper.__new__(TensorWrapper)
        capture(wrapper, tensor)
    else:
        wrapper = deferred(tensor)
    wrapper.slot = slot
    wrapper.is_output = is_output
    return wrapper


cdef DeferredWrapper deferred(Tensor tensor):
    cdef DeferredWrapper wrapper = DeferredWrapper.__new__(DeferredWrapper)
    cdef PyObject* saver = thread_state().saver
    # What a saver reads of a tensor does not take the computation out of the graph.
    cdef unsigned long float_reads = thread_state().float_reads
    thread_state().saver = NULL
    try:
        if tensor.storage.device.level:
            wrapper.restore = tensor.storage.device.backend.saved_by(<object>saver, tensor)
        else:
            wrapper.restore = (<object>saver)(tensor_over(tensor.storage, &tensor.array))
    finally:
        thread_state().saver, thread_state().float_reads = saver, float_reads
    return wrapper
