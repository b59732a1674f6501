"""The grad node: one step of the backward graph, with edges to the steps that made its inputs."""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject, traverseproc, visitproc
from cpython.ref cimport Py_XDECREF
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from dygrad.kernels.core.array cimport dg_is_inexact
from dygrad.kernels.core.capi cimport dg_replace_traverse, refcount
from dygrad.kernels.core.tensor cimport Tensor

import os

from dygrad.kernels.core.errors import InvalidTypeError, PreconditionNotMetError

cdef uint64_t last_sequence = 0
cdef object find_origin = None


@cython.binding(False)
cdef class GradNode:
    """A step of the backward graph. Walk it through `next_functions`."""

    def __init__(self):
        raise InvalidTypeError("grad nodes are made by ops. To write one, subclass autograd.PyLayer.")

    def __dealloc__(self):
        self.disconnect()

    cdef void disconnect(self) noexcept:
        cdef int i, count = self.edge_count
        self.edge_count = self.slot_count = 0
        for i in range(count):
            if self.edges[i].node != NULL:
                let_go(self.edges[i].node)
                self.edges[i] = Edge(NULL, 0)
        if self.edges != self.inline_edges:
            PyMem_Free(self.edges)
        if self.slots != &self.inline_slot:
            PyMem_Free(self.slots)
        self.edges, self.slots = self.inline_edges, &self.inline_slot
        if doomed_count and not draining:
            drain()

    def name(self):
        return "grad_node"

    @property
    def next_functions(self):
        """The nodes that this one passes gradients to, in the order of its inputs."""
        return [<object>self.edges[i].node for i in range(self.edge_count) if self.edges[i].node != NULL]

    def __repr__(self):
        return f"<GradNode {self.name()}>"

    def _released_error(self):
        return PreconditionNotMetError(
            f"{self.name()}: an earlier backward pass released the tensors that this node saved. To run "
            "backward through a graph a second time, pass retain_graph=True the first time; to start a new "
            "graph, detach() the tensors that are carried over."
        )

    def _output_shapes(self):
        return [
            [self.slots[i].shape[axis] for axis in range(self.slots[i].rank)] for i in range(self.slot_count)
        ]

    cdef int reserve_edges(self, Py_ssize_t count) except -1:
        self.edges = &self.inline_edges[0] if count <= 3 else <Edge*>PyMem_Calloc(count, sizeof(Edge))
        if self.edges == NULL:
            raise MemoryError()
        self.edge_count = count
        return 0

    cdef int reserve_slots(self, Py_ssize_t count) except -1:
        self.slots = &self.inline_slot if count <= 1 else <SlotMeta*>PyMem_Calloc(count, sizeof(SlotMeta))
        if self.slots == NULL:
            raise MemoryError()
        self.slot_count = count
        return 0

    cdef void describe(self, int slot, Tensor output) noexcept:
        cdef SlotMeta* meta = &self.slots[slot]
        meta.device = <PyObject*>output.storage.device
        meta.dtype = output.array.dtype
        meta.rank = output.array.rank
        memcpy(meta.shape, output.array.shape, 4 * sizeof(int64_t))
        if meta.rank > 4:
            memcpy(meta.shape, output.array.shape, sizeof(meta.shape))

    cdef void own(self, int slot, Tensor output) noexcept:
        """Become the history of `output`."""
        self.describe(slot, output)
        if dg_is_inexact(output.array.dtype):
            output.node = self
            output.slot = slot
            output.differentiable = True

    cdef int stamp(self) except -1:
        """Take a place in time. Called once the edges are connected."""
        global last_sequence
        last_sequence += 1
        self.sequence = last_sequence
        if find_origin is not None:
            self._origin = find_origin()
        return 0

    cdef int apply(self, PyObject** gradients, PyObject** results, const int* targets) except -1:
        """Turn a gradient per slot into one per edge whose target is not negative. NULL is absent."""
        raise NotImplementedError

    cdef int release(self) except -1:
        """Free what was saved for backward."""
        return 0


def set_origin_finder(finder):
    global find_origin
    find_origin = finder


# Note: freeing. A dying node does not free its inputs' nodes itself, which would recurse as deep as the
# graph. It puts them on this worklist, which the outermost deallocation drains.
cdef PyObject** doomed = NULL
cdef Py_ssize_t doomed_count = 0, doomed_capacity = 0
cdef bint draining = False


cdef void let_go(PyObject* node) noexcept:
    global doomed, doomed_count, doomed_capacity
    cdef void* larger
    if refcount(node) == 1 and doomed_count == doomed_capacity:
        larger = PyMem_Realloc(doomed, (2 * doomed_capacity + 64) * sizeof(PyObject*))
        if larger != NULL:
            doomed, doomed_capacity = <PyObject**>larger, 2 * doomed_capacity + 64
    if refcount(node) == 1 and doomed_count < doomed_capacity:
        doomed[doomed_count] = node
        doomed_count += 1
    else:
        Py_XDECREF(node)


cdef void drain() noexcept:
    global doomed_count, draining
    draining = True
    while doomed_count:
        doomed_count -= 1
        Py_XDECREF(doomed[doomed_count])
    draining = False


def _forget_other_threads():
    global draining
    draining = False


os.register_at_fork(after_in_child=_forget_other_threads)

cdef traverseproc traverse_fields


cdef int traverse(PyObject* node, visitproc visit, void* argument) except -1:
    # Edges alone form no cycle, so the collector needs to see them but never to clear them.
    cdef int i, stop
    for i in range((<GradNode>node).edge_count):
        if (<GradNode>node).edges[i].node != NULL:
            stop = visit((<GradNode>node).edges[i].node, argument)
            if stop:
                return stop
    return traverse_fields(node, visit, argument)


traverse_fields = dg_replace_traverse(GradNode, traverse)
