"""Convolution, pooling, normalization, attention and recurrence."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dygrad.kernels.core.dtype import bool_, float32, float64, int32, int64
from dygrad.kernels.graph.program import Value
from dygrad.kernels.ops import recurrent
from dygrad.kernels.ops._windows import tight_padding
from dygrad.onnx._export import terms
from dygrad.onnx._export.layout import flat_indices, pad, sliced
from dygrad.onnx._export.reductions import along_one_axis, scaled
from dygrad.onnx._export.table import Operand, exports, fixed
from dygrad.onnx._export.terms import (
    Term,
    UnexportableError,
    cast,
    constant,
    counting,
    filled,
    node,
    nodes,
    opset,
    product,
    reduce,
    reshape,
    squeeze,
    transpose,
    unsqueeze,
    vector,
    weight,
    where,
)

Sizes = tuple[Any, ...]


def _like(x: Term, operand: Operand | None) -> Term | None:
    return None if operand is None else cast(operand.term, x.dtype)


def _padded(x: Term, padding: Sizes, value: float, limits: Sizes = ()) -> tuple[Term, list[int]]:
    """An attribute holds only fixed amounts from 0 to below `limits`. A node of its own adds any others."""
    if all(
        type(n) is int and 0 <= n < limit for n, limit in zip(padding, limits or [math.inf] * len(padding))
    ):
        return x, list(padding)
    rank = len(padding) // 2
    return pad(x, [0, 0, *padding[:rank], 0, 0, *padding[rank:]], value), [0] * len(padding)


@exports("conv")
def conv(
    x: Operand, w: Operand, bias: Operand | None, stride: Sizes, padding: Sizes, dilation: Sizes, groups: int
) -> Term:
    term, pads = _padded(x.wide, padding, 0)
    settings = {"strides": fixed("stride", stride), "dilations": fixed("dilation", dilation), "pads": pads}
    return node("Conv", term, w.wide, _like(term, bias), group=fixed("groups", groups), **settings)


def _terms(*operands: Operand | None) -> list[Term | None]:
    return [None if operand is None else operand.term for operand in operands]


@exports("quantize", since=10)
def quantize(x: Operand, scale: Operand, zero: Operand) -> Term:
    return node("QuantizeLinear", x.term, scale.term, zero.term)


@exports("integer_matmul", since=10)
def integer_matmul(x: Operand, y: Operand, x_zero: Operand | None, y_zero: Operand | None) -> Term:
    return node("MatMulInteger", *_terms(x, y, x_zero, y_zero))


@exports("integer_conv", since=10)
def integer_conv(
    x: Operand,
    w: Operand,
    x_zero: Operand | None,
    w_zero: Operand | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    groups: int,
) -> Term:
    if min(fixed("padding", padding)) < 0:
        raise UnexportableError("its padding must not be negative")
    settings = {"strides": fixed("stride", stride), "dilations": fixed("dilation", dilation), "pads": padding}
    return node("ConvInteger", *_terms(x, w, x_zero, w_zero), group=fixed("groups", groups), **settings)


@exports("conv_transpose")
def conv_transpose(
    x: Operand, w: Operand, bias: Operand | None, stride: Sizes, padding: Sizes, dilation: Sizes, groups: int
) -> Term:
    rank, term = x.rank - 2, x.wide
    settings = {"strides": fixed("stride", stride), "dilations": fixed("dilation", dilation)}
    settings["group"] = fixed("groups", groups)
    if all(type(n) is int for n in padding) and all(-n < step for n, step in zip(padding[rank:], stride)):
        pads, extra = [max(n, 0) for n in padding], [max(-n, 0) for n in padding[rank:]]
        return node(
            "ConvTranspose", term, w.wide, _like(term, bias), pads=pads, output_padding=extra, **settings
        )
    whole = node("ConvTranspose", term, w.wide, **settings)
    cut = node("Pad", whole, node("Neg", vector([0, 0, *padding[:rank], 0, 0, *padding[rank:]])))
    return cut if bias is None else cut + unsqueeze(cast(bias.term, cut.dtype), range(1, rank + 1))


def _windows(
    x: Operand, out: Value, window: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> tuple[Sizes, dict[str, Any]]:
    """The padding and the other attributes.

    Opsets differ on ceil_mode, and know no lone window that overhangs. At fixed sizes, padding does for both.
    """
    fixed("window", (*window, *stride, *dilation))
    sizes: Sizes = x.pattern[2:]
    counts: Sizes = out.shape[2:]
    if all(type(n) is int for n in (*sizes, *counts, *padding)):
        tight = tight_padding(sizes, counts, window, stride, padding, dilation)
        padding, ceil_mode = tuple(map(max, padding, tight)), False
    return padding, {
        "kernel_shape": window,
        "strides": stride,
        "dilations": None if set(dilation) == {1} else dilation,
        "ceil_mode": 1 if ceil_mode else None,
    }


@exports("max_pool")
def max_pool(x: Operand, *settings: Any, out: Value) -> list[Term]:
    padding, attributes = _windows(x, out, *settings)
    term, pads = _padded(x.wide, padding, -math.inf, attributes["kernel_shape"] * 2)
    maxima = node("MaxPool", term, pads=pads, **attributes)
    places = nodes("MaxPool", [term.dtype, int64], term, pads=pads, **attributes)[1]
    if term is x.wide:
        return [maxima, terms.modulo(places, product(x.shape[2:]))]
    numbers = cast(flat_indices(x.shape), float64)
    numbers = reshape(_padded(numbers, padding, 0, (0,) * len(padding))[0], [-1])
    return [maxima, terms.modulo(cast(node("Gather", numbers, places), int64), product(x.shape[2:]))]


@exports("avg_pool")
def avg_pool(x: Operand, *settings: Any, out: Value) -> Term:
    window, _, given, _, _, exclusive, divisor = settings
    padding, attributes = _windows(x, out, *settings[:5])

    def means(term: Term, amounts: Sizes) -> Term:
        term, pads = _padded(term, amounts, 0, window * 2)
        return node("AveragePool", term, pads=pads, count_include_pad=1, **attributes)

    if type(divisor) is Term or divisor:
        if attributes["ceil_mode"]:
            raise UnexportableError("at dynamic sizes, ONNX cannot choose the divisor with ceil_mode")
        return means(x.wide, padding) * math.prod(window) / divisor
    if not exclusive and padding == given:
        return means(x.wide, padding)
    if exclusive and _padded(x.wide, padding, 0, window * 2)[0] is x.wide:
        return node("AveragePool", x.wide, pads=padding, **attributes)
    # A quotient of two means, whose own divisors cancel.
    counted, rest = filled([1, 1, *x.shape[2:]], 1, x.wide.dtype), padding
    if not exclusive:
        counted = _padded(counted, given, 1, (0,) * len(given))[0]
        rest = tuple(whole - part for whole, part in zip(padding, given))
    return means(x.wide, padding) / means(counted, rest)


def _per_channel(operand: Operand | None, default: float, x: Term, channels: Term | int) -> Term:
    if operand is None and type(channels) is int:
        return constant(np.full(channels, default), x.dtype)
    return _like(x, operand) or filled([channels], default, x.dtype)


def _fixed_batch_norm(relu: bool) -> Callable[..., Term]:
    def normalized(
        x: Operand, mean: Any, variance: Any, w: Any, b: Any, rest: Any, axis: int, epsilon: float
    ) -> Term:
        term, channels = x.wide, x.shape[axis]
        settings = [
            _per_channel(each, 1 if i == 0 else 0, term, channels)
            for i, each in enumerate((w, b, mean, variance))
        ]
        order = [0, axis, *range(1, axis), *range(axis + 1, x.rank)]
        first = transpose(term, order) if axis else unsqueeze(term, [0])
        out = node("BatchNormalization", first, *settings, epsilon=float(epsilon))
        out = transpose(out, [order.index(i) for i in range(x.rank)]) if axis else squeeze(out, [0])
        out = out if rest is None else out + cast(rest.term, out.dtype)
        return node("Relu", out) if relu else out

    return normalized


exports("fixed_batch_norm")(_fixed_batch_norm(relu=False))
exports("fixed_batch_norm_relu")(_fixed_batch_norm(relu=True))


def _at_least_float32(x: Operand) -> Term:
    return cast(x.term, float32) if x.dtype.itemsize == 2 else x.term


def _standardized(x: Term, axes: range, epsilon: float) -> Term:
    """Spelled as runtimes recognise it."""
    deviations = x - reduce("ReduceMean", x, axes, True)
    variance = reduce("ReduceMean", terms.apply("Pow", deviations, 2), axes, True)
    return deviations / node("Sqrt", variance + epsilon)


def _affine(x: Term, scale: Term | None, shift: Term | None) -> Term:
    x = x if scale is None else x * scale
    return x if shift is None else x + shift


def _row(operand: Operand, x: Operand, axis: int, like: Term) -> Term:
    term = cast(operand.term, like.dtype)
    return term if axis == x.rank - 1 else reshape(term, x.shape[axis:])


@exports("layer_norm")
def layer_norm(x: Operand, w: Operand | None, bias: Operand | None, axis: int, epsilon: float) -> Term:
    term = x.wide if opset() >= 17 else _at_least_float32(x)
    scale, shift = (each and _row(each, x, axis, term) for each in (w, bias))
    if opset() >= 17:
        scale = scale or filled(x.shape[axis:], 1, term.dtype)
        return node("LayerNormalization", term, scale, shift, axis=axis, epsilon=float(epsilon))
    return _affine(_standardized(term, range(axis, x.rank), epsilon), scale, shift)


@exports("rms_norm")
def rms_norm(x: Operand, w: Operand | None, axis: int, epsilon: float) -> list[Term]:
    term, axes = _at_least_float32(x), range(axis, x.rank)
    root = node("Sqrt", reduce("ReduceMean", terms.apply("Pow", term, 2), axes, True) + epsilon)
    return [_affine(term / root, w and _row(w, x, axis, term), None), squeeze(node("Reciprocal", root), axes)]


@exports("group_norm")
def group_norm(x: Operand, w: Operand | None, bias: Operand | None, groups: int, epsilon: float) -> Term:
    term = _at_least_float32(x)
    rows = node("Reshape", term, vector([0, fixed("groups", groups), -1]))
    out = node("Reshape", _standardized(rows, range(2, 3), epsilon), node("Shape", term))
    axes = range(1, x.rank - 1)
    return _affine(out, *[each and unsqueeze(cast(each.term, out.dtype), axes) for each in (w, bias)])


def _for_each_query_head(x: Operand, heads: Term | int) -> Term:
    if x.pattern[2] == heads or x.pattern[2] == 1:
        return x.wide
    return node("Gather", x.wide, counting(heads) / (cast(heads, int64) / x.shape[2]), axis=2)


@exports("attention")
def attention(
    query: Operand,
    key: Operand,
    value: Operand,
    mask: Operand | None,
    scale: Term | float,
    causal: bool,
    *dropout: object,
) -> Any:
    if dropout[:2] != (0, 1.0):
        raise UnexportableError("it has dropout, as in training")
    k, v = (_for_each_query_head(x, query.shape[2]) for x in (key, value))
    scores = scaled(node("MatMul", transpose(query.wide, (0, 2, 1, 3)), transpose(k, (0, 2, 3, 1))), scale)
    if mask is not None:
        is_bool = mask.dtype is bool_
        scores = where(mask.term, scores, -math.inf) if is_bool else scores + cast(mask.term, scores.dtype)
    if causal:
        scores = where(unsqueeze(counting(query.shape[1]), [1]) < counting(key.shape[1]), -math.inf, scores)
    weights = along_one_axis("Softmax", scores, 3, 4)
    if mask is not None:  # A query that sees no key gives zeros.
        weights = where(terms.equal(reduce("ReduceMax", scores, [3], True), -math.inf), 0, weights)
    out = transpose(node("MatMul", weights, transpose(v, (0, 2, 1, 3))), (0, 2, 1, 3))
    return [out, *[UnexportableError("its statistics are for training")] * 2]


# The fused op's gates, in ONNX's order.
_GATE_ORDER = {recurrent.LSTM: (0, 3, 1, 2), recurrent.GRU: (1, 0, 2)}


def _by_gate(x: Term, kind: int, units: int) -> Term:
    """The rows in ONNX's order, with an axis for the direction in front."""
    rows = np.concatenate([np.arange(units) + units * gate for gate in _GATE_ORDER.get(kind, (0,))])
    if x.op == "Constant":
        return weight(x.attributes["value"][rows][None], x.name)
    return unsqueeze(node("Gather", x, constant(rows)), [0])


def _before_projection(projected: Operand, width: int) -> tuple[Term, Term, Term | None]:
    """The sequence, weight and bias that `projected` came from, since ONNX's op does that product itself."""
    term: Any = projected.wide
    inner: Any = term.inputs[0] if term.op == "Reshape" else term
    bias: Any = None
    if inner.op == "Add":
        inner, bias = inner.inputs
    is_product = inner.op == "MatMul" or (inner.op == "Gemm" and not bias)
    if is_product and inner.inputs[1].op == "Constant":
        x, w, bias = (*inner.inputs, bias)[:3]
        how = {"transA": 0, "transB": 0, "alpha": 1, "beta": 1} | inner.attributes
        shape = w.attributes["value"].shape[:: 1 if how["transB"] else -1]
        is_plain = (how["transA"], how["alpha"], how["beta"], shape[0], len(shape)) == (0, 1, 1, width, 2)
        if is_plain and (
            bias is None or (bias.op == "Constant" and bias.attributes["value"].shape == (width,))
        ):
            if term.op == "Reshape":
                leading = sliced(term.inputs[1], {0: slice(2)})
                x = node("Reshape", x, node("Concat", leading, vector(shape[1:]), axis=0))
            return x, w if how["transB"] else transpose(w, (1, 0)), bias
    return term, constant(np.eye(width), term.dtype), None


@exports("recurrence")
def recurrence(
    projected: Operand,
    hidden: Operand,
    cell: Operand | None,
    w: Operand,
    bias: Operand | None,
    valid: Operand | None,
    kind: int,
    reverse: bool,
) -> Any:
    """`valid` is true up to each sequence's length, as the layers make it."""
    width, units = fixed("weight's shape", w.shape)
    if cell and width != 4 * units:  # One step from a projected state, whose term is added beforehand.
        term = projected.wide + node("MatMul", hidden.wide, transpose(w.wide, (1, 0)))
        nothing = Operand(constant(np.zeros((width, width // 4)), term.dtype), (width, width // 4))
        return recurrence(projected._replace(term=term), cell, cell, nothing, bias, valid, kind, reverse)
    x, w_input, input_bias = _before_projection(projected, width)
    halves = [
        _by_gate(each or constant(np.zeros(width), x.dtype), kind, units)
        for each in (input_bias, _like(x, bias))
    ]
    if all(half.op == "Constant" for half in halves):
        biases = weight(np.concatenate([half.attributes["value"] for half in halves], 1), "")
    else:
        biases = node("Concat", *halves, axis=1)
    lengths = None if valid is None else reduce("ReduceSum", cast(valid.term, int32), [0], False)
    first = [state.wide for state in (hidden, cell) if state is not None]
    sequence, *last = nodes(
        {recurrent.LSTM: "LSTM", recurrent.GRU: "GRU"}.get(kind, "RNN"),
        [x.dtype] * (1 + len(first)),
        *(x, _by_gate(w_input, kind, units), _by_gate(w.wide, kind, units), biases, lengths),
        *[unsqueeze(state, [0]) for state in first],
        hidden_size=units,
        direction="reverse" if reverse else None,
        linear_before_reset=1 if kind == recurrent.GRU else None,
        activations=["Relu"] if kind == recurrent.RELU else None,
    )
    sequence, last = squeeze(sequence, [1]), [squeeze(state, [0]) for state in last]
    # Past its end, a sequence keeps its state. In ONNX it has 0.
    if valid is not None and lengths is not None:
        last = [where(unsqueeze(lengths > 0, [1]), new, old) for new, old in zip(last, first)]
        sequence = where(unsqueeze(valid.term, [2]), sequence, first[0] if reverse else last[0])
    unused = UnexportableError("ONNX does not give its gates")
    cells = Term("LastStep", (last[1],), {"step": 0 if reverse else -1}, x.dtype) if cell else unused
    return [sequence, unsqueeze(last[1], [0]) if cell and projected.pattern[0] == 1 else cells, unused]
