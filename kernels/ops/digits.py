"""The exponents and neighbours of floats."""

from dygrad.kernels.core.dtype import float32, float64, int16, int32, int64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import binary, unary, written_as
from dygrad.kernels.ops import math as ops
from dygrad.kernels.ops._numbers import as_tensors
from dygrad.kernels.ops.copy import cast, contiguous
from dygrad.kernels.ops.logic import signbit, where
from dygrad.kernels.ops.view import bitcast

_SAME_SIZE = {2: int16, 4: int32, 8: int64}


def _ldexp(x: Tensor, y: Tensor) -> Tensor:
    """Three factors, each of which the dtype holds. They are written as bits, since pow need not be exact."""
    x, y = as_tensors(x, y)
    bias, digits = (1023, 52) if x.dtype is float64 else (127, 23)
    result = x
    last = ops.clip(y, 1 - bias, bias)
    middle = ops.clip(y - last, 1 - bias, bias)
    for step in ops.clip(y - last - middle, 1 - bias, bias), middle, last:
        result = result * bitcast((cast(step, _SAME_SIZE[x.dtype.itemsize]) + bias) << digits, x.dtype)
    return where(y == y, result, y)


def step_toward(x: Tensor, y: Tensor) -> Tensor:
    """nextafter, for half types too. The bits of floats of one sign count up with their size."""
    x, y = as_tensors(x, y)
    start, whole = where(x == 0, ops.copysign(x, y), x), _SAME_SIZE[x.dtype.itemsize]
    steps = cast((x < y) != signbit(start), whole) * 2 - 1
    moved = bitcast(bitcast(contiguous(start), whole) + steps, x.dtype)
    return where((x < y) | (x > y), moved, where(x == y, y, x + y))


ldexp = binary("ldexp", (float32, float64), body="ldexp(x, y)", composite=_ldexp)  # for a whole y
# The composite's logarithm may be rounded across a whole number, so the nearest power of two decides.
frexp_exponent = unary(
    "frexp_exponent",
    (float32, float64),
    body="frexp_exponent(x)",
    composite=written_as(
        "x",
        """size = abs(x); is_plain = (size > 0) & (size < inf); e = round(log2(size if is_plain else 1))
        e + 1 if is_plain & (ldexp(size, -e) >= 1) else e""",
    ),
)
nextafter = binary("nextafter", (float32, float64), body="nextafter(x, y)", composite=step_toward)
