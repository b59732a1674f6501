from dygrad.eager.rule import rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.padding import CIRCULAR, pad
from dygrad.kernels.ops.padding_grad import pad_grad


def _pad(g: Tensor, x_shape: Shape, axes: Shape, amounts: Shape, mode: int) -> Tensor:
    if mode == CIRCULAR and g._shape == x_shape:  # a roll, which the opposite roll undoes
        return pad(g, axes, tuple([-amount for amount in amounts]), mode)
    return pad_grad(g, x_shape, axes, amounts, mode)


rule(pad, x=_pad, complex=True)
