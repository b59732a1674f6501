"""DLPack, the one way to share memory with another library, on the host or on a GPU."""

cimport cython
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from dygrad.kernels.core.array cimport (
    DG_DTYPE_COUNT,
    dg_array,
    dg_extent,
    dg_is_inexact,
    dg_itemsize,
    dg_make_contiguous,
    dg_update_layout,
)
from dygrad.kernels.core.device cimport Device, as_device, host
from dygrad.kernels.core.layout cimport check_rank, check_size
from dygrad.kernels.core.modes cimport interceptions
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.storage cimport Storage, borrowed_storage, new_storage
from dygrad.kernels.core.tensor cimport Tensor, expose, tensor_over
from dygrad.kernels.dispatch.interop cimport moved
from dygrad.kernels.dispatch.op cimport converted
from dygrad.kernels.dispatch.snapshot cimport preserve

from dygrad.kernels.core.allocator import block_at
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError
from dygrad.kernels.core.tracing import report_read

# The structures of DLPack 1.0's binary interface.
cdef struct Description:
    void* data
    int32_t device_type, device_id
    int32_t ndim
    uint8_t type_code, bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset

cdef struct Legacy:
    Description tensor
    void* owner
    void (*deleter)(void*) noexcept

cdef struct Versioned:
    uint32_t major, minor
    void* owner
    void (*deleter)(void*) noexcept
    uint64_t flags
    Description tensor

cdef enum:
    HOST_DEVICE = 1
    CUDA_DEVICE = 2
    PINNED_HOST = 3
    ROCM_DEVICE = 10
    EXTERNAL_DEVICE = 12
    MANAGED = 13
    READ_ONLY = 1
    COPIED = 2

cdef tuple TYPE_CODES = (6, 1, 0, 0, 0, 0, 2, 4, 2, 2, 5, 5)


cdef extern from "Python.h":
    int capsule_is "PyCapsule_IsValid"(PyObject* capsule, const char* name)
    void* capsule_pointer "PyCapsule_GetPointer"(PyObject* capsule, const char* name)
    int Py_IsInitialized() nogil


cdef void drop_owner(void* owner) noexcept nogil:
    # A consumer may let go from any thread, also after Python has shut down.
    if Py_IsInitialized():
        with gil:
            Py_XDECREF(<PyObject*>owner)


cdef void delete_legacy(void* managed) noexcept nogil:
    drop_owner((<Legacy*>managed).owner)
    free(managed)


cdef void delete_versioned(void* managed) noexcept nogil:
    drop_owner((<Versioned*>managed).owner)
    free(managed)


cdef void delete_unconsumed(PyObject* capsule) noexcept:
    if capsule_is(capsule, "dltensor"):
        delete_legacy(capsule_pointer(capsule, "dltensor"))
    elif capsule_is(capsule, "dltensor_versioned"):
        delete_versioned(capsule_pointer(capsule, "dltensor_versioned"))


cdef object transfers_of(Device device):
    """What orders a GPU's work with other streams. None for any other device."""
    return getattr(device.backend, "transfers", None)


cdef int describe(Tensor tensor, Description* out) except -1:
    out.data = expose(tensor)
    if not tensor.storage.device.is_host:
        out.data = <char*><size_t>tensor.storage.buffer.ptr + (<char*>out.data - <char*>tensor.storage.block)
    out.device_type, out.device_id = dlpack_device(tensor)
    out.ndim = tensor.array.rank
    out.type_code = TYPE_CODES[tensor.array.dtype]
    out.bits = 8 * dg_itemsize(tensor.array.dtype)
    out.lanes = 1
    out.shape = tensor.array.shape
    out.strides = tensor.array.strides
    return 0


@cython.final
@cython.no_gc_clear
cdef class Export:
    """Marks a tensor's memory as shared, for as long as a consumer holds it."""

    cdef Tensor tensor

    def __cinit__(self, Tensor tensor not None):
        self.tensor = tensor
        tensor.storage.sharers += 1
        expose(tensor)
        preserve(tensor)

    def __dealloc__(self):
        if self.tensor is not None:
            self.tensor.storage.sharers -= 1
            self.tensor.storage.version += 1  # The consumer may have written.


def share_for_good(Tensor tensor not None):
    """For a protocol that does not tell when its consumer has finished."""
    if interceptions:
        report_read(tensor)
    Export(tensor.detach())
    tensor.storage.sharers |= 1 << 30
    thread_state().float_reads += dg_is_inexact(tensor.array.dtype)
    return tensor.storage.read_only


def dlpack_device(Tensor self not None):
    if self.storage.device.is_host:
        return HOST_DEVICE, 0
    transfers = transfers_of(self.storage.device)
    return (EXTERNAL_DEVICE, self.place.get_device_id()) if transfers is None else transfers.dlpack_device


def to_dlpack(Tensor self not None, *, stream=None, max_version=None, dl_device=None, copy=None):
    """A DLPack capsule that shares the tensor's memory. On a GPU, `stream` waits for the work so far."""
    if interceptions:
        report_read(self)
    cdef Device device = self.storage.device
    if device.level:
        raise BufferError(f"__dlpack__: a tensor inside {device.kind} has no memory to share.")
    own = dlpack_device(self)
    wanted = own if dl_device is None else tuple(dl_device)
    transfers = transfers_of(device) if wanted == own else None
    if transfers is None:
        if wanted != (HOST_DEVICE, 0) or (not device.is_host and copy is False):
            raise BufferError(
                f"__dlpack__: the memory of a tensor on {device.name} cannot be shared as DLPack's device "
                f"{wanted}. Ask for a copy on the host."
            )
        device = host
    if stream not in (None, -1) and (transfers is None or type(stream) is not int or not 0 <= stream < 2**63):
        raise BufferError(f"__dlpack__: {stream!r} is not a stream of {device.name}.")
    cdef Tensor shared = moved(converted(self, self.array.dtype) if copy else self.detach(), device)
    cdef bint versioned = max_version is not None and max_version[0] >= 1
    if shared.storage.read_only and not versioned:
        raise BufferError("__dlpack__: read-only memory needs a consumer of DLPack 1.0 or later.")
    cdef Export export = Export(shared)
    if stream not in (None, -1):
        transfers.publish(stream)
    thread_state().float_reads += dg_is_inexact(self.array.dtype)
    cdef void* managed = calloc(1, sizeof(Versioned))
    if managed == NULL:
        raise MemoryError()
    Py_INCREF(export)
    if not versioned:
        (<Legacy*>managed).owner = <void*>export
        (<Legacy*>managed).deleter = delete_legacy
        describe(shared, &(<Legacy*>managed).tensor)
        return PyCapsule_New(managed, "dltensor", <void (*)(object) noexcept>delete_unconsumed)
    cdef Versioned* header = <Versioned*>managed
    header.major = 1
    header.owner = <void*>export
    header.deleter = delete_versioned
    header.flags = READ_ONLY * shared.storage.read_only | COPIED * (shared.storage is not self.storage)
    describe(shared, &header.tensor)
    return PyCapsule_New(managed, "dltensor_versioned", <void (*)(object) noexcept>delete_unconsumed)


@cython.final
cdef class Loan:
    """Tells the producer when the last tensor on its memory is gone."""

    cdef void* managed
    cdef void (*deleter)(void*) noexcept

    def __dealloc__(self):
        if self.deleter != NULL:
            self.deleter(self.managed)


cdef Device device_for(int kind, int index):
    """None if dygrad cannot use such memory."""
    if kind in (HOST_DEVICE, PINNED_HOST):
        return host
    return as_device(f"gpu:{index}") if kind in (CUDA_DEVICE, ROCM_DEVICE, MANAGED) else None


cdef Device read_layout(const Description* source, dg_array* layout, bint copy):
    cdef int code, axis
    cdef Device device = device_for(source.device_type, source.device_id)
    if device is None:
        raise UnimplementedError(
            "from_dlpack: only the memory of the host or a GPU can be shared. Pass device='cpu' to copy it."
        )
    for code in range(DG_DTYPE_COUNT):
        if (
            TYPE_CODES[code] == source.type_code
            and 8 * dg_itemsize(code) == source.bits
            and source.lanes == 1
        ):
            break
    else:
        raise InvalidTypeError(
            f"from_dlpack: no dtype has type code {source.type_code} and {source.bits} bits."
        )
    check_rank(source.ndim, "from_dlpack")
    layout.rank, layout.dtype, layout.offset = source.ndim, code, 0
    for axis in range(source.ndim):
        layout.shape[axis] = source.shape[axis]
    check_size(layout, "from_dlpack")
    dg_make_contiguous(layout)
    if source.strides != NULL:
        for axis in range(source.ndim):
            layout.strides[axis] = source.strides[axis]
        dg_update_layout(layout)
    cdef size_t start = <size_t>source.data + source.byte_offset
    if layout.numel and not device.is_host and start % dg_itemsize(code):
        raise InvalidArgumentError("from_dlpack: the memory is not aligned to its dtype. Pass device='cpu'.")
    if layout.numel and not copy and start % min(dg_itemsize(code), 8):
        raise InvalidArgumentError("from_dlpack: the memory is not aligned to its dtype. Pass copy=True.")
    return device


cdef object capsule_of(object producer, Device target, object copy):
    kind, index = producer.__dlpack_device__() if hasattr(producer, "__dlpack_device__") else (0, 0)
    cdef Device origin = host if target is host else device_for(kind, index)
    order = {} if origin is None or origin.is_host else {"stream": transfers_of(origin).dlpack_stream}
    # Any other producer makes the copy that brings its data here.
    options = {"dl_device": (HOST_DEVICE, 0), "copy": copy} if target is not None and not order else order
    try:
        return producer.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # It follows a version before 1.0.
        return producer.__dlpack__(**order)


def from_dlpack(source, Device target=None, copy=None):
    """A tensor on the memory of a DLPack producer or capsule, or on a copy of it if `copy` is true."""
    cdef Loan loan = Loan()
    cdef Description* description
    cdef dg_array layout
    cdef int64_t low, high
    cdef bint read_only = False
    cdef Device device
    if isinstance(source, Tensor):
        return converted(source, (<Tensor>source).array.dtype) if copy else source.detach()
    if hasattr(source, "__dlpack__"):
        source = capsule_of(source, target, copy)
    if PyCapsule_IsValid(source, "dltensor_versioned"):
        loan.managed = PyCapsule_GetPointer(source, "dltensor_versioned")
        if (<Versioned*>loan.managed).major != 1:
            raise UnimplementedError("from_dlpack: the capsule is of a DLPack version after 1.")
        description = &(<Versioned*>loan.managed).tensor
        device = read_layout(description, &layout, copy)
        read_only = (<Versioned*>loan.managed).flags & READ_ONLY
        PyCapsule_SetName(source, "used_dltensor_versioned")
        loan.deleter = (<Versioned*>loan.managed).deleter
    elif PyCapsule_IsValid(source, "dltensor"):
        loan.managed = PyCapsule_GetPointer(source, "dltensor")
        description = &(<Legacy*>loan.managed).tensor
        device = read_layout(description, &layout, copy)
        PyCapsule_SetName(source, "used_dltensor")
        loan.deleter = (<Legacy*>loan.managed).deleter
    else:
        raise InvalidTypeError(
            "from_dlpack: dlpack must have __dlpack__ or be an unused capsule, "
            f"but it is {type(source).__name__}."
        )
    dg_extent(&layout, &low, &high)
    layout.offset = -low
    cdef int itemsize = dg_itemsize(layout.dtype)
    cdef char* start = <char*>description.data + description.byte_offset + low * itemsize
    cdef Storage storage = borrowed_storage(start, (high - low) * itemsize, loan, read_only)
    if not device.is_host:
        block = block_at(<size_t>start, storage.nbytes, loan)
        storage.block, storage.lender, storage.device = <void*>block, block, device
    if not copy:
        return tensor_over(storage, &layout)
    if device.is_host and <size_t>start % itemsize:
        storage = new_storage(storage.nbytes, host)
        memcpy(storage.block, start, storage.nbytes)
    return converted(tensor_over(storage, &layout), layout.dtype)
