"""Classification losses besides the cross entropies."""

from dygrad._binding.api import api
from dygrad._binding.arguments import existing_axis
from dygrad._binding.numbers import real
from dygrad._binding.operands import floating, in_dtype
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.loss import sigmoid_cross_entropy
from dygrad.kernels.ops.reduction import mean, sum
from dygrad.kernels.ops.view import reshape
from dygrad.nn.functional._losses import operands, reduce_losses, weighted
from dygrad.nn.functional.activation import sigmoid
from dygrad.nn.functional.input import one_hot

__all__ = ["dice_loss", "multi_label_soft_margin_loss", "sigmoid_focal_loss", "soft_margin_loss"]


@api(precision=FLOAT32_AT_O1)
def sigmoid_focal_loss(
    logit: Tensor,
    label: Tensor,
    normalizer: Tensor | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
    name: str | None = None,
) -> Tensor:
    """Binary cross entropy times (the probability of the wrong answer) ** gamma, over `normalizer`.

    Positive labels weigh `alpha`, and negative ones 1 - alpha.
    """
    op = "sigmoid_focal_loss"
    x, y, dtype = operands(op, logit, label, True, ("logit", "label"))
    alpha, gamma = real(alpha, op, "alpha"), real(gamma, op, "gamma", 0)
    losses = sigmoid_cross_entropy(x, y) * (alpha * y + (1 - alpha) * (1 - y))
    if gamma:
        wrong = y * sigmoid(-x) + (1 - y) * sigmoid(x)
        certain = wrong == 0  # A power below 1 has no finite slope there.
        losses = where(certain, 0.0, losses * where(certain, 1.0, wrong) ** gamma)
    if normalizer is not None:
        if require_tensor(normalizer, op, "normalizer")._numel != 1:
            raise InvalidArgumentError(f"{op}: normalizer must be one number, but it is {normalizer.shape}.")
        losses = losses / in_dtype(reshape(normalizer, ()), x.dtype)
    return reduce_losses(op, losses, reduction, dtype)


@api(precision=FLOAT32_AT_O1)
def soft_margin_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None
) -> Tensor:
    """log(1 + exp(-label * input)), for labels of 1 and -1."""
    x, sign, dtype = operands("soft_margin_loss", input, label, same_shape=True)
    return reduce_losses("soft_margin_loss", sigmoid_cross_entropy(x * sign, 1.0), reduction, dtype)


@api(precision=FLOAT32_AT_O1)
def multi_label_soft_margin_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """The binary cross entropy of logits, times `weight`, averaged over the classes on the last axis."""
    op = "multi_label_soft_margin_loss"
    x, y, dtype = operands(op, input, label, same_shape=True)
    losses = weighted(op, sigmoid_cross_entropy(x, y), weight)
    return reduce_losses(op, mean(losses, existing_axis(x, -1, op, "input"), False), reduction, dtype)


@api
def dice_loss(input: Tensor, label: Tensor, epsilon: float = 1e-5, name: str | None = None) -> Tensor:
    """The Dice loss, `1 - 2 * overlap / (sum of input + sum of labels + epsilon)`, averaged over the batch.

    `input` has probabilities on its last axis, where `label` has one class id.
    """
    op = "dice_loss"
    input = floating(input, op, "input")
    if require_tensor(label, op, "label")._shape != (*input._shape[:-1], 1) or input.ndim < 2:
        raise InvalidArgumentError(
            f"{op}: input must be [batch, ..., classes] and label [batch, ..., 1], "
            f"but they are {input.shape} and {label.shape}."
        )
    x, axes = widen(input), tuple(range(1, input.ndim))
    truth = in_dtype(one_hot(reshape(label, x._shape[:-1]), x._shape[-1]), x.dtype)
    masses = sum(x + truth, axes, False) + real(epsilon, op, "epsilon", 0)
    return reduce_losses(op, 1 - 2 * sum(x * truth, axes, False) / masses, "mean", input.dtype)
