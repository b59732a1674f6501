"""Training only. Both gradients of put_along."""

from dygrad.kernels.core.dtype import COMPLEXES, FLOATS, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops.along_axis import named_shape, put_along, take_along
from dygrad.kernels.ops.copy import full, zeros_like
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape


def _infer(g: Tensor, index: Tensor, axis: int) -> list[Spec]:
    return [(g._shape, g.dtype), (named_shape("put_along_grad", g, index, axis), g.dtype)]


def _composite(g: Tensor, index: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    taken = take_along(g, index, axis)
    order = reshape(arange(taken._numel, int64, g._device), taken._shape)
    last = put_along(full(g._shape, 0, int64, g._device), index, order, axis)
    return put_along(g, index, zeros_like(taken), axis), where(
        take_along(last, index, axis) == order, taken, 0
    )


# Of the values written to one place, only the last reaches the output.
put_along_grad = general(
    "put_along_grad",
    "g, index",
    "axis: Axis",
    (*FLOATS, *COMPLEXES),
    infer=_infer,
    composite=_composite,
    outputs="x_grad, values_grad",
    updates=True,
    linear=True,
    training=True,
)
