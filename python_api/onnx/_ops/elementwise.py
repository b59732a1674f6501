"""Arithmetic, comparisons, activations and casts."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any, Literal

from dygrad._binding.operands import in_dtype
from dygrad._capture.known import Known, as_tensor
from dygrad.kernels.core.dtype import DType, bool_, float64, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.ops import activation, logic, math as ops
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.view import bitcast
from dygrad.kernels.table import all_ops
from dygrad.onnx._ops.common import require
from dygrad.onnx._ops.table import Metadata, Unconverted, maps
from dygrad.onnx._schemas import SAME_OPS

_SAME_NAME = "Ceil Equal Expm1 Floor HardSwish Log1p Mish Relu Round Sign Softsign"
_DIRECT = SAME_OPS | {name: name.lower() for name in _SAME_NAME.split()}
_DIRECT |= {"LessOrEqual": "less_equal", "Greater": "greater_than", "GreaterOrEqual": "greater_equal"}
for _name in ("And", "Or", "Xor", "Not"):
    _DIRECT[_name] = _DIRECT[f"Bitwise{_name}"] = f"bitwise_{_name.lower()}"


def _direct(op: Op) -> Callable[..., Tensor]:
    return lambda *xs: op(*xs)


def _folded(op: Op) -> Callable[..., Tensor]:
    return lambda *xs: reduce(op, xs)


for _op_type, _name in _DIRECT.items():
    maps(_op_type)(_direct(all_ops()[_name]))
for _op_type, _op in {"Sum": ops.add, "Max": ops.maximum, "Min": ops.minimum}.items():
    maps(_op_type)(_folded(_op))


@maps("Identity")
def identity(x: Unconverted) -> Any:
    return x


@maps("Cast")
def cast(x: Unconverted, *, to: DType, saturate: int = 1, round_mode: str = "up") -> Any:
    """The last two concern only 8-bit floats."""
    return x if x.dtype is to else in_dtype(as_tensor(x), to)


@maps("CastLike")
def cast_like(x: Unconverted, like: Metadata, *, saturate: int = 1, round_mode: str = "up") -> Any:
    return cast(x, to=like.dtype)


@maps("BitCast")
def bit_cast(x: Tensor, *, to: DType) -> Tensor:
    require(to.itemsize == x.dtype.itemsize, f"{x.dtype.name} and {to.name} must have the same width")
    return x != 0 if to is bool_ else bitcast(x, to)


@maps("Where")
def choose(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return where(condition, x, y)


@maps("Mean")
def mean(*xs: Tensor) -> Tensor:
    return in_dtype(reduce(ops.add, map(widen, xs)) / len(xs), xs[0].dtype)


@maps("Erf")
def erf(x: Tensor) -> Tensor:
    return in_dtype(ops.erf(x), x.dtype)


@maps("Div")
def divide(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.is_floating_point:
        return ops.divide(x, y)
    floored = ops.floor_divide(x, y)
    return where((floored < 0) & (floored * y != x), floored + 1, floored)


@maps("Mod")
def modulo(x: Tensor, y: Tensor, *, fmod: Literal[0, 1] = 0) -> Tensor:
    if not fmod:
        return ops.remainder(x, y)
    if x.dtype.is_floating_point:
        return ops.copysign(ops.remainder(ops.abs(x), ops.abs(y)), x)
    rest = ops.remainder(x, y)
    return where((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)


@maps("Pow")
def power(x: Tensor, y: Unconverted) -> Tensor:
    is_float = x.dtype.is_floating_point
    if is_float and type(y) is Known and y.is_constant and not y.shape:
        return ops.pow(x, float(y.items()[0]))
    y = as_tensor(y)
    common = x.dtype if y.dtype is x.dtype else float64 if is_float or y.dtype.is_floating_point else int64
    return in_dtype(ops.pow(in_dtype(x, common), in_dtype(y, common)), x.dtype)


@maps("BitShift")
def shift(x: Tensor, y: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    return (logic.left_shift if direction == "LEFT" else logic.right_shift)(x, y)


@maps("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    if detect_negative and detect_positive:
        return logic.isinf(x)
    return logic.equal(x, math.inf if detect_positive else -math.inf if detect_negative else math.nan)


@maps("Clip")
def clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    if min is None:
        return x if max is None else ops.minimum(x, max)
    return ops.maximum(x, min) if max is None else ops.clip(x, min, max)


@maps("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return activation.leaky_relu(x, alpha)


@maps("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return activation.leaky_relu(x, slope) if x.dtype.is_floating_point else where(x < 0, x * slope, x)


@maps("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return activation.elu(x, 1.0, alpha, 1.0)


@maps("Selu")
def selu(x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> Tensor:
    return activation.elu(x, gamma, alpha * gamma, 1.0)


@maps("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    require(alpha != 0, "alpha must not be 0")
    return activation.elu(x, 1.0, alpha, 1 / alpha)


@maps("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return activation.hardsigmoid(x, alpha, beta)


@maps("Softplus")
def softplus(x: Tensor) -> Tensor:
    return activation.softplus(x, 1.0, 40.0)


@maps("Gelu")
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    return activation.gelu(x) if approximate == "none" else activation.gelu_tanh(x)


@maps("Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return activation.silu(x) if alpha == 1 else x * activation.sigmoid(x * alpha)


@maps("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return where(x > alpha, x, 0)


@maps("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return in_dtype(where(x < -lambd, x + bias, where(x > lambd, x - bias, 0)), x.dtype)
