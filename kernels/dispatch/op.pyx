"""The op table and the dispatcher: from a call to a kernel, a composite or an error."""

cimport cython
from cpython.object cimport PyObject

from dygrad.kernels.core.array cimport (
    DG_COMPLEX64,
    DG_DTYPE_COUNT,
    DG_FLOAT16,
    DG_FLOAT32,
    dg_is_half,
    dg_same_shape,
)
from dygrad.kernels.core.capi cimport (
    NONE,
    PyObject_Vectorcall,
    PyVectorcall_NARGS,
    dg_enable_vectorcall,
    items_of,
    pack,
    refcount,
)
from dygrad.kernels.core.device cimport Device, joint_device, table_row_of
from dygrad.kernels.core.dtype cimport DType, dtype_of
from dygrad.kernels.core.layout cimport shape_list
from dygrad.kernels.core.modes cimport ModeStack, observers, swap_stack, thread_modes, tracer_or_none
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.storage cimport fusion_size, scheduler
from dygrad.kernels.core.tensor cimport Tensor, bind_memory, is_stale, new_tensor, recorder
from dygrad.kernels.core.tracing cimport Symbol

import numpy as np

from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, NotFoundError
from dygrad.kernels.dispatch.precision import UNTOUCHED

ATTR_KINDS = frozenset([None, "Axis", "Axes", "Shape", "DType", "Device", "Seed"])


class OpTable(dict):
    """The ops by name. Asking for one that is not there yet first calls `load_all`."""

    load_all = None

    def __missing__(self, name):
        self.load_all()
        if name not in self:
            raise KeyError(name)
        return self[name]


OPS = OpTable()

cdef object fallback = None
cdef object find_complex_form = None


cdef class Kernel:
    """Computes one op on one kind of device. It gets the outputs, the inputs, then the attributes."""

    cdef int run(self, Op op, PyObject** args, Py_ssize_t count) except -1:
        raise NotImplementedError


@cython.final
cdef class PythonKernel(Kernel):
    cdef readonly object function

    def __init__(self, function):
        self.function = function

    cdef int run(self, Op op, PyObject** args, Py_ssize_t count) except -1:
        PyObject_Vectorcall(self.function, args, count, NULL)
        return 0


def split_names(str names):
    return tuple([name.strip() for name in names.split(",") if name.strip()])


cdef class Op:
    """An operation, called with its inputs and then its attributes. Subclasses own the shape rules."""

    def __cinit__(self):
        self.entry = enter
        dg_enable_vectorcall(self, &self.entry)

    def __init__(self, str name, str inputs, str attrs="", dtypes=(), composite=None, str outputs="out"):
        self.name = name
        self.variadic = inputs.startswith("*")
        self.inputs = tuple([item.partition(":")[0].strip("*? ") for item in split_names(inputs)])
        declared = [item.partition(": ") for item in split_names(attrs)]
        self.attrs = tuple([item[0] for item in declared])
        self.attr_kinds = tuple([item[2] or None for item in declared])
        if not ATTR_KINDS.issuperset(self.attr_kinds):
            raise InvalidArgumentError(f"{name}: {attrs!r} has an unknown kind of attribute.")
        self.outputs = split_names(outputs)
        self.attr_count = len(self.attrs)
        self.arity = len(self.inputs) + self.attr_count
        if self.arity + len(self.outputs) > MAX_ARGUMENTS:
            raise InvalidArgumentError(f"{name}: an op has at most {MAX_ARGUMENTS} arguments and outputs.")
        self.dtypes = tuple(dtypes)
        for dtype in self.dtypes:
            self.dtype_mask |= 1u << (<DType?>dtype).code
        self.composite = composite
        self.needs_kernel = True
        self.precision = UNTOUCHED
        self.kernels = []

    def __call__(self, *args):
        return enter(self, items_of(args), len(args), NULL)

    def __repr__(self):
        return f"<op {self.name}>"

    @property
    def __name__(self):
        return self.name

    def register(self, str device_kind, dtypes, kernel):
        """Make `kernel` compute this op for those dtypes on that kind of device."""
        cdef Py_ssize_t row = table_row_of(device_kind) * DG_DTYPE_COUNT
        if kernel is not None and not isinstance(kernel, Kernel):
            kernel = PythonKernel(kernel)
        self.kernels.extend([None] * (row + DG_DTYPE_COUNT - len(self.kernels)))
        for dtype in dtypes:
            self.kernels[row + (<DType?>dtype).code] = kernel

    def kernel_on(self, str device_kind, DType dtype not None):
        cdef Py_ssize_t cell = table_row_of(device_kind) * DG_DTYPE_COUNT + dtype.code
        return self.kernels[cell] if cell < len(self.kernels) else None

    def has_kernel(self, Device device not None, DType dtype not None):
        return kernel_for(self, device, dtype.code) is not None

    cdef object call(self, PyObject** args, Py_ssize_t count):
        raise NotImplementedError

    cdef bint call_into(self, Tensor target, PyObject** args, Py_ssize_t count) except -1:
        """Compute straight into the first input, unrecorded. False if that cannot be done."""
        return False

    cdef Device common_device(self, Device one, Device other):
        cdef Device device = joint_device(one, other)
        if device is None:
            raise self.mixed_devices(one, other)
        return device

    cdef object mixed_devices(self, Device one, Device other):
        if one.real is other.real:
            return InvalidArgumentError(
                f"{self.name}: it writes in place, so it cannot mix tensors from inside and outside "
                f"{joint_device(one, other).kind}. Pass all of them through that."
            )
        return InvalidArgumentError(
            f"{self.name}: all inputs must be on one device, but one is on {one.name} and another on "
            f"{other.name}. Move one with Tensor.to()."
        )

    cdef object dispatch(self, Device device, int dtype, object outputs, PyObject** args, Py_ssize_t count):
        """Fill the outputs, a tensor or a tuple of them, or compute others in their place; and record."""
        cdef bint recorded = is_recorded(self, args, count)
        cdef Kernel kernel = kernel_for(self, device, dtype)
        if not self.dtype_mask >> dtype & 1:
            return run_complex_form(self, device, dtype, pack(args, count))
        if recorded and self.rule is None and self.composite is not None:
            return run_composite(self, dtype, outputs, pack(args, count), True)
        if kernel is not None:
            launch_into(kernel, self, outputs, args, count)
        elif dg_is_half(dtype) and kernel_for(self, device, DG_FLOAT32) is not None:
            run_widened(self, kernel_for(self, device, DG_FLOAT32), outputs, pack(args, count))
        elif self.composite is not None:
            outputs = run_composite(self, dtype, outputs, pack(args, count), False)
        else:
            launch_into(self.substitute(device, dtype), self, outputs, args, count)
        if recorded:
            recorder.record(self, args, count, outputs)
        return outputs

    cdef Kernel substitute(self, Device device, int dtype):
        """The kernel that the host fallback offers, when it is on; else the error for a missing kernel."""
        function = None if fallback is None or device.is_host else fallback(self, device, dtype_of(dtype))
        if function is None:
            raise self.missing_kernel(device, dtype)
        return PythonKernel(function)

    cdef object missing_kernel(self, Device device, int dtype):
        cdef DType other
        cdef bint widens = len(self.outputs) > 0 and kernel_for(self, device, DG_FLOAT32) is not None
        names = []
        for other in self.dtypes:
            if (
                self.composite is not None
                or self.has_kernel(device, other)
                or widens and dg_is_half(other.code)
            ):
                names.append(other.name)
        text = f"{self.name} has no kernel for {dtype_of(dtype).name} on {device.name}."
        if not names:
            return NotFoundError(f"{text} It has none there for any dtype.")
        listed = f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
        return NotFoundError(f"{text} It has {listed} there. Cast the inputs with astype().")


cdef object enter(object instance, PyObject** args, size_t flagged_count, PyObject* keywords):
    cdef Op op = <Op>instance
    cdef Py_ssize_t count = PyVectorcall_NARGS(flagged_count)
    if keywords != NULL or (count < op.arity if op.variadic else count != op.arity):
        raise InvalidTypeError(f"{op.name} takes ({', '.join(op.inputs + op.attrs)}), by position.")
    return invoke(op, args, count)


cdef object intercepted(Op op, PyObject** args, Py_ssize_t count):
    """See "Note: modes" in modes.pyx."""
    cdef ModeStack stack = thread_modes()
    if stack is None or not stack.mode.sees_calls:
        return Proceed(observers)(op, pack(args, count)) if observers else op.call(args, count)
    swap_stack(stack.below)
    try:
        return stack.mode(op, pack(args, count))
    finally:
        swap_stack(stack)


@cython.final
cdef class Proceed:
    """The rest of an observed call: the remaining observers, then the op."""

    cdef tuple remaining

    def __init__(self, tuple remaining):
        self.remaining = remaining

    def __call__(self, Op op not None, tuple args not None):
        if self.remaining:
            return self.remaining[0](op, args, Proceed(self.remaining[1:]))
        return op.call(items_of(args), len(args))


cdef int bind_lists(PyObject** args, Py_ssize_t count) except -1:
    cdef Py_ssize_t i, j
    for i in range(count):
        for j in range(len(<object>args[i]) if isinstance(<object>args[i], (list, tuple)) else 0):
            if is_tensor(items_of(<object>args[i])[j]):
                bind_memory(<Tensor>items_of(<object>args[i])[j])
    return 0


cdef inline tuple as_tuple(object outputs):
    return <tuple>outputs if type(outputs) is tuple else (outputs,)


cdef inline bint is_half_tensor(object value) noexcept:
    return isinstance(value, Tensor) and dg_is_half((<Tensor>value).array.dtype)


cdef int run_widened(Op op, Kernel kernel, object outputs, tuple args) except -1:
    """Run the float32 kernel for half types, so that the result is rounded once."""
    cdef tuple narrow = as_tuple(outputs)
    cdef Tensor out
    cdef list wide = []
    for out in narrow:
        if not is_half_tensor(out):
            wide.append(out)
        elif getattr(op, "updates", False):
            wide.append(converted(out, DG_FLOAT32))
        else:
            wide.append(new_tensor(&out.array, DG_FLOAT32, out.storage.device))
    wide += [converted_later(arg, DG_FLOAT32) if is_half_tensor(arg) else arg for arg in args]
    launch(kernel, op, items_of(wide), len(wide))
    for out, result in zip(narrow, wide):
        if result is not out:
            copy_into(out, result)
    return 0


cdef object run_composite(Op op, int dtype, object outputs, tuple args, bint recorded):
    """Run the op as other ops. The results are new tensors, shaped and typed like `outputs`."""
    cdef bint no_grad = thread_state().no_grad
    cdef Tensor expected
    cdef Py_ssize_t i
    cast = OPS["cast"]
    thread_state().no_grad = not recorded
    thread_state().composite_depth += 1
    try:
        if dg_is_half(dtype):
            args = tuple([cast(arg, dtype_of(DG_FLOAT32)) if is_half_tensor(arg) else arg for arg in args])
        results = [op.composite(*args)]
        if not isinstance(results[0], Tensor):
            results = list(results[0])
        for i, expected in enumerate(as_tuple(outputs)):
            if not dg_same_shape(&(<Tensor?>results[i]).array, &expected.array):
                results[i] = OPS["broadcast"](results[i], shape_list(&expected.array))
            if is_fresh(items_of(results)[i], expected.array.dtype):
                if recorded and is_stale(<Tensor>results[i]):
                    recorder.refresh(<Tensor>results[i])
                (<Tensor>results[i]).base = None
            else:
                results[i] = cast(results[i], dtype_of(expected.array.dtype))
    finally:
        thread_state().no_grad = no_grad
        thread_state().composite_depth -= 1
    return tuple(results) if type(outputs) is tuple else results[0]


cdef object run_complex_form(Op op, Device device, int dtype, tuple args):
    """For a dtype that the op lacks: its complex form, which records its own steps, or else the error."""
    form = find_complex_form(op) if dtype >= DG_COMPLEX64 else None
    if form is None:
        raise op.missing_kernel(device, dtype)
    return form(*args)


cdef inline bint is_fresh(PyObject* tensor, int dtype) noexcept:
    return (
        is_exclusive(tensor) and (<Tensor>tensor).array.contiguous and (<Tensor>tensor).array.dtype == dtype
    )


cdef bint is_exclusive(PyObject* tensor) noexcept:
    """Whether the caller's one reference is the only way to reach the tensor's memory."""
    if refcount(tensor) != 1 or (<Tensor>tensor).storage.sharers:
        return False
    cdef PyObject* storage = <PyObject*>(<Tensor>tensor).storage
    cdef PyObject* base = <PyObject*>(<Tensor>tensor).base
    if base == NONE:
        return refcount(storage) == 1
    return refcount(storage) == 2 and refcount(base) == 1 and <PyObject*>(<Tensor>base).storage == storage


cdef int launch_packed(Kernel kernel, Op op, object outputs, PyObject** args, Py_ssize_t count) except -1:
    everything = as_tuple(outputs) + pack(args, count)
    return launch(kernel, op, items_of(everything), len(everything))


cdef int copy_into(Tensor out, object source) except -1:
    """Run the device's copy kernel, which broadcasts and casts a tensor or a number. Nothing is checked."""
    cdef PyObject* args[2]
    cdef Kernel kernel = kernel_for(copy_op, out.storage.device, out.array.dtype)
    if kernel is None:
        kernel = copy_op.substitute(out.storage.device, out.array.dtype)
    args[0] = <PyObject*>out
    args[1] = <PyObject*>source
    return launch(kernel, copy_op, args, 2)


cdef Tensor converted(Tensor source, int dtype):
    """A contiguous copy with no history."""
    cdef Tensor out = new_tensor(&source.array, dtype, source.storage.device)
    copy_into(out, source)
    return out


cdef Tensor converted_later(Tensor source, int dtype):
    """The same, but a large one may wait, as an elementwise op does."""
    cdef PyObject* argument = <PyObject*>source
    cdef Tensor out = None
    if source.array.numel >= fusion_size:
        kernel = kernel_for(copy_op, source.storage.device, dtype)
        out = scheduler.defer(kernel, copy_op, &source.array, dtype, &argument, 1)
    return converted(source, dtype) if out is None else out


cdef object as_number(object value):
    """A Python or NumPy number as a bool, int, float or complex; None for anything else."""
    if type(value) is float or type(value) is int or type(value) is bool or type(value) is complex:
        return value
    if isinstance(value, Symbol):  # a model may keep one after its trace
        return value.sample if tracer_or_none() is None else value
    if isinstance(value, np.bool_):
        return bool(value)
    if isinstance(value, (int, np.integer)):
        return int(value)
    if isinstance(value, (complex, np.complexfloating)):
        return complex(value)
    if (
        isinstance(value, (float, np.floating))
        or isinstance(value, np.generic) and value.dtype.name == "bfloat16"
    ):
        return float(value)
    return None


def as_composite(Op op not None, tuple outputs not None, tuple args not None):
    """Results like `outputs`, from the op's composite. It is recorded if the grad mode says so."""
    cdef bint is_half = any([is_half_tensor(arg) for arg in args])
    return run_composite(op, DG_FLOAT16 if is_half else DG_FLOAT32, outputs, args, not thread_state().no_grad)


def set_fallback(function):
    """`function(op, device, dtype)` gives a kernel, or None, for an op that a device lacks."""
    global fallback
    fallback = function


def set_complex_forms(function):
    """`function(op)` gives the function that stands in for a real op on complex operands, or None."""
    global find_complex_form
    find_complex_form = function


def set_copy_op(Op op not None):
    global copy_op
    copy_op = op
