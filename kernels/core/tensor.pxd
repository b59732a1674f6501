from cpython.object cimport Py_TPFLAGS_HEAPTYPE, PyObject, PyTypeObject
from libc.stdint cimport uint32_t

from dygrad.kernels.core.array cimport dg_array, dg_itemsize
from dygrad.kernels.core.device cimport Device
from dygrad.kernels.core.storage cimport Storage, expose_storage, scheduler


cdef class Tensor:
    cdef dg_array array
    cdef Storage storage
    cdef PyObject* attributes
    cdef object __weakref__

    # See "Note: views" in tensor.pyx.
    cdef Tensor base
    cdef uint32_t epoch, generation
    cdef bint is_constant

    # Opaque here; the recorder gives them meaning.
    cdef bint differentiable
    cdef int slot
    cdef object node, accumulator


cdef class Recorder:
    cdef int record(self, object op, PyObject** args, Py_ssize_t count, object outputs) except -1
    cdef int refresh(self, Tensor view) except -1
    cdef int check_write(self, Tensor target, str op) except -1
    cdef int record_write(self, Tensor target, object value, bint value_is_private) except -1
    cdef int record_adoption(self, Tensor target, Tensor view) except -1
    cdef int record_rebind(self, Tensor target, Tensor source) except -1

cdef Recorder recorder
cdef int set_recorder(Recorder instance) except -1

cdef Tensor new_tensor(const dg_array* shape, int dtype, Device device)
cdef Tensor tensor_over(Storage storage, const dg_array* layout)
cdef Tensor root_of(Tensor tensor)
cpdef Tensor require_tensor(object value, str op, str arg)


cdef inline char* bind_computed(PyObject* tensor) noexcept:
    # `array.data` means nothing until this has derived it from the storage, and nothing outside the host.
    cdef dg_array* array = &(<Tensor>tensor).array
    array.data = <char*>(<Tensor>tensor).storage.block + array.offset * dg_itemsize(array.dtype)
    return array.data


cdef inline char* bind_memory(Tensor tensor) except? NULL:
    while tensor.storage.expression is not None:
        scheduler.compute(tensor.storage)
    return bind_computed(<PyObject*>tensor)


cdef inline char* expose(Tensor tensor) except? NULL:
    # The one way for an address to leave the dispatcher for good: to DLPack or data_ptr().
    bind_memory(tensor)
    expose_storage(tensor.storage, True)
    return bind_memory(tensor)


cdef inline bint is_tensor(PyObject* value) noexcept:
    # Numbers and None are static types, which spares a walk through their bases.
    return value.ob_type == <PyTypeObject*>Tensor or (
        value.ob_type.tp_flags & Py_TPFLAGS_HEAPTYPE and isinstance(<object>value, Tensor)
    )


cdef inline bint is_waiting(PyObject* value) noexcept:
    return is_tensor(value) and (<Tensor>value).storage.expression is not None


cdef inline bint is_stale(Tensor tensor) noexcept:
    return tensor.base is not None and tensor.epoch != tensor.base.epoch


cdef inline bint may_need_gradient(PyObject* value) noexcept:
    return is_tensor(value) and ((<Tensor>value).differentiable or is_stale(<Tensor>value))
