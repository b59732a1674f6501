# cython: c_api_binop_methods=True
"""The Tensor object. Methods that compute are added to the class by the modules that own them.

Note: views. `base` is the tensor that a chain of views starts from. A recorded write raises the base's
`epoch`; a view whose epoch differs is stale, and the recorder derives its history anew before use.
A view that `is_constant` was given stop_gradient=True, or made under no_grad(), and stays so.
When a base is given other memory its `generation` changes, and its earlier views stand alone. The
generation's high bits keep the epoch of that moment, so that such a view can tell whether it missed a write.
"""

cimport cython
from cpython.list cimport PyList_Append
from cpython.object cimport Py_EQ, Py_GE, Py_GT, Py_LE, Py_LT, PyObject, traverseproc, visitproc
from cpython.ref cimport Py_CLEAR
from libc.stdint cimport uint32_t

from dygrad.kernels.core.array cimport (
    DG_FLOAT16,
    DG_FLOAT32,
    DG_FLOAT64,
    dg_array,
    dg_copy_layout,
    dg_itemsize,
    dg_make_contiguous,
)
from dygrad.kernels.core.capi cimport (
    dg_keep_spares,
    dg_open_type,
    dg_park,
    dg_replace_traverse,
    dg_reuse,
    dg_salvage,
    dg_spares,
)
from dygrad.kernels.core.device cimport Device, as_device, host
from dygrad.kernels.core.dtype cimport as_dtype, dtype_of
from dygrad.kernels.core.layout cimport int_tuple, parse_axis, read_shape
from dygrad.kernels.core.modes cimport interceptions, tracer_or_none
from dygrad.kernels.core.storage cimport Storage, new_storage
from dygrad.kernels.core.tracing cimport Symbol

import math

import numpy as np

from dygrad.kernels.core.errors import InvalidTypeError

cdef int GENERATION_BITS = 12


cdef class Recorder:
    """What the dispatcher asks of autograd. The slot `recorder` is None in an inference-only build."""

    cdef int record(self, object op, PyObject** args, Py_ssize_t count, object outputs) except -1:
        raise NotImplementedError

    cdef int refresh(self, Tensor view) except -1:
        raise NotImplementedError

    cdef int check_write(self, Tensor target, str op) except -1:
        raise NotImplementedError

    cdef int record_write(self, Tensor target, object value, bint value_is_private) except -1:
        raise NotImplementedError

    cdef int record_adoption(self, Tensor target, Tensor view) except -1:
        raise NotImplementedError

    cdef int record_rebind(self, Tensor target, Tensor source) except -1:
        raise NotImplementedError


recorder = None
cdef object load_rules = None


def set_rule_loader(function):
    """Have `function()` called before the first tensor asks for a gradient."""
    global load_rules
    load_rules = function


cdef int set_recorder(Recorder instance) except -1:
    global recorder
    recorder = instance
    return 0


@cython.final
cdef class Operators:
    """The ops behind Python's operators, which are declared after this module."""

    cdef public object add, subtract, multiply, divide, floor_divide, remainder, pow, matmul
    cdef public object negative, abs, square
    cdef public object equal, not_equal, less_than, less_equal, greater_than, greater_equal
    cdef public object bitwise_and, bitwise_or, bitwise_xor, bitwise_not, left_shift, right_shift


cdef Operators ops = Operators()
operators = ops

cdef tuple NUMERIC_TYPES = (int, float, complex, np.number, np.bool_, np.ndarray, Symbol)
cdef Storage nothing = new_storage(0, host)


cdef inline bint is_operand(object value) except -1:
    if isinstance(value, Tensor) or isinstance(value, NUMERIC_TYPES):
        return True
    return isinstance(value, np.generic) and value.dtype.name == "bfloat16"


cdef inline object apply(object op, object left, object right):
    return op(left, right) if is_operand(left) and is_operand(right) else NotImplemented


cdef inline tuple sizes_of(Tensor tensor):
    tracer = tracer_or_none()
    return int_tuple(tensor.array.shape, tensor.array.rank) if tracer is None else tracer.shape_of(tensor)


cdef extern from *:
    """
    #define list_item(items, key) PyList_Type.tp_as_mapping->mp_subscript(items, key)
    #define list_compare PyList_Type.tp_richcompare
    #define set_metaclass(kind, meta) Py_SET_TYPE(kind, (PyTypeObject *)Py_NewRef(meta))
    """
    object list_item(object items, object key)
    object list_compare(object left, object right, int relation)
    void set_metaclass(object kind, object meta)


@cython.final
cdef class Shape(list):
    """`x.shape`: a list that can also be compared and joined with tuples. It is stored as a plain list."""

    def __init__(self, iterable=()):
        self.__iadd__(iterable)

    def __getitem__(self, key):
        try:
            return Shape(list_item(self, key)) if type(key) is slice else list_item(self, key)
        except TypeError as error:
            raise InvalidTypeError(f"Size: {error}.") from None

    def __richcmp__(self, other, int relation):
        return list_compare(self, list(other) if isinstance(other, tuple) else other, relation)

    def __add__(left, right):
        # A list on the left is declined, or `sizes += x.shape` would no longer extend it in place.
        if isinstance(left, (Shape, tuple)) and isinstance(right, (list, tuple)):
            return Shape([*left, *right])
        return NotImplemented

    def __iadd__(self, other):
        try:
            self.extend(other)
        except TypeError as error:
            raise InvalidTypeError(f"Size: {error}.") from None
        return self

    def __reduce__(self):
        return list, (), None, iter(self)

    def numel(self):
        """The product of the sizes."""
        return math.prod(self)


class EqualToList(type):
    """Makes tables of exact types, such as YAML's, find the entry of `list` for a shape."""

    def __eq__(cls, other):
        return other is cls or other is list

    def __hash__(cls):
        return hash(list)


set_metaclass(Shape, EqualToList)


class ElementCount(int):
    """`x.size`: the number of elements, which can also be called for the shape or one axis of it."""

    def __call__(self, dim=None):
        return Shape(self._shape) if dim is None else self._shape[self._axis(dim)]

    def _axis(self, dim):
        if not self._shape:
            raise InvalidTypeError("size: a 0-d tensor has no axes.")
        return parse_axis(dim, len(self._shape), "size")

    def __reduce__(self):
        return int, (int(self),)


@cython.no_gc_clear
@cython.binding(False)  # With it, Cython does not check the type of self.
cdef class Tensor:
    """A strided array on one device, which can take part in automatic differentiation."""

    def __cinit__(self):
        # Valid from the start, also for a subclass that never calls __init__.
        self.storage = nothing
        self.array.dtype = DG_FLOAT32
        self.array.rank = 1
        self.array.contiguous = True

    def __dealloc__(self):
        Py_CLEAR(self.attributes)

    @property
    def shape(self):
        """The sizes of the axes, as a list."""
        if tracer_or_none() is not None:
            return Shape(sizes_of(self))
        cdef int axis
        shape = Shape.__new__(Shape)
        for axis in range(self.array.rank):
            PyList_Append(shape, self.array.shape[axis])
        return shape

    @property
    def strides(self):
        """How many elements apart neighbours lie on each axis, as a list."""
        return list(self._strides)

    @property
    def ndim(self):
        """The number of axes."""
        return self.array.rank

    @property
    def size(self):
        """The number of elements. Called, as in PyTorch, it gives the shape or one size."""
        if tracer_or_none() is not None and type(self._numel) is not int:
            return tracer_or_none().element_count(self)
        count = ElementCount(self.array.numel)
        count._shape = int_tuple(self.array.shape, self.array.rank)
        return count

    @property
    def dtype(self):
        """The type of the elements."""
        return dtype_of(self.array.dtype)

    @property
    def place(self):
        """The device that holds the tensor."""
        return self.storage.device.place

    @property
    def stop_gradient(self):
        """False if gradients flow to this tensor or through it."""
        if is_stale(self):
            recorder.refresh(self)
        if self.differentiable or not self.storage.device.level:
            return not self.differentiable
        return not self.storage.device.backend.varies(self)

    @stop_gradient.setter
    def stop_gradient(self, value):
        if value not in (True, False):
            raise InvalidTypeError(f"stop_gradient must be True or False, but it is {value!r}.")
        if not value and load_rules is not None:
            load_rules()
            set_rule_loader(None)
        if is_stale(self):
            recorder.refresh(self)
        if value and self.storage.device.level and not self.stop_gradient:
            self.storage.device.backend.detach_in_place(self)
        self.differentiable = not value
        self.is_constant = value
        if tracer_or_none() is not None:
            tracer_or_none().stop_gradient(self)
        if self.differentiable and self.node is None:
            # A leaf is the start of its own history, whatever memory it shares.
            self.base = None

    @property
    def is_leaf(self):
        """Whether the tensor has no recorded history."""
        if is_stale(self):
            recorder.refresh(self)
        # A tensor that has only a tangent was computed from others too.
        return self.node is None and (self.differentiable or self.stop_gradient)

    @property
    def _shape(self):
        return sizes_of(self)

    @property
    def _strides(self):
        if tracer_or_none() is not None:
            tracer_or_none().read_strides(self)
        return int_tuple(self.array.strides, self.array.rank)

    @property
    def _offset(self):
        return self.array.offset

    @property
    def _host_address(self):
        return <size_t>expose(self)

    @property
    def _numel(self):
        return self.array.numel if tracer_or_none() is None else tracer_or_none().numel_of(self)

    @property
    def _device(self):
        return self.storage.device

    @property
    def _storage(self):
        return self.storage

    @property
    def _version(self):
        return self.storage.version

    def is_contiguous(self):
        """is_contiguous($self, /)\n--\n\nWhether the elements lie in row-major order with no gaps."""
        return self.array.contiguous != 0

    def detach_(self):
        """detach_($self, /)\n--\n\nDrop this tensor's history, and return it."""
        if self.storage.device.level:
            self.storage.device.backend.detach_in_place(self)
        self.node, self.base, self.differentiable = None, None, False
        self._leave_views()
        if tracer_or_none() is not None:
            tracer_or_none().detach(self, self)
        return self

    def _leave_views(self):
        self.generation = max(<uint32_t>(self.generation + 1), <uint32_t>(self.epoch << GENERATION_BITS))

    def _missed_a_write(self):
        """Whether the base was written after this view's last use, and before it left its views."""
        return self.base is not None and self.epoch < self.base.generation >> GENERATION_BITS

    def detach(self):
        """detach($self, /)\n--\n\nCut the tensor off from its history, without copying it.

        Returns:
            A tensor with `stop_gradient=True` that shares this one's memory, so a write changes both.

        Examples:
            >>> x = dygrad.to_tensor([1.0], stop_gradient=False)
            >>> (2 * x).detach().stop_gradient
            True
        """
        if self.storage.device.level:
            return self.storage.device.backend.detached(self)
        cdef Tensor alias = tensor_over(self.storage, &self.array)
        if tracer_or_none() is not None:
            tracer_or_none().detach(alias, self)
        return alias

    def _alias(self):
        """As detach(), but it keeps its tangents and the history that it has outside a transform."""
        return tensor_over(self.storage, &self.array) if self.storage.device.level else self.detach()

    def __len__(self):
        if self.array.rank == 0:
            raise InvalidTypeError("len: a 0-d tensor has no length.")
        return self.array.shape[0] if tracer_or_none() is None else sizes_of(self)[0]

    def __hash__(self):
        return <Py_ssize_t><PyObject*>self >> 4

    def __add__(left, right):
        return apply(ops.add, left, right)

    def __sub__(left, right):
        return apply(ops.subtract, left, right)

    def __mul__(left, right):
        return apply(ops.multiply, left, right)

    def __truediv__(left, right):
        return apply(ops.divide, left, right)

    def __floordiv__(left, right):
        return apply(ops.floor_divide, left, right)

    def __mod__(left, right):
        return apply(ops.remainder, left, right)

    def __pow__(left, right, modulus):
        # A square is only arithmetic, which fuses better. A mode may care for the op's name.
        if type(right) is int and right == 2 and modulus is None and not interceptions:
            if DG_FLOAT16 <= (<Tensor>left).array.dtype <= DG_FLOAT64:
                return ops.square(left)
        return apply(ops.pow, left, right) if modulus is None else NotImplemented

    def __matmul__(left, right):
        return apply(ops.matmul, left, right)

    def __and__(left, right):
        return apply(ops.bitwise_and, left, right)

    def __or__(left, right):
        return apply(ops.bitwise_or, left, right)

    def __xor__(left, right):
        return apply(ops.bitwise_xor, left, right)

    def __lshift__(left, right):
        return apply(ops.left_shift, left, right)

    def __rshift__(left, right):
        return apply(ops.right_shift, left, right)

    def __neg__(self):
        return ops.negative(self)

    def __pos__(self):
        return self

    def __abs__(self):
        return ops.abs(self)

    def __invert__(self):
        return ops.bitwise_not(self)

    def __richcmp__(self, other, int relation):
        if not is_operand(other) and not isinstance(other, (list, tuple)):
            return NotImplemented
        if relation == Py_LT:
            return ops.less_than(self, other)
        if relation == Py_LE:
            return ops.less_equal(self, other)
        if relation == Py_GT:
            return ops.greater_than(self, other)
        if relation == Py_GE:
            return ops.greater_equal(self, other)
        return ops.equal(self, other) if relation == Py_EQ else ops.not_equal(self, other)


cdef traverseproc traverse_fields


cdef int traverse(PyObject* tensor, visitproc visit, void* argument) except -1:
    cdef PyObject* attributes = (<Tensor>tensor).attributes
    cdef int stop = visit(attributes, argument) if attributes != NULL else 0
    return stop if stop else traverse_fields(tensor, visit, argument)


cdef dg_spares spares


cdef void recycle(PyObject* dying) noexcept:
    if not dg_salvage(&spares, dying):
        return
    cdef Tensor tensor = <Tensor>dying
    tensor.epoch = tensor.generation = tensor.slot = tensor.is_constant = tensor.differentiable = 0
    tensor.storage = nothing
    if tensor.node is not None:
        tensor.node = None
    if tensor.base is not None or tensor.accumulator is not None or tensor.attributes != NULL:
        tensor.base = tensor.accumulator = None
        Py_CLEAR(tensor.attributes)
    tensor = None
    dg_park(&spares, dying)


cdef inline Tensor blank():
    return <Tensor>dg_reuse(&spares) if spares.count else Tensor.__new__(Tensor)


cdef int open_tensor_type() except -1:
    global traverse_fields
    cdef Tensor instance = Tensor.__new__(Tensor)
    dg_open_type(instance, &instance.attributes)
    traverse_fields = dg_replace_traverse(Tensor, traverse)
    dg_keep_spares(&spares, Tensor, recycle)
    return 0


open_tensor_type()


cdef Tensor new_tensor(const dg_array* shape, int dtype, Device device):
    """An uninitialised, contiguous tensor. Only the rank and the sizes of `shape` are read."""
    cdef Tensor tensor = blank()
    dg_copy_layout(&tensor.array, shape)
    dg_make_contiguous(&tensor.array)
    tensor.array.dtype = dtype
    tensor.array.offset = 0
    tensor.storage = new_storage(tensor.array.numel * dg_itemsize(dtype), device)
    return tensor


cdef Tensor tensor_over(Storage storage, const dg_array* layout):
    """A tensor with no history on existing memory."""
    cdef Tensor tensor = blank()
    dg_copy_layout(&tensor.array, layout)
    tensor.storage = storage
    return tensor


cdef Tensor root_of(Tensor tensor):
    if tensor.base is not None and tensor.generation != tensor.base.generation:
        if is_stale(tensor):
            recorder.refresh(tensor)
        tensor.base = None
    return tensor if tensor.base is None else tensor.base


cpdef Tensor require_tensor(object value, str op, str arg):
    if isinstance(value, Tensor):
        return <Tensor>value
    if hasattr(type(value), "_as_dense"):
        return value._as_dense()
    raise InvalidTypeError(
        f"{op}: {arg} must be a Tensor, but it is {type(value).__name__}. Convert it with to_tensor()."
    )


def empty(shape, dtype, device):
    cdef dg_array array
    read_shape(shape, &array, "empty", "shape")
    return new_tensor(&array, as_dtype(dtype).code, as_device(device))
