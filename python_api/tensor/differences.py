"""Differences, distances and integrals of samples."""

import math

from dygrad._binding.api import api, inplace
from dygrad._binding.arguments import existing_axis
from dygrad._binding.numbers import choice, integer, positive, real
from dygrad._binding.operands import floating, in_dtype
from dygrad.kernels.core.dtype import bool_, float32, promote
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import along, widen
from dygrad.kernels.ops._matrices import in_triangle
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.distances import distances, over_differences
from dygrad.kernels.ops.index import take, true_positions
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.scan import cumsum
from dygrad.kernels.ops.view import reshape
from dygrad.tensor._algorithms.positions import flat
from dygrad.tensor._norms import vector_norm

__all__ = ["cdist", "cumulative_trapezoid", "diff", "dist", "pdist", "renorm", "renorm_", "trapezoid"]

_MODES = ("use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")
_FEW_POINTS = 25  # up to here Paddle and PyTorch take the differences themselves


@api(method=True, owns_errors=True)
def diff(
    x: Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """Each element minus the one before it, n times over, after joining `prepend` and `append` to x."""
    axis, times = existing_axis(x, axis, "diff"), integer(n, "diff", "n", 0)
    if prepend is not None or append is not None or times == 0:
        parts = {"prepend": prepend, "x": x, "append": append}
        x = concat(*[require_tensor(t, "diff", arg) for arg, t in parts.items() if t is not None], axis)
    result = widen(x) if times > 1 else x
    for _ in range(min(times, x._shape[axis] + 1)):
        later, earlier = along(result, axis, 1), along(result, axis, 0, -1)
        result = later != earlier if x.dtype is bool_ else later - earlier
    return in_dtype(result, x.dtype)


def _trapezoids(
    op: str, y: Tensor, x: Tensor | None, dx: Tensor | float | None, axis: int
) -> tuple[Tensor, int]:
    y = widen(y)
    axis = existing_axis(y, axis, op, "y") - y.ndim
    width = 1.0 if dx is None else dx
    if x is not None:
        if dx is not None:
            raise InvalidArgumentError(f"{op}: give either x or dx, not both.")
        if require_tensor(x, op, "x").ndim == 1:
            x = reshape(x, (x._numel,) + (1,) * (-1 - axis))
        if x.ndim < -axis or x._shape[axis] != y._shape[axis]:
            raise InvalidArgumentError(f"{op}: x must have a point for each of the {y._shape[axis]} samples.")
        width = diff(widen(x), 1, axis)
    elif getattr(dx, "ndim", 0):
        raise InvalidArgumentError(f"{op}: dx must be a number or a 0-d tensor.")
    return (along(y, axis, 1) + along(y, axis, 0, -1)) * 0.5 * width, axis


@api(method=True, owns_errors=True)
def trapezoid(
    y: Tensor,
    x: Tensor | None = None,
    dx: Tensor | float | None = None,
    axis: int = -1,
    name: str | None = None,
) -> Tensor:
    """The integral of samples at the points x, or `dx` apart, by the trapezoidal rule."""
    y = floating(y, "trapezoid", "y")
    return in_dtype(reduction.sum(*_trapezoids("trapezoid", y, x, dx, axis), False), y.dtype)


@api(method=True, owns_errors=True)
def cumulative_trapezoid(
    y: Tensor,
    x: Tensor | None = None,
    dx: Tensor | float | None = None,
    axis: int = -1,
    name: str | None = None,
) -> Tensor:
    """`trapezoid` from the first sample to each later one."""
    y = floating(y, "cumulative_trapezoid", "y")
    return in_dtype(cumsum(*_trapezoids("cumulative_trapezoid", y, x, dx, axis)), y.dtype)


@api(method=True, precision=FLOAT32_AT_O1, owns_errors=True)
def dist(x: Tensor, y: Tensor, p: float = 2, name: str | None = None) -> Tensor:
    """The p-norm of `x - y`, over all elements."""
    x, y = floating(x, "dist"), floating(y, "dist", "y")
    result, dtype = vector_norm(widen(x) - widen(y), p), promote(x.dtype, y.dtype)
    return result if dtype.is_complex else in_dtype(result, dtype)


@api(method=True, owns_errors=True)
def cdist(
    x: Tensor, y: Tensor, p: float = 2.0, compute_mode: str = _MODES[0], name: str | None = None
) -> Tensor:
    """The p-norm distance from each row of x to each row of y. The axes before the last two broadcast.

    For p=2, `compute_mode` says whether to use a matrix product: above 25 rows, always, or never. The CPU
    is as fast without one, and always sums over the differences.
    """
    x, y = floating(x, "cdist"), floating(y, "cdist", "y")
    order, dtype = real(p, "cdist", "p", 0), promote(x.dtype, y.dtype)
    choice(compute_mode, "cdist", "compute_mode", *_MODES)
    if min(x.ndim, y.ndim) < 2 or x._shape[-1] != y._shape[-1] or dtype.is_complex:
        raise InvalidArgumentError(
            f"cdist: x and y must be real matrices with rows of one length, not {x.shape} and {y.shape}."
        )
    x, y = in_dtype(x, promote(dtype, float32)), in_dtype(y, promote(dtype, float32))
    if order not in (1, 2):
        return in_dtype(over_differences(lambda gaps, _: vector_norm(gaps, order, -1), x, y), dtype)
    is_large = max(x._shape[-2], y._shape[-2]) > _FEW_POINTS
    by_products = compute_mode == _MODES[1] or (compute_mode == _MODES[0] and is_large)
    return in_dtype(distances(x, y, order, bool(by_products)), dtype)


@api(owns_errors=True)
def pdist(x: Tensor, p: float = 2.0, name: str | None = None) -> Tensor:
    """The p-norm distance from each row of a matrix to each later row, as a vector."""
    if require_tensor(x, "pdist", "x").ndim != 2:
        raise InvalidArgumentError(f"pdist: x must be a matrix, but it is {x.shape}.")
    square = cdist(x, x, p, _MODES[2])
    pairs = x._shape[0] * (x._shape[0] - 1) // 2
    return take(flat(square), true_positions(in_triangle(square, upper=True, strict=True), pairs), 0)


@api(method=True, owns_errors=True)
def renorm(x: Tensor, p: float, axis: int, max_norm: float) -> Tensor:
    """Scale down each slice along `axis` whose p-norm exceeds `max_norm`, so that it has that norm."""
    x, axis = floating(x, "renorm"), existing_axis(x, axis, "renorm")
    limit, wide = real(max_norm, "renorm", "max_norm", 0), widen(x)[..., None]
    others = [one for one in range(wide.ndim) if one != axis]
    norms = vector_norm(wide, positive(p, "renorm", "p"), others, True)[..., 0]
    is_over = norms > limit
    limit = limit if limit < math.inf else 1.0  # Then nothing is over it, and the gradient stays finite.
    return in_dtype(x * where(is_over, limit / where(is_over, norms, 1), 1), x.dtype)


renorm_ = inplace(renorm)
