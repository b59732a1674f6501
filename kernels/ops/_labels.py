"""Class labels, for the losses that take them."""

from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError, OutOfRangeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import Shape, reduced_shape
from dygrad.kernels.ops.along_axis import take_along
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import reshape


def check_label_shape(op: str, shape: Shape, label_shape: Shape, axis: int) -> None:
    """There is one label for each line along `axis`, which the labels lack or have with size 1."""
    if not shape:
        raise InvalidArgumentError(f"{op}: input needs an axis of classes, but it is 0-d.")
    before, after = shape[:axis], shape[axis + 1 :]
    if label_shape != before + after and label_shape != (*before, 1, *after):
        hint = " For probabilities, use cross_entropy with soft_label=True." if label_shape == shape else ""
        raise InvalidArgumentError(
            f"{op}: for an input of shape {list(shape)} with classes on axis {axis}, label must be "
            f"{[*before, *after]} or {[*before, 1, *after]}, but it is {list(label_shape)}.{hint}"
        )


def bad_label(op: str, classes: int, ignore_index: int) -> OutOfRangeError:
    return OutOfRangeError(
        f"{op}: a label is out of range. Each must be in [0, {classes}), "
        f"or equal ignore_index, which is {ignore_index}."
    )


def checked_labels(op: str, label: Tensor, classes: int, ignore_index: int) -> tuple[Tensor, Tensor]:
    """The labels as int64 with class 0 for the ignored ones, and a mask of those that count."""
    wide = label if label.dtype is int64 else cast(label, int64)
    counted = wide != ignore_index
    # take checks the range on the device. It would read a negative label from the end.
    index = where(counted, where(wide < 0, classes, wide), 0)
    try:
        index = take(arange(classes, int64, label._device), index, 0)
    except OutOfRangeError:
        raise bad_label(op, classes, ignore_index) from None
    return index, counted


def pick(x: Tensor, label: Tensor, axis: int) -> Tensor:
    """The entry that each checked label names in its line along `axis`, in the labels' shape."""
    lines = reshape(label, reduced_shape(x._shape, (axis,), True))
    return reshape(take_along(x, lines, axis), label._shape)
