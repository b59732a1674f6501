"""Launches without Python: a launcher's calls are recorded once for each key, and then replayed.

Note: plans. A key holds a launcher's arguments without their addresses and without the numbers that it passes
by value. Those fill the slots of a call, in the order in which `gather` meets them. A plan is a program of C
calls, and a list of patches, each of which adds a slot to a word of the program. recording.py makes plans.
"""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_AsUnsignedLongLongMask
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.string cimport memcmp, memcpy

from dygrad.kernels.core.allocator cimport Allocator
from dygrad.kernels.core.array cimport DG_DTYPE_COUNT, dg_itemsize
from dygrad.kernels.core.capi cimport NONE, PyObject_Vectorcall, items_of, pack
from dygrad.kernels.core.device cimport Device, table_row_of
from dygrad.kernels.core.dtype cimport DType
from dygrad.kernels.core.layout cimport int_tuple
from dygrad.kernels.core.storage cimport Storage, new_storage, waiting_storage
from dygrad.kernels.core.tensor cimport Tensor, bind_memory, is_tensor, tensor_over
from dygrad.kernels.dispatch.fusion.chain cimport Chain, Value
from dygrad.kernels.dispatch.op cimport Kernel, Op

from dygrad.kernels.dispatch.fusion.scheduler import hand_over, restrided
from dygrad.kernels.dispatch.op import PythonKernel


cdef extern from *:
    """
    #define DG_MOST_WORDS 24
    #define DG_EIGHT(a, i) a[i], a[i + 1], a[i + 2], a[i + 3], a[i + 4], a[i + 5], a[i + 6], a[i + 7]
    #define DG_WORDS int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t, int64_t
    /* On Linux, on x86-64 and Arm, each integer or pointer takes a 64-bit register or stack slot, and a
       function ignores arguments beyond its own. So one prototype serves all. */
    #if defined(__clang__)
    __attribute__((no_sanitize("function")))
    #endif
    static int dg_call(int64_t function, const int64_t *a) {
        return ((int (*)(DG_WORDS, DG_WORDS, DG_WORDS))function)(
            DG_EIGHT(a, 0), DG_EIGHT(a, 8), DG_EIGHT(a, 16));
    }
    """
    enum:
        DG_MOST_WORDS
    int dg_call(int64_t function, const int64_t* arguments)

cdef enum:
    ALIGNMENT = 16  # Launchers may depend on addresses modulo this.
    PLAN_BYTES = 512  # of a plan's objects, beyond their contents

MOST_ARGUMENTS = DG_MOST_WORDS

cdef dict plans = {}
cdef object record = None
cdef int64_t held_bytes = 0, most_bytes = 0, last_number = 0


@cython.final
cdef class Words:
    cdef int64_t* at
    cdef Py_ssize_t count, room

    def __dealloc__(self):
        PyMem_Free(self.at)

    cdef int64_t* extend(self, Py_ssize_t more) except NULL:
        cdef void* larger
        if self.count + more >= self.room:
            larger = PyMem_Realloc(self.at, 16 * (self.count + more + 1))
            if larger == NULL:
                raise MemoryError
            self.at, self.room = <int64_t*>larger, 2 * (self.count + more + 1)
        self.count += more
        return self.at + self.count - more


@cython.final
cdef class Call:
    """The working memory of one call, which another thread or a finalizer must not share."""

    cdef Words key, slots, program
    cdef Device device
    cdef bint in_chain

    def __cinit__(self):
        self.key, self.slots, self.program = Words(), Words(), Words()

    cdef int note(self, int64_t first, int64_t second) except -1:
        cdef int64_t* words = self.key.extend(2)
        words[0], words[1] = first, second
        return True

    cdef bint gather(self, PyObject* item, bint by_value) except -1:
        """False for something that a key cannot hold."""
        cdef int64_t word = <int64_t>item
        cdef int64_t* slots
        cdef double real
        cdef int overflow = 0
        cdef Py_ssize_t i
        if is_tensor(item):
            return self.gather_tensor(<Tensor>item)
        kind = type(<object>item)
        if by_value and (kind is int or kind is float):
            word, real, slots = 0, <object>item, self.slots.extend(2)
            slots[0] = PyLong_AsUnsignedLongLongMask(<object>item) if kind is int else 0
            memcpy(slots + 1, &real, 8)
        elif kind is int:
            word = PyLong_AsLongLongAndOverflow(<object>item, &overflow)
        elif kind is float:
            real = <object>item
            memcpy(&word, &real, 8)
        elif kind is tuple or kind is list:
            self.note(<int64_t>item.ob_type, len(<object>item))
            for i in range(len(<object>item)):
                if not self.gather(items_of(<object>item)[i], by_value):
                    return False
            return True
        elif kind is Chain:
            return self.gather_chain(<Chain>item)
        elif not (item == NONE or kind is bool or kind is DType or kind is Device):
            return False
        return self.note(<int64_t>item.ob_type, word) and not overflow

    cdef bint gather_tensor(self, Tensor tensor) except -1:
        if not self.in_chain:
            bind_memory(tensor)
        cdef int64_t address = first_address(tensor)
        cdef int axis, rank = tensor.array.rank
        cdef int64_t* words = self.key.extend(1 + 2 * rank)
        words[0] = rank << 16 | tensor.array.dtype << 8 | address & (ALIGNMENT - 1)
        for axis in range(rank):
            words[1 + 2 * axis], words[2 + 2 * axis] = tensor.array.shape[axis], tensor.array.strides[axis]
        self.slots.extend(1)[0] = address
        if self.device is None:
            self.device = tensor.storage.device
        return self.device is tensor.storage.device

    cdef bint gather_chain(self, Chain chain) except -1:
        cdef Value value
        cdef int64_t operands
        cdef int i
        self.in_chain = True
        self.note(<int64_t><PyObject*>chain.consumer, len(chain.values))
        for value in chain.values:
            operands = 0
            for i in range(value.count):
                operands = operands << 12 | value.args[i] + 1
            self.note(<int64_t><PyObject*>value.kernel, operands)
            if not (
                self.gather(<PyObject*>value.tensor, False)
                and self.gather(<PyObject*>value.output, False)
                and self.gather(<PyObject*>value.number, True)
            ):
                return False
        return self.gather(<PyObject*>chain.consumer_args, False)


cdef int64_t first_address(Tensor tensor) except? -1:
    """0 for a tensor that a chain computes, of which only the layout is read."""
    if tensor.storage.block == NULL:
        return 0
    return <int64_t>(<object>tensor.storage.block).ptr + tensor.array.offset * dg_itemsize(tensor.array.dtype)


cdef object stand_in(object item, bint by_value, Device device):
    """The item with the recorder's tensors and numbers in it. It takes the slots in the order of `gather`."""
    cdef Tensor tensor
    cdef Chain chain
    cdef Value value, copy
    if isinstance(item, Tensor):
        tensor = <Tensor>item
        tensor = tensor_over(waiting_storage(tensor.storage.nbytes, device), &tensor.array)
        tensor.array.offset = 0
        tensor.storage.block = owned(device.backend.memory(first_address(<Tensor>item) & (ALIGNMENT - 1)))
        return tensor
    if by_value and (type(item) is int or type(item) is float):
        return device.backend.number(item)
    if type(item) is tuple or type(item) is list:
        return type(item)([stand_in(each, by_value, device) for each in item])
    if type(item) is not Chain:
        return item
    chain = Chain((<Chain>item).numel)
    for value in (<Chain>item).values:
        copy = Value.__new__(Value)
        copy.op, copy.kernel, copy.count, copy.args = value.op, value.kernel, value.count, value.args
        copy.tensor = stand_in(value.tensor, False, device)
        copy.output = stand_in(value.output, False, device)
        copy.number = stand_in(value.number, True, device)
        chain.values.append(copy)
    chain.consumer = (<Chain>item).consumer
    chain.consumer_args = stand_in((<Chain>item).consumer_args, False, device)
    return chain


cdef inline void* owned(object block) noexcept:
    Py_INCREF(block)
    return <void*>block


@cython.final
cdef class StandInAllocator(Allocator):
    cdef object recorder

    cdef void* take(self, int64_t nbytes) except NULL:
        return owned(self.recorder.scratch(nbytes))

    cdef void give_back(self, void* block, int64_t nbytes) noexcept:
        Py_XDECREF(<PyObject*>block)


def stand_in_device(Device actual not None, recorder):
    """A device like `actual`, which has the recorder for its back end and its memory."""
    cdef Device device = Device.__new__(Device)
    cdef StandInAllocator allocator = StandInAllocator.__new__(StandInAllocator)
    allocator.recorder, allocator.peak_allocated = recorder, INT64_MAX
    device.name, device.kind, device.place = actual.name, actual.kind, actual.place
    device.backend, device.allocator = recorder, allocator
    device.table_row, device.real = actual.table_row, device
    return device


def fresh_number():
    global last_number
    last_number += 1
    return last_number


cdef inline const int64_t* words_of(bytes packed) noexcept:
    return <const int64_t*>PyBytes_AS_STRING(packed)


@cython.final
cdef class Plan:
    """See program.py. Without a program, it says that the launcher must run each time."""

    cdef bytes key, program, patches, made
    cdef tuple functions, hand_overs
    cdef bint checks
    cdef object launcher  # whose address is in the key
    cdef int64_t nbytes

    def __init__(
        self, bytes program, bytes patches, bytes made, tuple functions, tuple hand_overs, bint checks
    ):
        self.program, self.patches, self.made = program, patches, made
        self.functions, self.hand_overs, self.checks = functions, hand_overs, checks
        self.nbytes = len(program) + len(patches) + len(made) + 8 * len(functions)

    def run(self, Device device not None):
        """For a plan that has no slots."""
        cdef Call call = Call()
        call.device = device
        call.slots.extend(1)
        self.replay(call)

    cdef int replay(self, Call call) except -1:
        global last_number
        cdef const int64_t* made = words_of(self.made)
        cdef const int64_t* patches = words_of(self.patches)
        cdef list scratch = [] if self.made else None
        cdef Storage storage
        cdef Py_ssize_t i
        cdef int status
        for i in range(len(self.made) >> 3):
            if made[i] < 0:
                last_number += 1
                call.slots.extend(1)[0] = last_number
            else:
                storage = new_storage(made[i], call.device)
                scratch.append(storage)
                call.slots.extend(1)[0] = (<object>storage.block).ptr
        call.program.count = 0
        cdef int64_t* step = call.program.extend((len(self.program) >> 3) + DG_MOST_WORDS)
        memcpy(step, words_of(self.program), len(self.program))
        call.slots.at[0] = <int64_t>step
        for i in range(0, len(self.patches) >> 3, 2):
            step[patches[i]] += call.slots.at[patches[i + 1]]
        for function in self.functions:
            if not step[0]:
                call.device.backend.with_room(function, *int_tuple(step + 3, step[1]))
            elif status := dg_call(step[0], step + 3):
                call.device.backend.recover(function.error(status))
                if status := dg_call(step[0], step + 3):
                    raise function.error(status)
            step += step[2]
        if self.checks:
            call.device.backend._may_have_faulted = True
        return 0


cdef Call spare = None


@cython.final
cdef class Launcher(Kernel):
    """Runs `function` through plans. It passes on the numbers at the positions `by_value`, also in lists."""

    cdef readonly object function
    cdef uint64_t by_value

    def __init__(self, function, by_value=()):
        self.function = function
        for position in by_value:
            self.by_value |= <uint64_t>1 << <int>position

    def __call__(self, *args):
        self.run(None, items_of(args), len(args))

    def dry_run(self, Device device not None, tuple args not None):
        device.backend.args = [stand_in(args[i], self.is_by_value(i), device) for i in range(len(args))]
        self.function(*device.backend.args)

    cdef inline bint is_by_value(self, Py_ssize_t position) noexcept:
        return position < 64 and self.by_value >> position & 1

    cdef int run(self, Op op, PyObject** args, Py_ssize_t count) except -1:
        global spare
        cdef Call call = Call() if spare is None else spare
        spare = None
        cdef Plan plan = self.plan_for(call, args, count) if most_bytes else None
        if plan is None or plan.program is None:
            PyObject_Vectorcall(self.function, args, count, NULL)
        else:
            plan.replay(call)
            for position, shape, strides in plan.hand_overs:
                out = <object>args[<Py_ssize_t>position]
                hand_over(out, restrided(out, shape, strides))
        spare = call
        return 0

    cdef Plan plan_for(self, Call call, PyObject** args, Py_ssize_t count):
        cdef uint64_t total = 0
        cdef Py_ssize_t i
        call.device, call.in_chain, call.key.count, call.slots.count = None, False, 0, 0
        call.slots.extend(1)
        for i in range(count):
            if not call.gather(args[i], self.is_by_value(i)):
                return None
        if call.device is None or type(call.device.allocator) is StandInAllocator:
            return None
        call.note(<int64_t><PyObject*>self, <int64_t><PyObject*>call.device)
        for i in range(call.key.count):
            total = ((total << 23 | total >> 41) ^ <uint64_t>call.key.at[i]) * 0x9E3779B97F4A7C15ULL
        name = <object><int64_t>(total >> 4)
        cdef Plan plan = <Plan>plans.get(name)
        cdef Py_ssize_t size = 8 * call.key.count
        if plan is None or len(plan.key) != size or memcmp(words_of(plan.key), call.key.at, size):
            plan = record(self, call.device, pack(args, count)) or Plan.__new__(Plan)
            plan.key, plan.launcher = PyBytes_FromStringAndSize(<char*>call.key.at, size), self
            plan.nbytes += size + PLAN_BYTES
            remember(name, plan)
        return plan


def adopt_launchers(Op op not None, str kind, adopt):
    """Replace the op's Python kernels on that kind of device by `adopt(function)`, unless that is None."""
    cdef Py_ssize_t cell, row = table_row_of(kind) * DG_DTYPE_COUNT
    for cell in range(row, min(row + DG_DTYPE_COUNT, len(op.kernels))):
        if type(op.kernels[cell]) is PythonKernel:
            op.kernels[cell] = adopt(op.kernels[cell].function) or op.kernels[cell]


cdef int remember(name, Plan plan) except -1:
    global held_bytes
    if held_bytes + plan.nbytes > most_bytes:
        for old in list(plans)[: (len(plans) + 1) // 2]:
            forget(old)
    forget(name)
    if held_bytes + plan.nbytes <= most_bytes:
        held_bytes += plan.nbytes
        plans[name] = plan
    return 0


cdef int forget(name) except -1:
    global held_bytes
    cdef Plan plan = <Plan>plans.pop(name, None)
    if plan is not None:
        held_bytes -= plan.nbytes
    return 0


def reset_plans(int64_t limit):
    """Forget all plans, and keep at most `limit` bytes of them from now on. With 0, none is made."""
    global plans, held_bytes, most_bytes
    held_bytes, most_bytes = 0, limit
    plans = {}


def set_recorder(function):
    """`function(launcher, device, args)` gives a Plan, or None."""
    global record
    record = function


def plan_bytes():
    return held_bytes
