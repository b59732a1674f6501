"""Gradients of complex arithmetic. A holomorphic f passes on g * conj(f'(x))."""

from collections.abc import Callable

from dygrad.eager.rule import rule, unchanged
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import complex as ops
from dygrad.kernels.ops.complex import conj, multiply_conjugate
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import cos, cosh, exp, log, rsqrt, sin, sinh

_DERIVATIVES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "exp": lambda x, out: out,
    "expm1": lambda x, out: exp(x),
    "log": lambda x, out: 1 / x,
    "log1p": lambda x, out: 1 / (1 + x),
    "sqrt": lambda x, out: 0.5 / out,
    "sin": lambda x, out: cos(x),
    "cos": lambda x, out: -sin(x),
    "tan": lambda x, out: 1 + out * out,
    "sinh": lambda x, out: cosh(x),
    "cosh": lambda x, out: sinh(x),
    "tanh": lambda x, out: 1 - out * out,
    "arcsin": lambda x, out: rsqrt((1 - x) * (1 + x)),
    "arccos": lambda x, out: -rsqrt((1 - x) * (1 + x)),
    "arctan": lambda x, out: 1 / (1 + x * x),
    "arcsinh": lambda x, out: rsqrt(1 + x * x),
    "arccosh": lambda x, out: rsqrt(x - 1) * rsqrt(x + 1),
    "arctanh": lambda x, out: 1 / ((1 - x) * (1 + x)),
}


def _base_grad(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return g * conj(y * x ** where((y == 0) & (x == 0), 0, y - 1))


def _exponent_grad(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    return g * conj(out * log(where(x == 0, 1, x)))


rule(ops.as_real, x=lambda g: ops.as_complex(g), complex=True)
rule(ops.as_complex, x=lambda g: ops.as_real(g), complex=True)
rule(ops.conjugate, x=lambda g: conj(g), complex=True)
rule(ops.from_parts, real=lambda g: ops.real_part(g), imag=lambda g: ops.imaginary_part(g), complex=True)
rule(ops.complex_imag, x=lambda g: ops.from_parts(full((), 0, g.dtype, g._device), g), complex=True)
rule(ops.complex_add, x=unchanged, y=unchanged, complex=True)
rule(ops.complex_subtract, x=unchanged, y=lambda g: -g, complex=True)
rule(ops.complex_multiply, x=(multiply_conjugate, "y"), y=(multiply_conjugate, "x"), complex=True)
rule(multiply_conjugate, x=(ops.complex_multiply, "y"), y=lambda g, x: multiply_conjugate(x, g), complex=True)
rule(
    ops.complex_divide,
    x=lambda g, y: g / conj(y),
    y=lambda g, y, out: multiply_conjugate(-g, out / y),
    complex=True,
)
rule(ops.complex_exp, x=(multiply_conjugate, "out"), complex=True)
rule(ops.complex_abs, x=lambda g, x: ops.complex_direction(x, g), complex=True)
rule(ops.complex_pow, x=_base_grad, y=_exponent_grad, complex=True)
rule(
    ops.complex_function,
    x=lambda g, x, out, function: multiply_conjugate(g, _DERIVATIVES[function](x, out)),
    complex=True,
)
