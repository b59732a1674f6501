"""Tangents of the norms, attention and recurrences, written by hand for speed."""

from collections.abc import Callable
from typing import Any

from dygrad.eager.transforms.tangent_rules import Tangents
from dygrad.eager.transforms.tangents import is_inexact, tangent_rule, total
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.ops import attention as attending, batch_norm as norms
from dygrad.kernels.ops._axes import Shape, widen
from dygrad.kernels.ops._normalization import average, by_row, channel_shape, scaled_and_shifted
from dygrad.kernels.ops.activation import tanh
from dygrad.kernels.ops.activation_grad import relu_grad, sigmoid_grad, tanh_grad
from dygrad.kernels.ops.attention import dropped, product, swap_heads, weighted_values
from dygrad.kernels.ops.batch_norm_grad import batch_norm_grad
from dygrad.kernels.ops.copy import concat, full, zeros_like
from dygrad.kernels.ops.group_norm import group_norm
from dygrad.kernels.ops.group_norm_grad import group_norm_grad
from dygrad.kernels.ops.layer_norm import layer_norm, rms_norm
from dygrad.kernels.ops.layer_norm_grad import layer_norm_grad
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import multiply_add, sqrt
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.recurrent import (
    GRU,
    LSTM,
    RELU,
    TANH,
    by_gate,
    in_order,
    recurrence,
    stacked,
    states_before,
)
from dygrad.kernels.ops.softmax import softmax
from dygrad.kernels.ops.softmax_grad import softmax_grad
from dygrad.kernels.ops.split import split
from dygrad.kernels.ops.view import broadcast, reshape

# Before its weight, a norm has a symmetric Jacobian, so its gradient op also gives the tangent.


def _affine(op: Op, tangents: Tangents, x: Tensor, shape: Shape, *attrs: Any) -> Any:
    """The terms of the weight and the bias, which broadcast as `shape`."""
    dw, db = tangents[1:3]
    return op(x, dw, db, *attrs) if dw is not None else None if db is None else reshape(db, shape)


@tangent_rule(layer_norm, rms_norm)
def _row_norm(op: Op, tangents: Tangents, out: Any, x: Tensor, weight: Any, *rest: Any) -> Any:
    (dx, dw), (axis, epsilon), result = tangents[:2], rest[-2:], None
    if dx is not None:
        standard = layer_norm_grad(dx, x, None, axis, epsilon, op is layer_norm, False)[0]
        result = scaled_and_shifted(standard, weight, None, x._shape[axis:])
    if op is layer_norm:
        return total(result, _affine(op, tangents, x, x._shape[axis:], axis, epsilon))
    factor = out[1]
    spread = None if dx is None else reshape(average(by_row(widen(x) * dx, axis), (1,)), factor._shape)
    return (
        total(result, None if dw is None else op(x, dw, axis, epsilon)[0]),
        None if spread is None else -(spread * factor) * (factor * factor),
    )


@tangent_rule(group_norm)
def _group_norm(op: Op, tangents: Tangents, out: Tensor, x: Tensor, weight: Any, _: Any, *attrs: Any) -> Any:
    shape, result = channel_shape(x._shape, 1), None
    if tangents[0] is not None:
        result = scaled_and_shifted(group_norm_grad(tangents[0], x, None, *attrs)[0], weight, None, shape)
    return total(result, _affine(op, tangents, x, shape, *attrs))


@tangent_rule(norms.batch_norm, norms.batch_norm_relu, norms.fixed_batch_norm, norms.fixed_batch_norm_relu)
def _batch_norm(op: Op, tangents: Tangents, out: Any, x: Tensor, *args: Any) -> Any:
    is_fixed, (weight, _, _, axis, epsilon) = isinstance(out, Tensor), args[-5:]
    if is_fixed and (tangents[1] is not None or tangents[2] is not None):
        return NotImplemented
    (y, mean, variance), dx, (dw, db, result) = (
        (out, *args[:2]) if is_fixed else out,
        tangents[0],
        tangents[-5:-2],
    )
    statistics: tuple[Any, Any] = None, None
    if dx is not None:
        term, products, sums, _ = batch_norm_grad(
            dx, x, mean, variance, weight, None, axis, epsilon, is_fixed
        )
        result = total(result, term)
        if x._numel and not is_fixed:
            share = x._shape[axis] / x._numel
            statistics = sums * share, products * sqrt(variance + epsilon) * (2 * share)
    if dw is not None:
        result = norms.fixed_batch_norm(x, mean, variance, dw, db, result, axis, epsilon)
    elif db is not None:
        result = total(result, reshape(db, channel_shape(x._shape, axis)))
    if op is norms.batch_norm_relu or op is norms.fixed_batch_norm_relu:
        result = relu_grad(result, y)
    return result if is_fixed else (result, *statistics)


def _widened(*values: Any) -> list[Any]:
    return [widen(x) if is_inexact(x) else x for x in values]


@tangent_rule(attending.attention)
def _attention(op: Op, tangents: Tangents, out: Any, *args: Any) -> Any:
    query, key, value, dq, dk, dv = _widened(*args[:3], *tangents[:3])
    mask, scale, causal, *dropout = args[3:]

    def scores(q: Any, k: Any) -> Any:
        return None if q is None or k is None else product(swap_heads(q), swap_heads(k), False, True, scale)

    if mask is not None or not key._numel:  # A query may then see no key.
        weights = attending.attention_weights(query, key, mask, scale, causal)[0]
    else:
        weights = softmax(attending.causally_masked(scores(query, key)) if causal else scores(query, key), 3)
    result = None if dv is None else weighted_values(dropped(weights, *dropout), dv)
    if (change := total(scores(dq, key), scores(query, dk), tangents[3])) is not None:
        change = softmax_grad(broadcast(widen(change), weights._shape), weights, 3)
        result = total(result, weighted_values(dropped(change, *dropout), value))
    return result, None, None


# A step takes the tangents of `hidden @ weight.T + bias` and of the two states, then what is known of that
# step beforehand. It gives the tangents of the op's outputs.


def _lstm_step(sums: Tensor, dh: Tensor, dc: Tensor, factors: Tensor, forget: Tensor, of_cell: Tensor) -> Any:
    """For the gates, it gives the tangent of what they activate."""
    of_input, of_forget, of_candidate, of_output = by_gate(sums * factors, LSTM)
    dc = multiply_add(dc, forget, of_input + of_forget + of_candidate)
    return multiply_add(dc, of_cell, of_output), dc, sums


def _gru_step(
    sums: Tensor, dh: Tensor, dc: Tensor, dx: Tensor, gates: Tensor, term: Tensor, before: Tensor
) -> Any:
    (reset, update, candidate), xs, terms = by_gate(gates, GRU), by_gate(dx, GRU), by_gate(sums, GRU)
    d_reset, d_update = sigmoid_grad(xs[0] + terms[0], reset), sigmoid_grad(xs[1] + terms[1], update)
    d_candidate = tanh_grad(multiply_add(d_reset, term, multiply_add(terms[2], reset, xs[2])), candidate)
    dh = multiply_add(d_update, before - candidate, multiply_add(dh - d_candidate, update, d_candidate))
    return dh, terms[2], concat(d_reset, d_update, d_candidate, 1)


_STEPS: dict[int, Callable[..., Any]] = {
    TANH: lambda sums, dh, dc, hidden: (tanh_grad(sums, hidden),),
    RELU: lambda sums, dh, dc, hidden: (relu_grad(sums, hidden),),
    GRU: _gru_step,
    LSTM: _lstm_step,
}


@tangent_rule(recurrence)
def _recurrence(op: Op, tangents: Tangents, out: Any, *args: Any) -> Any:
    """The recurrence of the tangents is linear, and most coefficients are found for all steps at once."""
    hidden, cell, weight, _, valid, kind, reverse = _widened(*args[1:])
    (dx, dh, dc, dw, db), (hiddens, cells, gates) = _widened(*tangents[:5]), _widened(*out)
    shape, zero = args[0]._shape, full((), 0, hiddens.dtype, hiddens._device.real)
    before = states_before(hidden, hiddens, reverse) if dw is not None or kind == GRU else None
    added = db if dw is None else matmul(before, dw, db, False, True, 1.0, float(db is not None))
    added = added if kind == GRU else total(added, dx)  # A GRU keeps the input's share apart.
    known = [hiddens]
    if kind == GRU:
        known = [broadcast(zero if dx is None else dx, shape), gates, cells, before]
    elif kind == LSTM:
        i, f, g, o = split(gates, (cells._shape[2],) * 4, 2)
        slopes = concat(
            sigmoid_grad(1.0, i), sigmoid_grad(1.0, f), tanh_grad(1.0, g), sigmoid_grad(1.0, o), 2
        )
        squashed = tanh(cells)
        known = [
            slopes * concat(g, states_before(cell, cells, reverse), i, squashed, 2),
            f,
            tanh_grad(o, squashed),
        ]
    masks = [None] * shape[0] if valid is None else in_order(reshape(valid, (*shape[:2], 1)), reverse)
    columns = [in_order(x, reverse) for x in (broadcast(zero if added is None else added, shape), *known)]
    dh, dc, steps = zeros_like(hidden) if dh is None else dh, zero if dc is None else dc, []
    for mask, addend, *rest in zip(masks, *columns):
        new = _STEPS[kind](matmul(dh, weight, addend, False, True, 1.0, 1.0), dh, dc, *rest)
        if mask is not None:
            new = [where(mask, t, carried) for t, carried in zip(new, (dh, dc, 0.0))]
        steps.append(new)
        dh, dc = new[0], new[1] if kind == LSTM else dc
    results: list[Any] = [stacked(list(each), reverse) for each in zip(*steps)]
    if kind == LSTM:
        results[2] = results[2] * slopes
    return (*results, None, None)[:3]
