"""Borders made of a tensor's own elements. A circular one, cut off again at the other end, is a roll."""

from dygrad.kernels.core.device import Device
from dygrad.kernels.core.dtype import ALL, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.tracing import larger
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.math import clip

# kernels/cpu/copy/borders.c has the same numbers.
REFLECT, REPLICATE, CIRCULAR = range(3)
MODES = ("reflect", "replicate", "circular")
ATTRS = "axes: Axes, amounts, mode"  # `amounts` has two for each axis: before it, and after


def padded_shape(shape: Shape, axes: Shape, amounts: Shape, mode: int) -> Shape:
    is_valid = len(amounts) == 2 * len(axes) == 2 * len(set(axes)) and mode in range(len(MODES))
    if not (is_valid and all(0 <= axis < len(shape) for axis in axes)):
        raise InvalidArgumentError(
            f"pad: x is {list(shape)}, and needs distinct axes with two amounts each and a mode below 3, but "
            f"they are {axes}, {amounts} and {mode}."
        )
    sizes = list(shape)
    for axis, before, after in zip(axes, amounts[::2], amounts[1::2], strict=True):
        size, reach = shape[axis], max(before, after)
        sizes[axis] += before + after
        if sizes[axis] < 0 or max(reach, -before, -after) >= 2**62:
            raise InvalidArgumentError(f"pad: {before} and {after} are out of range for an axis of {size}.")
        if (size == 0 and sizes[axis]) or (mode == REFLECT and reach >= size):
            raise InvalidArgumentError(
                f"pad: axis {axis} of x, which is {list(shape)}, is too short to {MODES[mode]} {reach} "
                "elements from."
            )
    return tuple(sizes)


def sources(size: int, before: int, after: int, mode: int, device: Device) -> Tensor:
    """Which entry of an axis each entry of the padded axis shows."""
    places = arange(larger(before + size + after, 0), int64, device) - before
    if mode == REFLECT:
        return size - 1 - abs(size - 1 - abs(places))
    return places % larger(size, 1) if mode == CIRCULAR else clip(places, 0, larger(size - 1, 0))


def _pad(x: Tensor, axes: Shape, amounts: Shape, mode: int) -> Tensor:
    for axis, before, after in zip(axes, amounts[::2], amounts[1::2], strict=True):
        x = take(x, sources(x._shape[axis], before, after, mode, x._device), axis)
    return x


pad = general(
    "pad",
    "x",
    ATTRS,
    ALL,
    infer=lambda x, *settings: (padded_shape(x._shape, *settings), x.dtype),
    composite=_pad,
    precision=UNTOUCHED,
    linear=True,
)
