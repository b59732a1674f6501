"""The accumulation node: the end of the graph for a leaf, and the home of its `grad`.

The tensor holds the node and the node holds the gradient, so no reference leads back to the tensor.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport uint64_t

from dygrad.eager.accumulation.accumulate cimport accumulate, as_private, is_private
from dygrad.eager.grad_node cimport GradNode, SlotMeta
from dygrad.kernels.core.array cimport DG_FLOAT32, dg_is_half
from dygrad.kernels.core.device cimport Device
from dygrad.kernels.core.dtype cimport DType, dtype_of
from dygrad.kernels.core.layout cimport int_tuple
from dygrad.kernels.core.tensor cimport Tensor, is_tensor

import os

from dygrad.eager.accumulation.selected_rows import SelectedRows
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.ops.copy import cast, full


cdef extern from "unistd.h" nogil:
    int usleep(unsigned microseconds)

cdef unsigned long forks = 0


def _count_fork():
    global forks
    forks += 1


os.register_at_fork(after_in_child=_count_fork)


@cython.final
cdef class AccumulationNode(GradNode):
    def name(self):
        return "accumulation"

    def _released_error(self):
        return PreconditionNotMetError(
            "backward: a leaf was given another shape, dtype or device after the forward pass, so its "
            "gradient no longer fits. Call backward() first, or run forward again."
        )

    cdef int apply(self, PyObject** gradients, PyObject** results, const int* targets) except -1:
        self.receive(gradients[0])
        if self._reduce_hooks:
            for hook in list(self._reduce_hooks.values()):
                hook()
        return 0

    cdef int wait_for_writer(self) except -1:
        # A large add releases the GIL. A writer from before a fork does not exist in the child.
        while (
            self.writer
            and self.writer_forks == forks
            and self.writer != <unsigned long>PyThread_get_thread_ident()
        ):
            with nogil:
                usleep(20)
            PyErr_CheckSignals()
        return 0

    cdef int receive(self, PyObject* incoming) except -1:
        cdef Device device = (
            (<Tensor>incoming).storage.device if is_tensor(incoming) else (<object>incoming)._device
        )
        if device.level > (<Device>self.slots.device).level:
            raise PreconditionNotMetError(
                f"backward: inside {device.kind}, a gradient cannot be stored in a tensor from outside it. "
                "Use dygrad.func.grad or dygrad.grad, which return it."
            )
        self.wait_for_writer()
        self.writer, self.writer_forks = PyThread_get_thread_ident(), forks
        try:
            self.add(incoming)
        finally:
            self.writer = 0
        return 0

    cdef int add(self, PyObject* incoming) except -1:
        cdef bint is_half = dg_is_half(self.slots.dtype)
        if is_half and self.keeps_wide:
            wide = widened(<object>incoming)
            if wide is not <object>incoming:
                return self.add(<PyObject*>wide)
        if self.gradient is None or not self._first_serial:
            self._first_serial = serial_of(incoming)
        if self.gradient is None:
            total = as_private(incoming)
        elif not is_tensor(incoming) and not isinstance(self.gradient, Tensor):
            owned = as_private(incoming)
            total = accumulate(<PyObject*>self.gradient, <PyObject*>owned)
        elif self.wide is not None and self.wide_version == contents_of(<Tensor>self.gradient):
            total = accumulate(<PyObject*>self.wide, incoming)
        else:
            total = accumulate(<PyObject*>self.gradient, incoming)
        self.wide = None
        if isinstance(total, Tensor) and is_half and (<Tensor>total).array.dtype != gradient_dtype(self):
            self.wide, total = total, cast(total, dtype_of(self.slots.dtype))
            self.wide_version = contents_of(<Tensor>total)
        self.gradient = total
        self.is_zero = False
        return 0

    cdef object read(self):
        cdef SlotMeta* meta = self.slots
        self.wait_for_writer()
        if self.is_zero:
            dtype = dtype_of(gradient_dtype(self))
            zeros = full(int_tuple(meta.shape, meta.rank), 0, dtype, <object>meta.device)
            self.wait_for_writer()
            if self.is_zero:
                self.gradient, self.is_zero = zeros, False
        return self.gradient


cdef inline uint64_t serial_of(PyObject* gradient):
    if is_tensor(gradient):
        return (<Tensor>gradient).storage.serial
    return (<Tensor?>(<object>gradient)._pieces[0][1]).storage.serial


cdef inline uint64_t contents_of(Tensor tensor) noexcept:
    """A number that changes when the tensor is written, or is given other memory."""
    return (tensor.storage.serial << 24) + tensor.storage.version


cdef inline int gradient_dtype(AccumulationNode node) noexcept:
    return DG_FLOAT32 if node.keeps_wide and dg_is_half(node.slots.dtype) else node.slots.dtype


cdef object widened(object gradient):
    wide = dtype_of(DG_FLOAT32)
    if gradient is None or not dg_is_half((<DType>gradient.dtype).code):
        return gradient
    if isinstance(gradient, Tensor):
        return cast(gradient, wide)
    return SelectedRows(gradient.indices, cast(gradient.values, wide), gradient.height)


def keep_wide_gradients(tensors):
    """From now on, those tensors that are of a half type have float32 gradients. So do their copies."""
    cdef AccumulationNode node
    for tensor in tensors:
        node = accumulator_of(tensor)
        node.wait_for_writer()
        node.gradient, node.wide, node.keeps_wide = widened(node.gradient), None, True
        tensor._keeps_wide_gradient = True


cdef AccumulationNode new_accumulator(Tensor tensor):
    cdef AccumulationNode node = AccumulationNode.__new__(AccumulationNode)
    node.reserve_slots(1)
    node.describe(0, tensor)
    node.stamp()
    return node


cpdef AccumulationNode accumulator_of(Tensor tensor):
    if tensor.accumulator is None:
        node = new_accumulator(tensor)
        if tensor.accumulator is None:
            tensor.accumulator = node
    return <AccumulationNode>tensor.accumulator


cdef inline object gradient_of(Tensor tensor):
    # Held here, since another thread may give the tensor a new node while `read` waits.
    cdef AccumulationNode node = <AccumulationNode>tensor.accumulator
    return None if node is None else node.read()


def get_gradient(Tensor tensor not None):
    """The gradient that backward has accumulated: a Tensor, a SelectedRows, or None."""
    return gradient_of(tensor)


def is_cleared(Tensor tensor not None):
    """Whether the gradient is the zeros of `clear_grad()`, which nobody has read."""
    return tensor.accumulator is not None and (<AccumulationNode>tensor.accumulator).is_zero


def set_gradient(Tensor tensor not None, gradient):
    cdef AccumulationNode node = accumulator_of(tensor)
    if gradient is not None:
        if not isinstance(gradient, (Tensor, SelectedRows)):
            raise InvalidTypeError(f"grad must be a Tensor or None, but it is {type(gradient).__name__}.")
        dtype = tensor.dtype
        # A half tensor may have a float32 gradient, as GradScaler leaves it.
        if dg_is_half(tensor.array.dtype) and (node.keeps_wide or gradient.dtype is dtype_of(DG_FLOAT32)):
            gradient, dtype = widened(gradient), dtype_of(DG_FLOAT32)
        if (gradient.dtype, gradient._shape, gradient._device) != (dtype, tensor._shape, tensor._device):
            raise InvalidArgumentError(
                f"grad must be {dtype.name} {tensor.shape} on {tensor._device} like its tensor, but it is "
                f"{gradient.dtype.name} {gradient.shape} on {gradient._device}."
            )
    node.wait_for_writer()
    node.gradient, node.wide, node.is_zero = gradient, None, False


def gradients(tensors):
    return [gradient_of(<Tensor?>tensor) for tensor in tensors]


def map_gradients(list tensors not None, op, *operands):
    """Give each tensor the gradient `op(gradient, *operands)`, in place if nobody else can see it."""
    cdef AccumulationNode node
    for tensor in tensors:
        node = <AccumulationNode>accumulator_of(<Tensor?>tensor)
        node.read()
        is_own = is_tensor(<PyObject*>node.gradient) and is_private(<PyObject*>node.gradient)
        node.gradient, node.wide = (op.inplace if is_own else op)(node.gradient, *operands), None


def clear_gradients(tensors, bint set_to_zero):
    """Release the gradients. With `set_to_zero`, a dense one reads as zeros afterwards."""
    cdef AccumulationNode node
    for tensor in tensors:
        node = <AccumulationNode>(<Tensor?>tensor).accumulator
        if node is not None:
            node.wait_for_writer()
            node.is_zero = set_to_zero and (node.is_zero or isinstance(node.gradient, Tensor))
            node.gradient, node.wide, node._first_serial = None, None, 0
