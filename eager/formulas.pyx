"""The formulas that small models run most. They are compiled, since a Python frame costs as much as an op."""

from dygrad.kernels.core.tensor cimport Tensor

from dygrad.kernels.ops import copy, matmul as products, view
from dygrad.kernels.ops.split import split

cdef object matmul = products.matmul, reshape = view.reshape, subscript = view.subscript
cdef slice WHOLE = slice(None)


def matmul_x(g, y, bint transpose_x, bint transpose_y, alpha):
    if transpose_x:
        return matmul(y, g, None, transpose_y, True, alpha, 0.0)
    return matmul(g, y, None, False, not transpose_y, alpha, 0.0)


def matmul_y(g, Tensor x not None, int y_rank, bint transpose_x, bint transpose_y, alpha):
    if x.array.rank > 2 and y_rank == 2 and not transpose_x and x._numel and g._numel:
        # A shared weight: one long product, in place of a product per batch and their sum.
        x, g = reshape(x, (-1, x._shape[-1])), reshape(g, (-1, g._shape[-1]))
    if transpose_y:
        return matmul(g, x, None, True, transpose_x, alpha, 0.0)
    return matmul(x, g, None, not transpose_x, False, alpha, 0.0)


def matmul_addend(g, double beta):
    return g if beta == 1 else copy.zeros_like(g) if beta == 0 else g * beta


def concat_pieces(Tensor g not None, tuple needs not None, tuple xs_shape not None, Py_ssize_t axis):
    cdef tuple leading = (WHOLE,) * (axis % g.array.rank)
    cdef list pieces = []
    cdef Py_ssize_t i
    # A view of narrow pieces would use a few bytes of each cache line that its reader loads.
    if len(leading) == g.array.rank - 1 > 0 and g.array.shape[len(leading)] < 8 * len(needs) and all(needs):
        return list(split(g, tuple([shape[axis] for shape in xs_shape]), len(leading)))
    start = 0
    for i in range(len(needs)):
        end = start + (<tuple?>xs_shape[i])[axis]
        pieces.append(subscript(g, leading + (slice(start, end),)) if needs[i] else None)
        start = end
    return pieces
