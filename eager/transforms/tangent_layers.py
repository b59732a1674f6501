"""Tangents of the norms, attention and recurrences, written by hand for speed."""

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
from dygrad.kernels.ops.copy import cast, concat, full, zeros_like
from dygrad.kernels.ops.group_norm import group_norm
from dygrad.kernels.ops.group_norm_grad import group_norm_grad
from dygrad.kernels.ops.layer_norm import layer_norm, rms_norm
from dygrad.kernels.ops.layer_norm_grad import layer_norm_grad
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import multiply_add, sqrt
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.recurrent import GATES, GRU, LSTM, TANH, in_order, recurrence, stacked, states_before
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


@tangent_rule(attending.attention)
def _attention(op: Op, tangents: Tangents, out: Any, *args: Any) -> Any:
    query, key, value, dq, dk, dv = (x if x is None else widen(x) for x in (*args[:3], *tangents[:3]))
    mask, scale, causal, *dropout = args[3:]

    def scores(q: Any, k: Any) -> Any:
        return None if q is None or k is None else product(swap_heads(q), swap_heads(k), False, True, scale)

    if mask is not None or not key._numel:  # A query may then see no key.
        weights = attending.attention_weights(query, key, mask, scale, causal)[0]
    else:
        weights = softmax(attending.causally_masked(scores(query, key)) if causal else scores(query, key), 3)
    result = None if dv is None else weighted_values(dropped(weights, *dropout), dv)
    if (change := total(scores(dq, key), scores(query, dk), tangents[3])) is not None:
        change = softmax_grad(
            broadcast(
                cast(change, weights.dtype) if change.dtype is not weights.dtype else change, weights._shape
            ),
            weights,
            3,
        )
        result = total(result, weighted_values(dropped(change, *dropout), value))
    return result, None, None


@tangent_rule(recurrence)
def _recurrence(op: Op, tangents: Tangents, out: Any, *args: Any) -> Any:
    """The recurrence of the tangents is linear, and its coefficients are found for all steps at once."""
    _, hidden, cell, weight, _, valid, kind, reverse = (widen(x) if is_inexact(x) else x for x in args)
    dx, dh, dc, dw, db = (t if t is None else widen(t) for t in tangents[:5])
    hiddens, cells, gates = map(widen, out)
    shape, sizes = (*hiddens._shape[:2], weight._shape[0]), (hiddens._shape[2],) * GATES[kind]
    before = states_before(hidden, hiddens, reverse) if dw is not None or kind == GRU else None
    # What each step adds to `dh @ weight.T`. A GRU keeps the input's share apart from that.
    term = db if dw is None else matmul(before, dw, db, False, True, 1.0, 0.0 if db is None else 1.0)
    zero = full((), 0, hiddens.dtype, hiddens._device.real)
    if kind != GRU:
        term = total(term, dx)
    dh, dc = zeros_like(hidden) if dh is None else dh, zero if dc is None else dc

    if kind == LSTM:
        i, f, g, o = split(gates, sizes, 2)
        slopes = concat(
            sigmoid_grad(1.0, i), sigmoid_grad(1.0, f), tanh_grad(1.0, g), sigmoid_grad(1.0, o), 2
        )
        squashed = tanh(cells)
        factors = slopes * concat(g, states_before(cell, cells, reverse), i, squashed, 2)
        known = [
            factors,
            f if valid is None else where(reshape(valid, (*shape[:2], 1)), f, 1.0),
            tanh_grad(o, squashed),
        ]
    elif kind == GRU:
        r, u, c = split(gates, sizes, 2)
        known = [r, u, c, cells, before - c, *split(broadcast(zero if dx is None else dx, shape), sizes, 2)]
    else:
        known = [hiddens]
    masks = [None] * shape[0] if valid is None else in_order(reshape(valid, (*shape[:2], 1)), reverse)
    steps = []
    for mask, *step in zip(
        masks, *[in_order(x, reverse) for x in (broadcast(zero if term is None else term, shape), *known)]
    ):
        sums = matmul(dh, weight, step[0], False, True, 1.0, 1.0)
        if kind == LSTM:
            factors, f, through_cell = step[1:]
            di, df, dg, do = split(sums * factors, sizes, 1)
            dc = multiply_add(dc, f, di + df + dg)
            new = [multiply_add(dc, through_cell, do), dc, sums]
        elif kind == GRU:
            (r, u, c, recurrent, gap, xr, xu, xc), (tr, tu, tc) = step[1:], split(sums, sizes, 1)
            dr, du = sigmoid_grad(xr + tr, r), sigmoid_grad(xu + tu, u)
            candidate = tanh_grad(multiply_add(dr, recurrent, multiply_add(tc, r, xc)), c)
            new = [
                multiply_add(du, gap, multiply_add(dh - candidate, u, candidate)),
                tc,
                concat(dr, du, candidate, 1),
            ]
        else:
            new = [(tanh_grad if kind == TANH else relu_grad)(sums, step[1])]
        if mask is not None:
            new = [where(mask, t, dh if n == 0 else dc if n == 1 else 0.0) for n, t in enumerate(new)]
        steps.append(new)
        dh = new[0]
    results: list[Any] = [stacked(list(each), reverse) for each in zip(*steps)]
    if kind == LSTM:
        results[2] = results[2] * slopes
    return (*results, None, None)[:3]
