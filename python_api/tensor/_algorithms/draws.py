"""Random values from distributions that have their own parameters at each element."""

import math

import dygrad
from dygrad._binding.api import api
from dygrad._binding.operands import floating, in_dtype
from dygrad.kernels.core.dtype import DType, float64, int64
from dygrad.kernels.core.errors import InvalidTypeError
from dygrad.kernels.core.layout import broadcast_shapes
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.math import floor, maximum
from dygrad.kernels.ops.sampling import draw_binomial, draw_gamma, draw_poisson

__all__ = ["binomial", "poisson", "standard_gamma"]


def within(x: Tensor, op: str, arg: str, high: float = math.inf) -> Tensor:
    """x, which must be real and lie from 0 to `high`. NaN passes."""
    if x.dtype.is_complex:
        raise InvalidTypeError(f"{op}: {arg} must be real, but it is {x.dtype.name}.")
    if high == math.inf:
        return checked(x, x < 0, f"{op}: {arg} must not be negative.")
    return checked(x, (x < 0) | (x > high), f"{op}: {arg} must lie in [0, {high}].")


def trials(count: Tensor, op: str, arg: str) -> Tensor:
    """A number of trials, in float64."""
    count = in_dtype(within(count, op, arg, 2**53).detach(), float64)
    return checked(count, count != floor(count), f"{op}: {arg} must hold whole numbers.")


def above_zero(x: Tensor, dtype: DType) -> Tensor:
    """x in `dtype`. What would underflow is the least normal number, so that its logarithm is finite."""
    return maximum(in_dtype(x, dtype), dygrad.finfo(dtype).tiny)


@api(owns_errors=True)
def standard_gamma(x: Tensor, name: str | None = None) -> Tensor:
    """Draw gamma values of scale 1, with the shape parameters in x.

    They are differentiable in x, by implicit reparameterization.
    """
    x = within(floating(x, "standard_gamma"), "standard_gamma", "x")
    return above_zero(draw_gamma(x, x._shape), x.dtype)


@api(owns_errors=True)
def poisson(x: Tensor, name: str | None = None) -> Tensor:
    """Poisson counts at the rates in x, in its dtype."""
    x = within(floating(x, "poisson"), "poisson", "x")
    return in_dtype(draw_poisson(x, x._shape), x.dtype)


@api(owns_errors=True)
def binomial(count: Tensor, prob: Tensor, name: str | None = None) -> Tensor:
    """The int64 number of successes in `count` trials of probability `prob`. The two broadcast."""
    count = trials(require_tensor(count, "binomial", "count"), "binomial", "count")
    prob = within(floating(prob, "binomial", "prob"), "binomial", "prob", 1)
    prob = checked(prob, prob != prob, "binomial: prob must not be NaN.")
    shape = broadcast_shapes("binomial", count._shape, prob._shape)
    return in_dtype(draw_binomial(count, prob, shape), int64)
