"""Fills the dispatcher's recorder slot, which is the only way from the kernels to autograd."""

cimport cython
from cpython.object cimport PyObject

from dygrad.eager.accumulation.node cimport AccumulationNode, new_accumulator
from dygrad.eager.history cimport derive_from, refresh_view, replace_history, rewrite
from dygrad.eager.op_node cimport record_op
from dygrad.kernels.core.array cimport dg_copy_layout, dg_is_inexact, dg_same_shape
from dygrad.kernels.core.state cimport thread_state
from dygrad.kernels.core.tensor cimport Recorder, Tensor, is_stale, set_recorder, tensor_over
from dygrad.kernels.dispatch.op cimport Op

from dygrad.eager.accumulation.selected_rows import SelectedRows
from dygrad.eager.history import check_write as refuse_wrong_write
from dygrad.kernels.core.errors import PreconditionNotMetError
from dygrad.kernels.ops.copy import cast, transfer


@cython.final
cdef class GraphRecorder(Recorder):
    cdef int record(self, object op, PyObject** args, Py_ssize_t count, object outputs) except -1:
        return record_op(<Op>op, args, count, outputs)

    cdef int refresh(self, Tensor view) except -1:
        return refresh_view(view)

    cdef int check_write(self, Tensor target, str op) except -1:
        refuse_wrong_write(target, op)
        return 0

    cdef int record_write(self, Tensor target, object value, bint value_is_private) except -1:
        return rewrite(target, value, value_is_private)

    cdef int record_adoption(self, Tensor target, Tensor view) except -1:
        if target.differentiable and target.node is None and not thread_state().no_grad:
            refuse_wrong_write(target, "an in-place change of shape")
        if target.node is not None and view.node is None:
            # Made under no_grad, or from a frozen tensor: the history must still follow the shape.
            if view.storage is not target.storage:
                raise PreconditionNotMetError(
                    "this change of shape copies, so it cannot keep the tensor's history."
                )
            old = tensor_over(target.storage, &target.array)
            old.node, old.slot, old.differentiable = target.node, target.slot, True
            view = tensor_over(view.storage, &view.array)
            derive_from(view, old)
        retainer = target.accumulator
        follow_layout(target, view)
        if view.node is not None:
            was_differentiable = target.differentiable
            # The node notes the shape of the tensor that it is given.
            dg_copy_layout(&target.array, &view.array)
            replace_history(target, view.node, view.slot)
            target.differentiable = was_differentiable
            hooks = (view.node._hooks or {}).get(view.slot)
            if hooks is not None and hooks.retainer is retainer:
                hooks.retainer = target.accumulator
        return 0

    cdef int record_rebind(self, Tensor target, Tensor source) except -1:
        if is_stale(target):
            refresh_view(target)
        if target.node is not None and not same_kind(target, source):
            raise PreconditionNotMetError(
                "a tensor that was computed from others cannot take another shape, dtype or device, "
                "because its gradient would not fit its history. Use detach() first."
            )
        return follow_layout(target, source)


cdef bint same_kind(Tensor a, Tensor b) noexcept:
    return (
        dg_same_shape(&a.array, &b.array)
        and a.array.dtype == b.array.dtype
        and a.storage.device is b.storage.device
    )


cdef int follow_layout(Tensor target, Tensor source) except -1:
    """Give the target an accumulation node for its new form, with its hooks and, if it fits, its gradient."""
    if target.accumulator is None or same_kind(target, source):
        return 0
    cdef AccumulationNode old = target.accumulator, new = new_accumulator(source)
    new._hooks, new._reduce_hooks, new.keeps_wide = old._hooks, old._reduce_hooks, old.keeps_wide
    gradient = old.read()
    if (
        gradient is not None
        and dg_same_shape(&target.array, &source.array)
        and dg_is_inexact(source.array.dtype)
    ):
        if isinstance(gradient, Tensor):
            new.gradient = like(gradient, source)
        else:
            indices = transfer(gradient.indices, source.storage.device)
            new.gradient = SelectedRows(indices, like(gradient.values, source), gradient.height)
    target.accumulator = new
    old.released = True  # A graph that still leads there would lose its gradient without a word.
    return 0


cdef object like(Tensor gradient, Tensor model):
    return transfer(cast(gradient.detach(), model.dtype), model.storage.device)


set_recorder(GraphRecorder())
