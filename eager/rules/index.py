from dygrad.eager.accumulation.partial import AtIndices
from dygrad.eager.accumulation.selected_rows import SelectedRows
from dygrad.eager.rule import no_rule, rule, unchanged
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import index as ops, reduction
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.copy import cast, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.suppression import score_decays, unsuppressed
from dygrad.kernels.ops.view import broadcast, reshape


def _scattered(g: Tensor, x_shape: Shape, index: Tensor, axis: int) -> AtIndices:
    return AtIndices(g, x_shape, (index, axis))


def _not_overwritten(g: Tensor, index: Tensor, values_shape: Shape, axis: int) -> Tensor:
    return ops.index_put(g, index, broadcast(full((), 0, g.dtype, g._device), values_shape), axis)


def _of_last_writers(g: Tensor, index: Tensor, axis: int) -> Tensor:
    """Of the values written to one place, only the last reaches the output."""
    order = reshape(arange(index._numel, int64, g._device), index._shape)
    last = ops.index_put.inplace(full((g._shape[axis],), 0, int64, g._device), index, order, 0)
    won = reshape(ops.take(last, index, 0) == order, index._shape + (1,) * (g.ndim - axis - 1))
    return where(won, ops.take(g, index, axis), 0)


def _of_table(
    g: Tensor, weight_shape: Shape, ids: Tensor, padding_idx: int, sparse: bool
) -> AtIndices | SelectedRows:
    height, width = weight_shape
    if not sparse:
        if padding_idx != ops.NO_PADDING:
            g = where(reshape(cast(ids, int64) == padding_idx, (*ids._shape, 1)), 0, g)
        return _scattered(g, weight_shape, ids, 0)
    # A copy, because the gradient outlives the backward pass and the caller may reuse `ids`.
    rows, values = reshape(cast(ids, int64), (ids._numel,)), reshape(g, (ids._numel, width))
    if padding_idx != ops.NO_PADDING and g._device.backend is None:
        kept = ops.flat_nonzero(rows != padding_idx)
        rows, values = ops.take(rows, kept, 0), ops.take(values, kept, 0)
    elif padding_idx != ops.NO_PADDING and rows._numel:
        # Counting the other ids would wait for the device, so padding adds zeros to one of their rows.
        padded = rows == padding_idx
        used = reduction.max(where(padded, -1, rows), None, False)
        rows = where(padded & (used >= 0), used, rows)
        values = where(reshape(padded, (-1, 1)), 0, values)
    return SelectedRows(rows, values, height)


rule(ops.take, x=_scattered, index=None, complex=True)
rule(
    ops.index_add,
    x=unchanged,
    index=None,
    values=lambda g, index, axis: ops.take(g, index, axis),
    complex=True,
)
rule(ops.index_put, x=_not_overwritten, index=None, values=_of_last_writers, complex=True)
rule(ops.embedding, weight=_of_table, ids=None)
no_rule(ops.ravel_index, "its result is an index")
no_rule(ops.unravel_index, "its result is an index")
no_rule(ops.true_positions, "its result is an index")
no_rule(unsuppressed, "its result is a mask")
no_rule(score_decays, "it only ranks boxes")
