# Launches a C kernel: turns Python arguments into dg_arg by its signature. Part of native.pyx.

cdef enum:
    # Above this many elements a kernel lets other Python threads run.
    LARGE = 32768
    LIST_ROOM = 256

cdef struct Number:
    dg_array array
    double value[2]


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
        if tensor.array.contiguous == DG_COMPUTED:
            return &tensor.array
        cdef bint needs_copy = letter != b"t" and letter != b"e" and not tensor.array.contiguous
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
            if letter == b"t" or letter == b"e" or letter == b"c" or letter == b"l" or letter == b"w":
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


cdef object status_error(str op, const dg_status* status):
    if status.code == DG_NO_MEMORY:
        return ResourceExhaustedError(f"{op}: cannot allocate scratch memory on cpu.")
    if status.code == DG_BAD_INDEX:
        return OutOfRangeError(
            f"{op}: index {status.index} is out of range for an axis of size {status.size}."
        )
    return InvalidArgumentError(f"{op}: {status.message.decode()}")
