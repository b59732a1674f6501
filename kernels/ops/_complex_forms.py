"""What the real ops compute on complex operands. An op that is not listed here refuses them.

A form gets the op's arguments: tensors of one complex dtype, or numbers. It is made of other ops, so its
gradient follows, in the convention of Paddle and PyTorch: d/d(real part) + 1j * d/d(imaginary part).
"""

import math
from collections.abc import Callable
from typing import Any

from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import complex as ops, logic, reduction, scan
from dygrad.kernels.ops._axes import Shape, reduced_count
from dygrad.kernels.ops._numbers import as_tensors
from dygrad.kernels.ops.complex import as_complex, as_real, complex_function, from_parts, parts, real_part
from dygrad.kernels.ops.copy import clone, full
from dygrad.kernels.ops.math import round
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.view import subscript

Operand = Tensor | complex


def _where(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    if not isinstance(x, Tensor) and not isinstance(y, Tensor):
        x = full((), x, ops.complex_dtype(logic.where(condition, 0.0, 0.0).dtype), condition._device)
    return as_complex(logic.where(subscript(condition, (..., None)), *map(as_real, as_tensors(x, y))))


def _equal(x: Operand, y: Operand) -> Tensor:
    (a, b), (c, d) = map(parts, as_tensors(x, y))
    return (a == c) & (b == d)


def _isclose(x: Operand, y: Operand, rtol: Operand, atol: Operand) -> Tensor:
    x, y = as_tensors(x, y)
    gap = abs(x - y)
    relative, absolute = (real_part(tol) if isinstance(tol, Tensor) else tol.real for tol in (rtol, atol))
    return (x == y) | (gap <= absolute + relative * abs(y)) & (gap < math.inf)


_WHOLE_POWERS: dict[complex, Callable[[Tensor], Tensor]] = {
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x**2) ** 2,
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


def _pow(x: Any, y: Any) -> Tensor:
    if type(y) in (int, float, complex) and y in _WHOLE_POWERS:
        return _WHOLE_POWERS[y](x)
    return ops.complex_pow(*as_tensors(x, y))


def _sinc(x: Tensor) -> Tensor:
    # Near 0 the series, whose derivatives do not cancel.
    is_small = abs(x) < 0.1
    square, far = (math.pi * logic.where(is_small, x, 0)) ** 2, logic.where(is_small, 1, x)
    series: Any = 1.0
    for k in range(12, 0, -2):
        series = 1 - series * square / (k * (k + 1))
    nearest = round(real_part(far.detach()))
    sine = (1 - 2 * (nearest % 2)) * complex_function(math.pi * (far - nearest), "sin")
    return logic.where(is_small, series, sine / (math.pi * far))


def _logit(x: Tensor, low: Any, high: Any) -> Tensor:
    if low.real != -math.inf:
        raise InvalidArgumentError("logit: complex numbers have no order, so eps must be None.")
    return complex_function(x / (1 - x), "log")


def _mean(x: Tensor, axes: Shape, keepdim: bool) -> Tensor:
    return as_complex(as_real(ops.complex_sum(x, axes, keepdim)) / reduced_count(x._shape, axes))


def _cumsum(x: Tensor, axis: int) -> Tensor:
    return from_parts(*[scan.cumsum(part, axis) for part in parts(x)])


def _matmul(
    x: Tensor, y: Tensor, addend: Tensor | None, flip_x: bool, flip_y: bool, alpha: float, beta: float
) -> Tensor:
    (a, b), (c, d) = parts(x), parts(y)
    real, imag = (None, None) if addend is None else parts(addend)
    real = matmul(b, d, matmul(a, c, real, flip_x, flip_y, alpha, beta), flip_x, flip_y, -alpha, 1.0)
    imag = matmul(b, c, matmul(a, d, imag, flip_x, flip_y, alpha, beta), flip_x, flip_y, alpha, 1.0)
    return from_parts(real, imag)


def _sigmoid(x: Tensor) -> Tensor:
    is_left = real_part(x) < 0  # Either way the exponential cannot overflow.
    small = ops.complex_exp(logic.where(is_left, x, -x))
    return logic.where(is_left, small, 1) / (1 + small)


def _softplus(x: Tensor, beta: Operand, threshold: Any) -> Tensor:
    is_linear = real_part(x * beta) > threshold.real
    curved = complex_function(ops.complex_exp(logic.where(is_linear, 0, x * beta)), "log1p")
    return logic.where(is_linear, x, curved / beta)


def _function(name: str) -> Callable[[Tensor], Tensor]:
    return lambda x: complex_function(x, name)


def _composite_of(op: Any) -> Callable[..., Tensor]:
    """A copy, since a composite may return its input."""
    return lambda *args: clone(op.composite(*args))


FORMS: dict[str, Callable[..., Tensor]] = {
    **{name.replace("arc", "a"): _function(name) for name in ops.FUNCTIONS},
    "exp": ops.complex_exp,
    "add": lambda x, y: ops.complex_add(*as_tensors(x, y)),
    "subtract": lambda x, y: ops.complex_subtract(*as_tensors(x, y)),
    "negative": lambda x: ops.complex_subtract(*as_tensors(complex(-0.0, -0.0), x)),
    "multiply": lambda x, y: ops.complex_multiply(*as_tensors(x, y)),
    "divide": lambda x, y: ops.complex_divide(*as_tensors(x, y)),
    "pow": _pow,
    "multiply_add": lambda x, scale, bias: x * scale + bias,
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / complex_function(x, "sqrt"),
    "log2": lambda x: as_complex(as_real(complex_function(x, "log")) / math.log(2)),
    "log10": lambda x: as_complex(as_real(complex_function(x, "log")) / math.log(10)),
    "abs": ops.complex_abs,
    "sign": lambda x: ops.complex_direction(x, full((), 1, ops.real_dtype(x.dtype), x._device)),
    "sinc": _sinc,
    "logit": _logit,
    "round": lambda x: as_complex(round(as_real(x))),
    "lerp": lambda x, y, weight: x + weight * (y - x),
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "log_sigmoid": lambda x: -_softplus(-x, 1, 40),
    "softplus": _softplus,
    "softsign": lambda x: x / (1 + abs(x)),
    "tanhshrink": lambda x: x - complex_function(x, "tanh"),
    "where": _where,
    "equal": _equal,
    "not_equal": lambda x, y: ~_equal(x, y),
    "isclose": _isclose,
    "isnan": lambda x: logic.bitwise_or(*map(logic.isnan, parts(x))),
    "isinf": lambda x: logic.bitwise_or(*map(logic.isinf, parts(x))),
    "isfinite": lambda x: logic.bitwise_and(*map(logic.isfinite, parts(x))),
    "sum": ops.complex_sum,
    "mean": _mean,
    "prod": _composite_of(reduction.prod),
    "cumsum": _cumsum,
    "cumprod": _composite_of(scan.cumprod),
    "matmul": _matmul,
}
