# Note: reordered tensors. A GPU convolution is fastest with channels last in memory, but users count on
# contiguous results: for view(), for writes through reshape(), for DLPack. So its result is a contiguous
# tensor that waits to be copied from the channels-last one. Whoever reads any strides looks through that
# copy, and an elementwise op passes the order on. Anything else makes the copy, as it would any expression.
# Only expressions hold the source, so it is never written.


@cython.final
cdef class AnyLayout(Kernel):
    """A Python kernel that gets the memory behind a reordered input."""

    cdef readonly object function

    def __init__(self, function):
        self.function = function

    cdef int run(self, Op op, PyObject** args, Py_ssize_t count) except -1:
        self.function(*pack(args, count))
        return 0


cdef inline Snapshot reordered_source(Storage storage):
    if storage.expression is None or not (<Expression>storage.expression).reorders:
        return None
    return <Snapshot>(<Expression>storage.expression).operands[0]


cdef Tensor reordered(Tensor source):
    cdef dg_array layout
    cdef PyObject* argument = <PyObject*>source
    dg_copy_layout(&layout, &source.array)
    dg_make_contiguous(&layout)
    layout.offset = 0
    kernel = kernel_for(copy_op, source.storage.device, layout.dtype)
    cdef Tensor out = waiting_tensor(kernel, copy_op, &layout, &argument, 1)
    (<Expression>out.storage.expression).reorders = True
    return out


cdef list looked_through(PyObject** args, Py_ssize_t count):
    """The arguments, with views of reordered tensors as views of their sources. None if there is none."""
    cdef list found = None
    cdef dg_array view
    cdef const dg_array* given
    cdef Snapshot source
    cdef Py_ssize_t i
    for i in range(count):
        if not is_tensor(args[i]) or (source := reordered_source((<Tensor>args[i]).storage)) is None:
            continue
        given = &(<Tensor>args[i]).array
        if given.numel and given.dtype == source.layout.dtype and dg_compose(&view, given, &source.layout):
            tensor = tensor_over(source.storage, &view)
            found = found or list(pack(args, count))
            found[i] = tensor
    return found


cdef Tensor permuted(Tensor tensor, const dg_array* like, list order):
    cdef dg_array whole, view
    dg_broadcast_like(&whole, &tensor.array, like)
    dg_copy_layout(&view, &whole)
    for axis, old in enumerate(order):
        view.shape[axis], view.strides[axis] = whole.shape[old], whole.strides[old]
    dg_update_layout(&view)
    return tensor_over(tensor.storage, &view)


cdef Tensor in_order_of(Tensor lead, Kernel kernel, Op op, const dg_array* layout, list args):
    """The result of an elementwise op, computed in the order of the memory of `lead`, which has its size."""
    if op is copy_op and lead.array.dtype == layout.dtype:
        if layout.numel * dg_itemsize(layout.dtype) == lead.storage.nbytes:
            return reordered(lead)
    lead = permuted(lead, layout, list(range(layout.rank)))
    order = [axis for _, axis in sorted([(-abs(lead.array.strides[i]), i) for i in range(layout.rank)])]
    args = [permuted(arg, layout, order) if isinstance(arg, Tensor) else arg for arg in args]
    cdef dg_array inner
    dg_copy_layout(&inner, &permuted(lead, layout, order).array)
    dg_make_contiguous(&inner)
    inner.dtype, inner.offset = layout.dtype, 0
    cdef Tensor out = deferred(kernel, op, &inner, items_of(args), len(args))
    if out is None:
        out = new_tensor(&inner, layout.dtype, lead.storage.device)
        launch_into(kernel, op, out, items_of(args), len(args))
    out = permuted(out, &inner, [order.index(i) for i in range(layout.rank)])
    return tensor_over(out.storage, layout) if out.array.contiguous else reordered(out)


def restrided(Tensor tensor not None, tuple shape not None, tuple strides not None):
    """For launchers: the same first element with another layout. Nothing is checked, seen or recorded."""
    cdef dg_array view
    view.rank, view.dtype, view.offset = len(shape), tensor.array.dtype, tensor.array.offset
    for axis in range(view.rank):
        view.shape[axis], view.strides[axis] = shape[axis], strides[axis]
    dg_update_layout(&view)
    return tensor_over(tensor.storage, &view)


def hand_over(Tensor out not None, Tensor source not None):
    """Give a kernel's new output the values of `source`, which has its shape and is all of a new storage."""
    out.storage = (source if source.array.contiguous else reordered(source)).storage
