"""Tangents that are written by hand, for speed or to keep a zero. All others are derived: see tangents.py."""

import math
from collections.abc import Sequence
from typing import Any

from dygrad.eager.transforms.tangents import tangent_rule, total
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.op import Op
from dygrad.kernels.ops import linalg, loss, math as maths, reduction, special
from dygrad.kernels.ops._axes import Shape, restore_axes, widen
from dygrad.kernels.ops._matrices import in_triangle
from dygrad.kernels.ops.along_axis import take_along
from dygrad.kernels.ops.bins import bin_sums
from dygrad.kernels.ops.complex import complex_multiply, multiply_conjugate
from dygrad.kernels.ops.convolution import conv, conv_transpose
from dygrad.kernels.ops.convolution_grad import conv_weight_grad
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.elimination import substitute
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.norm import euclidean_norm
from dygrad.kernels.ops.pooling import max_pool, tap_maxima
from dygrad.kernels.ops.scan import running_extreme
from dygrad.kernels.ops.softmax import log_softmax, logsumexp, softmax
from dygrad.kernels.ops.sparse import sampled_matmul, sparse_matmul
from dygrad.kernels.ops.taps import tap_spread, tap_sums
from dygrad.kernels.ops.view import reshape

Tangents = Sequence[Any]


@tangent_rule(
    *(
        maths.sqrt,
        maths.rsqrt,
        maths.pow,
        maths.divide,
        maths.reciprocal,
        maths.logit,
        maths.log,
        maths.log1p,
    ),
    *(maths.log2, maths.log10, maths.asin, maths.acos, maths.acosh, maths.atanh),
    *(special.lgamma, special.digamma, special.trigamma, special.hurwitz_zeta, special.erfinv),
)
def _with_poles(op: Op, tangents: Tangents, out: Tensor, *args: Any) -> Any:
    """Where the slope is infinite, a constant entry, such as a masked one, still has a tangent of zero."""
    exponent = args[1] if op is maths.pow else None
    if (isinstance(exponent, int | float) and exponent >= 1) or (op is maths.divide and tangents[1] is None):
        return NotImplemented
    terms = [(t, op.rule.apply_formula(i, t, args, out)) for i, t in enumerate(tangents) if t is not None]
    return total(
        *[where(term == term, term, where(t == 0, 0.0, math.nan)) for t, term in terms if term is not None]
    )


@tangent_rule(matmul)
def _matmul(op: Op, tangents: Tangents, out: Tensor, x: Tensor, y: Tensor, addend: Any, *attrs: Any) -> Any:
    (dx, dy, result), (*flips, alpha, beta) = tangents[:3], attrs
    if dx is None and dy is None:
        return result * beta if beta else None
    for left, right in (dx, y), (x, dy):
        if left is not None and right is not None:
            result, beta = matmul(left, right, result, *flips, alpha, 0.0 if result is None else beta), 1.0
    return result


@tangent_rule(conv_weight_grad, sparse_matmul, sampled_matmul, bin_sums, complex_multiply, multiply_conjugate)
def _product(op: Op, tangents: Tangents, out: Tensor, *args: Any) -> Any:
    """It is linear in each input."""
    return total(*[op(*args[:i], t, *args[i + 1 :]) for i, t in enumerate(tangents) if t is not None])


@tangent_rule(conv, conv_transpose)
def _convolution(
    op: Op, tangents: Tangents, out: Tensor, x: Tensor, weight: Tensor, _: Any, *attrs: Any
) -> Any:
    shift = None if tangents[2] is None else reshape(tangents[2], (out._shape[1],) + (1,) * (out.ndim - 2))
    return total(_product(op, tangents[:2], out, x, weight, None, *attrs), shift)


@tangent_rule(tap_sums, tap_spread)
def _taps(op: Op, tangents: Tangents, out: Tensor, *args: Any) -> Any:
    return _product(op, tangents[:1], out, *args)  # The tables are constants.


@tangent_rule(softmax)
def _self_adjoint(op: Op, tangents: Tangents, out: Tensor, *args: Any) -> Any:
    return op.rule.apply_formula(0, tangents[0], args, out)


def _weighted(op: Op, tangents: Tangents, out: Tensor, *args: Any) -> Any:
    """Where each element reaches one output, the gradient for a seed of ones holds all its slopes."""
    ones = full(out._shape, 1, out.dtype, out._device.real)
    return total(
        *[
            widen(t) * op.rule.apply_formula(i, ones, args, out)
            for i, t in enumerate(tangents)
            if t is not None
        ]
    )


@tangent_rule(reduction.prod, euclidean_norm, logsumexp)
def _reduction(op: Op, tangents: Tangents, out: Tensor, x: Tensor, axes: Any, keepdim: bool) -> Any:
    return reduction.sum(_weighted(op, tangents, out, x, axes, keepdim), axes, keepdim)


@tangent_rule(log_softmax)
def _log_softmax(op: Op, tangents: Tangents, out: Tensor, x: Tensor, axis: int) -> Any:
    return tangents[0] - reduction.sum(maths.exp(widen(out)) * tangents[0], axis, True)


@tangent_rule(loss.cross_entropy, loss.soft_cross_entropy)
def _cross_entropy(
    op: Op, tangents: Tangents, out: Tensor, x: Tensor, label: Tensor, axis: int, *attrs: int
) -> Any:
    terms = _weighted(op, tangents, out, x, label, axis, *attrs)
    return reduction.sum(terms, axis if out.ndim else None, out.ndim == x.ndim)


@tangent_rule(reduction.max, reduction.min)
def _extreme(op: Op, tangents: Tangents, out: Tensor, x: Tensor, axes: Shape, keepdim: bool) -> Any:
    """The mean over the ties, as the gradient shares itself among them."""
    chosen = (x == restore_axes(out, x._shape, axes)) | (x != x)
    summed = reduction.sum(where(chosen, widen(tangents[0]), 0.0), axes, keepdim)
    return summed / reduction.sum(chosen, axes, keepdim)


@tangent_rule(max_pool, tap_maxima)
def _pooled(op: Op, tangents: Tangents, out: tuple[Tensor, Tensor], *args: Any) -> Any:
    planes, positions = (reshape(x, (*x._shape[:2], math.prod(x._shape[2:]))) for x in (tangents[0], out[1]))
    return reshape(take_along(planes, positions, 2), out[0]._shape), None


@tangent_rule(running_extreme)
def _running(
    op: Op, tangents: Tangents, out: tuple[Tensor, Tensor], x: Tensor, axis: int, largest: bool
) -> Any:
    return take_along(tangents[0], out[1], axis) if x.ndim else tangents[0], None


@tangent_rule(linalg.inverse)
def _inverse(op: Op, tangents: Tangents, out: Tensor, x: Tensor) -> Any:
    return -(out @ tangents[0] @ out)


@tangent_rule(linalg.solve, linalg.triangular_solve, substitute)
def _solve(op: Op, tangents: Tangents, out: Tensor, x: Tensor, y: Tensor, *triangle: bool) -> Any:
    dx, dy = tangents[:2]
    if dx is not None and triangle:
        dx = where(in_triangle(x, *triangle), dx, 0)
    return op(x, total(dy, None if dx is None else -(dx @ out)), *triangle)
