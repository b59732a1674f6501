"""The steps of non-maximum suppression, in ops that a saved program can hold.

Boxes come in runs of equal `groups`, each with its best box first. `border` is 1 where a box includes the
pixels of its far edges, and else 0.
"""

from collections.abc import Callable

from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import bool_, float32, float64, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._host import box_decays, per_box, surviving_boxes
from dygrad.kernels.ops.copy import on_device
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import bitwise_or
from dygrad.kernels.ops.math import maximum
from dygrad.kernels.ops.sort import argsort


def best_first(scores: Tensor, groups: Tensor) -> Tensor:
    """Positions by group, and then by falling score."""
    order = argsort(-scores, True)
    return take(order, argsort(take(groups, order, 0), True), 0)


def are_leading(groups: Tensor, most: Tensor | int) -> Tensor:
    """Whether each is among the first `most` of its run. `groups` is sorted, and `most` is at least 0."""
    earlier = arange(groups._shape[0], int64, groups._device) - most
    return bitwise_or(earlier < 0, take(groups, maximum(earlier, 0), 0) != groups)


def _on_host(op: Callable[..., Tensor], boxes: Tensor, groups: Tensor, *settings: float) -> Tensor:
    return on_device(op(on_device(boxes.detach(), CPU), on_device(groups, CPU), *settings), boxes._device)


def _infer(boxes: Tensor, groups: Tensor, limit: Tensor, *_: float) -> Spec:
    if limit._numel != 1 or not limit.dtype.is_floating_point:
        raise InvalidArgumentError(f"unsuppressed: limit must be one float, but it is {limit.shape}.")
    return per_box(boxes, groups, bool_)


# Whether no earlier box that stays overlaps a box by more than `limit`. While that is above one half, each
# box that stays multiplies it by `eta`.
unsuppressed = general(
    "unsuppressed",
    "boxes, groups, limit",
    "border, eta",
    (float32, float64),
    infer=_infer,
    composite=lambda boxes, groups, limit, border, eta: _on_host(
        surviving_boxes, boxes, groups, border, limit.item(), eta
    ),
    precision=UNTOUCHED,
)

# Matrix NMS (Wang and others, 2020): the factor of each box's score.
score_decays = general(
    "score_decays",
    "boxes, groups",
    "border, gaussian, sigma",
    (float32, float64),
    infer=lambda boxes, groups, *_: per_box(boxes, groups, boxes.dtype),
    composite=lambda *args: _on_host(box_decays, *args),
    precision=UNTOUCHED,
)
