"""What the normalization ops share: checks of their operands, and the moments that composites use."""

import math

from dygrad.kernels.core.dtype import DType, float32
from dygrad.kernels.core.errors import AxisError, InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import Shape, reduced_count
from dygrad.kernels.ops.reduction import sum
from dygrad.kernels.ops.view import reshape


def computed_in(dtype: DType) -> DType:
    """The dtype of statistics, and of sums over a batch."""
    return float32 if dtype.itemsize == 2 and dtype.is_floating_point else dtype


def check_operand(op: str, arg: str, operand: Tensor | None, shape: Shape, dtype: DType) -> None:
    """If `dtype` is a half type, the operand may also be float32, as in mixed precision."""
    if operand is None:
        return
    if operand._shape != shape:
        raise InvalidArgumentError(f"{op}: {arg} must have shape {list(shape)}, but it is {operand.shape}.")
    if operand.dtype is not dtype and operand.dtype is not computed_in(dtype):
        raise InvalidTypeError(f"{op}: {arg} must be {dtype.name}, but it is {operand.dtype.name}.")


def check_settings(op: str, shape: Shape, axis: int, epsilon: float) -> None:
    if not 0 <= axis < len(shape):
        raise AxisError(f"{op}: axis must lie in [0, {len(shape)}) for x of {list(shape)}, but it is {axis}.")
    if not 0 <= epsilon < math.inf:
        raise InvalidArgumentError(f"{op}: epsilon must be finite and at least 0, but it is {epsilon}.")


def average(x: Tensor, axes: Shape) -> Tensor:
    """The mean, with the axes kept. It is 0 for no elements, so that an empty batch has zero gradients."""
    return sum(x, axes, True) / max(reduced_count(x._shape, axes), 1)


def centered(x: Tensor, axes: Shape) -> tuple[Tensor, Tensor]:
    """x less its mean, and the mean. The second step takes off what rounding a large mean left behind."""
    rough = average(x.detach(), axes)
    shifted = x - rough
    rest = average(shifted, axes)
    return shifted - rest, rough + rest


def scaled_and_shifted(x: Tensor, weight: Tensor | None, bias: Tensor | None, shape: Shape) -> Tensor:
    """`x * weight + bias`, with both laid out as `shape`."""
    if weight is not None:
        x = x * reshape(weight, shape)
    return x if bias is None else x + reshape(bias, shape)


def channel_shape(shape: Shape, axis: int) -> Shape:
    """The shape in which a value per channel broadcasts."""
    return (shape[axis],) + (1,) * (len(shape) - axis - 1)


def by_channel(x: Tensor, axis: int) -> Tensor:
    """x as [outer, channels, inner]."""
    shape = x._shape
    return reshape(x, (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])))


def by_row(x: Tensor, axis: int) -> Tensor:
    """x as a matrix, whose rows hold the axes from `axis` on."""
    shape = x._shape
    return reshape(x, (math.prod(shape[:axis]), math.prod(shape[axis:])))
