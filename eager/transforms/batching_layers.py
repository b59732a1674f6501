"""How the ops of layers take a batch. Weights may be batched too, and their gradients stay per example."""

from functools import partial
from typing import Any

from dygrad.eager.transforms.batching import Call, batching_rule, with_rank
from dygrad.eager.transforms.batching_classes import leading, merged, merging
from dygrad.kernels.core.dtype import int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import (
    batch_norm,
    bins,
    bins_grad,
    folding,
    grid,
    grid_grad,
    lattice,
    pooling,
    pooling_grad,
    reduction,
)
from dygrad.kernels.ops._axes import Shape, widen
from dygrad.kernels.ops._normalization import scaled_and_shifted
from dygrad.kernels.ops.attention import attention
from dygrad.kernels.ops.attention_grad import attention_grad
from dygrad.kernels.ops.batch_norm_grad import batch_norm_grad
from dygrad.kernels.ops.convolution import conv, conv_transpose
from dygrad.kernels.ops.convolution_grad import conv_weight_grad
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.group_norm import group_norm
from dygrad.kernels.ops.group_norm_grad import group_norm_grad
from dygrad.kernels.ops.index import embedding
from dygrad.kernels.ops.lattice_grad import path_sum_grad
from dygrad.kernels.ops.layer_norm import layer_norm, rms_norm
from dygrad.kernels.ops.layer_norm_grad import layer_norm_grad
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.loss import MEAN, NONE, cross_entropy
from dygrad.kernels.ops.loss_grad import cross_entropy_grad
from dygrad.kernels.ops.recurrent import recurrence
from dygrad.kernels.ops.recurrent_grad import recurrence_grad
from dygrad.kernels.ops.recurrent_projected import projected_lstm
from dygrad.kernels.ops.recurrent_projected_grad import projected_lstm_grad
from dygrad.kernels.ops.view import broadcast, reshape

# These have an axis of their own for a batch, or for channels, which takes ours.
for _op in (
    *(pooling.max_pool, pooling.avg_pool, pooling_grad.max_pool_grad, pooling_grad.avg_pool_grad),
    *(grid.grid_sample, grid_grad.grid_sample_grad, grid_grad.grid_sample_point_grad),
    *(folding.unfold, folding.fold),
):
    batching_rule(_op)(partial(merging, inputs=(0,) * len(_op.inputs)))
for _op, _inputs, _results in (
    (pooling.tap_maxima, (0, None, None, None), ()),
    (bins.bin_sums, (1, None, None, None, None), (3,)),
    (bins.bin_argmax, (1, None, None), (3,)),
    (bins_grad.bin_sums_grad, (3, None, None, None, None), (1,)),
    (lattice.viterbi, (0, None, 0), ()),
    (lattice.path_sum, (1, 0, 0, 0), ()),
    (path_sum_grad, (0, 1, 0, 0, 0), (1,)),
    (recurrence, (1, 0, 0, None, None, 1), (1, 1, 1)),
    (recurrence_grad, (1, 1, 1, 1, 1, 1, 0, 0, None, 1), (1, 1, 0, 0)),
    (projected_lstm, (1, 0, 0, None, None, None, 1), (1, 1, 1)),
    (projected_lstm_grad, (1, 1, 1, 1, 1, 1, 0, 0, None, None, 1), (1, 1, 0, 0)),
):
    batching_rule(_op)(partial(merging, inputs=_inputs, results=_results))


@batching_rule(conv, conv_transpose)
def _conv(call: Call, *args: Any) -> Any:
    """With weights of their own, the examples are groups."""
    if not any(call.batched[1:3]):
        return merging(call, *args, inputs=(0, None, None))
    if not call.size:
        return NotImplemented
    if call.op is conv and not call.batched[0] and args[-1] == 1:  # All filters read the same channels.
        return merging(call, *args, inputs=(None, 0, 0), results=(1,))
    return merging(call, *args[:-1], args[-1] * call.size, inputs=(1, 0, 0), results=(1,))


@batching_rule(conv_weight_grad)
def _conv_weight_grad(call: Call, *args: Any) -> Any:
    if not call.size:
        return NotImplemented
    if not call.batched[0] and args[-1] == 1:
        return merging(call, *args, inputs=(None, 1))
    return merging(call, *args[:-1], args[-1] * call.size, inputs=(1, 1))


@batching_rule(group_norm)
def _group_norm(call: Call, x: Tensor, weight: Any, bias: Any, groups: int, epsilon: float) -> Any:
    if not (call.size and any(call.batched[1:3])):
        return merging(call, x, weight, bias, groups, epsilon, inputs=(0, None, None))
    return merging(call, x, weight, bias, groups * call.size, epsilon, inputs=(1, 0, 0), results=(1,))


@batching_rule(group_norm_grad)
def _group_norm_grad(call: Call, g: Tensor, x: Tensor, weight: Any, groups: int, epsilon: float) -> Any:
    if not call.size:
        return NotImplemented
    return merging(call, g, x, weight, groups * call.size, epsilon, inputs=(1, 1, 0), results=(1, 0, 0))


@batching_rule(batch_norm.batch_norm, batch_norm.batch_norm_relu)
def _batch_norm(call: Call, *args: Any) -> Any:
    """Each example has statistics of its own, as each channel does."""
    axis = args[4]
    return merging(call, *args, inputs=(axis, 0, 0, axis), results=(axis, 0, 0))


@batching_rule(batch_norm.fixed_batch_norm, batch_norm.fixed_batch_norm_relu)
def _fixed_batch_norm(call: Call, *args: Any) -> Any:
    if not any(call.batched[1:5]):
        return leading(call, *args, shared=(1, 2, 3, 4))
    return merging(call, *args, inputs=(args[6], 0, 0, 0, 0, args[6]), results=(args[6],))


@batching_rule(batch_norm_grad)
def _batch_norm_grad(call: Call, *args: Any) -> Any:
    axis = args[6]
    return merging(call, *args, inputs=(axis, axis, 0, 0, 0, axis), results=(axis, 0, 0, axis))


def _row_shape(call: Call, axis: int) -> Shape:
    """In which the weights of a batch broadcast against its rows."""
    return (call.size, *[1] * axis, *call.outs[0]._shape[axis:])


@batching_rule(layer_norm, rms_norm)
def _row_norm(call: Call, x: Tensor, *args: Any) -> Any:
    *affine, axis, epsilon = args
    if not any(call.batched[1:]):
        return leading(call, x, *args, shared=(1, 2))
    found = call.op(call.spread(0, widen(x)), *[None] * len(affine), axis + 1, epsilon)
    out, *factor = found if type(found) is tuple else (found,)
    weight, bias, *_ = *[call.spread(i, each) for i, each in enumerate(affine, 1)], None
    return scaled_and_shifted(out, weight, bias, _row_shape(call, axis)), *factor


@batching_rule(layer_norm_grad)
def _row_norm_grad(
    call: Call, g: Tensor, x: Tensor, weight: Any, axis: int, epsilon: float, centers: bool, affine: bool
) -> Any:
    g, x = call.spread(0, widen(g)), call.spread(1, widen(x))
    weighted, weight = g, None if weight is None else widen(weight)
    if call.batched[2]:
        weighted, weight = g * reshape(weight, _row_shape(call, axis)), None
    x_grad = layer_norm_grad(weighted, x, weight, axis + 1, epsilon, centers, False)[0]
    if not affine:
        return x_grad, 0, 0
    rows = (
        layer_norm(x, None, None, axis + 1, epsilon) if centers else rms_norm(x, None, axis + 1, epsilon)[0]
    )
    axes = tuple(range(1, axis + 1))
    return x_grad, *[reduction.sum(terms, axes, False) if axes else terms for terms in (g * rows, g)]


def _totals(x: Tensor) -> Tensor:
    """The sum of each example."""
    return reduction.sum(x, tuple(range(1, x.ndim)), False) if x.ndim > 1 else x


def _over_labels(x: Tensor, label: Tensor, ignore_index: int) -> Tensor:
    """A number for each example, divided by how many of its labels count. See `mean_divisor`."""
    counts = cast(_totals(cast(label, int64) != ignore_index), x.dtype)
    return x / (where(counts == 0, 1.0, counts) if label._numel else counts)


@batching_rule(cross_entropy)
def _cross_entropy(call: Call, x: Tensor, label: Tensor, axis: int, ignore_index: int, how: int) -> Tensor:
    x, label = call.spread(0, x if how == NONE else widen(x)), call.spread(1, label)
    losses = cross_entropy(x, label, axis + (axis >= 0), ignore_index, NONE)
    if how == NONE:
        return losses
    return _over_labels(_totals(losses), label, ignore_index) if how == MEAN else _totals(losses)


@batching_rule(cross_entropy_grad)
def _cross_entropy_grad(
    call: Call, g: Tensor, x: Tensor, label: Tensor, axis: int, ignore_index: int, how: int
) -> Tensor:
    g, x, label = call.spread(0, widen(g)), call.spread(1, widen(x)), call.spread(2, label)
    g = with_rank(_over_labels(g, label, ignore_index) if how == MEAN else g, label.ndim - 1)
    return cross_entropy_grad(broadcast(g, label._shape), x, label, axis + (axis >= 0), ignore_index, NONE)


@batching_rule(embedding)
def _embedding(call: Call, *args: Any) -> Any:
    return leading(call, *args, shared=(0,))


@batching_rule(attention, attention_grad)
def _attention(call: Call, *args: Any) -> Any:
    if args[-4] and not call.varies:  # The kernel would drop other weights in each example.
        return NotImplemented
    inputs, place = list(args[: len(call.op.inputs)]), call.op.inputs.index("mask")
    mask = inputs[place]
    if mask is not None and (call.batched[place] or (mask.ndim == 4 and mask._shape[0] != 1)):
        mask = with_rank(call.spread(place, mask), 4)
        mask = merged(broadcast(mask, (call.size, call.outs[0]._shape[0], *mask._shape[2:])), 0)
    inputs = [mask if i == place else merged(call.spread(i, x), 0) for i, x in enumerate(inputs)]
    return call.op(*inputs, *args[len(inputs) :])
