"""Losses that sum over all alignments of labels with frames."""

import math

from dygrad._binding.api import api
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.precision import FLOAT32
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.copy import concat, full
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.lattice import path_sum
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import clip
from dygrad.kernels.ops.reduction import sum
from dygrad.kernels.ops.softmax import logsumexp
from dygrad.kernels.ops.view import reshape, transpose
from dygrad.nn.functional._losses import check_number, counts, reduce_losses, scores, whole_numbers

__all__ = ["ctc_loss", "rnnt_loss"]


def _symbols(
    op: str, labels: Tensor, lengths: Tensor, batch: int, classes: int, blank: int
) -> tuple[Tensor, Tensor]:
    """The symbol of each state, which is the labels with blanks around each; and the checked lengths."""
    labels, blank = whole_numbers(op, "the labels", labels), parse_int(blank, op, "blank")
    if labels.ndim != 2 or labels._shape[0] != batch:
        raise InvalidArgumentError(
            f"{op}: the labels must be [{batch}, length], but they are {labels.shape}."
        )
    if not 0 <= blank < classes:
        raise InvalidArgumentError(f"{op}: blank must be in [0, {classes}), but it is {blank}.")
    width = labels._shape[1]
    lengths = counts(op, "label_lengths", lengths, batch, 0, width)
    labels = where(arange(width, int64, labels._device) < lengths[:, None], labels, blank)
    labels = checked(labels, (labels < 0) | (labels >= classes), f"{op}: a label is not one of the classes.")
    blanks = full((batch, width + 1, 1), blank, int64, labels._device)
    pairs = reshape(concat(blanks[:, 1:], labels[:, :, None], 2), (batch, 2 * width))
    return concat(pairs, blanks[:, 0], 1), lengths


def _entries(x: Tensor, index: Tensor) -> Tensor:
    return reshape(take(reshape(x, (x._numel,)), reshape(index, (index._numel,)), 0), index._shape)


def _moves(stay: Tensor, skip: Tensor) -> Tensor:
    return concat(stay[:, None], (stay | True)[:, None], skip[:, None], 1)


def _with_gradient_times(x: Tensor, factor: Tensor) -> Tensor:
    if x.stop_gradient:
        return x
    fixed = x.detach()
    return x + where(abs(fixed) == math.inf, 0.0, x - fixed) * (factor - 1)


@api(precision=FLOAT32)
def ctc_loss(
    log_probs: Tensor,
    labels: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
    zero_infinity: bool = False,
) -> Tensor:
    """Connectionist temporal classification: minus the log-probability of each sequence of labels.

    log_probs: [time, batch, classes]. A softmax is applied, so they may be logits.
    labels: [batch, length], with anything past `label_lengths`.
    reduction: "mean" divides each loss by its number of labels first.
    norm_by_times: divide each sequence's gradient, but not its loss, by its number of frames.
    zero_infinity: labels that scores of -inf rule out cost 0. Labels with too few frames always do.
    """
    op = "ctc_loss"
    x = scores(op, log_probs)
    if x.ndim != 3:
        raise InvalidArgumentError(f"{op}: log_probs must be [time, batch, classes], but it is {x.shape}.")
    time, batch, classes = x._shape
    frames = counts(op, "input_lengths", input_lengths, batch, 0, time)
    symbols, lengths = _symbols(op, labels, label_lengths, batch, classes, blank)
    repeated = symbols == concat(symbols[:, :1], symbols[:, :1], symbols, 1)[:, :-2]
    states, rows = arange(symbols._shape[1], int64, x._device), arange(time * batch, int64, x._device)
    # Models give [batch, time, classes] transposed, which need not be copied.
    if x.is_contiguous():
        rows, totals = reshape(rows, (time, batch)), logsumexp(x, 2, True)
    else:
        x, rows = transpose(x, (1, 0, 2)), transpose(reshape(rows, (batch, time)), (1, 0))
        totals = transpose(logsumexp(x, 2, True), (1, 0, 2))
    emitted = _entries(x, rows[:, :, None] * classes + symbols) - totals
    losses = 0.0 - path_sum(
        emitted, _moves(symbols >= 0, ~repeated & (symbols != blank)), frames, 2 * lengths
    )
    # A label that repeats needs a blank frame before it.
    needed = lengths + sum((repeated & (states < 2 * lengths[:, None]))[:, 3::2], 1, False)
    losses = where(losses == math.inf if zero_infinity else frames < needed, 0.0, losses)
    if norm_by_times:
        losses = _with_gradient_times(losses, 1 / in_dtype(where(frames > 0, frames, 1), x.dtype))
    if reduction == "mean":
        losses = losses / in_dtype(where(lengths > 0, lengths, 1), x.dtype)
    return reduce_losses(op, losses, reduction, log_probs.dtype)


@api(precision=FLOAT32)
def rnnt_loss(
    input: Tensor,
    label: Tensor,
    input_lengths: Tensor,
    label_lengths: Tensor,
    blank: int = 0,
    fastemit_lambda: float = 0.001,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """The loss of a transducer: minus the log-probability of each sequence of labels.

    input: log-probabilities, [batch, time, length + 1, classes]. No softmax is applied.
    label: [batch, length], with anything past `label_lengths`.
    fastemit_lambda: the gradient of emitting a label is larger by this share. The loss does not change.
    """
    op = "rnnt_loss"
    x, boost = scores(op, input), check_number(op, "fastemit_lambda", fastemit_lambda, 0)
    if x.ndim != 4 or x._shape[2] == 0:
        raise InvalidArgumentError(
            f"{op}: input must be [batch, time, length + 1, classes], but it is {x.shape}."
        )
    batch, time, places, classes = x._shape
    frames = counts(op, "input_lengths", input_lengths, batch, 1, time)
    symbols, lengths = _symbols(op, label, label_lengths, batch, classes, blank)
    lengths = checked(lengths, lengths >= places, f"{op}: input has too few places for label_lengths.")
    # State 2u is a blank after u labels, and 2u + 1 is the next label. Each step emits one symbol.
    symbols = symbols[:, : 2 * places - 1]
    states = arange(symbols._shape[1], int64, x._device)
    place, is_label = states // 2, states % 2 == 1
    frame = arange(time + places - 1, int64, x._device)[:, None, None] - place
    starts = arange(batch, int64, x._device)[:, None] * (time * places * classes) + place * classes + symbols
    emitted = _entries(x, clip(frame, 0, time - 1) * (places * classes) + starts)
    if boost:
        emitted = _with_gradient_times(emitted, in_dtype(is_label, x.dtype) * boost + 1)
    emitted = where((frame >= 0) & (frame < frames[:, None]), emitted, -math.inf)
    is_label = is_label & (symbols >= 0)
    losses = 0.0 - path_sum(emitted, _moves(~is_label, is_label), frames + lengths, 2 * lengths)
    return reduce_losses(op, losses, reduction, input.dtype)
