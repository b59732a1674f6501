# cython: auto_pickle=False
"""The per-parameter loops of `Optimizer.step`, which would cost more in Python than a small update does."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.dict cimport PyDict_GetItem
from cpython.object cimport PyObject

from dygrad.kernels.core.array cimport DG_FLOAT32, dg_is_half, dg_same_shape
from dygrad.kernels.core.tensor cimport Tensor
from dygrad.kernels.dispatch.snapshot cimport before_write
from dygrad.kernels.dispatch.write cimport check_writable

from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.modes import swap_autocast
from dygrad.kernels.core.state import set_grad_mode
from dygrad.optimizer._signals import SignalsHeld

ABSENT, DENSE, ROWS = 0, 1, 2


@cython.final
cdef class SeenItem:
    cdef object mapping, key, value
    cdef bint present


@cython.final
cdef class SeenTensor:
    cdef Tensor tensor
    cdef unsigned long long serial
    cdef int dtype
    cdef bint differentiable


@cython.final
cdef class Watch:
    """Reads values for a plan, and later tells whether they would all read the same."""

    cdef list items, lists, tensors, calls

    def __cinit__(self):
        self.items, self.lists, self.tensors, self.calls = [], [], [], []

    def item(self, mapping, key, default=None):
        """`mapping.get(key, default)`, for a dict."""
        if not isinstance(mapping, dict):
            raise TypeError(f"expected a dict that holds {key!r}, but got {mapping!r}")
        cdef PyObject* value = PyDict_GetItem(mapping, key)
        cdef SeenItem seen = SeenItem.__new__(SeenItem)
        seen.mapping, seen.key, seen.present = mapping, key, value != NULL
        seen.value = <object>value if seen.present else default
        self.items.append(seen)
        return seen.value

    def elements(self, list values not None):
        self.lists.append((values, tuple(values)))
        return values

    def tensor(self, Tensor tensor not None):
        """Watch its dtype, its `stop_gradient`, and its storage, which a new device or shape replaces."""
        cdef SeenTensor seen = SeenTensor.__new__(SeenTensor)
        seen.tensor, seen.serial = tensor, tensor.storage.serial
        seen.dtype, seen.differentiable = tensor.array.dtype, tensor.differentiable
        self.tensors.append(seen)

    def call(self, function, argument):
        """`function(argument)`, which `unchanged` calls anew."""
        result = function(argument)
        self.calls.append((function, argument, result))
        return result

    def unchanged(self):
        cdef SeenItem item
        cdef SeenTensor seen
        cdef list values
        cdef tuple before
        cdef Py_ssize_t i
        for item in self.items:
            if PyDict_GetItem(item.mapping, item.key) != (<PyObject*>item.value if item.present else NULL):
                return False
        for values, before in self.lists:
            if len(values) != len(before):
                return False
            for i in range(len(before)):
                if values[i] is not before[i]:
                    return False
        for seen in self.tensors:
            if (
                seen.tensor.storage.serial != seen.serial
                or seen.tensor.array.dtype != seen.dtype
                or seen.tensor.differentiable != seen.differentiable
            ):
                return False
        for function, argument, result in self.calls:
            if function(argument) != result:
                return False
        return True


@cython.final
cdef class StepCount:
    """How many updates one parameter has had."""

    cdef public long long value

    def __init__(self, long long value=0):
        self.value = value

    def __reduce__(self):
        return StepCount, (self.value,)


def next_steps(list counts not None):
    return [(<StepCount?>count).value + 1 for count in counts]


cpdef list prepare_update(op, list params, list grads):
    """Raise what the kernel would. Returns the tensors that it will copy, as they are not contiguous."""
    cdef list strided = []
    cdef Tensor param, dense
    cdef Py_ssize_t i
    for i in range(len(params)):
        param = params[i]
        check_writable(param, op)
        before_write(param)
        if not param.array.contiguous:
            strided.append(param)
        if not isinstance(grads[i], Tensor):
            continue
        dense = grads[i]
        if not dense.array.contiguous:
            strided.append(dense)
        if (
            not dg_same_shape(&dense.array, &param.array)
            or dense.storage.device is not param.storage.device
            or dense.array.dtype != param.array.dtype
            and not (dg_is_half(param.array.dtype) and dense.array.dtype == DG_FLOAT32)
        ):
            raise InvalidArgumentError(
                f"{op}: the gradient of {param.name} must have its shape, dtype and device, but it is "
                f"{dense.dtype.name} {dense.shape} on {dense._device}."
            )
    return strided


def update_all(optimizer, list batches not None, list grads not None, rate):
    """Move all parameters or none. It is compiled, so Ctrl-C can land only inside a write."""
    cdef list writes = [], own, copied
    cdef bint is_native = True
    if len(batches) == 1 and (batch := batches[0]).is_native and not batch.has_rows:
        write_and_count(batch, optimizer._update, (batch, pick(grads, batch.positions), rate))
        return
    # Whatever can fail comes before the first write.
    op, needs = type(optimizer).__name__, []
    for batch in batches:
        own = pick(grads, batch.positions)
        copied = prepare_update(op, batch.params, own)
        is_native &= <bint>batch.is_native
        if copied or batch.largest is not None:
            needs.append((batch, copied))
        if batch.has_rows:
            writes.append((batch, prepared_rows(optimizer, batch, own[0], rate), ()))
        else:
            writes.append((batch, optimizer._update, (batch, own, rate)))
    for batch, copied in needs:
        optimizer._require_memory(batch, copied)
    if is_native:
        write_all(writes, 3)
    else:  # a write in Python that stops halfway cannot be repeated
        with SignalsHeld():
            write_all(writes, 1)


cdef object prepared_rows(optimizer, batch, rows, rate):
    recording, autocast = set_grad_mode(False), swap_autocast(None)
    try:
        return optimizer._prepare_rows(batch, rows, rate)
    finally:
        set_grad_mode(recording)
        swap_autocast(autocast)


cdef int write_all(list writes, int tries) except -1:
    """Finish the step, and only then raise what Ctrl-C or FLAGS_check_nan_inf raised meanwhile."""
    cdef StepCount count
    cdef long long before
    cdef int left
    error = None
    for batch, write, args in writes:
        count = batch.steps[0]
        before = count.value
        for left in reversed(range(tries)):
            try:
                write_and_count(batch, write, args)
            except BaseException as raised:
                error = raised if error is None else error
                if count.value == before:
                    if left:
                        continue
                    raise
            break
    if error is not None:
        raise error
    return 0


cdef int write_and_count(batch, write, tuple args) except -1:
    """Count the step only if the parameters were written: an error can come before or after the write."""
    cdef Tensor first = batch.params[0]
    cdef unsigned long long version = first.storage.version
    try:
        write(*args)
    finally:
        if first.storage.version != version:
            for count in <list>batch.steps:
                (<StepCount?>count).value += 1
    return 0


def kinds_of(list gradients not None):
    """A byte for each gradient: ABSENT, DENSE or ROWS."""
    cdef bytes kinds = PyBytes_FromStringAndSize(NULL, len(gradients))
    cdef char* kind = PyBytes_AS_STRING(kinds)
    cdef Py_ssize_t i
    for i in range(len(gradients)):
        kind[i] = 0 if gradients[i] is None else 1 if isinstance(gradients[i], Tensor) else 2
    return kinds


cpdef list pick(list values, list positions):
    """The values at positions that ascend and do not repeat."""
    return values if len(positions) == len(values) else [values[position] for position in positions]
