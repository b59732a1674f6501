"""A chain is expressions as one list of values, each made from earlier ones.

All its values have the same number of elements, which correspond in row-major order, so a reshape is free.
Any other view of a waiting tensor is passed down to that tensor's inputs.
"""

cimport cython
from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from dygrad.kernels.core.array cimport dg_array, dg_itemsize, dg_same_elements
from dygrad.kernels.core.axes cimport dg_broadcast_like, dg_compose, dg_streams_well
from dygrad.kernels.core.capi cimport refcount
from dygrad.kernels.core.storage cimport Storage
from dygrad.kernels.core.tensor cimport Tensor, is_tensor, tensor_over
from dygrad.kernels.dispatch.fusion.expression cimport Expression
from dygrad.kernels.dispatch.op cimport Kernel, Op
from dygrad.kernels.dispatch.snapshot cimport Snapshot

# Costs are in additions for each element.
cdef double READ = 4  # of one more byte from memory
cdef double WORTH_STORING = 32  # once this much has gone into a value that is still held
cdef double DEAR = 80  # A value that takes this much is stored the first time.


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Value:
    """A number, an input `tensor`, or an op on the values at the positions in `operands`.

    An op's `tensor` has its dtype, and cannot be read. If it has an `output`, it is written there.
    """

    @property
    def operands(self):
        return tuple([self.args[i] for i in range(self.count)])


cdef inline Value at(Chain chain, int index):
    return <Value>PyList_GET_ITEM(chain.values, index)


cdef inline void count_reference(Value value) noexcept:
    value.own_references += 1


cdef inline bint is_held(Value value) noexcept:
    return refcount(<PyObject*>value.tensor.storage) > value.own_references


@cython.final
cdef class Chain:
    """The methods that add return the new value's position, or -1 if `obstacle` must be computed first."""

    def __cinit__(self, int64_t numel):
        self.values, self.numel = [], numel

    cdef int add_storage(self, Storage storage) except -2:
        """All of a waiting storage, to be stored."""
        cdef Expression expression = <Expression>storage.expression
        cdef int index = add_view(self, storage, &expression.layout)
        if index >= 0:
            at(self, index).is_stored = True
        return index

    cdef int add_argument(self, Tensor tensor, const dg_array* like) except -2:
        cdef dg_array view
        dg_broadcast_like(&view, &tensor.array, like)
        cdef int index = add_view(self, tensor.storage, &view)
        if index >= 0:
            count_reference(at(self, index))  # An argument is most often a temporary.
        return index

    cdef int add_launch(self, Kernel kernel, Op op, PyObject** args, Py_ssize_t count) except -2:
        """An op that writes to `args[0]`, which has its memory."""
        cdef Value value = Value.__new__(Value)
        cdef Py_ssize_t i
        value.tensor = value.output = tensor_over((<Tensor>args[0]).storage, &(<Tensor>args[0]).array)
        value.op, value.kernel, value.count = op, kernel, count - 1
        for i in range(1, count):
            if is_tensor(args[i]):
                value.args[i - 1] = self.add_argument(<Tensor>args[i], &value.output.array)
            else:
                value.args[i - 1] = add_number(self, <object>args[i])
            if value.args[i - 1] < 0:
                return -1
        return append(self, value)

    cdef void choose_stored(self) noexcept:
        """A value that is held elsewhere is computed again later, until storing it would be cheaper."""
        cdef Value value
        cdef Expression expression
        cdef double cost
        cdef int index
        for index in range(len(self.values)):
            value = at(self, index)
            if value.op is None or value.is_stored or value.output is not None or not is_held(value):
                continue
            expression = <Expression>value.tensor.storage.expression
            if expression is not None:
                cost = max(cost_of(self, value, index + 1) - READ * dg_itemsize(expression.layout.dtype), 1)
                value.is_stored = value.is_whole and (cost >= DEAR or expression.spent >= WORTH_STORING)
                expression.spent += cost * self.numel / expression.layout.numel

    cdef Tensor spare_input(self):
        """An input that nothing can read after this chain, and whose memory would suit the last value."""
        cdef Value value, last = at(self, len(self.values) - 1)
        cdef Tensor spare = None
        cdef int index, i
        for index in reversed(range(len(self.values))):
            value = at(self, index)
            if value.tensor is None or value.is_stored:
                continue
            value.is_needed |= is_held(value)
            for i in range(value.count if value.is_needed else 0):
                at(self, value.args[i]).is_needed = True
            if (
                value.op is None
                and value.is_whole
                and not (value.is_needed or value.tensor.storage.exposed)
                and value.tensor.array.dtype == last.tensor.array.dtype
            ):
                spare = value.tensor
        return spare


cdef inline int append(Chain chain, Value value) except -2:
    chain.values.append(value)
    chain.op_count += value.op is not None
    return len(chain.values) - 1


cdef int add_number(Chain chain, object number) except -2:
    cdef Value value
    cdef int index
    for index in range(len(chain.values)):
        if at(chain, index).number is number:
            return index
    value = Value.__new__(Value)
    value.number = number
    return append(chain, value)


cdef inline int refuse(Chain chain, Storage storage) noexcept:
    chain.obstacle = storage
    return -1


cdef int add_view(Chain chain, Storage storage, const dg_array* view) except -2:
    cdef Expression expression = <Expression>storage.expression
    cdef bint is_whole = view.contiguous and view.numel * dg_itemsize(view.dtype) == storage.nbytes
    cdef int64_t read = chain.numel
    cdef Value value
    cdef int index
    for index in range(len(chain.values)):
        if at(chain, index).tensor is not None and at(chain, index).tensor.storage is storage:
            value = at(chain, index)
            if dg_same_elements(&value.tensor.array, view) or (
                is_whole and value.is_whole and value.tensor.array.dtype == view.dtype
            ):
                return index
            read += chain.numel
    # Through a broadcast or the slices of a stencil, each element would be computed many times.
    if expression is not None and (
        read > expression.layout.numel
        or view.dtype != expression.layout.dtype
        or not is_whole and expression.spent >= WORTH_STORING
        or len(chain.values) >= MOST_VALUES
    ):
        return refuse(chain, storage)
    value = Value.__new__(Value)
    value.is_whole, value.own_references = is_whole, 1
    if is_whole and expression is not None:
        view = &expression.layout
    value.tensor = tensor_over(storage, view)
    if expression is not None and add_operands(chain, value, expression) < 0:
        return -1
    return append(chain, value)


cdef int add_operands(Chain chain, Value value, Expression expression) except -2:
    cdef dg_array spread, view
    cdef int index
    value.op, value.kernel = expression.op, expression.kernel
    for operand in expression.operands:
        if type(operand) is not Snapshot:
            index = add_number(chain, operand)
        else:
            dg_broadcast_like(&spread, &(<Snapshot>operand).layout, &expression.layout)
            if not value.is_whole and not (
                dg_compose(&view, &value.tensor.array, &spread) and dg_streams_well(&view)
            ):
                return refuse(chain, value.tensor.storage)
            index = add_view(chain, (<Snapshot>operand).storage, &spread if value.is_whole else &view)
            if index < 0:
                return -1
            if value.is_whole:
                count_reference(at(chain, index))
        value.args[value.count] = index
        value.count += 1
    return 0


cdef double cost_of(Chain chain, Value value, int visitor) noexcept:
    """Of computing it from what is in memory, or will be."""
    cdef int i
    if value.visitor == visitor or value.tensor is None:
        return 0
    value.visitor = visitor
    cdef int size = dg_itemsize(value.tensor.array.dtype)
    if value.op is None or value.is_stored:
        return READ * size if value.tensor.storage.nbytes >= chain.numel * size else 0
    cdef double total = value.kernel.cost
    for i in range(value.count):
        total += cost_of(chain, at(chain, value.args[i]), visitor)
    return total
