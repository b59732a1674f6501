"""Checks that the elementwise functions share."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

from dygrad.kernels.core.dtype import DType, bool_, default_dtype, float32, promote
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import broadcast_shapes
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.core.tracing import Symbol
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.view import broadcast


def number(value: object, op: str, arg: str) -> float:
    """A Python int or float, from any real number."""
    if type(value) is float or type(value) is int or isinstance(value, Symbol):
        return value
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    raise InvalidTypeError(f"{op}: {arg} must be a real number, but got {type(value).__name__}.")


def number_or_tensor(value: object, op: str, arg: str) -> Any:
    return value if isinstance(value, Tensor) else number(value, op, arg)


def require_ordered(low: float, high: float, op: str) -> None:
    if low > high:
        raise InvalidArgumentError(f"{op}: min must not exceed max, but min is {low} and max is {high}.")


def in_dtype(x: Tensor, dtype: DType) -> Tensor:
    return x if x.dtype is dtype else cast(x, dtype)


def matched(x: Tensor, y: Tensor, op: str) -> tuple[Tensor, Tensor]:
    """Both in one dtype and shape, for an op that neither promotes nor broadcasts."""
    dtype = promote(require_tensor(x, op, "x").dtype, require_tensor(y, op, "y").dtype)
    x, y, shape = in_dtype(x, dtype), in_dtype(y, dtype), broadcast_shapes(op, x._shape, y._shape)
    return broadcast(x, shape), broadcast(y, shape)


def is_exact(x: Tensor) -> bool:
    return x.dtype.is_integer or x.dtype is bool_


def floating(x: object, op: str, arg: str = "x") -> Tensor:
    """x, with integers and bools turned into the default float dtype."""
    tensor = require_tensor(x, op, arg)
    return cast(tensor, default_dtype()) if is_exact(tensor) else tensor


def computed_wide(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """function(x), where a half type is computed in float32 and rounded once."""
    if x.dtype.is_floating_point and x.dtype.itemsize == 2:
        return cast(function(cast(x, float32)), x.dtype)
    return function(x)
