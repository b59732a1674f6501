"""Cutting a tensor into copies with one op, so that its gradient is one concat."""

from dygrad.kernels.core.dtype import ALL
from dygrad.kernels.core.errors import AxisError, InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops._axes import Shape, Spec
from dygrad.kernels.ops.view import subscript


def _infer_split(x: Tensor, sizes: Shape, axis: int) -> list[Spec]:
    shape, dtype = x._shape, x.dtype
    if not 0 <= axis < len(shape):
        raise AxisError(f"split: axis {axis} does not exist in x, which is {x.shape}.")
    if not sizes or min(sizes) < 0 or sum(sizes) != shape[axis]:
        raise InvalidArgumentError(
            f"split: the sections must be sizes that add up to {shape[axis]}, as x is {x.shape} and axis is "
            f"{axis}, but they are {list(sizes)}."
        )
    before, after = shape[:axis], shape[axis + 1 :]
    return [((*before, size, *after), dtype) for size in sizes]


def _pieces(x: Tensor, sizes: Shape, axis: int) -> list[Tensor]:
    before, start, pieces = (slice(None),) * axis, 0, []
    for size in sizes:
        pieces.append(subscript(x, (*before, slice(start, start + size))))
        start += size
    return pieces


split = general(
    "split",
    "x",
    "sizes, axis: Axis",
    ALL,
    infer=_infer_split,
    composite=_pieces,
    outputs="pieces",
    precision=UNTOUCHED,
    linear=True,
)
split.copies_views = True
