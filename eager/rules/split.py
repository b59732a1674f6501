from dygrad.eager.rule import rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.copy import concat, full
from dygrad.kernels.ops.split import split
from dygrad.kernels.ops.view import broadcast


def _join(g: tuple[Tensor | None, ...], x_shape: Shape, sizes: Shape, axis: int) -> Tensor:
    present = [piece for piece in g if piece is not None]
    if len(present) < len(g):
        zero = full((), 0, present[0].dtype, present[0]._device)
        present = [
            broadcast(zero, (*x_shape[:axis], size, *x_shape[axis + 1 :])) if piece is None else piece
            for piece, size in zip(g, sizes, strict=True)
        ]
    return concat(*present, axis)


rule(split, x=_join, complex=True)
