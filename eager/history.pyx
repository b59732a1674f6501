"""A tensor's place in the graph, and how a write changes it for a base and all its views."""

cimport cython
from cpython.object cimport PyObject

from dygrad.eager.accumulation.accumulate cimport as_private
from dygrad.eager.accumulation.node cimport accumulator_of
from dygrad.eager.grad_node cimport Edge, GradNode, give
from dygrad.kernels.core.array cimport dg_is_inexact, dg_may_overlap_itself
from dygrad.kernels.core.tensor cimport Tensor, is_stale, root_of

from dygrad.eager import regions
from dygrad.kernels.core.errors import InvalidArgumentError, PreconditionNotMetError
from dygrad.kernels.ops.copy import zeros_like


cdef bint connect(Edge* edge, Tensor tensor) except -1:
    """Point an empty edge at the tensor's history. False if the tensor is a constant."""
    if is_stale(tensor):
        refresh_view(tensor)
    if not tensor.differentiable or not dg_is_inexact(tensor.array.dtype):
        return False
    if tensor.node is not None:
        give(&edge.node, tensor.node)
        edge.slot = tensor.slot
    else:
        give(&edge.node, accumulator_of(tensor) if tensor.accumulator is None else tensor.accumulator)
    return True


def edge_of(Tensor tensor not None):
    """The node and the slot that receive the tensor's gradient; None for a constant."""
    if is_stale(tensor):
        refresh_view(tensor)
    if not tensor.differentiable or not dg_is_inexact(tensor.array.dtype):
        return None
    return (accumulator_of(tensor), 0) if tensor.node is None else (tensor.node, tensor.slot)


@cython.final
cdef class ViewNode(GradNode):
    """The history of a view whose base was written after the view was made."""

    cdef object placement

    def name(self):
        return "view_backward"

    cdef int apply(self, PyObject** gradients, PyObject** results, const int* targets) except -1:
        return give(results, regions.view_to_base(<object>gradients[0], self.placement))


@cython.final
cdef class LostNode(GradNode):
    """The history of a view whose base was written, and then dropped the history of that write."""

    def name(self):
        return "view_backward"

    cdef int apply(self, PyObject** gradients, PyObject** results, const int* targets) except -1:
        raise PreconditionNotMetError(
            "view_backward: the base of this view was modified in place, and then detached or given other "
            "memory, so the view has no gradient. Take a clone() of the view before the base is changed."
        )


@cython.final
cdef class WriteNode(GradNode):
    """The history of a base after a write. Its inputs are the old base and the written value."""

    cdef object placement  # None if the whole base was written

    def name(self):
        return "assign_backward"

    cdef int apply(self, PyObject** gradients, PyObject** results, const int* targets) except -1:
        if self.placement is not None:
            kept, written = regions.split_at_write(as_private(gradients[0]), self.placement)
        else:
            written = <object>gradients[0]
            kept = zeros_like(written) if targets[0] >= 0 else None
        give(&results[0], kept)
        return give(&results[1], written)


cdef inline object hooks_of(Tensor tensor):
    cdef GradNode node = <GradNode>tensor.node
    return None if node is None or node._hooks is None else node._hooks.get(tensor.slot)


cdef int replace_history(Tensor tensor, GradNode node, int slot) except -1:
    """Hooks stay with the old value, as they were registered on it. retain_grads follows the tensor."""
    hooks = hooks_of(tensor)
    if hooks is not None:
        hooks.hand_over_retainer(node, slot)
    if node is None:
        tensor.node = None
        tensor.differentiable = False
    else:
        node.own(slot, tensor)
    return 0


cdef int derive_from(Tensor view, Tensor base) except -1:
    """Give `view` the history of the part of `base` that it shows."""
    cdef ViewNode node = ViewNode.__new__(ViewNode)
    node.reserve_edges(1)
    if view.base is base and base.node is not None:
        # The history that the write left, even if the base has since been given stop_gradient=True.
        give(&node.edges[0].node, base.node)
        node.edges[0].slot = base.slot
    elif not connect(node.edges, base):
        return replace_history(view, None, 0)
    node.reserve_slots(1)
    node.placement = regions.placement(base, view)
    node.stamp()
    return replace_history(view, node, 0)


cdef int leave_base(Tensor view) except -1:
    cdef bint is_lost = view.node is not None and view._missed_a_write()
    view.base = None
    if not is_lost:
        return 0
    cdef bint was_differentiable = view.differentiable
    cdef LostNode node = LostNode.__new__(LostNode)
    node.reserve_edges(1)
    node.reserve_slots(1)
    give(&node.edges[0].node, view.node)
    node.edges[0].slot = view.slot
    node.stamp()
    replace_history(view, node, 0)
    view.differentiable = was_differentiable
    return 0


cdef int refresh_view(Tensor view) except -1:
    """Catch up with a write to the base. The moment is arbitrary, so earlier uses stay retained too."""
    hooks = hooks_of(view)
    retainer = None if hooks is None else hooks.retainer
    follow_base(view)
    if retainer is not None:
        hooks.retainer = retainer
    return 0


cdef int follow_base(Tensor view) except -1:
    cdef Tensor base = view.base
    if base is None:
        return 0
    if view.generation != base.generation:
        return leave_base(view)
    if not view.is_constant or view.node is not None:
        derive_from(view, base)
        view.differentiable &= not view.is_constant
    view.epoch = base.epoch
    return 0


def check_write(Tensor target not None, str op):
    """Refuse a recorded write that no history could describe."""
    cdef Tensor base = root_of(target)
    if base.differentiable and base.node is None:
        what = "a leaf" if base is target else "a view of a leaf"
        raise InvalidArgumentError(
            f"{op}: {what} that has stop_gradient=False cannot be modified in place while gradients are "
            "recorded. Do it under no_grad(), or on a clone()."
        )
    if base.node is not None and not base.differentiable and target.differentiable:
        raise PreconditionNotMetError(
            f"{op}: the tensor is a view with a gradient, but its base now has stop_gradient=True, "
            "so the write cannot be right for both. Write to a clone()."
        )
    if dg_may_overlap_itself(&base.array):
        raise PreconditionNotMetError(
            f"{op}: elements of the tensor that this one is a view of overlap in memory, so the write has no "
            "gradient. Write to a clone()."
        )


cdef int rewrite(Tensor target, object value, bint value_is_private) except -1:
    """Record that `value`, a tensor or a number, has been written to `target`."""
    cdef Tensor base = root_of(target)
    cdef WriteNode node
    cdef bint connected
    if value_is_private and base is target and can_take_history(target, value):
        replace_history(base, (<Tensor>value).node, (<Tensor>value).slot)
    else:
        node = WriteNode.__new__(WriteNode)
        node.broadcasts = True
        node.reserve_edges(2)
        node.reserve_slots(1)
        connected = connect(&node.edges[0], base)
        if isinstance(value, Tensor):
            connected |= connect(&node.edges[1], value)
        node.placement = None if base is target else regions.placement(base, target)
        node.stamp()
        replace_history(base, node if connected else None, 0)
    base.epoch += 1
    target.is_constant = False
    if base is not target and target.accumulator is not None:
        follow_base(target)
    return 0


cdef inline bint can_take_history(Tensor target, Tensor value) noexcept:
    return value.node is not None and value.differentiable and value.array.dtype == target.array.dtype
