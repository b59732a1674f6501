"""Contractions and other products of whole tensors."""

from collections.abc import Sequence
from string import ascii_letters
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.arguments import Integer, Integers, existing_axis
from dygrad._binding.numbers import integer
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import int32, promote
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import broadcast_shapes, parse_axis, parse_ints
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.complex import conj
from dygrad.kernels.ops.copy import concat
from dygrad.kernels.ops.split import split
from dygrad.kernels.ops.view import reshape
from dygrad.tensor._algorithms.einsum import contract, parse
from dygrad.tensor.linalg import outer
from dygrad.tensor.slicing import diagonal

__all__ = ["cross", "einsum", "ger", "inner", "kron", "tensordot", "trace", "vecdot"]

ger = outer
_FIRST_AXIS_OF_THREE = 9  # Paddle's default for the axis of cross


@api(owns_errors=True)
def einsum(equation: str, *operands: Tensor) -> Tensor:
    """Multiply the operands, and sum over the labels that the result lacks.

    Args:
        equation: A letter for each axis, as in "bij,bjk->bik". "..." stands for any other axes, and a letter
            twice in one term takes a diagonal. Without "->", the result has the letters that occur once, in
            ASCII order.
        *operands: A tensor for each term. Sizes of 1 broadcast.

    Returns:
        A tensor with an axis for each label of the result.

    Examples:
        >>> x = dygrad.to_tensor([[1, 2], [3, 4]])
        >>> dygrad.einsum("ij,ij->i", x, x).tolist(), dygrad.einsum("ii", x).item()
        ([5, 25], 5)
    """
    if not isinstance(equation, str):
        raise InvalidTypeError(f"einsum: equation must be a string, but it is a {type(equation).__name__}.")
    given = operands[0] if len(operands) == 1 and isinstance(operands[0], (list, tuple)) else operands
    tensors = [require_tensor(x, "einsum", "each operand") for x in given]
    return contract(*parse(equation, tuple([x.ndim for x in tensors])), tensors)


def _paired_axes(axes: Any, x: Tensor, y: Tensor) -> tuple[list[int], list[int]]:
    axes = axes.tolist() if hasattr(axes, "tolist") else axes
    if not isinstance(axes, (list, tuple)):
        count = integer(axes, "tensordot", "axes", 0)
        if count > min(x.ndim, y.ndim):
            raise InvalidArgumentError(f"tensordot: {x.shape} and {y.shape} do not both have {count} axes.")
        return list(range(x.ndim - count, x.ndim)), list(range(count))
    nested = bool(axes) and (isinstance(axes[0], Sequence) or getattr(axes[0], "ndim", 0) > 0)
    if nested and len(axes) > 2:
        raise InvalidArgumentError(f"tensordot: axes must hold at most two lists, but it is {axes}.")
    first, second = (
        parse_ints(one, "tensordot", "axes") for one in ((axes[0], axes[-1]) if nested else (axes, axes))
    )
    of_x = [existing_axis(x, axis, "tensordot") for axis in first + second[len(first) :]]
    of_y = [existing_axis(y, axis, "tensordot", "y") for axis in second + first[len(second) :]]
    if len(set(of_x)) < len(of_x) or len(set(of_y)) < len(of_y):
        raise InvalidArgumentError(f"tensordot: axes names an axis twice: {axes}.")
    return of_x, of_y


@api(method=True, owns_errors=True)
def tensordot(
    x: Tensor, y: Tensor, axes: Integer | Sequence[Integers] = 2, name: str | None = None
) -> Tensor:
    """The sum of products over pairs of axes.

    A number pairs that many last axes of x with first axes of y. A list names the same axes of both, and
    two lists those of each; the shorter is completed from the longer.
    """
    of_x, of_y = _paired_axes(axes, require_tensor(x, "tensordot", "x"), require_tensor(y, "tensordot", "y"))
    x_term, y_labels = ascii_letters[: x.ndim], list(ascii_letters[x.ndim : x.ndim + y.ndim])
    for one, other in zip(of_x, of_y, strict=True):
        if x._shape[one] != y._shape[other] and 1 not in (x._shape[one], y._shape[other]):
            raise InvalidArgumentError(
                f"tensordot: axis {one} of x {x.shape} and axis {other} of y {y.shape} must have one size."
            )
        y_labels[other] = x_term[one]
    both = x_term + "".join(y_labels)
    return contract((x_term, both[x.ndim :]), "".join(c for c in both if both.count(c) == 1), [x, y])


@api(method=True, owns_errors=True)
def inner(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The dot product of each row of x with each row of y. A 0-d tensor just scales the other."""
    if require_tensor(x, "inner", "x").ndim == 0 or require_tensor(y, "inner", "y").ndim == 0:
        return x * require_tensor(y, "inner", "y")
    if x._shape[-1] != y._shape[-1]:
        raise InvalidArgumentError(f"inner: the last axes must match, but x is {x.shape} and y is {y.shape}.")
    return tensordot(x, y, [-1])


@api(precision=FLOAT32_AT_O1, owns_errors=True)
def vecdot(x: Tensor, y: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The sum of conj(x) * y along an axis of their broadcast shape."""
    dtype = promote(require_tensor(x, "vecdot", "x").dtype, require_tensor(y, "vecdot", "y").dtype)
    total = reduction.sum(conj(widen(x)) * widen(y), axis, False)
    return in_dtype(total, dtype) if dtype.is_floating_point else total


@api(method=True, owns_errors=True)
def kron(x: Tensor, y: Tensor, name: str | None = None) -> Tensor:
    """The Kronecker product: a copy of y, scaled, in the place of each element of x."""
    rank = max(require_tensor(x, "kron", "x").ndim, require_tensor(y, "kron", "y").ndim)
    pairs = list(zip(*((1,) * (rank - t.ndim) + t._shape for t in (x, y)), strict=True))
    # Sizes of 1 are left out, so that doubling the axes stays within the largest rank where it can.
    axes = [shape for a, b in pairs for shape in ((a, 1), (1, b)) if shape != (1, 1)] or [(1, 1)]
    product = reshape(x, [a for a, _ in axes]) * reshape(y, [b for _, b in axes])
    return reshape(product, [a * b for a, b in pairs])


@api(method=True, owns_errors=True)
def cross(x: Tensor, y: Tensor, axis: int | None = _FIRST_AXIS_OF_THREE, name: str | None = None) -> Tensor:
    """The cross product along an axis of size 3, by default the first such."""
    shapes = require_tensor(x, "cross", "x")._shape, require_tensor(y, "cross", "y")._shape
    shape, dtype = broadcast_shapes("cross", *shapes), promote(x.dtype, y.dtype)
    if axis is None or axis == _FIRST_AXIS_OF_THREE:
        axis = shape.index(3) if 3 in shape else 0
    axis = parse_axis(axis, len(shape), "cross") - len(shape)
    if any(own[axis:][:1] != (3,) or len(own) < -axis for own in shapes):
        raise InvalidArgumentError(
            f"cross: the axis must have size 3, but x is {x.shape} and y is {y.shape}."
        )
    a, b = (split(widen(t), (1, 1, 1), t.ndim + axis) for t in (x, y))
    return in_dtype(concat(*[a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)], axis), dtype)


@api(method=True, owns_errors=True)
def trace(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: str | None = None) -> Tensor:
    """The sum of a diagonal of two axes. Bools and integers narrower than int32 add up as int64."""
    total = reduction.sum(diagonal(x, offset, axis1, axis2), -1, False)
    return in_dtype(total, int32) if x.dtype is int32 else total
