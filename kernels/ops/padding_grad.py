"""The gradient of padding: each element sums the places that show it."""

from dygrad.kernels.core.dtype import COMPLEXES, FLOATS
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.index import index_add
from dygrad.kernels.ops.padding import ATTRS, padded_shape, sources


def _infer(g: Tensor, shape: Shape, axes: Shape, amounts: Shape, mode: int) -> Spec:
    padded = padded_shape(shape, axes, amounts, mode)
    if g._shape != padded:
        raise InvalidArgumentError(f"pad_grad: g must be {list(padded)}, but it is {g.shape}.")
    return shape, g.dtype


def _pad_grad(g: Tensor, shape: Shape, axes: Shape, amounts: Shape, mode: int) -> Tensor:
    for axis, before, after in zip(axes, amounts[::2], amounts[1::2], strict=True):
        zeros = full((*g._shape[:axis], shape[axis], *g._shape[axis + 1 :]), 0, g.dtype, g._device)
        g = index_add(zeros, sources(shape[axis], before, after, mode, g._device), g, axis)
    return g


pad_grad = general(
    "pad_grad",
    "g",
    f"shape: Shape, {ATTRS}",
    (*FLOATS, *COMPLEXES),
    infer=_infer,
    composite=_pad_grad,
    linear=True,
    training=True,
)
