"""Reductions over any axes. A device needs only sum, max and argmax."""

from functools import partial

from dygrad.kernels.core.dtype import FLOATS, REALS, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_axis
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general, reduction
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1, UNTOUCHED
from dygrad.kernels.ops._axes import Shape, Spec, along, merge_axes, reduced_count, reduced_shape
from dygrad.kernels.ops.copy import cast, full
from dygrad.kernels.ops.scan import cumprod
from dygrad.kernels.ops.view import reshape


def _mirror(x: Tensor) -> Tensor:
    """Reverses the order of values, and undoes itself. Unlike -x, -1 - x cannot overflow."""
    return -x if x.dtype.is_floating_point else -1 - cast(x, int64)


def _prod(x: Tensor, axes: Shape, keepdim: bool) -> Tensor:
    shape = reduced_shape(x._shape, axes, keepdim)
    if x._numel == 0:
        return full(shape, 1, x.dtype, x._device)
    lines, axis = merge_axes(x, axes)
    return reshape(along(cumprod(lines, axis), axis, -1), shape)


def _position(name: str, x: Tensor, axis: int, keepdim: bool) -> Spec:
    shape = x._shape
    axis = parse_axis(axis, len(shape), name)
    if shape and shape[axis] == 0:
        raise InvalidArgumentError(f"{name}: axis {axis} must not be empty, but x is {list(shape)}.")
    return reduced_shape(shape, (axis,), keepdim), int64


sum = reduction(
    "sum",
    REALS,
    result=lambda dtype: dtype if dtype.is_floating_point else int64,
    precision=FLOAT32_AT_O1,
    linear=True,
)
mean = reduction(
    "mean",
    FLOATS,
    composite=lambda x, axes, keepdim: sum(x, axes, keepdim) / reduced_count(x._shape, axes),
    precision=FLOAT32_AT_O1,
    linear=True,
)
prod = reduction("prod", (int64, *FLOATS), composite=_prod, precision=FLOAT32_AT_O1)

max = reduction("max", REALS, needs_elements=True)
min = reduction(
    "min",
    REALS,
    needs_elements=True,
    composite=lambda x, axes, keepdim: _mirror(max(_mirror(x), axes, keepdim)),
)

# The first position of the extreme, where NaN is more extreme than any number.
argmax = general(
    "argmax", "x", "axis: Axis, keepdim", REALS, infer=partial(_position, "argmax"), precision=UNTOUCHED
)
argmin = general(
    "argmin",
    "x",
    "axis: Axis, keepdim",
    REALS,
    infer=partial(_position, "argmin"),
    composite=lambda x, axis, keepdim: argmax(_mirror(x), axis, keepdim),
    precision=UNTOUCHED,
)
