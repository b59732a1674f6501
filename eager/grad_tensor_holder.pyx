"""The grad tensor holder: the gradients that wait for their nodes during one backward pass."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.object cimport PyObject
from cpython.ref cimport Py_CLEAR, Py_INCREF, Py_XDECREF
from libc.stdint cimport int64_t

from dygrad.eager.accumulation.accumulate cimport accumulate
from dygrad.eager.grad_node cimport GradNode, SlotMeta
from dygrad.kernels.core.array cimport DG_FLOAT32, DG_MAX_RANK, dg_array, dg_copy_layout, dg_is_half
from dygrad.kernels.core.device cimport Device
from dygrad.kernels.core.dtype cimport dtype_of
from dygrad.kernels.core.layout cimport int_tuple
from dygrad.kernels.core.tensor cimport Tensor, is_tensor

from dygrad.eager.accumulation.partial import PartialGradient
from dygrad.eager.accumulation.selected_rows import SelectedRows
from dygrad.kernels.core.dtype import float32
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.ops.copy import cast, transfer
from dygrad.kernels.ops.reduction import sum as sum_op
from dygrad.kernels.ops.view import reshape


@cython.final
cdef class GradTensorHolder:
    """A place for each output slot of each node in the pass."""

    def __dealloc__(self):
        cdef Py_ssize_t place
        for place in range(self.count):
            Py_XDECREF(self.gradients[place])
        PyMem_Free(self.gradients)

    cdef int reserve(self, Py_ssize_t count) except -1:
        self.gradients = <PyObject**>PyMem_Calloc(count + 1, sizeof(PyObject*))
        if self.gradients == NULL:
            raise MemoryError()
        self.count = count
        return 0

    cdef int add(self, Py_ssize_t place, PyObject** incoming) except -1:
        """Take the reference in `incoming`, and add that gradient to the one in `place`."""
        if self.gradients[place] == NULL:
            self.gradients[place], incoming[0] = incoming[0], NULL
        else:
            replace(&self.gradients[place], accumulate(self.gradients[place], incoming[0]))
            Py_CLEAR(incoming[0])
        return 0


cdef int replace(PyObject** place, object value) except -1:
    cdef PyObject* old = place[0]
    Py_INCREF(value)
    place[0] = <PyObject*>value
    Py_XDECREF(old)
    return 0


cdef inline bint has_shape(const dg_array* array, const SlotMeta* meta) noexcept:
    cdef int axis
    if array.rank != meta.rank:
        return False
    for axis in range(meta.rank):
        if array.shape[axis] != meta.shape[axis]:
            return False
    return True


cdef int conform(PyObject** gradient, const SlotMeta* meta, object giver, bint may_sum) except -1:
    """Check a gradient against its tensor, sum it back to shape, and cast it.

    The gradient of a half tensor may stay float32 until `finish`. `giver` is a node or a description.
    """
    if not is_tensor(gradient[0]):
        if isinstance(<object>gradient[0], PartialGradient):
            return 0
        return conform_rows(gradient, meta, giver)
    if <PyObject*>(<Tensor>gradient[0]).storage.device != meta.device:
        # Inside a transform, a gradient may be at a higher level than its tensor, but never at a lower one.
        if (<Tensor>gradient[0]).storage.device.real is not (<Device>meta.device).real:
            raise mismatch(<object>gradient[0], meta, giver)
        if (<Tensor>gradient[0]).storage.device.level < (<Device>meta.device).level:
            replace(gradient, transfer(<object>gradient[0], <object>meta.device))
    if not has_shape(&(<Tensor>gradient[0]).array, meta):
        if not may_sum:
            raise mismatch(<object>gradient[0], meta, giver)
        replace(gradient, summed(<Tensor>gradient[0], meta, giver))
    cdef int dtype = (<Tensor>gradient[0]).array.dtype
    if dtype != meta.dtype and not (dtype == DG_FLOAT32 and dg_is_half(meta.dtype)):
        replace(
            gradient, cast(<object>gradient[0], float32 if dg_is_half(meta.dtype) else dtype_of(meta.dtype))
        )
    return 0


cdef Tensor summed(Tensor gradient, const SlotMeta* meta, object giver):
    cdef int axis, added = gradient.array.rank - meta.rank
    cdef int64_t axes[DG_MAX_RANK]
    cdef int count = 0
    if added < 0:
        raise mismatch(gradient, meta, giver)
    for axis in range(gradient.array.rank):
        if axis < added or gradient.array.shape[axis] != meta.shape[axis - added]:
            if axis >= added and meta.shape[axis - added] != 1:
                raise mismatch(gradient, meta, giver)
            axes[count] = axis
            count += 1
    if dg_is_half(gradient.array.dtype):
        gradient = cast(gradient, float32)
    gradient = sum_op(gradient, int_tuple(axes, count), added == 0)
    return (
        gradient if gradient.array.rank == meta.rank else reshape(gradient, int_tuple(meta.shape, meta.rank))
    )


cdef int conform_rows(PyObject** gradient, const SlotMeta* meta, object giver) except -1:
    rows = <object>gradient[0]
    if not isinstance(rows, SelectedRows):
        raise InvalidTypeError(f"{name_of(giver)} gave a {type(rows).__name__} as a gradient, not a Tensor.")
    cdef Tensor values = rows._pieces[0][1]
    cdef dg_array dense
    dg_copy_layout(&dense, &values.array)
    dense.shape[0] = rows.height
    if not has_shape(&dense, meta) or values.storage.device.real is not (<Device>meta.device).real:
        raise mismatch(rows, meta, giver)
    if values.array.dtype != meta.dtype:
        replace(gradient, rows.astype(dtype_of(meta.dtype)))
    return 0


cdef int finish(PyObject** gradient, const SlotMeta* meta, bint keeps_rows) except -1:
    """Bring a complete sum to the form that hooks and nodes get."""
    if not is_tensor(gradient[0]):
        if keeps_rows and type(<object>gradient[0]) is SelectedRows:
            return 0
        replace(gradient, (<object>gradient[0]).to_dense())
    if (<Tensor>gradient[0]).array.dtype != meta.dtype:
        replace(gradient, cast(<object>gradient[0], dtype_of(meta.dtype)))
    return 0


cdef str name_of(object giver):
    return giver.name() if isinstance(giver, GradNode) else giver


cdef object mismatch(object gradient, const SlotMeta* meta, object giver):
    return InvalidArgumentError(
        f"{name_of(giver)} gave a gradient of shape {gradient.shape} on {gradient._device} for a tensor of "
        f"shape {list(int_tuple(meta.shape, meta.rank))} on {<object>meta.device}. They must be the same."
    )
