"""Classification losses that ask for a margin between the right class and the others."""

from dygrad._binding.api import api
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError, UnimplementedError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1
from dygrad.kernels.ops._labels import pick
from dygrad.kernels.ops.checks import checked, in_any_example, reads_are_slow
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.loss import NONE, cross_entropy
from dygrad.kernels.ops.math import acos, clip, cos
from dygrad.kernels.ops.reduction import mean, sum
from dygrad.kernels.ops.scan import cumsum
from dygrad.kernels.ops.softmax import softmax
from dygrad.kernels.ops.view import reshape
from dygrad.nn.functional._losses import (
    check_number,
    class_weights,
    counts,
    hinge,
    reduce_losses,
    score_rows,
    scores,
    whole_numbers,
)
from dygrad.tensor.scattering import put_along_axis
from dygrad.tensor.search import take_along_axis

__all__ = ["margin_cross_entropy", "multi_label_margin_loss", "multi_margin_loss"]


def _own_class(op: str, x: Tensor, label: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's label, its score as a column, and a mask of where that is."""
    rows, classes = x._shape
    label = counts(op, "label", label, rows, 0, classes - 1)
    return label, pick(x, label, 1)[:, None], label[:, None] == arange(classes, int64, x._device)


@api(precision=FLOAT32_AT_O1)
def multi_margin_loss(
    input: Tensor,
    label: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """max(0, margin - input[label] + input[other]) ** p, summed over the other classes and divided by all.

    `input` is [batch, classes], and each sample is weighted by its label's entry in `weight`.
    """
    op = "multi_margin_loss"
    x, power = score_rows(op, input), check_number(op, "p", p, 1)
    label, own, is_own = _own_class(op, x, label)
    shortfall = where(is_own, 0.0, hinge(x + (check_number(op, "margin", margin) - own)))
    losses = mean(shortfall if power == 1 else shortfall**power, 1, False)
    if weight is not None:
        losses = losses * take(class_weights(op, weight, x, 1), label, 0)
    return reduce_losses(op, losses, reduction, input.dtype)


@api(precision=FLOAT32_AT_O1)
def multi_label_margin_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """max(0, 1 - input[listed] + input[other]), summed over all such pairs and divided by the classes.

    `input` is [batch, classes]. Each row of `label` lists a sample's classes, up to the first -1.
    """
    op = "multi_label_margin_loss"
    x, label = score_rows(op, input), whole_numbers(op, "label", label)
    rows, classes = x._shape
    if label.ndim != 2 or label._shape[0] != rows:
        raise InvalidArgumentError(f"{op}: label must be [{rows}, length], but it is {label.shape}.")
    label = checked(label, (label < -1) | (label >= classes), f"{op}: a label is neither -1 nor a class.")
    listed = cumsum(in_dtype(label < 0, int64), 1) == 0
    # Samples list few classes, and the columns after the longest list add nothing.
    if not reads_are_slow(label) or label._numel * classes > 1 << 24:
        width = sum(sum(in_any_example(listed), 0, False) > 0, None, False).item()
        label, listed = label[:, :width], listed[:, :width]
    is_other = full((rows, classes + 1), 1, int64, x._device)
    is_other = put_along_axis(is_other, where(listed, label, classes), 0, 1)[:, None, :-1] > 0
    shortfall = (1 - take_along_axis(x, where(listed, label, 0), 1))[:, :, None] + x[:, None]
    losses = sum(where(listed[:, :, None] & is_other, hinge(shortfall), 0.0), (1, 2), False)
    return reduce_losses(op, losses / classes, reduction, input.dtype)


@api(precision=FLOAT32_AT_O1)
def margin_cross_entropy(
    logits: Tensor,
    label: Tensor,
    margin1: float = 1.0,
    margin2: float = 0.5,
    margin3: float = 0.0,
    scale: float = 64.0,
    group: object = None,
    return_softmax: bool = False,
    reduction: str | None = "mean",
) -> Tensor | tuple[Tensor, Tensor]:
    """The cross entropy of `scale` times cosines, as in ArcFace, CosFace and SphereFace.

    The label's cosine, of an angle t, first becomes cos(margin1 * t + margin2) - margin3. Unreduced losses
    have a last axis of size 1. Each rank must hold all classes: with several ranks, pass `group=False`.
    """
    from dygrad._mpi.job import placement  # Most users of nn never need it.

    op = "margin_cross_entropy"
    if (placement().size if group is None else getattr(group, "nranks", 1)) > 1:
        raise UnimplementedError(
            f"{op}: classes cannot be split among ranks. If they are not, pass group=False."
        )
    shape, factor = scores(op, logits)._shape, check_number(op, "scale", scale)
    if require_tensor(label, op, "label")._shape not in (shape[:-1], (*shape[:-1], 1)):
        raise InvalidArgumentError(f"{op}: label must be {list(shape[:-1])}, but it is {label.shape}.")
    x = reshape(scores(op, logits), (label._numel, shape[-1]))
    label, own, is_own = _own_class(op, x, label)
    times, plus = check_number(op, "margin1", margin1), check_number(op, "margin2", margin2)
    if times != 1 or plus:
        # Rounding can put a cosine at or past 1, where the angle has no finite slope.
        inside = abs(own) < 1
        angle = where(inside, acos(where(inside, own, 0.0)), acos(clip(own.detach(), -1, 1)))
        own = cos(angle * times + plus)
    x = where(is_own, own - check_number(op, "margin3", margin3), x) * factor
    losses = reshape(cross_entropy(x, label, 1, -100, NONE), (*shape[:-1], 1))
    loss = reduce_losses(op, losses, "none" if reduction is None else reduction, logits.dtype)
    return (loss, in_dtype(reshape(softmax(x, 1), shape), logits.dtype)) if return_softmax else loss
