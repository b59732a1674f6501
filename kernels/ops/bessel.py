"""Modified Bessel functions of the first kind. Those that end in e are scaled by exp(-|x|)."""

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.dispatch.declare import unary
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1

i0e = unary(
    "i0e",
    FLOATS,
    body="""a = abs(x); r = 1 / a; t = a / 10
    i0_terms(t * t) * exp(-a) if a < 10 else i0_far_terms(fma(r, 20, -1)) * sqrt(r)""",
    precision=FLOAT32_AT_O1,
)
i1e = unary(
    "i1e",
    FLOATS,
    body="""a = abs(x); r = 1 / a; t = a / 10
    x * i1_terms(t * t) * exp(-a) if a < 10 else copysign(i1_far_terms(fma(r, 20, -1)) * sqrt(r), x)""",
    precision=FLOAT32_AT_O1,
)
# The exponential is applied in halves, since it overflows before the product does.
i0 = unary(
    "i0",
    FLOATS,
    body="""t = x / 10; e = exp(abs(x) / 2)
    i0_terms(t * t) if abs(x) < 10 else e if isinf(x) else i0e(x) * e * e""",
    precision=FLOAT32_AT_O1,
)
i1 = unary(
    "i1",
    FLOATS,
    body="""t = x / 10; e = exp(abs(x) / 2)
    x * i1_terms(t * t) if abs(x) < 10 else x if isinf(x) else i1e(x) * e * e""",
    precision=FLOAT32_AT_O1,
)
