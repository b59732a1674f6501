"""Ops that only the inference passes make, for float32 on the CPU.

They are not in the op table, so no saved file can name them. They run in graphs whose plain steps were
checked for the sizes at hand, so each `infer` does little more than give the shapes.
"""

from __future__ import annotations

from dygrad.kernels.core.dtype import float32, uint8
from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.layout import broadcast_shapes
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.cpu.native import Activation
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._unlisted import fused
from dygrad.kernels.ops.recurrent import GATES

MAX_DEPTH = 512  # rows in a block of a packed weight: the longest chain of roundings, as in matmul
_WIDEST_TILE = 64  # columns, with any ISA


def block_depth(rows: int) -> int:
    blocks = -(-rows // MAX_DEPTH)
    return -(-rows // blocks)


def _infer_pack(matrices: Tensor, depth: int) -> Spec:
    count, rows, columns = matrices._shape
    spare_rows = -(-rows // depth)
    return (count * (rows + spare_rows) * -(-columns // _WIDEST_TILE) * _WIDEST_TILE * 4,), uint8


def _infer_linear(
    x: Tensor,
    packed: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    columns: int,
    depth: int,
    activation: Activation,
) -> Spec:
    if type(activation) is not Activation or activation.dtype is not float32:
        raise InvalidTypeError(f"packed_linear: activation must be one for float32, not {activation!r}.")
    shape = (*x._shape[:-1], columns)
    if residual is None or residual._shape == shape:
        return shape, float32
    return broadcast_shapes("packed_linear", shape, residual._shape), float32


def _infer_recurrence(
    projected: Tensor,
    hidden: Tensor,
    cell: Tensor | None,
    packed: Tensor,
    bias: Tensor | None,
    valid: Tensor | None,
    kind: int,
    reverse: bool,
) -> list[Spec]:
    steps, batch, columns = projected._shape
    units = columns // GATES[kind]
    cells, gates = (units, columns) if units < columns else (0, 0)
    return [((steps, batch, units), float32), ((1, batch, cells), float32), ((1, batch, gates), float32)]


def _infer_attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *_: object
) -> list[Spec]:
    v = value._shape
    batch, heads, queries = broadcast_shapes(
        "softmax_attention",
        query._shape[:3],
        (*key._shape[:2], 1),
        (*v[:2], 1),
        () if mask is None else mask._shape[:-1],
    )
    return [((batch, queries, heads, v[3]), float32), ((2, batch, heads, queries), float32)]


# Bytes in the layout that the matrix product reads on this machine.
pack_matrices = fused("pack_matrices", "matrices", "depth", _infer_pack)

packed_linear = fused(
    "packed_linear", "x, packed, bias?, residual?", "columns, depth, activation", _infer_linear
)

# As `recurrence`, but its cells and gates are those of the last step alone.
packed_recurrence = fused(
    "packed_recurrence",
    "projected, hidden, cell?, packed, bias?, valid?",
    "kind, reverse",
    _infer_recurrence,
    "hiddens, cells, gates",
)

# From [batch, head, position, width], which may broadcast, to [batch, position, head, width]. A float mask
# is added to the scores. Where a bool one is false, the score is `fill`. With `clears_nan`, a weight
# that is NaN counts as 0.
softmax_attention = fused(
    "softmax_attention",
    "query, key, value, mask?",
    "scale, fill, clears_nan",
    _infer_attention,
    "out, statistics",
)
