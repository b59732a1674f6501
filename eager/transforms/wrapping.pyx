"""The few steps of a transform that need the fields of tensors and nodes."""

from cpython.object cimport PyObject

from dygrad.eager.accumulation.node cimport AccumulationNode
from dygrad.eager.grad_node cimport GradNode
from dygrad.kernels.core.array cimport dg_itemsize, dg_make_contiguous
from dygrad.kernels.core.capi cimport refcount
from dygrad.kernels.core.storage cimport Storage
from dygrad.kernels.core.tensor cimport Tensor, root_of, tensor_over
from dygrad.kernels.dispatch.snapshot cimport Snapshot, preserve


def whole_of(Tensor tensor not None):
    """All of its storage, as a vector with no history."""
    cdef Tensor whole = tensor_over(tensor.storage, &tensor.array)
    whole.array.rank, whole.array.offset = 1, 0
    whole.array.shape[0] = tensor.storage.nbytes // dg_itemsize(tensor.array.dtype)
    dg_make_contiguous(&whole.array)
    return whole


def base_of(Tensor tensor not None):
    return root_of(tensor)


def share(Tensor tensor not None):
    """Its payload can now be written unseen. So, as with DLPack, what is saved of it is copied."""
    tensor.storage.sharers = 1
    preserve(whole_of(tensor))


def is_shared(Tensor tensor not None):
    return tensor.storage.sharers != 0


def set_storage(Tensor tensor not None, Storage storage not None):
    """The layout and the history stay."""
    tensor.storage = storage


def leave_base(Tensor tensor not None):
    tensor.base = None
    tensor._leave_views()


def holder_count(Tensor tensor not None):
    """The references to a tensor's storage, except those of snapshots.

    Python code cannot count them: whether its own arguments add a reference depends on the version.
    """
    cdef void* snapshot = tensor.storage.snapshots
    cdef Py_ssize_t count = refcount(<PyObject*>tensor.storage)
    while snapshot != NULL:
        snapshot, count = (<Snapshot>snapshot).next, count - 1
    return count


def leads_outside(list nodes not None, GradNode first not None):
    """Whether the graph below `nodes` reaches a leaf, or a node that is older than `first`."""
    cdef set seen = set(nodes)
    cdef list pending = list(seen)
    cdef GradNode node
    cdef int i
    while pending:
        node = pending.pop()
        if node.sequence < first.sequence or type(node) is AccumulationNode:
            return True
        for i in range(node.edge_count):
            if node.edges[i].node != NULL and <object>node.edges[i].node not in seen:
                seen.add(<object>node.edges[i].node)
                pending.append(<object>node.edges[i].node)
    return False
