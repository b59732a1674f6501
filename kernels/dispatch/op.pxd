from cpython.list cimport PyList_GET_ITEM, PyList_GET_SIZE
from cpython.object cimport PyObject

from dygrad.kernels.core.array cimport DG_DTYPE_COUNT
from dygrad.kernels.core.capi cimport vectorcall_function
from dygrad.kernels.core.device cimport Device
from dygrad.kernels.core.modes cimport interceptions
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.storage cimport scheduler
from dygrad.kernels.core.tensor cimport Tensor, bind_computed, is_tensor, may_need_gradient, recorder

cdef enum:
    MAX_ARGUMENTS = 32


cdef class Kernel:
    # For an elementwise kernel that can join chains: what runs a Chain, and its own cost in additions.
    cdef public Kernel chain_runner
    cdef public int cost
    cdef public bint takes_chains  # as its one input

    cdef int run(self, Op op, PyObject** args, Py_ssize_t count) except -1


cdef class Op:
    cdef vectorcall_function entry
    cdef readonly str name
    cdef readonly tuple inputs, attrs, attr_kinds, outputs, dtypes
    cdef readonly bint variadic, needs_kernel
    cdef public object composite, rule, inplace
    cdef public bint constant
    # The facts that `declare` describes.
    cdef public object precision, data
    cdef public bint linear, training
    cdef bint takes_lists
    cdef Py_ssize_t attr_count, arity
    cdef unsigned dtype_mask
    cdef list kernels

    cdef object call(self, PyObject** args, Py_ssize_t count)
    cdef bint call_into(self, Tensor target, PyObject** args, Py_ssize_t count) except -1
    cdef Device common_device(self, Device one, Device other)
    cdef object mixed_devices(self, Device one, Device other)
    cdef object dispatch(self, Device device, int dtype, object outputs, PyObject** args, Py_ssize_t count)
    cdef Kernel substitute(self, Device device, int dtype)
    cdef object missing_kernel(self, Device device, int dtype)


cdef Op copy_op
cdef object intercepted(Op op, PyObject** args, Py_ssize_t count)
cdef int bind_lists(PyObject** args, Py_ssize_t count) except -1
cdef int launch_packed(Kernel kernel, Op op, object outputs, PyObject** args, Py_ssize_t count) except -1
cdef int copy_into(Tensor out, object source) except -1
cdef Tensor converted(Tensor source, int dtype)
cdef Tensor converted_later(Tensor source, int dtype)
cdef bint is_exclusive(PyObject* tensor) noexcept
cdef object as_number(object value)


# Inline, because every op passes through these.
cdef inline object invoke(Op op, PyObject** args, Py_ssize_t count):
    return intercepted(op, args, count) if interceptions else op.call(args, count)


cdef inline int launch(Kernel kernel, Op op, PyObject** args, Py_ssize_t count) except -1:
    # The one place where kernels run. Each operand gets the address that its storage has now.
    cdef Py_ssize_t i
    for i in range(count):
        if is_tensor(args[i]):
            if (<Tensor>args[i]).storage.expression is not None:
                return scheduler.run_kernel(kernel, op, args, count)
            bind_computed(args[i])
    if op.takes_lists:
        bind_lists(args, count)
    return kernel.run(op, args, count)


cdef inline int launch_into(
    Kernel kernel, Op op, object outputs, PyObject** args, Py_ssize_t count
) except -1:
    cdef PyObject* joined[MAX_ARGUMENTS]
    cdef Py_ssize_t i
    if type(outputs) is tuple or count >= MAX_ARGUMENTS:
        return launch_packed(kernel, op, outputs, args, count)
    joined[0] = <PyObject*>outputs
    for i in range(count):
        joined[i + 1] = args[i]
    return launch(kernel, op, joined, count + 1)


cdef inline Kernel kernel_for(Op op, Device device, int dtype):
    cdef Py_ssize_t cell = device.table_row * DG_DTYPE_COUNT + dtype
    return <Kernel>PyList_GET_ITEM(op.kernels, cell) if cell < PyList_GET_SIZE(op.kernels) else None


cdef inline bint is_recorded(Op op, PyObject** args, Py_ssize_t count) noexcept:
    cdef Py_ssize_t i
    for i in range(count - op.attr_count):
        if may_need_gradient(args[i]):
            return not (op.constant or recorder is None or thread_state().no_grad)
    return False


cdef inline Device device_of(Op op, PyObject** args, Py_ssize_t count):
    # The device that an op on the tensors among `args` runs on; None if there is no tensor.
    cdef PyObject* device = NULL
    cdef Py_ssize_t i
    for i in range(count):
        if not is_tensor(args[i]):
            continue
        if device == NULL:
            device = <PyObject*>(<Tensor>args[i]).storage.device
        elif device != <PyObject*>(<Tensor>args[i]).storage.device:
            joint = op.common_device(<Device>device, (<Tensor>args[i]).storage.device)
            device = <PyObject*>joint
    return None if device == NULL else <Device>device
