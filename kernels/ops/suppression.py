"""Non-maximum suppression as an op that a saved program can hold."""

from dygrad.kernels.core.device import CPU
from dygrad.kernels.core.dtype import bool_, float32, float64, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import UNTOUCHED
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._host import surviving_boxes
from dygrad.kernels.ops.copy import on_device


def _infer(boxes: Tensor, groups: Tensor, limit: Tensor) -> Spec:
    if groups.dtype is not int64 or groups.ndim != 1 or boxes._shape != (*groups._shape, 4):
        raise InvalidArgumentError(
            f"unsuppressed: boxes {boxes.shape} do not fit int64 groups {groups.shape}."
        )
    if limit._numel != 1 or not limit.dtype.is_floating_point:
        raise InvalidArgumentError(f"unsuppressed: limit must be one float, but it is {limit.shape}.")
    return groups._shape, bool_


def _on_host(boxes: Tensor, groups: Tensor, limit: Tensor) -> Tensor:
    stays = surviving_boxes(on_device(boxes.detach(), CPU), on_device(groups, CPU), 0.0, limit.item(), 1.0)
    return on_device(stays, boxes._device)


# Whether no earlier box that stays overlaps a box by more than `limit`, in its run of equal `groups`.
unsuppressed = general(
    "unsuppressed",
    "boxes, groups, limit",
    "",
    (float32, float64),
    infer=_infer,
    composite=_on_host,
    precision=UNTOUCHED,
)
