"""Norms of vectors and matrices."""

import math
import numbers
from collections.abc import Callable

from dygrad._binding.api import api
from dygrad._binding.arguments import Integers, into
from dygrad.kernels.core.dtype import DTypeLike, as_dtype, default_dtype
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_axes, parse_axis, parse_ints
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Shape, reduced_count, reduced_shape, widen
from dygrad.kernels.ops._matrices import singular_values
from dygrad.kernels.ops.complex import real_dtype
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.norm import euclidean_norm, power_norm
from dygrad.kernels.ops.view import reshape, transpose

__all__ = ["matrix_norm", "norm", "vector_norm"]

_Axes = Integers | None


def _as_float(op: str, x: Tensor, dtype: object) -> Tensor:
    given = require_tensor(x, op, "x").dtype
    if given.is_complex and (dtype is None or as_dtype(dtype).is_complex):
        return x if dtype is None else cast(x, as_dtype(dtype))
    if given.is_complex:
        raise InvalidTypeError(f"{op}: x is {given.name}, so dtype must be complex too.")
    wanted = as_dtype(dtype) if dtype is not None else given if given.is_floating_point else default_dtype()
    if not wanted.is_floating_point:
        raise InvalidTypeError(f"{op}: dtype must be a floating dtype, but it is {wanted.name}.")
    return x if wanted is given else cast(x, wanted)


def _order(op: str, p: object) -> float | str:
    """A number, "fro" or "nuc"."""
    if isinstance(p, str):
        if p in ("fro", "nuc"):
            return p
    elif not isinstance(p, numbers.Real):
        raise InvalidTypeError(f"{op}: p must be a number, 'fro' or 'nuc', but it is a {type(p).__name__}.")
    elif abs(p) == math.inf or abs(p) <= 1e308:  # type: ignore[operator]
        return float(p)
    raise InvalidArgumentError(f"{op}: p must be a number, 'fro' or 'nuc', but it is {p!r}.")


def _flat_at_zero(values: Tensor) -> Tensor:
    """Stands in for `abs` of singular values, and keeps the second derivative right where they are equal."""
    return where(values == 0, 0, values)


def _vector_norm(
    op: str, x: Tensor, p: float | str, axes: Shape, keepdim: bool, size: Callable[[Tensor], Tensor] = abs
) -> Tensor:
    if p == "nuc":
        raise InvalidArgumentError(f"{op}: p='nuc' is a norm of matrices, so it needs two axes.")
    x = abs(x) if x.dtype.is_complex else x
    if isinstance(p, str) or p == 2:
        return euclidean_norm(x, axes, keepdim)
    if reduced_count(x._shape, axes) == 0:
        if p < 0:
            raise InvalidArgumentError(f"{op}: p={p} has no value on an empty axis, but x is {x.shape}.")
        return reduction.sum(x, axes, keepdim)
    if p == 0:
        return cast(reduction.sum(x != 0, axes, keepdim), x.dtype)
    plain = {1.0: reduction.sum, math.inf: reduction.max, -math.inf: reduction.min}.get(p)
    return plain(size(x), axes, keepdim) if plain else power_norm(x, p, axes, keepdim)


def _matrix_norm(op: str, x: Tensor, p: float | str, axis: Shape, keepdim: bool) -> Tensor:
    axes = parse_axes(axis, x.ndim, op)
    if p == "fro":
        return _vector_norm(op, x, p, axes, keepdim)
    if isinstance(p, str) or abs(p) == 2:
        values = singular_values(
            transpose(widen(x), (*[one for one in range(x.ndim) if one not in axes], *axes))
        )
        order = 1.0 if isinstance(p, str) else math.copysign(math.inf, p)
        result = _vector_norm(op, values, order, (values.ndim - 1,), False, _flat_at_zero)
    elif abs(p) in (1, math.inf):
        summed, compared = (parse_axis(one, x.ndim, op) for one in (axis if abs(p) == 1 else axis[::-1]))
        sums = reduction.sum(abs(widen(x)), summed, True)
        result = _vector_norm(op, sums, math.copysign(math.inf, p), (compared,), True)
    else:
        raise InvalidArgumentError(
            f"{op}: over two axes, p must be 'fro', 'nuc', 1, -1, 2, -2, inf or -inf, but it is {p}."
        )
    return reshape(_as_float(op, result, real_dtype(x.dtype)), reduced_shape(x._shape, axes, keepdim))


@api(method=True)
def norm(
    x: Tensor,
    p: float | str | None = None,
    axis: _Axes = None,
    keepdim: bool = False,
    out: Tensor | None = None,
    dtype: DTypeLike | None = None,
    name: str | None = None,
) -> Tensor:
    """A vector norm, or a matrix norm if `axis` is a pair. By default, the root of the sum of squares.

    Args:
        x: The input.
        p: The order, which is a number, "fro" or "nuc". See `linalg.vector_norm` and `linalg.matrix_norm`.
        axis: An axis or a list of axes. None means all.
        keepdim: Whether the reduced axes stay, with size 1.
        out: A tensor to write the result into.
        dtype: A dtype to cast `x` to first.
        name: Unused.

    Returns:
        A real tensor without the reduced axes.

    Examples:
        >>> x = dygrad.to_tensor([[3.0, -4.0]])
        >>> x.norm().item(), x.norm(p=1, axis=1).tolist()
        (5.0, [7.0])
    """
    x, order = _as_float("norm", x, dtype), "fro" if p is None else _order("norm", p)
    axes = () if axis is None else parse_ints(axis, "norm", "axis")
    if order == "nuc" and not axes and x.ndim == 2:
        axes = (0, 1)
    if len(axes) == 2:
        result = _matrix_norm("norm", x, order, axes, bool(keepdim))
    else:
        result = _vector_norm("norm", x, order, parse_axes(axes, x.ndim, "norm"), bool(keepdim))
    return into(out, result, "norm")


@api
def vector_norm(
    x: Tensor,
    p: float = 2.0,
    axis: _Axes = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """`sum(|x|^p)^(1/p)` over `axis`, or over all elements, after a cast to `dtype`.

    With `p=0` it counts the nonzero elements. `inf` and `-inf` give the largest and the smallest magnitude.
    Where the norm is zero, so is its gradient.
    """
    x, order = _as_float("vector_norm", x, dtype), _order("vector_norm", p)
    return _vector_norm("vector_norm", x, order, parse_axes(axis, x.ndim, "vector_norm"), bool(keepdim))


@api
def matrix_norm(
    x: Tensor, p: float | str = "fro", axis: _Axes = (-2, -1), keepdim: bool = False, name: str | None = None
) -> Tensor:
    """The norm of the matrices whose rows and columns are the two axes in `axis`.

    "fro" is the root of the sum of squares. 1 is the largest sum of magnitudes in a column, and `inf` in a
    row; -1 and `-inf` give the smallest. 2, -2 and "nuc" give the largest singular value, the smallest,
    and their sum.
    """
    x, axes = _as_float("matrix_norm", x, None), parse_ints(axis, "matrix_norm", "axis")
    if len(axes) != 2:
        raise InvalidArgumentError(f"matrix_norm: axis must hold two axes, but it is {list(axes)}.")
    return _matrix_norm("matrix_norm", x, _order("matrix_norm", p), axes, bool(keepdim))
