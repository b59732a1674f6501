"""Making soft labels, relaxed samples and masks."""

from dygrad._binding.api import api
from dygrad._binding.arguments import existing_axis
from dygrad._binding.numbers import integer, positive, real
from dygrad._binding.operands import floating, in_dtype
from dygrad.kernels.core.dtype import DTypeLike, as_dtype, int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.random import draw_gumbel
from dygrad.kernels.ops.softmax import softmax
from dygrad.kernels.ops.view import reshape

__all__ = ["gumbel_softmax", "label_smooth", "sequence_mask"]


@api
def gumbel_softmax(
    x: Tensor, temperature: float = 1.0, hard: bool = False, axis: int = -1, name: str | None = None
) -> Tensor:
    """A differentiable sample of a class: softmax((x + Gumbel noise) / temperature).

    With `hard` the values are one-hot, and the gradient is still the softmax's.
    """
    x = floating(x, "gumbel_softmax")
    logits = widen(x) + draw_gumbel(x._shape, x.dtype, x._device)
    soft = softmax(logits / positive(temperature, "gumbel_softmax", "temperature"), axis)
    if hard and x.ndim and x._numel:
        axis = existing_axis(x, axis, "gumbel_softmax")
        classes = reshape(arange(x._shape[axis], int64, x._device), (-1,) + (1,) * (x.ndim - 1 - axis))
        soft = soft - soft.detach() + (classes == reduction.argmax(logits, axis, True))
    return in_dtype(soft, x.dtype)


@api
def label_smooth(
    label: Tensor, prior_dist: Tensor | None = None, epsilon: float = 0.1, name: str | None = None
) -> Tensor:
    """(1 - epsilon) * label + epsilon * prior, with classes on the last axis. The default is uniform."""
    label, share = floating(label, "label_smooth", "label"), real(epsilon, "label_smooth", "epsilon", 0, 1)
    classes = label._shape[existing_axis(label, -1, "label_smooth", "label")]
    prior: Tensor | float = 1 / max(classes, 1)
    if prior_dist is not None:
        if require_tensor(prior_dist, "label_smooth", "prior_dist")._numel != classes:
            raise InvalidArgumentError(
                f"label_smooth: prior_dist must have {classes} elements, but it is {prior_dist.shape}."
            )
        prior = widen(reshape(prior_dist, (classes,)))
    return in_dtype((1 - share) * widen(label) + share * prior, label.dtype)


@api
def sequence_mask(
    x: Tensor, maxlen: int | Tensor | None = None, dtype: DTypeLike = "int64", name: str | None = None
) -> Tensor:
    """For each length in x, that many ones and then zeros, on a new last axis of `maxlen`.

    None, or a negative `maxlen`, stands for the greatest length.
    """
    require_tensor(x, "sequence_mask", "x")
    if maxlen is None or integer(maxlen, "sequence_mask", "maxlen", -(2**63)) < 0:
        maxlen = in_dtype(reduction.max(x, None, False), int64).clip(0) if x._numel else 0
    steps = arange(integer(maxlen, "sequence_mask", "maxlen", 0), int64, x._device)
    return in_dtype(steps < reshape(x, (*x._shape, 1)), as_dtype(dtype))
