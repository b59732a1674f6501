"""The default collation, straight into CPU tensors, for samples that are all laid out alike."""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy

from dygrad.kernels.core.array cimport DG_FLOAT64, DG_INT64, DG_MAX_RANK, dg_array, dg_itemsize, dg_same_shape
from dygrad.kernels.core.capi cimport items_of
from dygrad.kernels.core.device cimport host
from dygrad.kernels.core.dtype cimport DType
from dygrad.kernels.core.modes cimport interceptions
from dygrad.kernels.core.tensor cimport Tensor, bind_memory, may_need_gradient, new_tensor

import numpy as np

from dygrad.kernels.core.dtype import ALL, bfloat16


cdef extern from *:
    """
    /* The start of an ndarray, which NumPy's ABI fixes. The buffer protocol costs more than a row. */
    typedef struct {
        PyObject_HEAD
        char *data;
        int rank;
        Py_ssize_t *shape, *strides;
        PyObject *base, *dtype;
        int flags;
    } numpy_array;
    """
    int Py_EnterRecursiveCall(const char* where) except *
    void Py_LeaveRecursiveCall()

    ctypedef struct numpy_array:
        char* data
        int rank
        Py_ssize_t* shape
        PyObject* dtype
        int flags

cdef enum:
    C_CONTIGUOUS = 1

cdef object ndarray = np.ndarray
cdef dict dtypes = {dtype.numpy: dtype for dtype in ALL if dtype is not bfloat16}
cdef dict scalars = {numpy.type: dtype for numpy, dtype in dtypes.items()}


cpdef object stacked(list samples, object otherwise):
    """What `otherwise(samples)` gives, which is left with each field that is not plain."""
    out = plainly_stacked(samples, otherwise) if samples and not interceptions else None
    return otherwise(samples) if out is None else out


cdef object plainly_stacked(list samples, object otherwise):
    first = samples[0]
    kind = type(first)
    for sample in samples:
        if type(sample) is not kind:
            return None
    if kind is tuple or kind is list or kind is dict:
        return fields_of(samples, otherwise)
    if kind is ndarray:
        return of_arrays(samples)
    if kind is Tensor:
        return of_tensors(samples)
    if kind is int or kind is float:
        return of_numbers(samples)
    return of_scalars(samples, scalars[kind]) if kind in scalars else None


cdef object fields_of(list samples, object otherwise):
    first = samples[0]
    cdef Py_ssize_t i, count = len(first)
    for sample in samples:
        if len(sample) != count:
            return None
    cdef list columns = []
    if type(first) is not dict:
        for i in range(count):
            columns.append([<object>items_of(sample)[i] for sample in samples])
    else:
        try:
            for key in <dict>first:
                columns.append([(<dict>sample)[key] for sample in samples])
        except KeyError:
            return None
    Py_EnterRecursiveCall(" in a sample")
    try:
        columns = [stacked(column, otherwise) for column in columns]
    finally:
        Py_LeaveRecursiveCall()
    return dict(zip(first, columns)) if type(first) is dict else columns


cdef Tensor rows_for(list samples, int rank, const int64_t* shape, int dtype):
    cdef dg_array layout
    cdef int axis
    layout.rank, layout.shape[0] = rank + 1, len(samples)
    for axis in range(rank):
        layout.shape[axis + 1] = shape[axis]
    return new_tensor(&layout, dtype, host)


cdef inline size_t row_bytes(Tensor out) noexcept:
    return out.array.numel // out.array.shape[0] * dg_itemsize(out.array.dtype)


cdef object of_arrays(list samples):
    cdef numpy_array* first = <numpy_array*>items_of(samples)[0]
    cdef numpy_array* array
    cdef Py_ssize_t i
    cdef DType dtype = dtypes.get(<object>first.dtype)
    if dtype is None or first.rank >= DG_MAX_RANK:
        return None
    for i in range(len(samples)):
        array = <numpy_array*>items_of(samples)[i]
        if array.rank != first.rank or array.rank and memcmp(array.shape, first.shape, 8 * array.rank):
            return None
        if not array.flags & C_CONTIGUOUS:
            return None
        if array.dtype != first.dtype and <object>array.dtype != dtype.numpy:
            return None
    cdef Tensor out = rows_for(samples, first.rank, <int64_t*>first.shape, dtype.code)
    cdef char* rows = bind_memory(out)
    cdef size_t size = row_bytes(out)
    for i in range(len(samples) if size else 0):
        memcpy(rows + i * size, (<numpy_array*>items_of(samples)[i]).data, size)
    return out


cdef object of_tensors(list samples):
    cdef Tensor tensor, first = samples[0]
    for tensor in samples:
        if may_need_gradient(<PyObject*>tensor) or tensor.storage.device is not host:
            return None
        if not (tensor.array.contiguous and dg_same_shape(&tensor.array, &first.array)):
            return None
        if tensor.array.dtype != first.array.dtype or tensor.array.rank == DG_MAX_RANK:
            return None
    cdef Tensor out = rows_for(samples, first.array.rank, first.array.shape, first.array.dtype)
    cdef char* rows = bind_memory(out)
    cdef size_t size = row_bytes(out)
    cdef Py_ssize_t i
    for i in range(len(samples) if size else 0):
        memcpy(rows + i * size, bind_memory(<Tensor>samples[i]), size)
    return out


cdef object of_numbers(list samples):
    cdef bint are_floats = type(samples[0]) is float
    cdef Tensor out = rows_for(samples, 0, NULL, DG_FLOAT64 if are_floats else DG_INT64)
    cdef char* rows = bind_memory(out)
    cdef int overflow = 0
    cdef Py_ssize_t i
    for i in range(len(samples)):
        if are_floats:
            (<double*>rows)[i] = samples[i]
        else:
            (<int64_t*>rows)[i] = PyLong_AsLongLongAndOverflow(samples[i], &overflow)
            if overflow:
                return None
    return out


cdef object of_scalars(list samples, DType dtype):
    cdef Tensor out = rows_for(samples, 0, NULL, dtype.code)
    cdef char* rows = bind_memory(out)
    cdef size_t size = row_bytes(out)
    cdef Py_buffer view
    cdef Py_ssize_t i
    for i in range(len(samples)):
        PyObject_GetBuffer(samples[i], &view, PyBUF_SIMPLE)
        memcpy(rows + i * size, view.buf, size)
        PyBuffer_Release(&view)
    return out
