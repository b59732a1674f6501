"""DLPack, the one way to share memory with another library. Host memory only."""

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
from dygrad.kernels.core.device cimport host
from dygrad.kernels.core.layout cimport check_rank, check_size
from dygrad.kernels.core.modes cimport interceptions
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.storage cimport Storage, borrowed_storage, new_storage
from dygrad.kernels.core.tensor cimport Tensor, expose, tensor_over
from dygrad.kernels.dispatch.interop cimport moved
from dygrad.kernels.dispatch.op cimport converted
from dygrad.kernels.dispatch.snapshot cimport preserve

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
    EXTERNAL_DEVICE = 12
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


cdef int describe(Tensor tensor, Description* out) except -1:
    out.data = expose(tensor)
    out.device_type = HOST_DEVICE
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


def dlpack_device(Tensor self not None):
    return (HOST_DEVICE, 0) if self.storage.device.is_host else (EXTERNAL_DEVICE, self.place.get_device_id())


def to_dlpack(Tensor self not None, *, stream=None, max_version=None, dl_device=None, copy=None):
    """A DLPack capsule that shares the tensor's memory."""
    if interceptions:
        report_read(self)
    cdef bint is_host = self.storage.device.is_host
    if self.storage.device.level:
        raise BufferError(f"__dlpack__: a tensor inside {self.storage.device.kind} has no memory to share.")
    wanted = dlpack_device(self) if dl_device is None else tuple(dl_device)
    if wanted != (HOST_DEVICE, 0) or (not is_host and copy is False) or stream not in (None, -1):
        raise BufferError(
            f"__dlpack__: only host memory is shared, and the tensor is on {self.storage.device.name}."
        )
    cdef Tensor shared = moved(converted(self, self.array.dtype) if copy else self.detach(), host)
    cdef bint versioned = max_version is not None and max_version[0] >= 1
    if shared.storage.read_only and not versioned:
        raise BufferError("__dlpack__: read-only memory needs a consumer of DLPack 1.0 or later.")
    cdef Export export = Export(shared)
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


cdef int read_layout(const Description* source, dg_array* layout, bint copy) except -1:
    cdef int code, axis
    if source.device_type != HOST_DEVICE:
        raise UnimplementedError(
            "from_dlpack: only host memory can be shared. Pass device='cpu' to copy the data."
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
    if not copy and layout.numel and (<size_t>source.data + source.byte_offset) % min(dg_itemsize(code), 8):
        raise InvalidArgumentError("from_dlpack: the memory is not aligned to its dtype. Pass copy=True.")
    return 0


cdef object capsule_of(object producer, bint to_host, object copy):
    # A producer on a card makes the copy that brings its data here.
    options = {"dl_device": (HOST_DEVICE, 0), "copy": copy} if to_host else {}
    try:
        return producer.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # It follows a version before 1.0.
        return producer.__dlpack__()


def from_dlpack(source, bint to_host=False, copy=None):
    """A tensor on the memory of a DLPack producer or capsule, or on a copy of it if `copy` is true."""
    cdef Loan loan = Loan()
    cdef Description* description
    cdef dg_array layout
    cdef int64_t low, high
    cdef bint read_only = False
    if isinstance(source, Tensor):
        return converted(source, (<Tensor>source).array.dtype) if copy else source.detach()
    if hasattr(source, "__dlpack__"):
        source = capsule_of(source, to_host, copy)
    if PyCapsule_IsValid(source, "dltensor_versioned"):
        loan.managed = PyCapsule_GetPointer(source, "dltensor_versioned")
        if (<Versioned*>loan.managed).major != 1:
            raise UnimplementedError("from_dlpack: the capsule is of a DLPack version after 1.")
        description = &(<Versioned*>loan.managed).tensor
        read_layout(description, &layout, copy)
        read_only = (<Versioned*>loan.managed).flags & READ_ONLY
        PyCapsule_SetName(source, "used_dltensor_versioned")
        loan.deleter = (<Versioned*>loan.managed).deleter
    elif PyCapsule_IsValid(source, "dltensor"):
        loan.managed = PyCapsule_GetPointer(source, "dltensor")
        description = &(<Legacy*>loan.managed).tensor
        read_layout(description, &layout, copy)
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
    if not copy:
        return tensor_over(storage, &layout)
    if <size_t>start % itemsize:
        storage = new_storage(storage.nbytes, host)
        memcpy(storage.block, start, storage.nbytes)
    return converted(tensor_over(storage, &layout), layout.dtype)
