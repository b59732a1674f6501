"""Functions on sequences."""

import math

from dygrad._binding.api import api
from dygrad._binding.arguments import on_axis
from dygrad._binding.numbers import integer, real
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.copy import concat, embed
from dygrad.kernels.ops.view import reshape, subscript
from dygrad.nn.functional._labels import sequence_mask
from dygrad.nn.functional._windows import is_channels_last

__all__ = ["sequence_mask", "temporal_shift"]


@api
def temporal_shift(
    x: Tensor, seg_num: int, shift_ratio: float = 0.25, name: str | None = None, data_format: str = "NCHW"
) -> Tensor:
    """Mix the frames of videos, each `seg_num` consecutive images of the batch.

    The first `shift_ratio` of the channels come from the frame before, as many again from the frame after,
    and the rest stay. Beyond a video's ends there are zeros.
    """
    op = "temporal_shift"
    frames, ratio = integer(seg_num, op, "seg_num", 1), real(shift_ratio, op, "shift_ratio", 0, 0.5)
    axis = 4 if is_channels_last(data_format, 2, op) else 2
    if require_tensor(x, op, "x").ndim != 4 or x._shape[0] % frames:
        raise InvalidArgumentError(
            f"{op}: x must have 4 axes, and seg_num must divide the first, "
            f"but they are {x.shape} and {frames}."
        )
    videos = reshape(x, (x._shape[0] // frames, frames, *x._shape[1:]))
    first, second = math.floor(videos._shape[axis] * ratio), math.floor(videos._shape[axis] * 2 * ratio)
    early, late = on_axis(1, slice(None, -1)), on_axis(1, slice(1, None))
    past, future, present = (
        subscript(videos, on_axis(axis, channels))
        for channels in (slice(first), slice(first, second), slice(second, None))
    )
    past = embed(subscript(past, early), past._shape, late)
    future = embed(subscript(future, late), future._shape, early)
    return reshape(concat(past, future, present, axis), x._shape)
