"""The grad node of a function whose backward is written in Python."""

cimport cython
from cpython.object cimport PyObject

from dygrad.eager.accumulation.accumulate cimport as_private
from dygrad.eager.accumulation.node cimport AccumulationNode
from dygrad.eager.grad_node cimport GradNode, give
from dygrad.eager.grad_tensor_holder cimport replace
from dygrad.eager.history cimport rewrite
from dygrad.kernels.core.dtype cimport dtype_of
from dygrad.kernels.core.layout cimport int_tuple
from dygrad.kernels.core.tensor cimport Tensor

from dygrad.kernels.ops.copy import full


@cython.final
cdef class FunctionNode(GradNode):
    """`backward(node, gradients)` gets a gradient or None per output, and returns the same per edge."""

    cdef str label
    cdef object backward

    def __init__(self, str label, list edges, backward):
        cdef int i
        self.label = label
        self.backward = backward
        self.reserve_edges(len(edges))
        for i, edge in enumerate(edges):
            if edge is not None:
                give(&self.edges[i].node, <GradNode?>edge[0])
                self.edges[i].slot = edge[1]
        self.stamp()

    def name(self):
        return f"{self.label}_backward"

    def _attach(self, list outputs, list differentiable):
        cdef int slot
        self.reserve_slots(len(outputs))
        for slot in range(len(outputs)):
            self.describe(slot, <Tensor?>outputs[slot])
            if differentiable[slot]:
                self.own(slot, outputs[slot])

    def _edges(self):
        return [
            (<object>self.edges[i].node, self.edges[i].slot)
            for i in range(self.edge_count)
            if self.edges[i].node != NULL
        ]

    def _precedes_a_leaf(self, GradNode start not None, set stops):
        """Whether a path from `start` that avoids `stops` ends in a leaf that is newer than this node."""
        cdef list pending = [start]
        cdef set seen = set(stops)
        cdef GradNode node
        while pending:
            node = pending.pop()
            if node.sequence > self.sequence and node not in seen:
                if isinstance(node, AccumulationNode):
                    return True
                seen.add(node)
                pending += node.next_functions
        return False

    def _zeros(self, int slot):
        if not 0 <= slot < self.slot_count:
            raise IndexError(slot)
        shape = int_tuple(self.slots[slot].shape, self.slots[slot].rank)
        return full(shape, 0, dtype_of(self.slots[slot].dtype), <object>self.slots[slot].device)

    cdef int apply(self, PyObject** gradients, PyObject** results, const int* targets) except -1:
        cdef list received = [None] * self.slot_count
        cdef int i
        backward = self.backward
        if backward is None:
            raise self._released_error()
        for i in range(self.slot_count):
            if gradients[i] != NULL:
                replace(&gradients[i], as_private(gradients[i]))
                received[i] = <object>gradients[i]
        computed = backward(self, received)
        for i in range(self.edge_count):
            if targets[i] >= 0:
                give(&results[i], computed[i])
        return 0

    cdef int release(self) except -1:
        self.released = True
        self.backward = None
        return 0


def through_function(Tensor tensor not None, str label, list edges, backward):
    """Make a new tensor the only output of a node, and return it."""
    FunctionNode(label, edges, backward)._attach([tensor], [True])
    return tensor


def with_history(Tensor tensor not None, edge):
    """Give a new tensor the history at (node, slot), if there is one."""
    if edge is None:
        return tensor
    if isinstance(edge[0], AccumulationNode):
        # A leaf comes back as a leaf, with the same `grad`.
        tensor.accumulator = edge[0]
    else:
        tensor.node, tensor.slot = <GradNode?>edge[0], edge[1]
    tensor.differentiable = True
    return tensor


def stand_alone(Tensor tensor not None):
    """Make a new tensor forget the tensor that it is a view of."""
    tensor.base = None
    tensor.is_constant = False


def record_write(Tensor target not None, Tensor value not None):
    """Record that `target` now holds what `value` does."""
    rewrite(target, value, False)
