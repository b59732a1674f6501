"""Distances between vectors, and the losses that train embeddings with them."""

from collections.abc import Callable
from functools import partial

from dygrad._binding.api import api
from dygrad._binding.arguments import existing_axis
from dygrad._binding.numbers import real
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import sqrt
from dygrad.kernels.ops.reduction import mean, sum
from dygrad.kernels.ops.softmax import log_softmax
from dygrad.kernels.ops.view import reshape, transpose
from dygrad.nn.functional._losses import hinge, operands, reduce_losses
from dygrad.tensor._norms import vector_norm

__all__ = [
    "triplet_margin_with_distance_loss",
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "npair_loss",
    "pairwise_distance",
    "triplet_margin_loss",
]

Distance = Callable[[Tensor, Tensor], Tensor]


def _by_sign(label: Tensor, alike: Tensor, unlike: Tensor) -> Tensor:
    return where(label == 1, alike, where(label == -1, unlike, 0.0))


def _distance(op: str, x: Tensor, y: Tensor, p: float, epsilon: float, keepdim: bool = False) -> Tensor:
    difference = x - y + real(epsilon, op, "epsilon")
    return vector_norm(difference, real(p, op, "p"), existing_axis(difference, -1, op), keepdim)


def _triplet_loss(
    op: str,
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance: Distance,
    margin: float,
    swap: bool,
    reduction: str,
) -> Tensor:
    x, near, dtype = operands(op, input, positive, names=("input", "positive"))
    _, far, _ = operands(op, x, negative, names=("input", "negative"))
    apart = distance(x, far)
    if swap:
        other = distance(near, far)
        apart = where(other < apart, other, apart)
    shortfall = real(margin, op, "margin", 0) + distance(x, near) - apart
    return reduce_losses(op, hinge(shortfall), reduction, dtype)


@api
def pairwise_distance(
    x: Tensor,
    y: Tensor,
    p: float = 2.0,
    epsilon: float = 1e-6,
    keepdim: bool = False,
    name: str | None = None,
) -> Tensor:
    """The p-norm of x - y + epsilon along the last axis."""
    x, y, dtype = operands("pairwise_distance", x, y, names=("x", "y"))
    return in_dtype(_distance("pairwise_distance", x, y, p, epsilon, keepdim), dtype)


@api(precision=FLOAT32_AT_O1)
def triplet_margin_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """max(0, margin + d(input, positive) - d(input, negative)), where d is `pairwise_distance`.

    With `swap`, the negative's distance is to the nearer of input and positive.
    """
    op = "triplet_margin_loss"
    distance = partial(_distance, op, p=p, epsilon=epsilon)
    return _triplet_loss(op, input, positive, negative, distance, margin, swap, reduction)


@api(precision=FLOAT32_AT_O1)
def triplet_margin_with_distance_loss(
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance_function: Distance | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """`triplet_margin_loss` with any distance that is never negative. The default is `pairwise_distance`."""
    op = "triplet_margin_with_distance_loss"

    def distance(x: Tensor, y: Tensor) -> Tensor:
        found = require_tensor((distance_function or pairwise_distance)(x, y), op, "a distance")
        return checked(found, found < 0, f"{op}: distance_function gave a negative distance.")

    return _triplet_loss(op, input, positive, negative, distance, margin, swap, reduction)


@api(precision=FLOAT32_AT_O1)
def hinge_embedding_loss(
    input: Tensor, label: Tensor, margin: float = 1.0, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """The input where the label is 1, and max(0, margin - input) where it is -1."""
    op = "hinge_embedding_loss"
    x, sign, dtype = operands(op, input, label)
    return reduce_losses(op, _by_sign(sign, x, hinge(real(margin, op, "margin") - x)), reduction, dtype)


@api(precision=FLOAT32_AT_O1)
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    label: Tensor,
    margin: float = 0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """For each pair of rows, 1 - cosine where the label is 1, and max(0, cosine - margin) where it is -1."""
    op = "cosine_embedding_loss"
    x, y, dtype = operands(op, input1, input2, names=("input1", "input2"))
    if x.ndim not in (1, 2) or y.ndim != x.ndim or require_tensor(label, op, "label").ndim != 1:
        raise InvalidArgumentError(
            f"{op}: input1 and input2 must both be vectors or both matrices, and label a vector, "
            f"but they are {x.shape}, {y.shape} and {require_tensor(label, op, 'label').shape}."
        )
    lengths = sqrt(sum(x * x, -1, False) + 1e-11) * sqrt(sum(y * y, -1, False) + 1e-11)
    cosine = sum(x * y, -1, False) / lengths
    losses = _by_sign(label, 1 - cosine, hinge(cosine - real(margin, op, "margin")))
    return reduce_losses(op, losses, reduction, dtype)


@api
def npair_loss(anchor: Tensor, positive: Tensor, labels: Tensor, l2_reg: float = 0.002) -> Tensor:
    """The cross entropy of picking, by dot product, the positives that share each anchor's label.

    The mean squared lengths of both sets of rows are added, times `l2_reg` / 4.
    """
    op = "npair_loss"
    x, y, dtype = operands(op, anchor, positive, True, ("anchor", "positive"))
    if require_tensor(labels, op, "labels")._shape[:1] != x._shape[:1] or (
        x.ndim != 2 or labels._numel != x._shape[0]
    ):
        raise InvalidArgumentError(
            f"{op}: anchor must be a matrix with one label for each row, "
            f"but they are {x.shape} and {labels.shape}."
        )
    count = x._shape[0]
    same = in_dtype(reshape(labels, (count, 1)) == reshape(labels, (1, count)), x.dtype)
    picked = sum(same * log_softmax(x @ transpose(y, (1, 0)), 1), 1, False) / sum(same, 1, False)
    penalty = sum(x * x + y * y, 1, False) * (real(l2_reg, op, "l2_reg") / 4)
    return in_dtype(mean(penalty - picked, None, False), dtype)
