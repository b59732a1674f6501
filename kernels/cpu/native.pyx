"""Calls the C kernels: picks each by ISA, and turns Python arguments into dg_arg by its signature."""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_FromStringAndSize
from cpython.long cimport PyLong_AsUnsignedLongLongMask
from cpython.object cimport PyObject
from libc.stdint cimport int64_t
from libc.string cimport strcmp, strlen

from dygrad.kernels.core.array cimport DG_COMPLEX128, DG_COMPLEX64, DG_FLOAT64, DG_INT64, dg_array
from dygrad.kernels.core.capi cimport NONE, items_of
from dygrad.kernels.core.dtype cimport DType
from dygrad.kernels.core.tensor cimport Tensor, bind_memory, is_tensor, tensor_over
from dygrad.kernels.dispatch.op cimport MAX_ARGUMENTS, Kernel, Op, converted, copy_into

import os

from dygrad.kernels.core.dtype import ALL
from dygrad.kernels.core.errors import (
    InvalidArgumentError,
    InvalidTypeError,
    OutOfRangeError,
    ResourceExhaustedError,
    UnavailableError,
)


cdef extern from "map.h" nogil:
    enum:
        DG_MAX_OPERANDS
        DG_OK
        DG_NO_MEMORY
        DG_BAD_INDEX

    ctypedef struct dg_arg:
        const dg_array* array
        const dg_array** arrays
        int64_t integer
        double real
        int64_t count

    ctypedef struct dg_status:
        int code
        int64_t index, size
        const char* message

    ctypedef struct dg_kernel:
        const char* op
        const char* signature
        unsigned dtypes
        int isa
        dg_status (*function)(const dg_arg* args) noexcept nogil
        dg_kernel* next

    ctypedef struct dg_map_op

    int dg_selected_isa
    int dg_supported_isa()
    const dg_kernel* dg_kernels()
    const dg_map_op* dg_find_map(const char* op)
    void dg_map(const dg_map_op* op, int dtype, const dg_array* out, const dg_array** inputs)
    void dg_copy(const dg_array* out, const dg_array* source)


cdef extern from "activation.h" nogil:
    enum:
        DG_ACTIVATION_NUMBERS

    ctypedef struct dg_activation:
        pass

    bint dg_prepare_activation(dg_activation* a, const dg_map_op* op, int dtype, double* numbers, int count)


cdef extern from "packings.h" nogil:
    ctypedef struct dg_packings:
        pass

    void dg_free_packings(dg_packings* packings)


cdef extern from "winograd.h" nogil:
    void dg_allow_winograd(bint allowed)


cdef extern from "pool.h" nogil:
    enum:
        DG_MAX_THREADS

    int dg_num_threads()
    void dg_set_num_threads(int count)
    int dg_swap_own_threads(int count)
    void dg_trim_scratch()


cdef enum:
    # Above this many elements a kernel lets other Python threads run.
    LARGE = 32768
    LIST_ROOM = 256

cdef struct Number:
    dg_array array
    double value[2]

MAX_THREADS = DG_MAX_THREADS
ISAS = ("baseline", "avx2", "avx512")


cdef int wrap_number(object value, Number* out) except -1:
    out.array.data = <char*>out.value
    out.array.offset, out.array.numel, out.array.rank, out.array.contiguous = 0, 1, 0, True
    if type(value) is float:
        out.array.dtype, out.value[0] = DG_FLOAT64, value
    elif type(value) is complex:
        out.array.dtype, out.value[0], out.value[1] = DG_COMPLEX128, value.real, value.imag
    else:
        out.array.dtype = DG_INT64
        (<int64_t*>out.value)[0] = value
    return 0


cdef inline const dg_array* pin(Tensor tensor, list held) except NULL:
    """A layout and memory that stay as they are, whatever another thread does to the tensor."""
    cdef Tensor alias = tensor_over(tensor.storage, &tensor.array)
    bind_memory(alias)
    held.append(alias)
    return &alias.array


@cython.final
cdef class MapKernel(Kernel):
    """The loops of an elementwise op or, with no loops, the copy."""

    cdef const dg_map_op* loops
    cdef int dtype

    cdef int run(self, Op op, PyObject** args, Py_ssize_t count) except -1:
        cdef const dg_array* arrays[DG_MAX_OPERANDS + 1]
        cdef Number numbers[DG_MAX_OPERANDS + 1]
        cdef Py_ssize_t i
        cdef list held = [] if (<Tensor>args[0]).array.numel > LARGE else None
        for i in range(count):
            if not is_tensor(args[i]):
                wrap_number(<object>args[i], &numbers[i])
                arrays[i] = &numbers[i].array
            elif held is None:
                arrays[i] = &(<Tensor>args[i]).array
            else:
                arrays[i] = pin(<Tensor>args[i], held)
        if held is not None:
            with nogil:
                self.loop(arrays)
        elif arrays[0].numel:
            self.loop(arrays)
        return 0

    cdef inline void loop(self, const dg_array** arrays) noexcept nogil:
        if self.loops == NULL:
            dg_copy(arrays[0], arrays[1])
        else:
            dg_map(self.loops, self.dtype, arrays[0], arrays + 1)


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Call:
    """The converted arguments of one launch, and the tensors that they point into."""

    cdef bint is_large
    cdef list held, write_backs

    cdef const dg_array* array(self, PyObject* value, char letter) except? NULL:
        if value == NONE:
            return NULL
        if not is_tensor(value):
            raise TypeError(f"expected a Tensor, but got {type(<object>value).__name__}")
        cdef Tensor tensor = <Tensor>value
        cdef bint needs_copy = letter != b"t" and not tensor.array.contiguous
        if letter == b"l" and tensor.array.rank > 1 and tensor.array.strides[1] == 1:
            needs_copy = False
        if not needs_copy and not self.is_large:
            return &tensor.array
        if self.held is None:
            self.held, self.write_backs = [], []
        if needs_copy:
            tensor = converted(tensor, tensor.array.dtype)
            if letter == b"w":
                self.write_backs.append((<Tensor>value, tensor))
        return pin(tensor, self.held)

    cdef void* room(self, Py_ssize_t count) except NULL:
        if self.held is None:
            self.held, self.write_backs = [], []
        memory = PyByteArray_FromStringAndSize(NULL, 8 * count + 8)
        self.held.append(memory)
        return PyByteArray_AS_STRING(memory)

    cdef int fill(self, dg_arg* arg, PyObject** items, char letter, void* room) except -1:
        cdef Py_ssize_t i
        arg.arrays = <const dg_array**>room
        for i in range(arg.count):
            if letter == b"i":
                (<int64_t*>room)[i] = <object>items[i]
            elif letter == b"f":
                (<double*>room)[i] = <object>items[i]
            else:
                (<const dg_array**>room)[i] = self.array(items[i], letter)
        return 0


cdef int64_t count_elements(PyObject** args, Py_ssize_t count) noexcept:
    cdef int64_t total = 0
    cdef Py_ssize_t i
    for i in range(count):
        if is_tensor(args[i]):
            total += min((<Tensor>args[i]).array.numel, LARGE + 1)
        elif type(<object>args[i]) is list or type(<object>args[i]) is tuple:
            if len(<object>args[i]) and is_tensor(items_of(<object>args[i])[0]):
                total += count_elements(items_of(<object>args[i]), len(<object>args[i]))
    return total


@cython.final
cdef class NativeKernel(Kernel):
    cdef const dg_kernel* entry
    cdef Py_ssize_t letters

    cdef int run(self, Op op, PyObject** args, Py_ssize_t count) except -1:
        cdef dg_arg values[MAX_ARGUMENTS]
        cdef int64_t room[LIST_ROOM]
        cdef dg_status status
        cdef Call call = Call.__new__(Call)
        call.is_large = count_elements(args, count) > LARGE
        try:
            self.convert(call, args, count, values, room)
        except (TypeError, OverflowError) as error:
            raise InvalidTypeError(f"{op.name}: an argument has the wrong type or size: {error}.") from None
        if call.is_large:
            with nogil:
                status = self.entry.function(values)
                dg_trim_scratch()
        else:
            status = self.entry.function(values)
        if status.code != DG_OK:
            raise status_error(op.name, &status)
        if call.write_backs:
            for target, result in call.write_backs:
                copy_into(target, result)
        return 0

    cdef int convert(
        self, Call call, PyObject** args, Py_ssize_t count, dg_arg* values, int64_t* room
    ) except -1:
        cdef Py_ssize_t i, used = 0, position = 0
        cdef PyObject** items
        cdef dg_arg* value
        cdef char letter
        cdef int axis
        for i in range(self.letters):
            if position >= count:
                raise TypeError("arguments are missing")
            letter, value = self.entry.signature[i], &values[i]
            if letter == b"t" or letter == b"c" or letter == b"l" or letter == b"w":
                value.array = call.array(args[position], letter)
            elif letter == b"i":
                value.integer = <int64_t>PyLong_AsUnsignedLongLongMask(<object>args[position])
            elif letter == b"f":
                value.real = <object>args[position]
            elif letter == b"a":
                value.integer = 0
                for axis in <tuple?>(<object>args[position]):
                    value.integer |= 1 << axis
            elif letter != b"_":
                if letter == b"*":
                    items, value.count, letter = args + position, count - self.letters + 1, b"T"
                    position += value.count - 1
                elif args[position] == NONE:
                    items, value.count = NULL, 0
                elif isinstance(<object>args[position], (list, tuple)):
                    items, value.count = items_of(<object>args[position]), len(<object>args[position])
                else:
                    raise TypeError(f"expected a list, but got {type(<object>args[position]).__name__}")
                if used + value.count <= LIST_ROOM:
                    call.fill(value, items, letter | 0x20, room + used)
                    used += value.count
                else:
                    call.fill(value, items, letter | 0x20, call.room(value.count))
            position += 1
        return 0


@cython.final
@cython.auto_pickle(False)
cdef class Activation:
    """`op(x, *numbers)`, or nothing if op is None, for a kernel to fuse. As an integer it is an address.

    An op's `infer` must check that it got one of these, with the dtype that the kernel runs in.
    """

    cdef dg_activation prepared
    cdef readonly Op op
    cdef readonly tuple numbers
    cdef readonly DType dtype

    def __cinit__(self, Op op, tuple numbers not None, DType dtype not None):
        cdef double values[DG_ACTIVATION_NUMBERS]
        cdef const dg_map_op* loops = NULL
        if op is not None:
            loops = dg_find_map(op.name.encode())
        for i, number in enumerate(numbers[:DG_ACTIVATION_NUMBERS]):
            values[i] = number
        if (
            dtype.name not in ("float32", "float64")
            or (op is not None and loops == NULL)
            or not dg_prepare_activation(&self.prepared, loops, dtype.code, values, len(numbers))
        ):
            raise InvalidArgumentError(f"{op} with the numbers {numbers} cannot be fused in {dtype.name}.")
        self.op, self.numbers, self.dtype = op, numbers, dtype

    def __call__(self, x):
        return x if self.op is None else self.op(x, *self.numbers)

    def __index__(self):
        return <size_t>&self.prepared


@cython.final
@cython.auto_pickle(False)
cdef class Packings:
    """Owns the forms in which kernels keep a constant weight. As an integer it is an address.

    `key` is all that decides the forms. An op's `infer` must check that it is the key of the call.
    """

    cdef dg_packings forms
    cdef readonly object key

    def __cinit__(self, key):
        self.key = key

    def __dealloc__(self):
        dg_free_packings(&self.forms)

    def __index__(self):
        return <size_t>&self.forms


cdef object status_error(str op, const dg_status* status):
    if status.code == DG_NO_MEMORY:
        return ResourceExhaustedError(f"{op}: cannot allocate scratch memory on cpu.")
    if status.code == DG_BAD_INDEX:
        return OutOfRangeError(
            f"{op}: index {status.index} is out of range for an axis of size {status.size}."
        )
    return InvalidArgumentError(f"{op}: {status.message.decode()}")


cdef int select_isa() except -1:
    global dg_selected_isa
    supported = ISAS[:dg_supported_isa() + 1]
    wanted = os.environ.get("DYGRAD_ISA", "").strip().lower() or supported[-1]
    if wanted not in supported:
        raise UnavailableError(f"DYGRAD_ISA is {wanted!r}, but this CPU offers: {', '.join(supported)}.")
    dg_selected_isa = ISAS.index(wanted)
    return 0


cdef int register_map(Op op, const dg_map_op* loops) except -1:
    cdef MapKernel kernel
    cdef DType dtype
    for dtype in op.dtypes:
        if loops == NULL or dtype.code < DG_COMPLEX64:
            kernel = MapKernel()
            kernel.loops, kernel.dtype = loops, dtype.code
            op.register("cpu", (dtype,), kernel)
    return 0


def register_kernels(Op op not None):
    """Give an op its C kernels, of the highest ISA that is allowed."""
    cdef const dg_kernel* entry
    cdef NativeKernel kernel
    cdef bytes name = op.name.encode()
    cdef int isa
    if name == b"copy":
        register_map(op, NULL)
    elif hasattr(op, "body") and dg_find_map(name) != NULL:
        register_map(op, dg_find_map(name))
    for isa in range(dg_selected_isa + 1):
        entry = dg_kernels()
        while entry != NULL:
            if entry.isa == isa and strcmp(entry.op, name) == 0:
                kernel = NativeKernel()
                kernel.entry, kernel.letters = entry, strlen(entry.signature)
                dtypes = [dtype for dtype in ALL if entry.dtypes >> (<DType>dtype).code & 1]
                op.register("cpu", dtypes, kernel)
            entry = entry.next


def selected_isa():
    return ISAS[dg_selected_isa]


def supported_isas():
    return ISAS[:dg_supported_isa() + 1]


def get_num_threads():
    return dg_num_threads()


def set_num_threads(int count):
    with nogil:
        dg_set_num_threads(count)


def swap_own_threads(int count):
    return dg_swap_own_threads(count)


def allow_winograd(bint allowed):
    dg_allow_winograd(allowed)


select_isa()
