"""Paddle's derivatives of functions. `dygrad.func` has more, and takes nested arguments."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate
from math import prod
from typing import Any

import dygrad
from dygrad._binding.api import api
from dygrad.autograd import _jacobian, enable_grad
from dygrad.autograd._backward import Tensors, as_tensors
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.nesting import map_leaves
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import cast, concat, full
from dygrad.kernels.ops.view import reshape

__all__ = ["Hessian", "Jacobian", "jvp", "vjp"]


def _direction(v: Tensors | None, like: Tensors, op: str) -> Any:
    """`v`, or else ones, in the container of `like`."""
    models = as_tensors(like, op, "what v multiplies")
    given = (
        [full(x._shape, 1, x.dtype, x._device.real) for x in models] if v is None else as_tensors(v, op, "v")
    )
    if len(given) != len(models):
        raise InvalidArgumentError(f"{op}: v must hold {len(models)} tensors, but it holds {len(given)}.")
    remaining = iter(given)
    return map_leaves(lambda _: next(remaining), like)


@api
def vjp(func: Callable[..., Any], xs: Tensors, v: Tensors | None = None) -> tuple[Any, Any]:
    """`func(*xs)`, and `v` times its Jacobian, by reverse mode. `v` is ones by default."""
    ys, pull = dygrad.func.vjp(func, *as_tensors(xs, "vjp", "xs"))
    found = pull(_direction(v, ys, "vjp"))
    return ys, found[0] if isinstance(xs, Tensor) else found


@api
def jvp(func: Callable[..., Any], xs: Tensors, v: Tensors | None = None) -> tuple[Any, Any]:
    """`func(*xs)`, and its Jacobian times `v`, by forward mode. `v` is ones by default."""
    primals = tuple(as_tensors(xs, "jvp", "xs"))
    ys, found = dygrad.func.jvp(func, primals, _direction(v, primals, "jvp"))
    return ys, found if isinstance(found, Tensor) else tuple(found)


def _joined(tensors: list[Tensor], is_batched: bool, op: str, what: str) -> Tensor:
    """End to end, in a vector, or in a row for each sample."""
    axis = 1 if is_batched else 0
    if not tensors or any(x.ndim < axis or x._shape[:axis] != tensors[0]._shape[:axis] for x in tensors):
        raise InvalidArgumentError(
            f"{op}: {what} must be one or more tensors, with the same first size if is_batched is set, but "
            f"the shapes are {[x.shape for x in tensors]}."
        )
    return concat(*[reshape(x, (*x._shape[:axis], prod(x._shape[axis:]))) for x in tensors], axis)


def _flat_call(func: Callable[..., Any], xs: Tensors, is_batched: bool, op: str) -> tuple[Tensor, Tensor]:
    """All results as one tensor, and the one new tensor that all arguments were cut from."""
    given = as_tensors(xs, op, "xs")
    if not all(x.dtype.is_floating_point for x in given):
        raise InvalidTypeError(f"{op}: xs must be floating, but they are {[x.dtype.name for x in given]}.")
    with enable_grad():
        flat = _joined(given, is_batched, op, "xs")
        flat.stop_gradient = False
        ends = [0, *accumulate(prod(x._shape[flat.ndim - 1 :]) for x in given)]
        parts = [cast(reshape(flat[..., a:b], x._shape), x.dtype) for x, a, b in zip(given, ends, ends[1:])]
        return _joined(as_tensors(func(*parts), op, "the result"), is_batched, op, "the result"), flat


@api
class Jacobian(_jacobian.Jacobian):
    """The derivatives of all that `func(*xs)` returns by all of `xs`, as one matrix, or one for each sample.

    Rows are computed when they are indexed.
    """

    def __init__(self, func: Callable[..., Any], xs: Tensors, is_batched: bool = False) -> None:
        super().__init__(*_flat_call(func, xs, is_batched, "Jacobian"), bool(is_batched))


@api
class Hessian(_jacobian.Hessian):
    """As `Jacobian`, but the second derivatives of one number, or of one for each sample."""

    def __init__(self, func: Callable[..., Any], xs: Tensors, is_batched: bool = False) -> None:
        ys, flat = _flat_call(func, xs, is_batched, "Hessian")
        super().__init__(_jacobian.slopes_of(ys, flat, bool(is_batched))[0], flat, bool(is_batched))
