"""Special functions. Integers become floats."""

import math

from dygrad._binding.api import api, inplace
from dygrad._binding.numbers import integer
from dygrad._binding.operands import floating, in_dtype, matched
from dygrad.kernels.core.dtype import DTypeLike, as_dtype
from dygrad.kernels.core.layout import parse_axis
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import bessel, reduction, scan, special as ops
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.creation import arange
from dygrad.kernels.ops.view import subscript
from dygrad.tensor._algorithms.positions import flat

__all__ = [
    "digamma", "digamma_", "erfinv", "erfinv_", "gammainc", "gammainc_", "gammaincc", "gammaincc_", "gammaln",
    "gammaln_", "i0", "i0_", "i0e", "i1", "i1e", "lgamma", "lgamma_", "logcumsumexp", "multigammaln",
    "multigammaln_", "polygamma", "polygamma_", "sinc", "sinc_",
]  # fmt: skip


@api(method=True, op=ops.lgamma)
def lgamma(x: Tensor, name: str | None = None) -> Tensor:
    """The logarithm of the magnitude of the gamma function."""
    return ops.lgamma(x)


@api(method=True, op=ops.lgamma)
def gammaln(x: Tensor, name: str | None = None) -> Tensor:
    """The same as `lgamma`."""
    return ops.lgamma(x)


@api(method=True, op=ops.digamma)
def digamma(x: Tensor, name: str | None = None) -> Tensor:
    """The derivative of `lgamma`."""
    return ops.digamma(x)


@api(method=True)
def polygamma(x: Tensor, n: int, name: str | None = None) -> Tensor:
    """The n-th derivative of `digamma`, for n up to 30."""
    order = integer(n, "polygamma", "n", 0)
    return ops.polygamma(floating(x, "polygamma"), order) if order else ops.digamma(x)


@api(method=True, op=ops.erfinv)
def erfinv(x: Tensor, name: str | None = None) -> Tensor:
    """The inverse of `erf`: infinite at -1 and 1, and NaN beyond."""
    return ops.erfinv(x)


@api(method=True, owns_errors=True)
def multigammaln(x: Tensor, p: int, name: str | None = None) -> Tensor:
    """The logarithm of the gamma function of `p` dimensions."""
    x, count = floating(x, "multigammaln"), integer(p, "multigammaln", "p", 1)
    wide = widen(x)
    terms = ops.lgamma(subscript(wide, (..., None)) - arange(count, wide.dtype, x._device) / 2)
    return in_dtype(reduction.sum(terms, -1, False) + count * (count - 1) / 4 * math.log(math.pi), x.dtype)


def _incomplete_gamma(op: str, x: Tensor, y: Tensor, upper: bool) -> Tensor:
    x, y = matched(floating(x, op), floating(y, op, "y"), op)
    y = checked(y, (x < 0) | (y < 0), f"{op}: x and y must not be negative.")
    return ops.incomplete_gamma(x, y, upper)


@api(method=True, owns_errors=True)
def gammainc(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The regularised lower incomplete gamma function: how likely a gamma variable of shape x is below y."""
    return _incomplete_gamma("gammainc", x, y, False)


@api(method=True, owns_errors=True)
def gammaincc(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """1 - gammainc(x, y), which keeps its digits where it is small."""
    return _incomplete_gamma("gammaincc", x, y, True)


@api(method=True, op=bessel.i0)
def i0(x: Tensor, name: str | None = None) -> Tensor:
    """The modified Bessel function of the first kind, of order 0."""
    return bessel.i0(x)


@api(method=True, op=bessel.i0e)
def i0e(x: Tensor, name: str | None = None) -> Tensor:
    """i0(x) exp(-|x|), which does not overflow."""
    return bessel.i0e(x)


@api(method=True, op=bessel.i1)
def i1(x: Tensor, name: str | None = None) -> Tensor:
    """The modified Bessel function of the first kind, of order 1."""
    return bessel.i1(x)


@api(method=True, op=bessel.i1e)
def i1e(x: Tensor, name: str | None = None) -> Tensor:
    """i1(x) exp(-|x|), which does not overflow."""
    return bessel.i1e(x)


@api(method=True, op=ops.sinc)
def sinc(x: Tensor, name: str | None = None) -> Tensor:
    """sin(pi x) / (pi x), and 1 at 0."""
    return ops.sinc(x)


@api(method=True, owns_errors=True)
def logcumsumexp(
    x: Tensor, axis: int | None = None, dtype: DTypeLike | None = None, name: str | None = None
) -> Tensor:
    """log(cumsum(exp(x))) with no overflow, along `axis` or through the flattened tensor."""
    x = floating(x, "logcumsumexp")
    x = x if dtype is None else floating(in_dtype(x, as_dtype(dtype)), "logcumsumexp")
    if axis is None:
        return scan.logcumsumexp(flat(x), 0)
    return scan.logcumsumexp(x, parse_axis(axis, x.ndim, "logcumsumexp"))


digamma_ = inplace(digamma)
erfinv_ = inplace(erfinv)
gammainc_ = inplace(gammainc)
gammaincc_ = inplace(gammaincc)
gammaln_ = inplace(gammaln)
i0_ = inplace(i0)
lgamma_ = inplace(lgamma)
multigammaln_ = inplace(multigammaln)
polygamma_ = inplace(polygamma)
sinc_ = inplace(sinc)
