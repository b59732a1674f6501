"""Open devices. Each lives as long as the process, so C fields may borrow one.

Note: virtual devices. Inside `vmap` and `jvp`, tensors lie on a virtual device that stands for a `real` one.
Its `level` counts the transforms that are open, and is 0 for a real device. It has no memory: a storage holds
a `payload` of tensors from lower levels, and its kernels are the transform's rules. So shape rules, views,
writes and autograd serve it unchanged. An op may mix levels, and runs at the highest.
"""

cimport cython
from cpython.object cimport PyObject

from dygrad.kernels.core.allocator cimport Allocator
from dygrad.kernels.core.state cimport thread_state

from dygrad.kernels.core import flags
from dygrad.kernels.core.allocator import BufferAllocator, NoAllocator
from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.place import CPUPlace, Place
from dygrad.kernels.core.values import described

cdef dict opened = {}
cdef list kinds = []
cdef object opener


cdef int table_row_of(str kind) except -1:
    """Devices of one kind share a row of every op's kernels, unless a back end names a `kernel_table`."""
    if kind not in kinds:
        kinds.append(kind)
    return kinds.index(kind)


@cython.final
cdef class Device:
    """`backend` gives the memory of a device other than the host: see backends.py.

    One that is not `listed` cannot be found by name.
    """

    def __init__(self, place, backend=None, bint listed=True):
        self.place = place
        self.name = place._name
        self.level, self.real = getattr(backend, "level", 0), getattr(backend, "real", self)
        self.kind = backend.kernel_table if self.level else place.get_device_type()
        self.backend = backend
        self.is_host = backend is None
        self.table_row = table_row_of(getattr(backend, "kernel_table", self.kind))
        limit = flags.get(cache_flag(self.kind)) << 20
        if self.is_host:
            self.allocator = Allocator(self.name, limit)
        elif self.level:
            self.allocator = NoAllocator(self.name, 0)
        elif hasattr(backend, "new_allocator"):
            self.allocator = backend.new_allocator(self.name, limit)
        else:
            self.allocator = BufferAllocator(self.name, limit, backend.allocate)
        if listed and opened.setdefault(self.name, self) is not self:
            raise InvalidTypeError(f"the device {self.name} is already open.")

    def __repr__(self):
        return self.name

    def __reduce__(self):
        return as_device, (self.name,)


cpdef Device joint_device(Device one, Device other):
    """Where an op with tensors on both runs, or None if it cannot."""
    return None if one.real is not other.real else one if one.level >= other.level else other


def open_devices():
    return list(opened.values())


def cache_flag(kind):
    return "FLAGS_gpu_cache_mb" if kind == "gpu" else "FLAGS_allocator_cache_mb"


def define_cache_flag(name, default, doc):
    def limit_caches(megabytes):
        for device in opened.values():
            if cache_flag(device.kind) == name:
                device.allocator.set_cache_limit(min(megabytes, 1 << 40) << 20)

    flags.define(name, default, doc, limit_caches)


define_cache_flag("FLAGS_allocator_cache_mb", 1 << 20, "Most freed memory kept by each device but a GPU.")
define_cache_flag("FLAGS_gpu_cache_mb", 1 << 20, "Most freed memory kept by each GPU.")

host = Device(CPUPlace())
CPU = host


cpdef Device current_device():
    cdef PyObject* device = thread_state().device
    return host if device == NULL else <Device>device


def set_current_device(Device device not None):
    thread_state().device = <PyObject*>device


cpdef Device as_device(object value):
    """The Device for a name or a Place, or the current one for None."""
    if value is None:
        return current_device()
    if type(value) is Device:
        return <Device>value
    if isinstance(value, str):
        value = Place(value)
    if not isinstance(value, Place):
        raise InvalidTypeError(f"a device is a name such as 'cpu', or a Place, but it is {described(value)}.")
    device = opened.get(value._name)
    return <Device?>opener(value) if device is None else <Device>device


def set_opener(function):
    global opener
    opener = function
