"""Elementwise arithmetic. Operands broadcast and promote, and the second may be a Python number."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence
from typing import Any

from dygrad._binding.api import TensorMethods, api, inplace
from dygrad._binding.operands import (
    computed_wide,
    in_dtype,
    is_exact,
    number,
    number_or_tensor,
    require_ordered,
)
from dygrad.kernels.core.dtype import DType, float32, float64, int64, promote
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops import activation, math as ops
from dygrad.kernels.ops.complex import as_complex, as_real
from dygrad.kernels.ops.copy import cast, clone
from dygrad.kernels.ops.view import reshape

__all__ = [
    "abs", "abs_", "add", "add_", "add_n", "ceil", "ceil_", "clamp", "clamp_", "clip", "clip_", "copysign",
    "copysign_", "div", "div_", "divide", "divide_", "floor", "floor_", "floor_divide", "floor_divide_",
    "floor_mod", "floor_mod_", "fmax", "fmin", "frac", "frac_", "heaviside", "hypot", "hypot_", "increment",
    "lerp", "lerp_", "maximum", "minimum", "mod", "mod_", "mul", "mul_", "multiply", "multiply_",
    "nan_to_num", "nan_to_num_", "neg", "neg_", "negative", "positive", "pow", "pow_", "reciprocal",
    "reciprocal_", "remainder", "remainder_", "round", "round_", "rsqrt", "rsqrt_", "scale", "scale_", "sgn",
    "sign", "sqrt", "sqrt_", "square", "square_", "sub", "sub_", "subtract", "subtract_", "true_divide",
    "trunc", "trunc_",
]  # fmt: skip

_LARGEST = {
    "float16": 65504.0,
    "bfloat16": (2 - 2**-7) * 2.0**127,
    "float32": (2 - 2**-23) * 2.0**127,
    "float64": (2 - 2**-52) * 2.0**1023,
}
_ACTIVATIONS = {
    name: getattr(activation, name) for name in ("relu", "sigmoid", "tanh", "gelu", "silu", "softsign")
}


@api(method=True, op=ops.add)
def add(x: Tensor, y: Tensor | complex, name: str | None = None, *, alpha: float = 1) -> Tensor:
    """`x + alpha * y`, for each element.

    Unlike in PyTorch, `x += y` binds `x` to a new tensor. `x.add_(y)` writes in place.

    Args:
        x: The first term.
        y: A tensor that broadcasts with `x`, or a number.
        name: Unused.
        alpha: A factor for `y`.

    Returns:
        A tensor of the broadcast shape and the promoted dtype.

    Examples:
        >>> dygrad.add(dygrad.to_tensor([1, 2]), dygrad.to_tensor([[10], [20]])).tolist()
        [[11, 12], [21, 22]]
    """
    return ops.add(x, y) if number(alpha, "add", "alpha") == 1 else ops.multiply_add(y, alpha, x)


@api(method=True, op=ops.subtract)
def subtract(x: Tensor, y: Tensor | complex, name: str | None = None, *, alpha: float = 1) -> Tensor:
    """x - alpha * y."""
    if number(alpha, "subtract", "alpha") == 1:
        return ops.subtract(x, y)
    if is_exact(require_tensor(x, "subtract", "x")):  # uint8 cannot hold -alpha.
        return ops.subtract(x, ops.multiply_add(y, alpha, x * 0))
    return ops.multiply_add(y, -alpha, x)


@api(method=True, op=ops.multiply)
def multiply(x: Tensor, y: Tensor | complex, name: str | None = None) -> Tensor:
    """`x * y`, for each element.

    Args:
        x: The first factor.
        y: A tensor that broadcasts with `x`, or a number.
        name: Unused.

    Returns:
        A tensor of the broadcast shape and the promoted dtype.

    Examples:
        >>> dygrad.multiply(dygrad.to_tensor([1, 2]), 0.5).tolist()
        [0.5, 1.0]
    """
    return ops.multiply(x, y)


@api(method=True, op=ops.divide)
def divide(
    x: Tensor, y: Tensor | complex, name: str | None = None, *, rounding_mode: str | None = None
) -> Tensor:
    """`x / y`, for each element.

    Args:
        x: The dividend.
        y: A tensor that broadcasts with `x`, or a number.
        name: Unused.
        rounding_mode: "floor" or "trunc" rounds the quotient, and keeps integers as integers.

    Returns:
        A tensor of the broadcast shape. Without rounding, integers give floats.

    Examples:
        >>> x = dygrad.to_tensor([7, -7])
        >>> dygrad.divide(x, 2).tolist(), dygrad.divide(x, 2, rounding_mode="floor").tolist()
        ([3.5, -3.5], [3, -4])
    """
    if rounding_mode is None:
        return ops.divide(x, y)
    if rounding_mode not in ("floor", "trunc"):
        raise InvalidArgumentError(
            f"divide: rounding_mode must be None, 'floor' or 'trunc', but got {rounding_mode!r}."
        )
    return (ops.floor_divide if rounding_mode == "floor" else ops.trunc_divide)(x, y)


@api(method=True, op=ops.divide)
def true_divide(input: Tensor, other: Tensor | complex) -> Tensor:
    """input / other, as floats."""
    return ops.divide(input, other)


@api(method=True, op=ops.floor_divide)
def floor_divide(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """x / y, rounded down. Dividing an integer by zero is an error."""
    return ops.floor_divide(x, y)


@api(method=True, op=ops.remainder)
def remainder(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """x - (x // y) * y, which has the sign of y."""
    return ops.remainder(x, y)


@api(method=True, op=ops.pow)
def pow(x: Tensor, y: Tensor | complex, name: str | None = None) -> Tensor:
    """`x ** y`, for each element. For integers, a negative power is truncated toward zero.

    Args:
        x: The base.
        y: A tensor that broadcasts with `x`, or a number.
        name: Unused.

    Returns:
        A tensor of the broadcast shape and the promoted dtype.

    Examples:
        >>> dygrad.pow(dygrad.to_tensor([2, 3]), 2).tolist()
        [4, 9]
    """
    return ops.pow(x, y)


@api(method=True, op=ops.maximum)
def maximum(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """The larger of `x` and `y` at each position, or NaN if either is NaN.

    Args:
        x: The input.
        y: A tensor that broadcasts with `x`, or a number.
        name: Unused.

    Returns:
        A tensor of the broadcast shape and the promoted dtype.

    Examples:
        >>> dygrad.maximum(dygrad.to_tensor([1, 5]), dygrad.to_tensor([3, 2])).tolist()
        [3, 5]
    """
    return ops.maximum(x, y)


@api(method=True, op=ops.minimum)
def minimum(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """The smaller of `x` and `y` at each position, or NaN if either is NaN.

    Args:
        x: The input.
        y: A tensor that broadcasts with `x`, or a number.
        name: Unused.

    Returns:
        A tensor of the broadcast shape and the promoted dtype.

    Examples:
        >>> dygrad.minimum(dygrad.to_tensor([1, 5]), dygrad.to_tensor([3, 2])).tolist()
        [1, 2]
    """
    return ops.minimum(x, y)


@api(method=True, op=ops.fmax)
def fmax(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """The larger of x and y. If one is NaN, the other."""
    return ops.fmax(x, y)


@api(method=True, op=ops.fmin)
def fmin(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """The smaller of x and y. If one is NaN, the other."""
    return ops.fmin(x, y)


@api(method=True)
def clip(
    x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None, name: str | None = None
) -> Tensor:
    """Limit each element to `[min, max]`. A value on a bound keeps its gradient.

    Args:
        x: The input.
        min: The lower bound, as a number or a tensor. None means no bound.
        max: The upper bound, likewise.
        name: Unused.

    Returns:
        A tensor of the broadcast shape.

    Examples:
        >>> dygrad.clip(dygrad.to_tensor([-3, 1, 9]), 0, 5).tolist()
        [0, 1, 5]
    """
    require_tensor(x, "clip", "x")
    low, high = _bound(x, min, "min", -math.inf), _bound(x, max, "max", math.inf)
    if low is None or high is None:
        if low is not None:
            return ops.maximum(x, low)
        return clone(x) if high is None else ops.minimum(x, high)
    if not isinstance(low, Tensor) and not isinstance(high, Tensor):
        require_ordered(low, high, "clip")
    return ops.clip(x, low, high)


def _bound(x: Tensor, bound: object, arg: str, absent: float) -> Tensor | float | None:
    if bound is None:
        return None if is_exact(x) else absent
    return _single_as_scalar(number_or_tensor(bound, "clip", arg))


def _single_as_scalar(value: Tensor | float) -> Any:
    """A tensor of shape [1] stands for a number, so it must not change the result's shape or dtype."""
    return reshape(value, ()) if isinstance(value, Tensor) and value._shape == (1,) else value


@api(method=True)
def scale(
    x: Tensor,
    scale: Tensor | float = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Tensor:
    """`x * scale + bias`, with an optional activation.

    Args:
        x: The input.
        scale: The factor, as a number or a tensor.
        bias: The number to add.
        bias_after_scale: False computes `(x + bias) * scale`.
        act: None, "relu", "sigmoid", "tanh", "gelu", "silu" or "softsign".
        name: Unused.

    Returns:
        A tensor like `x`. For integers, the scaled value is truncated.

    Examples:
        >>> dygrad.scale(dygrad.to_tensor([1.0, 2.0]), 3, bias=1).tolist()
        [4.0, 7.0]
    """
    require_tensor(x, "scale", "x")
    if act is not None and act not in tuple(_ACTIVATIONS):
        raise InvalidArgumentError(
            f"scale: act must be None or one of {list(_ACTIVATIONS)}, but got {act!r}."
        )
    factor = _single_as_scalar(number_or_tensor(scale, "scale", "scale"))
    bias = number(bias, "scale", "bias")
    wide = x
    if is_exact(x):
        if all(isinstance(v, int) or (type(v) is float and v.is_integer()) for v in (factor, bias)):
            factor, bias = math.trunc(factor), math.trunc(bias)
        else:
            wide = cast(x, float64)
    if bias_after_scale:
        result = ops.multiply_add(wide, factor, bias)
    else:
        result = computed_wide(lambda v: (v + bias) * factor, wide)
    result = in_dtype(result, x.dtype)
    return result if act is None else _ACTIVATIONS[act](result)


@api(method=True, op=ops.abs)
def abs(x: Tensor, name: str | None = None) -> Tensor:
    """The absolute value of each element.

    Args:
        x: The input.
        name: Unused.

    Returns:
        A tensor shaped like `x`. It is real for a complex `x`.

    Examples:
        >>> dygrad.abs(dygrad.to_tensor([-2, 3])).tolist()
        [2, 3]
    """
    return ops.abs(x)


@api(method=True, op=ops.negative)
def neg(x: Tensor, name: str | None = None) -> Tensor:
    """-x."""
    return ops.negative(x)


@api
def positive(x: Tensor, name: str | None = None) -> Tensor:
    """x itself."""
    return require_tensor(x, "positive", "x")


@api(method=True, op=ops.sign)
def sign(x: Tensor, name: str | None = None) -> Tensor:
    """-1, 0 or 1. NaN stays NaN."""
    return ops.sign(x)


@api(method=True, op=ops.copysign)
def copysign(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """The magnitude of x with the sign of y."""
    return ops.copysign(x, y)


@api(method=True, op=ops.floor)
def floor(x: Tensor, name: str | None = None) -> Tensor:
    """Round each element down.

    Args:
        x: The input.
        name: Unused.

    Returns:
        A tensor with the shape and dtype of `x`.

    Examples:
        >>> dygrad.floor(dygrad.to_tensor([-1.5, 1.5])).tolist()
        [-2.0, 1.0]
    """
    return ops.floor(x)


@api(method=True, op=ops.ceil)
def ceil(x: Tensor, name: str | None = None) -> Tensor:
    """Rounds up."""
    return ops.ceil(x)


@api(method=True, op=ops.trunc)
def trunc(input: Tensor, name: str | None = None) -> Tensor:
    """Rounds toward zero."""
    return ops.trunc(input)


@api(method=True, op=ops.round)
def round(x: Tensor, decimals: int = 0, name: str | None = None) -> Tensor:
    """Rounds to `decimals` places, which may be negative. Ties go to the even digit."""
    require_tensor(x, "round", "x")
    decimals = parse_int(decimals, "round", "decimals")
    if decimals == 0 or (decimals > 0 and is_exact(x)):
        return ops.round(x)
    if x.dtype.is_complex:
        return as_complex(round(as_real(x), decimals))
    if is_exact(x):
        return _round_integers(x, 10 ** builtins.min(-decimals, 20))
    return _round_floats(x, decimals)


def _round_integers(x: Tensor, unit: int) -> Tensor:
    if unit >= 2**63:
        return x * 0
    wide = cast(x, int64)
    count, rest = wide // unit, wide % unit
    up = (rest > unit // 2) | (rest == unit // 2) & (count % 2 == 1)
    return cast((count + up) * unit, x.dtype)


def _round_floats(x: Tensor, decimals: int) -> Tensor:
    unit = 10.0 ** builtins.min(builtins.abs(decimals), 308)
    wide = x if unit < 1e38 else in_dtype(x, float64)
    up, down = (unit, 1) if decimals > 0 else (1, unit)
    return in_dtype(ops.round_to(wide, up, down, 2.0**53 if x.dtype is float64 else 2.0**24), x.dtype)


@api(method=True, op=ops.frac)
def frac(x: Tensor, name: str | None = None) -> Tensor:
    """x - trunc(x)."""
    return ops.frac(x)


@api(method=True, op=ops.square)
def square(x: Tensor, name: str | None = None) -> Tensor:
    """`x * x`, for each element.

    Args:
        x: The input.
        name: Unused.

    Returns:
        A tensor shaped like `x`.

    Examples:
        >>> dygrad.square(dygrad.to_tensor([-2, 3])).tolist()
        [4, 9]
    """
    return ops.square(x)


@api(method=True, op=ops.sqrt)
def sqrt(x: Tensor, name: str | None = None) -> Tensor:
    """The square root of each element. A negative real number gives NaN.

    Args:
        x: The input.
        name: Unused.

    Returns:
        A tensor shaped like `x`. Integers give floats.

    Examples:
        >>> dygrad.sqrt(dygrad.to_tensor([4, 9, -1])).tolist()
        [2.0, 3.0, nan]
    """
    return ops.sqrt(x)


@api(method=True, op=ops.rsqrt)
def rsqrt(x: Tensor, name: str | None = None) -> Tensor:
    """1 / sqrt(x)."""
    return ops.rsqrt(x)


@api(method=True, op=ops.reciprocal)
def reciprocal(x: Tensor, name: str | None = None) -> Tensor:
    """1 / x."""
    return ops.reciprocal(x)


@api(method=True, op=ops.hypot)
def hypot(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """sqrt(x^2 + y^2), without overflow on the way."""
    return ops.hypot(x, y)


@api(method=True, op=ops.lerp)
def lerp(x: Tensor, y: Tensor, weight: Tensor | float, name: str | None = None) -> Tensor:
    """x + weight * (y - x)."""
    return ops.lerp(x, y, weight)


@api(method=True, op=ops.heaviside)
def heaviside(x: Tensor, y: Tensor | float, name: str | None = None) -> Tensor:
    """0 where x < 0, y where x is 0, and 1 where x > 0."""
    return ops.heaviside(x, y)


@api(method=True)
def nan_to_num(
    x: Tensor,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    name: str | None = None,
) -> Tensor:
    """Replaces NaN and the infinities, which by default become the dtype's largest and lowest values."""
    if require_tensor(x, "nan_to_num", "x").dtype.is_complex:
        return as_complex(nan_to_num(as_real(x), nan, posinf, neginf))
    largest = _LARGEST.get(x.dtype.name, math.inf)
    nan = number(nan, "nan_to_num", "nan")
    posinf = largest if posinf is None else number(posinf, "nan_to_num", "posinf")
    neginf = -largest if neginf is None else number(neginf, "nan_to_num", "neginf")
    return clone(x) if is_exact(x) else ops.nan_to_num(x, nan, posinf, neginf)


@api(method=True)
def add_n(inputs: Tensor | Sequence[Tensor], name: str | None = None) -> Tensor:
    """The elementwise sum of several tensors, with no broadcasting.

    Args:
        inputs: A list of tensors of one shape, or one tensor.
        name: Unused.

    Returns:
        A new tensor of that shape and the promoted dtype.

    Examples:
        >>> dygrad.add_n([dygrad.to_tensor([1, 2])] * 3).tolist()
        [3, 6]
    """
    terms = [inputs] if isinstance(inputs, Tensor) else inputs
    if not isinstance(terms, list | tuple):
        raise InvalidTypeError(f"add_n: inputs must be a list of tensors, but got {type(inputs).__name__}.")
    if not terms:
        raise InvalidArgumentError("add_n: inputs must hold at least one tensor.")
    dtype = require_tensor(terms[0], "add_n", "inputs[0]").dtype
    for position, term in enumerate(terms):
        if require_tensor(term, "add_n", f"inputs[{position}]")._shape != terms[0]._shape:
            raise InvalidArgumentError(
                f"add_n: all inputs must have one shape, but inputs[0] is {terms[0].shape} and "
                f"inputs[{position}] is {term.shape}."
            )
        dtype = promote(dtype, term.dtype)
    working = float32 if dtype.is_floating_point and dtype.itemsize == 2 else dtype
    return clone(terms[0]) if len(terms) == 1 else in_dtype(_sum_in_pairs(terms, working), dtype)


def _sum_in_pairs(terms: Sequence[Tensor], dtype: DType) -> Tensor:
    if len(terms) == 1:
        return in_dtype(terms[0], dtype)
    middle = (len(terms) + 1) // 2
    return ops.add(_sum_in_pairs(terms[:middle], dtype), _sum_in_pairs(terms[middle:], dtype))


@api(method=True)
def increment(x: Tensor, value: float = 1.0, name: str | None = None) -> Tensor:
    """Adds `value` to a tensor of one element, in place, and returns that tensor."""
    if require_tensor(x, "increment", "x")._numel != 1:
        raise InvalidArgumentError(f"increment: x must have one element, but its shape is {x.shape}.")
    assign(x, scale(x, 1, number(value, "increment", "value")))
    return x


add_ = inplace(add)
subtract_ = inplace(subtract)
multiply_ = inplace(multiply)
divide_ = inplace(divide)
floor_divide_ = inplace(floor_divide)
remainder_ = inplace(remainder)
pow_ = inplace(pow)
clip_ = inplace(clip)
scale_ = inplace(scale)
abs_ = inplace(abs)
neg_ = inplace(neg)
copysign_ = inplace(copysign)
floor_ = inplace(floor)
ceil_ = inplace(ceil)
trunc_ = inplace(trunc)
round_ = inplace(round)
frac_ = inplace(frac)
square_ = inplace(square)
sqrt_ = inplace(sqrt)
rsqrt_ = inplace(rsqrt)
reciprocal_ = inplace(reciprocal)
hypot_ = inplace(hypot)
lerp_ = inplace(lerp)
nan_to_num_ = inplace(nan_to_num)

mul, mul_, sub, sub_, div, div_ = multiply, multiply_, subtract, subtract_, divide, divide_
mod, mod_, floor_mod, floor_mod_ = remainder, remainder_, remainder, remainder_
clamp, clamp_, negative, sgn = clip, clip_, neg, sign


class _OtherSpellings(TensorMethods):
    mul, mul_, sub, sub_, div, div_ = multiply, multiply_, subtract, subtract_, divide, divide_
    mod, mod_, floor_mod, floor_mod_ = remainder, remainder_, remainder, remainder_
    clamp, clamp_, negative, sgn = clip, clip_, neg, sign
