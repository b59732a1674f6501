"""Functions on sequences."""

import math

from dygrad._binding.api import api
from dygrad._binding.arguments import on_axis
from dygrad._binding.numbers import integer, real
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.copy import concat, embed
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.view import reshape, subscript
from dygrad.nn.functional._labels import sequence_mask
from dygrad.nn.functional._losses import whole_numbers
from dygrad.nn.functional._windows import is_channels_last

__all__ = ["gather_tree", "sequence_mask", "temporal_shift"]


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


@api
def gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    """The tokens of each final beam of a search. All three are [time, batch, beam].

    `parents` holds the beam of the step before that each token extends.
    """
    op = "gather_tree"
    parents = whole_numbers(op, "parents", parents)
    if require_tensor(ids, op, "ids").ndim != 3 or ids._shape != parents._shape:
        raise InvalidArgumentError(
            f"{op}: ids and parents must both be [time, batch, beam], not {ids.shape} and {parents.shape}."
        )
    time, batch, beams = ids._shape
    parents, size, row = parents[1:], ids._numel, batch * beams
    parents = checked(parents, (parents < 0) | (parents >= beams), f"{op}: a parent is not one of the beams.")
    # Where each beam of a later step passes through this one. Each round doubles how much later.
    places = arange(size, int64, ids._device)
    starts = reshape(places, ids._shape)[:-1, :, :1]
    through, reach = concat(reshape(parents + starts, (parents._numel,)), places[size - row :], 0), 1
    while reach < time:
        early = take(through, through[reach * row :] - reach * row, 0)
        through, reach = concat(early, through[size - reach * row :], 0), 2 * reach
    return reshape(take(reshape(ids, (size,)), through, 0), ids._shape)
