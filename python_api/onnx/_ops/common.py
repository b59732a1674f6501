"""What the families share. A size may be dynamic: it takes arithmetic, and a comparison is a branch."""

import math
from collections.abc import Sequence

from dygrad._binding.arguments import on_axis
from dygrad._binding.operands import in_dtype
from dygrad._capture.known import is_fixed
from dygrad.kernels.core.device import current_device
from dygrad.kernels.core.dtype import DType, float64, int64
from dygrad.kernels.core.errors import AxisError, InvalidArgumentError, UnimplementedError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.copy import concat, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.view import reshape, subscript, transpose


def require(condition: object, expected: str) -> None:
    if not condition:
        raise InvalidArgumentError(f"{expected}.")


def axis_of(axis: int, rank: int) -> int:
    if not is_fixed(axis):
        raise UnimplementedError("an axis must be a constant, and cannot depend on the inputs.")
    if not -rank <= axis < rank:
        raise AxisError(f"axis {axis} does not exist among {rank} axes.")
    return axis % rank


def axes_of(axes: Sequence[int], rank: int) -> list[int]:
    found = [axis_of(axis, rank) for axis in axes]
    require(len(set(found)) == len(found), f"the axes must differ, but they are {list(axes)}")
    return found


def filled(shape: Sequence[int], value: complex, dtype: DType) -> Tensor:
    return full(tuple(shape), value, dtype, current_device())


def counting(count: int, trailing: int = 0, dtype: DType = int64) -> Tensor:
    """0, 1, 2 and so on, with `trailing` axes of size 1 after them."""
    numbers: Tensor = arange(count, dtype, current_device())
    return reshape(numbers, (count, *(1,) * trailing)) if trailing else numbers


def at(x: Tensor, axis: int, key: slice | int | None) -> Tensor:
    return subscript(x, on_axis(axis, key))


def moved(x: Tensor, source: int, target: int) -> Tensor:
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(target, source)
    return x if source == target else transpose(x, tuple(order))


def flat(x: Tensor) -> Tensor:
    return x if x.ndim == 1 else reshape(x, (math.prod(x.shape),))


def along_axis(vector: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, shaped to broadcast along one of `rank` axes."""
    return reshape(vector, (math.prod(vector.shape), *(1,) * (rank - axis - 1)))


def stacked(xs: Sequence[Tensor], axis: int) -> Tensor:
    pieces = [reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in xs]
    return pieces[0] if len(pieces) == 1 else concat(*pieces, axis)


def as_floats(x: Tensor) -> Tensor:
    """In float32 for a half type, and in float64 for integers."""
    return widen(x) if x.dtype.is_floating_point else in_dtype(x, float64)
