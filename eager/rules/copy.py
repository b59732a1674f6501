from dygrad.eager.rule import joint_rule, no_rule, rule, unchanged
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.copy import cast, clone, concat, embed, full, on_device, transfer
from dygrad.kernels.ops.view import subscript


def _split(g: Tensor, needs: tuple[bool, ...], xs_shape: tuple[Shape, ...], axis: int) -> list[Tensor | None]:
    leading = (slice(None),) * (axis % g.ndim)
    pieces, start = [], 0
    for needed, shape in zip(needs, xs_shape, strict=True):
        end = start + shape[axis]
        pieces.append(subscript(g, (*leading, slice(start, end))) if needed else None)
        start = end
    return pieces


rule(cast, x=unchanged, complex=True)
rule(clone, x=unchanged, complex=True)
rule(transfer, x=lambda g, x_device: on_device(g, x_device), complex=True)
rule(embed, x=lambda g, key: subscript(g, key), complex=True)
joint_rule(concat, _split, complex=True)
no_rule(full, "it has no tensor input")
