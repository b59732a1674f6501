"""The one function that adds gradients, and the rule for which buffers the engine may write.

Note: ownership. These functions take borrowed pointers, to which the caller holds exactly one reference.
A higher count means that someone else can see the gradient: a user, a hook, or another edge.
"""

from cpython.object cimport PyObject

from dygrad.kernels.core.array cimport dg_is_half
from dygrad.kernels.core.capi cimport items_of, refcount
from dygrad.kernels.core.modes cimport interceptions
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.tensor cimport Tensor, is_stale, is_tensor, is_waiting, recorder
from dygrad.kernels.dispatch.op cimport Op, is_exclusive

from dygrad.eager.accumulation.partial import PartialGradient
from dygrad.eager.accumulation.selected_rows import SelectedRows
from dygrad.kernels.core.dtype import float32
from dygrad.kernels.ops.copy import cast, clone, transfer
from dygrad.kernels.ops.index import index_add
from dygrad.kernels.ops.math import add

cdef object add_op = add, add_in_place = add.inplace


cdef bint is_private(PyObject* gradient) noexcept:
    """Whether a dense gradient may be written or given away as it is."""
    if not (is_exclusive(gradient) and (<Tensor>gradient).array.contiguous):
        return False
    return (
        not thread_state().no_grad
        or not (<Tensor>gradient).differentiable and (<Tensor>gradient).node is None
    )


cdef object as_private(PyObject* gradient):
    """The gradient, or a copy of it, such that a write to the result changes nothing else."""
    if not is_tensor(gradient):
        return private_rows(gradient)
    if not is_private(gradient):
        return clone(<object>gradient)
    if is_stale(<Tensor>gradient) and not thread_state().no_grad:
        recorder.refresh(<Tensor>gradient)
    (<Tensor>gradient).base = None
    (<Tensor>gradient).is_constant = False
    return <object>gradient


cdef object private_rows(PyObject* rows):
    cdef bint shared = refcount(rows) > 1
    cdef list pieces = (<object>rows)._pieces
    cdef list owned = []
    cdef PyObject* piece
    cdef Py_ssize_t i
    for i in range(len(pieces)):
        piece = items_of(pieces)[i]
        if shared or refcount(piece) > 1:
            owned.append(tuple([clone(part) for part in <tuple>piece]))
        else:
            owned.append((as_private(items_of(<object>piece)[0]), as_private(items_of(<object>piece)[1])))
    if shared:
        return SelectedRows._from_pieces(owned, (<object>rows)._count, (<object>rows).height)
    (<object>rows)._pieces = owned
    return <object>rows


cdef inline bint is_writable(PyObject* gradient) noexcept:
    return thread_state().no_grad and is_private(gradient) and not dg_is_half((<Tensor>gradient).array.dtype)


cdef inline bint add_to_second(PyObject* first, PyObject* second) except -1:
    # Swapping the terms would change which of two NaNs comes out.
    cdef PyObject* terms[2]
    terms[:] = [first, second]
    if interceptions or not (<Op>add_op).call_into(<Tensor>second, terms, 2):
        return False
    (<Tensor>second).storage.version += 1
    return True


cdef object accumulate(PyObject* total, PyObject* incoming):
    """The sum of two gradients, each dense, rows or partial. A dense sum of half types is float32."""
    if not is_tensor(total):
        if is_tensor(incoming):
            return add_sparse(incoming, <object>total)
        if type(<object>total) is SelectedRows is type(<object>incoming):
            return join_rows(<object>total, <object>incoming)
        dense = (<object>total).to_dense()
        return add_sparse(<PyObject*>dense, <object>incoming)
    if not is_tensor(incoming):
        return add_sparse(total, <object>incoming)
    if (<Tensor>total).storage.device.level or (<Tensor>incoming).storage.device.level:
        return add_op(widened(<Tensor>total), <object>incoming)
    # A term that waits makes the sum wait too, unless someone has the total's address.
    cdef bint waits = is_waiting(total) or is_waiting(incoming)
    if is_writable(total) and (not waits or (<Tensor>total).storage.exposed):
        return add_in_place(<object>total, <object>incoming)
    if is_writable(incoming) and not waits and add_to_second(total, incoming):
        return <object>incoming
    return add_op(widened(<Tensor>total), <object>incoming)


cdef inline object widened(Tensor gradient):
    return cast(gradient, float32) if dg_is_half(gradient.array.dtype) else gradient


cdef inline bint takes_recorded_writes(PyObject* gradient) noexcept:
    return (
        is_exclusive(gradient)
        and (<Tensor>gradient).array.contiguous
        and (<Tensor>gradient).base is None
        and (<Tensor>gradient).differentiable == ((<Tensor>gradient).node is not None)
        and not dg_is_half((<Tensor>gradient).array.dtype)
    )


cdef inline object at_level_of(Tensor total, Tensor term):
    cdef bint is_higher = term.storage.device.level > total.storage.device.level
    return transfer(total, term.storage.device) if is_higher else total


cdef object add_sparse(PyObject* dense, object sparse):
    if is_writable(dense) if thread_state().no_grad else takes_recorded_writes(dense):
        total = <object>dense
    else:
        total = cast(
            <object>dense, float32 if dg_is_half((<Tensor>dense).array.dtype) else (<Tensor>dense).dtype
        )
    if isinstance(sparse, PartialGradient):
        return sparse.add_to(at_level_of(total, sparse.values))
    for indices, values in sparse._pieces:
        total = at_level_of(total, values)
        index_add.inplace(
            total, indices, values if values.dtype is total.dtype else cast(values, total.dtype), 0
        )
    return total


cdef object join_rows(object first, object second):
    total = SelectedRows._from_pieces(
        first._pieces + second._pieces, first._count + second._count, first.height
    )
    if len(total._pieces) > 256:
        total._joined()
    # Repeats are summed when the gradient is used, or here once it would outgrow the table.
    return total._compacted() if total._count > 2 * total.height + 4096 else total
