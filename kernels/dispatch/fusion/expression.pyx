"""An expression is a launch that waits. It stands in a storage, in place of memory.

Its operands are snapshots, so a write finds it through the list on their storages. All expressions are also
in one list, in the order of their making.
"""

cimport cython
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from dygrad.kernels.core.array cimport (
    dg_array,
    dg_copy_layout,
    dg_is_inexact,
    dg_itemsize,
    dg_same_elements,
    dg_same_shape,
)
from dygrad.kernels.core.capi cimport items_of
from dygrad.kernels.core.device cimport Device
from dygrad.kernels.core.modes cimport thread_modes
from dygrad.kernels.core.storage cimport Storage, waiting_storage
from dygrad.kernels.core.tensor cimport Tensor, is_tensor, is_waiting, tensor_over
from dygrad.kernels.dispatch.op cimport Kernel, Op, copy_op
from dygrad.kernels.dispatch.snapshot cimport Snapshot, attach, detach

cdef void* newest = NULL
cdef void* sampled = NULL  # where the last sample ended
cdef uint64_t last_walk = 0


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Expression:
    def __dealloc__(self):
        self.release()

    cdef void release(self) noexcept:
        """Leave the lists. The operands keep their memory until this object is freed."""
        global newest, sampled
        if self.storage == NULL:
            return
        self.storage = NULL
        for operand in self.operands:
            if type(operand) is Snapshot:
                detach(<Snapshot>operand)
                (<Snapshot>operand).reader = NULL
                (<Snapshot>operand).storage.readers -= 1
        if self.older != NULL:
            (<Expression>self.older).newer = self.newer
        if self.newer != NULL:
            (<Expression>self.newer).older = self.older
        else:
            newest = self.older
        if sampled == <void*>self:
            sampled = self.older


cdef Tensor waiting_tensor(Kernel kernel, Op op, const dg_array* layout, PyObject** args, Py_ssize_t count):
    """A tensor with that contiguous layout, whose values are what the kernel would make of the arguments."""
    global newest
    cdef Expression expression = Expression.__new__(Expression)
    cdef Device device
    cdef Py_ssize_t i
    operands = []
    for i in range(count):
        if is_tensor(args[i]):
            device = (<Tensor>args[i]).storage.device
        operands.append(Snapshot.__new__(Snapshot) if is_tensor(args[i]) else <object>args[i])
    expression.op, expression.kernel, expression.operands = op, kernel, tuple(operands)
    dg_copy_layout(&expression.layout, layout)
    cdef int64_t nbytes = layout.numel * dg_itemsize(layout.dtype)
    cdef Tensor tensor = tensor_over(waiting_storage(nbytes, device), layout)
    # From here on nothing allocates, so no other code runs.
    expression.size = 1 + count_ops(args, count)
    for i in range(count):
        if is_tensor(args[i]):
            attach(<Snapshot>operands[i], (<Tensor>args[i]).storage, &(<Tensor>args[i]).array)
            (<Snapshot>operands[i]).reader = <void*>expression
            (<Tensor>args[i]).storage.readers += 1
    tensor.storage.expression, expression.storage = expression, <void*>tensor.storage
    expression.older = newest
    if newest != NULL:
        (<Expression>newest).newer = <void*>expression
    newest = <void*>expression
    return tensor


cdef inline bint is_first_visit(Expression expression) noexcept:
    if expression is None or expression.walk == last_walk:
        return False
    expression.walk = last_walk
    return True


cdef int distinct_ops(Expression expression) noexcept:
    if not is_first_visit(expression):
        return 0
    cdef int total = 1
    for operand in expression.operands:
        if type(operand) is Snapshot:
            total += distinct_ops(<Expression>(<Snapshot>operand).storage.expression)
    return total


cdef int count_ops(PyObject** args, Py_ssize_t count) noexcept:
    """How many ops the arguments wait for. It may count one twice, unless that would reach MOST_OPS."""
    global last_walk
    cdef int total = 0
    cdef Py_ssize_t i
    for i in range(count):
        if is_tensor(args[i]) and (<Tensor>args[i]).storage.expression is not None:
            total += (<Expression>(<Tensor>args[i]).storage.expression).size
    if total < MOST_OPS:
        return total
    last_walk, total = last_walk + 1, 0
    for i in range(count):
        if is_tensor(args[i]):
            total += distinct_ops(<Expression>(<Tensor>args[i]).storage.expression)
    return total


cdef double bytes_kept(Expression expression) noexcept:
    """Its share of the memory that only expressions keep alive."""
    cdef double total = 0
    cdef void* storage
    cdef Py_ssize_t i
    if not is_first_visit(expression):
        return 0
    for i in range(len(expression.operands)):
        if type(<object>items_of(expression.operands)[i]) is not Snapshot:
            continue
        storage = <void*>(<Snapshot>items_of(expression.operands)[i]).storage
        if is_held(storage):
            continue
        if (<Storage>storage).expression is None:
            total += (<Storage>storage).nbytes / <double>(<Storage>storage).readers
        else:
            total += bytes_kept(<Expression>(<Storage>storage).expression)
    return total


cdef bint wastes_memory(Storage storage) noexcept:
    """Whether it waits, and computing it would free clearly more memory than it takes."""
    global last_walk
    last_walk += 1
    return bytes_kept(<Expression>storage.expression) > 1.2 * storage.nbytes


cdef list sample_of_waiting(int64_t count):
    """The waiting storages that are held: among the `count` newest, and as many others, which take turns."""
    global sampled
    cdef list found = []
    cdef void* following = newest
    cdef int64_t seen = 0
    while following != NULL and seen < 2 * count:
        if is_held((<Expression>following).storage):
            found.append(<Storage>(<Expression>following).storage)
        following, seen = (<Expression>following).older, seen + 1
        if seen == count and following != NULL and sampled != NULL:
            following = sampled
    sampled = following
    return found


def uncopied(index):
    """For an index that is a waiting copy, as `expand` gives, its source. The copy is then never made."""
    if not is_waiting(<PyObject*>index) or thread_modes() is not None:
        return index
    cdef const dg_array* layout = &(<Tensor>index).array
    cdef Expression expression = (<Tensor>index).storage.expression
    if expression.op is not copy_op or type(expression.operands[0]) is not Snapshot:
        return index
    cdef Snapshot source = expression.operands[0]
    if dg_is_inexact(layout.dtype) or source.layout.dtype != layout.dtype:
        return index
    if not dg_same_elements(layout, &expression.layout) or not dg_same_shape(layout, &source.layout):
        return index
    return tensor_over(source.storage, &source.layout)
