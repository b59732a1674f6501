from dygrad.eager.grad_node cimport Edge, GradNode
from dygrad.kernels.core.tensor cimport Tensor

cdef bint connect(Edge* edge, Tensor tensor) except -1
cdef int refresh_view(Tensor view) except -1
cdef int derive_from(Tensor view, Tensor base) except -1
cdef int rewrite(Tensor target, object value, bint value_is_private) except -1
cdef int replace_history(Tensor tensor, GradNode node, int slot) except -1
