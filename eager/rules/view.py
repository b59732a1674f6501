from dygrad.eager.accumulation.partial import AtKey, AtStrides
from dygrad.eager.rule import no_rule, rule, unchanged
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.copy import concat, zeros_like
from dygrad.kernels.ops.view import as_strided, bitcast, broadcast, reshape, subscript, transpose, unbind


def _inverse(perm: Shape) -> list[int]:
    return sorted(range(len(perm)), key=perm.__getitem__)


def _stack(pieces: tuple[Tensor | None, ...], axis: int) -> Tensor:
    present = [piece for piece in pieces if piece is not None]
    zeros = zeros_like(present[0]) if len(present) < len(pieces) else present[0]
    new_axis = (slice(None),) * axis + (None,)
    return concat(*[subscript(zeros if piece is None else piece, new_axis) for piece in pieces], axis)


rule(reshape, x=(reshape, "x_shape"), complex=True)
rule(transpose, x=lambda g, perm: transpose(g, _inverse(perm)), complex=True)
rule(subscript, x=lambda g, x_shape, key: AtKey(g, x_shape, key), complex=True)
rule(broadcast, x=unchanged, complex=True)
rule(
    as_strided,
    x=lambda g, x_shape, shape, strides, offset: AtStrides(g, x_shape, (shape, strides, offset)),
    complex=True,
)
rule(unbind, x=lambda g, axis: _stack(g, axis), complex=True)
no_rule(bitcast, "the bits of a number are not a smooth function of it")
