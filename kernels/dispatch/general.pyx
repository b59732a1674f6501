"""Ops whose shape rule is a Python function."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp, memcpy

from dygrad.kernels.core.array cimport DG_COMPLEX64, DG_MAX_RANK, dg_array
from dygrad.kernels.core.axes cimport dg_streams_well
from dygrad.kernels.core.capi cimport NONE, PyObject_Vectorcall, items_of, pack
from dygrad.kernels.core.device cimport Device
from dygrad.kernels.core.dtype cimport DType
from dygrad.kernels.core.layout cimport read_shape
from dygrad.kernels.core.storage cimport fusion_size
from dygrad.kernels.core.tensor cimport Tensor, is_tensor, new_tensor, recorder, require_tensor, tensor_over
from dygrad.kernels.dispatch.op cimport (
    Kernel,
    Op,
    converted,
    converted_later,
    copy_into,
    device_of,
    is_recorded,
    kernel_for,
    launch_into,
)
from dygrad.kernels.dispatch.snapshot cimport before_write
from dygrad.kernels.dispatch.write cimport may_share_memory

from dygrad.kernels.core.errors import DygradError, InvalidTypeError
from dygrad.kernels.core.values import described
from dygrad.kernels.dispatch.op import split_names


cdef enum:
    KEY_WORDS = 256
    REMEMBERED = 1024
    SHORTEST_ROW = 16

# All that `infer` may depend on, as words: the op, its inputs' layouts and devices, and its attributes.
cdef struct Key:
    Py_ssize_t length
    int64_t words[KEY_WORDS]


cdef bint add_to_key(Key* key, PyObject* item) noexcept:
    """False if it does not fit, or is not a plain value."""
    cdef int64_t* words = key.words + key.length
    cdef int overflow = 0
    cdef Py_ssize_t i
    cdef double number
    if key.length > KEY_WORDS - 2:
        return False
    key.length += 2
    words[0], words[1] = <int64_t>item.ob_type, <int64_t>item
    if type(<object>item) is int:
        words[1] = PyLong_AsLongLongAndOverflow(<object>item, &overflow)
        return not overflow
    if type(<object>item) is float:
        number = PyFloat_AS_DOUBLE(<object>item)
        memcpy(&words[1], &number, sizeof(double))
        return True
    if type(<object>item) is tuple or type(<object>item) is list:
        words[1] = len(<object>item)
        for i in range(words[1]):
            if not add_to_key(key, items_of(<object>item)[i]):
                return False
        return True
    # There is one object for each value of these, so its address names it.
    kind = type(<object>item)
    return item == NONE or kind is bool or kind is DType or kind is Device


cdef inline bint add_tensor_to_key(Key* key, Tensor tensor) noexcept:
    cdef int64_t* words = key.words + key.length
    cdef int axis
    if key.length > KEY_WORDS - 2 * DG_MAX_RANK - 2:
        return False
    words[0] = tensor.array.rank << 8 | tensor.array.dtype
    words[1] = <int64_t><PyObject*>tensor.storage.device
    for axis in range(tensor.array.rank):
        words[2 + 2 * axis], words[3 + 2 * axis] = tensor.array.shape[axis], tensor.array.strides[axis]
    key.length += 2 + 2 * tensor.array.rank
    return True


cdef inline size_t place_of(const Key* key) noexcept:
    cdef uint64_t total = 0
    cdef Py_ssize_t i
    for i in range(key.length):
        total = (total << 7 | total >> 57) + <uint64_t>key.words[i]
    return (total * 0x9E3779B97F4A7C15ULL >> 40) % REMEMBERED


@cython.final
cdef class Inferred:
    """What one call of `infer` gave."""

    cdef Op op
    cdef bytes key, layouts
    cdef Py_ssize_t count
    cdef bint is_list

    cdef inline Tensor allocate(self, Py_ssize_t position, Device device):
        cdef const dg_array* layout = <const dg_array*>PyBytes_AS_STRING(self.layouts) + position
        return new_tensor(layout, layout.dtype, device)


# A model repeats its shapes at every step, and `infer` takes longer than a small kernel.
cdef list remembered = [None] * REMEMBERED


@cython.final
cdef class General(Op):
    """An op whose `infer` function checks the arguments, and gives each output's shape and dtype."""

    cdef readonly object infer
    cdef readonly bint updates
    cdef public bint copies_views  # The composite gives views of the one input, which the op copies.
    cdef unsigned optional, seeds
    cdef Py_ssize_t device_attr

    def __init__(self, str name, str inputs, str attrs, dtypes, infer, composite, str outputs, bint updates):
        Op.__init__(self, name, inputs, attrs, dtypes, composite, outputs)
        self.infer = infer
        self.updates = updates
        self.device_attr = self.attr_kinds.index("Device") if not self.inputs else -1
        for position, item in enumerate(split_names(inputs)):
            if item.endswith("?"):
                self.optional |= 1 << position
        if "Seed" in self.attr_kinds:  # with the stream that follows it
            self.seeds = 3u << self.attr_kinds.index("Seed")

    cdef bint has_plain_inputs(self, PyObject** args, Py_ssize_t count) noexcept:
        cdef Py_ssize_t i
        for i in range(count - self.attr_count):
            if not is_tensor(args[i]) and (self.variadic or args[i] != NONE or not self.optional >> i & 1):
                return False
        return True

    cdef list with_plain_inputs(self, tuple args):
        cdef list plain = list(args)
        cdef Py_ssize_t i
        for i in range(len(args) - self.attr_count):
            if self.variadic or args[i] is not None or not self.optional >> i & 1:
                plain[i] = require_tensor(args[i], self.name, self.inputs[0 if self.variadic else i])
        return plain

    cdef object call(self, PyObject** args, Py_ssize_t count):
        cdef Device device
        if not self.has_plain_inputs(args, count):
            plain = self.with_plain_inputs(pack(args, count))
            return self.call(items_of(plain), count)
        if self.inputs:
            device = device_of(self, args, count - self.attr_count)
        elif type(<object>args[self.device_attr]) is Device:
            device = <Device>args[self.device_attr]
        else:
            raise self.attribute_error(args, count)
        if self.seeds:
            seed = <object>args[count - self.attr_count + self.attr_kinds.index("Seed")]
            if type(seed) is not int and hasattr(seed, "device_for"):  # It differs across a batch.
                device = seed.device_for(device)
        cdef Inferred found = self.inferred(args, count)
        cdef Py_ssize_t i
        if self.copies_views and (<Tensor>args[0]).array.numel // found.count >= fusion_size:
            if (outputs := self.copied_later(args, count)) is not None:
                return outputs
        if found.is_list:
            outputs = tuple([found.allocate(i, device) for i in range(found.count)])
        else:
            outputs = found.allocate(0, device)
        first = outputs[0] if type(outputs) is tuple and outputs else outputs
        cdef int dtype = (<Tensor>args[0] if self.inputs else <Tensor?>first).array.dtype
        if self.updates and not device.level:
            copy_into(first, <Tensor>args[0])
        return self.dispatch(device, dtype, outputs, args, count)

    cdef tuple copied_later(self, PyObject** args, Py_ssize_t count):
        """Copies that wait, so that elementwise ops read the input itself. None if that would not pay."""
        cdef Tensor x = <Tensor>args[0], view
        if x.storage.exposed or x.array.dtype >= DG_COMPLEX64 or not x.storage.device.is_host:
            return None
        views = self.composite(tensor_over(x.storage, &x.array), *pack(args + 1, count - 1))
        for view in views:
            if view.array.shape[view.array.rank - 1] < SHORTEST_ROW or not dg_streams_well(&view.array):
                return None
        outputs = tuple([converted_later(view, x.array.dtype) for view in views])
        if is_recorded(self, args, count):
            recorder.record(self, args, count, outputs)
        return outputs

    cdef bint fill_key(self, Key* key, PyObject** args, Py_ssize_t count) noexcept:
        cdef Py_ssize_t i, inputs = count - self.attr_count
        key.length, key.words[0] = 1, <int64_t><PyObject*>self
        for i in range(count):
            if i >= inputs and self.seeds >> (i - inputs) & 1 and type(<object>args[i]) is int:
                continue
            if i < inputs and args[i] != NONE:
                if not add_tensor_to_key(key, <Tensor>args[i]):
                    return False
            elif not add_to_key(key, args[i]):
                return False
        return True

    cdef Inferred inferred(self, PyObject** args, Py_ssize_t count):
        cdef Key key
        if not self.fill_key(&key, args, count):
            return self.infer_anew(args, count)
        cdef size_t place = place_of(&key), size = key.length * sizeof(int64_t)
        cdef Inferred found = <Inferred>remembered[place]
        if found is None or len(found.key) != size or memcmp(PyBytes_AS_STRING(found.key), key.words, size):
            found = self.infer_anew(args, count)
            found.op, found.key = self, PyBytes_FromStringAndSize(<char*>key.words, size)
            if found.count <= KEY_WORDS:
                remembered[place] = found
        return found

    cdef Inferred infer_anew(self, PyObject** args, Py_ssize_t count):
        cdef Inferred found = Inferred.__new__(Inferred)
        cdef dg_array* layout
        try:
            specs = PyObject_Vectorcall(self.infer, args, count, NULL)
        except TypeError as error:
            if isinstance(error, DygradError) or not self.attrs:
                raise
            raise self.attribute_error(args, count) from error
        found.is_list = type(specs) is list
        specs = specs if found.is_list else [specs]
        found.count = len(specs)
        found.layouts = PyBytes_FromStringAndSize(NULL, found.count * sizeof(dg_array))
        layout = <dg_array*>PyBytes_AS_STRING(found.layouts)
        for sizes, dtype in specs:
            read_shape(sizes, layout, self.name, "the result's shape")
            if type(dtype) is not DType:
                raise InvalidTypeError(f"{self.name}: dtype must be a dygrad dtype, not {described(dtype)}.")
            layout.dtype = (<DType>dtype).code
            layout += 1
        return found

    cdef object attribute_error(self, PyObject** args, Py_ssize_t count):
        values = pack(args + count - self.attr_count, self.attr_count)
        given = ", ".join([f"{name}={described(value)}" for name, value in zip(self.attrs, values)])
        return InvalidTypeError(f"{self.name}: one of these has the wrong type: {given}.")

    cdef bint call_into(self, Tensor target, PyObject** args, Py_ssize_t count) except -1:
        cdef Py_ssize_t i
        if not self.updates or not self.has_plain_inputs(args, count):
            return False
        cdef Device device = device_of(self, args, count - self.attr_count)
        cdef Kernel kernel = kernel_for(self, device, target.array.dtype)
        if kernel is None or device is not target.storage.device:
            return False
        self.inferred(args, count)
        cdef list separate = list(pack(args, count))
        for i in range(1, count - self.attr_count):
            if is_tensor(args[i]) and may_share_memory(target, <Tensor>args[i]):
                separate[i] = converted(<Tensor>args[i], (<Tensor>args[i]).array.dtype)
        before_write(target)
        launch_into(kernel, self, target, items_of(separate), count)
        return True
