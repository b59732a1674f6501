"""Elementwise ops. Their operands arrive as terms of one dtype."""

import math
from collections.abc import Callable
from functools import partial

from dygrad.kernels.core.dtype import bool_, int64
from dygrad.onnx._export import terms
from dygrad.onnx._export.table import exports
from dygrad.onnx._export.terms import Term, apply, cast, constant, equal, node, opset, where
from dygrad.onnx._schemas import SAME_OPS

for _op, _name in (SAME_OPS | {"Div": "divide", "Erf": "erf"}).items():
    exports(_name)(partial(node, _op))

exports("equal")(equal)
exports("where")(where)
exports("remainder")(terms.modulo)
exports("floor_divide")(terms.floor_divide)
exports("less_equal", since=12)(partial(node, "LessOrEqual"))
exports("mish", since=18)(partial(node, "Mish"))
exports("hardswish", since=14)(partial(node, "HardSwish"))
exports("erfc")(lambda x: apply("Sub", 1, node("Erf", x)))
exports("normal_cdf")(lambda x: (node("Erf", x / math.sqrt(2)) + 1) * 0.5)
exports("silu")(lambda x: x * node("Sigmoid", x))


def _number(x: Term) -> float | None:
    is_number = x.op == "Constant" and x.attributes["value"].ndim == 0
    return float(x.attributes["value"]) if is_number else None


def _rounding(op: str) -> Callable[[Term], Term]:
    return lambda x: node(op, x) if x.dtype.is_floating_point else x


exports("floor")(_rounding("Floor"))
exports("ceil")(_rounding("Ceil"))
exports("round", since=11)(_rounding("Round"))


def _bitwise(op: str) -> Callable[..., Term]:
    return lambda *xs: node(op if xs[0].dtype is bool_ else f"Bitwise{op}", *xs)


for _op in ("And", "Or", "Xor", "Not"):
    exports(f"bitwise_{_op.lower()}")(_bitwise(_op))


@exports("maximum")
def maximum(x: Term, y: Term) -> Term:
    return node("Max", x, y) if x.dtype.is_floating_point or opset() >= 12 else where(x < y, y, x)


@exports("minimum")
def minimum(x: Term, y: Term) -> Term:
    return node("Min", x, y) if x.dtype.is_floating_point or opset() >= 12 else where(y < x, y, x)


@exports("clip", "hardtanh")
def clip(x: Term, low: Term, high: Term) -> Term:
    least, most = _number(low), _number(high)
    if least is None or most is None or least > most or not x.dtype.is_floating_point:
        return minimum(maximum(x, low), high)
    return node("Clip", x, low, high) if opset() >= 11 else node("Clip", x, min=least, max=most)


@exports("relu")
def relu(x: Term) -> Term:
    return node("Relu", x) if x.dtype.is_floating_point else maximum(x, cast(0, x.dtype))


@exports("leaky_relu")
def leaky_relu(x: Term, slope: Term) -> Term:
    alpha = _number(slope)
    return where(x < 0, x * slope, x) if alpha is None else node("LeakyRelu", x, alpha=alpha)


@exports("hardsigmoid")
def hardsigmoid(x: Term, slope: Term, offset: Term) -> Term:
    alpha, beta = _number(slope), _number(offset)
    if alpha is None or beta is None:
        return clip(x * slope + offset, cast(0, x.dtype), cast(1, x.dtype))
    return node("HardSigmoid", x, alpha=alpha, beta=beta)


@exports("gelu")
def gelu(x: Term) -> Term:
    return node("Gelu", x) if opset() >= 20 else x * (node("Erf", x / math.sqrt(2)) + 1) * 0.5


@exports("gelu_tanh", since=20)
def gelu_tanh(x: Term) -> Term:
    return node("Gelu", x, approximate="tanh")


@exports("pow")
def power(x: Term, y: Term) -> Term:
    """Integers are squared and multiplied, since runtimes compute their Pow in floats, and lose digits."""
    if x.dtype.is_floating_point:
        return node("Pow", x, y)
    known = int(y.attributes["value"]) if _number(y) is not None else None
    result, square, rest = cast(1, x.dtype), x, y
    if known is not None and known > 0:
        result = x
        for bit in f"{known:b}"[1:]:
            result = result * result * x if bit == "1" else result * result
        return result
    for _ in range(8 * x.dtype.itemsize - 1):
        half = rest / 2
        result, square, rest = result * where(equal(half + half, rest), 1, square), square * square, half
    return where((y < 0) & ~(equal(x, 1) | equal(x, -1)), 0, result)


def _power_of_two(y: Term, most: int) -> Term:
    """From a table, since ONNX shifts only unsigned types."""
    powers = constant([2**n if n < 63 else -(2**63) if n == 63 else 0 for n in range(most + 1)])
    return node("Gather", powers, where(y < 0, most, minimum(cast(y, int64), constant(most))))


@exports("left_shift")
def left_shift(x: Term, y: Term) -> Term:
    return cast(x, int64) * _power_of_two(y, 64)


@exports("right_shift")
def right_shift(x: Term, y: Term) -> Term:
    x = cast(x, int64)
    sign = node("Neg", cast(x < 0, int64))
    return where((y < 0) | (y > 62), sign, terms.floor_divide(x, _power_of_two(y, 62)))
