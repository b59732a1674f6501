"""Losses over many classes that score only a part of them for each sample."""

from collections.abc import Sequence
from itertools import pairwise

from dygrad._binding.api import api
from dygrad._binding.numbers import integer
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_ints
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.checks import in_any_example
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.index import take
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.loss import NONE, cross_entropy, sigmoid_cross_entropy
from dygrad.kernels.ops.reduction import mean, sum
from dygrad.kernels.ops.scan import cumsum
from dygrad.kernels.ops.view import reshape
from dygrad.nn.functional._linear import linear
from dygrad.nn.functional._losses import counts, score_rows, scores, whole_numbers
from dygrad.nn.functional.input import embedding

__all__ = ["adaptive_log_softmax_with_loss", "hsigmoid_loss"]


def _tree_paths(op: str, label: Tensor, rows: int, classes: int) -> tuple[Tensor, Tensor]:
    """The nodes above each label in a complete binary tree, padded with -1, and the branch taken at each."""
    leaves = counts(op, "label", label, rows, 0, classes - 1)[:, None] + classes
    below = leaves // 2 ** arange((classes - 1).bit_length(), int64, label._device)
    return below // 2 - 1, below % 2


@api(owns_errors=True)
def hsigmoid_loss(
    input: Tensor,
    label: Tensor,
    num_classes: int,
    weight: Tensor,
    bias: Tensor | None = None,
    path_table: Tensor | None = None,
    path_code: Tensor | None = None,
    is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Hierarchical softmax: the binary cross entropies on the way to each label, summed, as [batch, 1].

    `weight` and `bias` have a row for each inner node of a complete binary tree. For another tree,
    `path_table` lists each sample's nodes up to the first negative one, and `path_code` the branch, 0 or 1,
    at each. With `is_sparse` the weight's gradient holds only the rows that were used.
    """
    op = "hsigmoid_loss"
    x, classes = score_rows(op, input), integer(num_classes, op, "num_classes", 2)
    rows, features = x._shape
    if path_table is None and path_code is None:
        nodes, branches = _tree_paths(op, label, rows, classes)
    elif path_table is None or path_code is None:
        raise InvalidArgumentError(f"{op}: give both path_table and path_code, or neither.")
    else:
        nodes, branches = (
            whole_numbers(op, "path_table", path_table),
            whole_numbers(op, "path_code", path_code),
        )
        if nodes.ndim != 2 or nodes._shape[0] != rows or branches._shape != nodes._shape:
            raise InvalidArgumentError(
                f"{op}: path_table and path_code must both be [{rows}, depth], "
                f"but they are {nodes.shape} and {branches.shape}."
            )
    if require_tensor(weight, op, "weight")._shape[1:] != (features,):
        raise InvalidArgumentError(f"{op}: weight must be [nodes, {features}], but it is {weight.shape}.")
    on_path = cumsum(in_dtype(nodes < 0, int64), 1) == 0
    nodes = where(on_path, nodes, 0)
    logits = (in_dtype(embedding(nodes, weight, sparse=is_sparse), x.dtype) @ x[:, :, None])[:, :, 0]
    if bias is not None:
        if require_tensor(bias, op, "bias")._numel != weight._shape[0]:
            raise InvalidArgumentError(f"{op}: bias must be [{weight._shape[0]}, 1], but it is {bias.shape}.")
        logits = logits + embedding(nodes, reshape(bias, (bias._numel, 1)))[:, :, 0]
    losses = sigmoid_cross_entropy(logits, in_dtype(branches != 0, logits.dtype))
    return in_dtype(sum(where(on_path, losses, 0.0), 1, True), input.dtype)


def cluster_logits(x: Tensor, weights: Sequence[Tensor]) -> Tensor:
    projection, output = weights
    return linear(linear(x, projection), output)


@api(owns_errors=True)
def adaptive_log_softmax_with_loss(
    input: Tensor,
    label: Tensor,
    head_weight: Tensor,
    tail_weights: Sequence[Sequence[Tensor]],
    cutoffs: Sequence[int | Tensor],
    head_bias: Tensor | None = None,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The log-probability of each label under an adaptive softmax, and minus their mean.

    The head scores the classes below cutoffs[0], then one cluster for each further cutoff. A cluster scores
    its own classes through its two matrices in `tail_weights`, and only for the samples that it holds.
    """
    op = "adaptive_log_softmax_with_loss"
    ends = parse_ints(cutoffs, op, "cutoffs")
    if not ends or any(low >= high for low, high in pairwise((0, *ends))):
        raise InvalidArgumentError(f"{op}: cutoffs must be positive and rise, but they are {list(ends)}.")
    if len(tail_weights) < len(ends) - 1 or any(len(pair) != 2 for pair in tail_weights):
        raise InvalidArgumentError(
            f"{op}: tail_weights must have two matrices for each cutoff but the first."
        )
    if scores(op, input).ndim > 2 or require_tensor(label, op, "label")._shape != input._shape[:-1]:
        raise InvalidArgumentError(
            f"{op}: input must be [batch, features] and label [batch], or both without the batch, "
            f"but they are {input.shape} and {label.shape}."
        )
    x = reshape(input, (label._numel, input._shape[-1]))
    classes = in_head = counts(op, "label", label, label._numel, 0, ends[-1] - 1)
    tails = []
    for cluster, (low, high) in enumerate(pairwise(ends)):
        inside = (classes >= low) & (classes < high)
        if (members := in_any_example(inside).nonzero()[:, 0])._numel:
            in_head = where(inside, ends[0] + cluster, in_head)
            logits = cluster_logits(take(x, members, 0), tail_weights[cluster])
            labels = take(where(inside, classes - low, -100), members, 0)
            tails.append((members, cross_entropy(logits, labels, 1, -100, NONE)))
    losses = cross_entropy(linear(x, head_weight, head_bias), in_head, 1, -100, NONE)
    for members, within in tails:
        losses = losses.index_add(members, 0, within)
    return reshape(-losses, label._shape), mean(losses, None, False)
