"""The losses that are single ops in Paddle."""

from typing import Literal

import dygrad
from dygrad._paddle_programs.ops.table import maps, same
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn import functional as F

same(F, "kldiv_loss:kl_div label_smooth log_loss nll_loss")


@maps("bce_loss")
def bce_loss(x: Tensor, label: Tensor) -> Tensor:
    return F.binary_cross_entropy(x, label, reduction="none")


@maps("huber_loss")
def huber_loss(x: Tensor, label: Tensor, *, delta: float) -> Tensor:
    return F.smooth_l1_loss(x, label, "none", delta)


@maps("sigmoid_cross_entropy_with_logits")
def bce_with_logits(
    x: Tensor,
    label: Tensor,
    pos_weight: Tensor | None = None,
    *,
    ignore_index: int,
    normalize: Literal[False],
) -> Tensor:
    loss = F.binary_cross_entropy_with_logits(x, label, None, "none", pos_weight)
    return dygrad.where(label == ignore_index, dygrad.zeros([], loss.dtype), loss)


@maps("cross_entropy_with_softmax")
def cross_entropy(
    x: Tensor,
    label: Tensor,
    *,
    soft_label: bool,
    ignore_index: int,
    axis: int,
    use_softmax: bool = True,
    numeric_stable_mode: bool = True,
) -> tuple[Tensor, Tensor]:
    loss = F.cross_entropy(x, label, None, ignore_index, "none", soft_label, axis, use_softmax)
    return F.softmax(x, axis) if use_softmax else x, loss if loss.ndim == x.ndim else loss.unsqueeze(axis)


@maps("hsigmoid_loss")
def hsigmoid_loss(
    x: Tensor,
    label: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    path: Tensor | None = None,
    code: Tensor | None = None,
    *,
    num_classes: int,
    is_sparse: bool = False,
) -> Tensor:
    return F.hsigmoid_loss(x, label, num_classes, weight, bias, path, code)


@maps("warpctc")
def ctc_loss(
    logits: Tensor, labels: Tensor, lengths: Tensor, label_lengths: Tensor, *, blank: int, norm_by_times: bool
) -> Tensor:
    return F.ctc_loss(logits, labels, lengths, label_lengths, blank, "none", norm_by_times)[:, None]


@maps("warprnnt")
def rnnt_loss(
    x: Tensor, labels: Tensor, lengths: Tensor, label_lengths: Tensor, *, blank: int, fastemit_lambda: float
) -> Tensor:
    return F.rnnt_loss(x, labels, lengths, label_lengths, blank, fastemit_lambda, "none")
