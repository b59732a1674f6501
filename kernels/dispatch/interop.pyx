"""Values in and out of tensors: NumPy arrays, Python data, and copies between devices."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int64_t

from dygrad.kernels.core.array cimport (
    DG_BFLOAT16,
    DG_COMPLEX64,
    DG_FLOAT32,
    DG_FLOAT64,
    DG_INT64,
    DG_MAX_RANK,
    dg_array,
    dg_is_inexact,
    dg_itemsize,
    dg_update_layout,
)
from dygrad.kernels.core.capi cimport items_of
from dygrad.kernels.core.device cimport Device, as_device, host
from dygrad.kernels.core.dtype cimport COMPLEX_KIND, FLOAT_KIND, DType, as_dtype, default_code, dtype_of
from dygrad.kernels.core.layout cimport check_rank, check_size, int_tuple, read_shape
from dygrad.kernels.core.modes cimport interceptions, tracer_or_none
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.storage cimport borrowed_storage, expose_storage
from dygrad.kernels.core.tensor cimport Tensor, bind_memory, new_tensor, require_tensor, tensor_over
from dygrad.kernels.dispatch.op cimport Op, converted, copy_into, copy_op, kernel_for, launch

import numpy as np

from dygrad.kernels.core.dtype import ALL, bfloat16
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.core.tracing import report_read
from dygrad.kernels.core.values import check_nesting

cdef dict native_dtypes = {dtype.numpy: dtype for dtype in ALL if dtype is not bfloat16}
cdef tuple FORMATS = tuple([text.encode() for text in "? B b h i l e H f d Zf Zd".split()])


@cython.final
@cython.no_gc_clear
cdef class HostBuffer:
    """Shows a host tensor through the buffer protocol. While it lives, no op waits to read that memory."""

    cdef Tensor tensor
    cdef Py_ssize_t shape[DG_MAX_RANK]
    cdef Py_ssize_t strides[DG_MAX_RANK]

    def __cinit__(self, Tensor tensor not None):
        bind_memory(tensor)
        self.tensor = tensor
        expose_storage(tensor.storage, False)

    def __dealloc__(self):
        if self.tensor is not None:
            self.tensor.storage.exposed -= 2

    def __getbuffer__(self, Py_buffer* view, int flags):
        cdef dg_array* array = &self.tensor.array
        cdef int axis
        view.itemsize = dg_itemsize(array.dtype)
        for axis in range(array.rank):
            self.shape[axis] = array.shape[axis]
            self.strides[axis] = array.strides[axis] * view.itemsize
        view.obj = self
        view.buf = self.tensor.array.data
        view.len = array.numel * view.itemsize
        view.readonly = self.tensor.storage.read_only
        view.format = <bytes>FORMATS[array.dtype]
        view.ndim = array.rank
        view.shape = self.shape
        view.strides = self.strides
        view.suboffsets = NULL


cpdef object host_view(Tensor tensor):
    """An array on a CPU tensor's own memory. Writes through it are not counted in the version."""
    if not tensor.storage.device.is_host:
        raise PreconditionNotMetError(f"a tensor on {tensor.storage.device.name} has no host memory.")
    if interceptions:
        report_read(tensor)
    array = np.asarray(HostBuffer(tensor_over(tensor.storage, &tensor.array)))
    return array.view(bfloat16.numpy) if tensor.array.dtype == DG_BFLOAT16 else array


cdef Tensor borrow(object array, DType dtype):
    """A tensor on an array's memory, or None if the array is not aligned to whole elements."""
    cdef Py_buffer view
    cdef dg_array layout
    cdef int axis
    check_rank(array.ndim, "to_tensor")
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    cdef int64_t misalignment = <size_t>view.buf % dtype.itemsize
    layout.rank, layout.dtype, layout.offset = view.ndim, dtype.code, 0
    for axis in range(view.ndim):
        layout.shape[axis] = view.shape[axis]
        layout.strides[axis] = view.strides[axis] // dtype.itemsize
        misalignment |= view.strides[axis] % dtype.itemsize
    cdef void* address = view.buf
    PyBuffer_Release(&view)
    check_size(&layout, "to_tensor")
    dg_update_layout(&layout)
    return None if misalignment else tensor_over(borrowed_storage(address, 0, array, True), &layout)


def run_on_arrays(Op op not None, *args):
    """Run the op's one CPU kernel on tensors or arrays, with no shape rule, and unseen by the modes."""
    cdef object kind = np.ndarray
    cdef list operands = [borrow(x, native_dtypes[x.dtype]) if isinstance(x, kind) else x for x in args]
    launch(kernel_for(op, host, (<DType>op.dtypes[0]).code), op, items_of(operands), len(operands))


def unfilled(shape, DType dtype not None):
    """A CPU tensor for `run_on_arrays` to fill. As with `from_numpy`, no op makes it."""
    cdef dg_array layout
    read_shape(shape, &layout, "to_tensor", "shape")
    return new_tensor(&layout, dtype.code, host)


cdef object in_native_dtype(object array, DType wanted):
    """The same numbers in a dtype that tensors have, and in the machine's byte order."""
    if array.dtype.kind == "u" and array.itemsize > 1:
        if wanted is not None and not wanted.is_integer:
            return array.astype("float64")
        if array.itemsize == 8 and array.size and array.max() >= 2**63:
            raise InvalidArgumentError(f"to_tensor: {array.max()} does not fit in int64.")
        return array.astype("int32" if array.itemsize == 2 else "int64")
    if array.dtype.kind in "biufc" and array.dtype.newbyteorder("=") in native_dtypes:
        return array.astype(array.dtype.newbyteorder("="))
    raise InvalidTypeError(
        f"to_tensor: data must hold numbers of a tensor dtype, but it holds {array.dtype}."
    )


cdef object viewed_dtype(object array):
    """Code for Paddle passes a bfloat16 array as its uint16 view."""
    return bfloat16 if isinstance(array.base, np.ndarray) and array.base.dtype.name == "bfloat16" else None


cpdef Tensor from_numpy(object array, object dtype=None, object device=None):
    """A copy of an array. uint16 is numbers, unless it views bfloat16 or that is asked for."""
    array = np.asarray(array)
    cdef DType wanted = None if dtype is None else as_dtype(dtype)
    cdef DType found = native_dtypes.get(array.dtype)
    if found is None:
        if array.dtype.name == "bfloat16":
            array, found = array.view("uint16"), bfloat16
        elif array.dtype.name == "uint16" and (wanted or viewed_dtype(array)) is bfloat16:
            array, found = array.astype("uint16", copy=False), bfloat16
        else:
            array = in_native_dtype(array, wanted)
            found = native_dtypes[array.dtype]
    cdef Tensor source = borrow(array, found)
    if source is None:
        source = borrow(array.copy(), found)
    return moved(converted(source, (found if wanted is None else wanted).code), as_device(device))


cpdef Tensor from_data(object data, object dtype=None, object device=None):
    """A copy, with no history, of a tensor, an array, a number or nested lists of them."""
    if tracer_or_none() is not None and tracer_or_none().holds_traced(data):
        return tracer_or_none().from_data(data, dtype, device)
    if isinstance(data, Tensor):
        code = (<Tensor>data).array.dtype if dtype is None else as_dtype(dtype).code
        if (<Tensor>data).storage.device.level and (device is None or as_device(device) is data._device.real):
            return converted(data.detach(), code)
        return moved(
            converted(data, code), (<Tensor>data).storage.device if device is None else as_device(device)
        )
    if isinstance(data, (np.ndarray, np.generic)) or hasattr(type(data), "__array__"):
        return from_numpy(data, dtype, device)
    if type(data) is range or isinstance(data, (list, tuple)) and data and type(data[0]) not in (float, int):
        check_nesting(data, "to_tensor", "data")
    try:
        try:
            array = np.array(data)
        except TypeError:  # NumPy cannot read a 0-d bfloat16 tensor in a list.
            array = np.array(with_arrays(data))
    except (ValueError, OverflowError) as error:
        raise InvalidArgumentError(
            f"to_tensor: data must be numbers in lists of equal lengths: {error}"
        ) from None
    if array.dtype.kind == "O" and array.size and all([type(item) in (int, float) for item in array.flat]):
        if (
            dtype is None and all([type(item) is int for item in array.flat])
            or as_dtype(dtype or float).is_integer
        ):
            raise InvalidArgumentError("to_tensor: data holds an integer that does not fit in int64.")
        array = array.astype("float64")
    if dtype is None and array.dtype.kind in "fc" and not holds_tensors(data):
        dtype = dtype_of(default_code(FLOAT_KIND if array.dtype.kind == "f" else COMPLEX_KIND))
    elif dtype is not None and array.dtype.kind in "iu" and array.size and as_dtype(dtype).is_integer:
        limits = np.iinfo(as_dtype(dtype).numpy)
        if array.min() < limits.min or array.max() > limits.max:
            raise InvalidArgumentError(
                f"to_tensor: data holds an integer that does not fit in {limits.dtype}."
            )
    return from_numpy(array, dtype, device)


cdef object with_arrays(object data):
    if isinstance(data, (list, tuple)):
        return [with_arrays(item) for item in data]
    return to_numpy(data) if isinstance(data, Tensor) else data


cdef bint holds_tensors(object data) except -1:
    while isinstance(data, (list, tuple)) and len(data):
        data = data[0]
    return isinstance(data, Tensor)


cpdef object to_numpy(Tensor tensor):
    """A new array with the tensor's values."""
    require_tensor(tensor, "numpy", "x")
    if interceptions:
        report_read(tensor)
    thread_state().float_reads += dg_is_inexact(tensor.array.dtype)
    cdef DType dtype = dtype_of(tensor.array.dtype)
    array = np.empty(int_tuple(tensor.array.shape, tensor.array.rank), dtype.numpy)
    copy_into(borrow(array.view("uint16") if dtype is bfloat16 else array, dtype), moved(tensor, host))
    return array


cdef object host_bytes(Tensor tensor):
    return host_view(tensor).reshape(-1).view("uint8")


cdef Tensor moved(Tensor tensor, Device device):
    """The tensor itself if it is on the device, or else a copy there."""
    cdef Device origin = tensor.storage.device
    if origin is device:
        return tensor
    if origin.level or device.level:
        return moved(origin.backend.values_of(tensor) if origin.level else tensor, device.real)
    if not origin.is_host and not device.is_host:
        return moved(moved(tensor, host), device)
    if not device.is_host and not copy_op.has_kernel(device, tensor.dtype):
        copy_op.substitute(device, tensor.array.dtype)  # Refuses a dtype that the device lacks.
    if not tensor.array.contiguous:
        tensor = converted(tensor, tensor.array.dtype)
    cdef Tensor out = new_tensor(&tensor.array, tensor.array.dtype, device)
    if out.array.numel == 0:
        return out
    if origin.is_host:
        device.backend.upload(out.storage.buffer, host_bytes(tensor))
    else:
        skipped = tensor.array.offset * dg_itemsize(tensor.array.dtype)
        origin.backend.download(tensor.storage.buffer, skipped, host_bytes(out))
    return out


def to_number(Tensor tensor not None, str op):
    """The value of a tensor with one element, as a Python number."""
    if tensor.array.numel != 1:
        raise InvalidArgumentError(
            f"{op}: the tensor must have exactly one element, but its shape is {tensor.shape}. "
            "Reduce it first, for example with any(), all() or sum()."
        )
    if interceptions:
        if tracer_or_none() is not None and tracer_or_none().holds_traced(tensor):
            return tracer_or_none().items_of(tensor, op)[0]
        report_read(tensor)
    thread_state().float_reads += dg_is_inexact(tensor.array.dtype)
    if tensor.storage.device.is_host:
        if tensor.array.dtype == DG_FLOAT32:
            return (<float*>bind_memory(tensor))[0]
        if tensor.array.dtype == DG_FLOAT64:
            return (<double*>bind_memory(tensor))[0]
        if tensor.array.dtype == DG_INT64:
            return (<int64_t*>bind_memory(tensor))[0]
    value = to_numpy(tensor).item()
    return float(value) if DG_BFLOAT16 <= tensor.array.dtype < DG_COMPLEX64 else value
