"""Argument handling that the creation, shape, index and random functions share."""

from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numpy as np

from dygrad._binding.aliases import write_out
from dygrad._binding.operands import number
from dygrad.kernels.core.dtype import DType, as_dtype, default_dtype
from dygrad.kernels.core.errors import AxisError, InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_axis
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.core.tracing import Symbol

Function = TypeVar("Function", bound=Callable[..., Any])
Integer = int | Tensor
Integers = Integer | Sequence[Integer]
Shape = tuple[int, ...]

INTEGER_TYPES = (int, np.integer, Symbol)


def inline_sizes(function: Function) -> Function:
    """Also accept the shape as separate sizes: zeros(2, 3) for zeros([2, 3])."""

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if len(args) > 1 and isinstance(args[1], (*INTEGER_TYPES, Tensor)):
            return function(args, **kwargs)
        return function(*args, **kwargs)

    return cast(Function, wrapper)


def joined(first: object, name: object, more: tuple[Any, ...]) -> Any:
    """The list in x.reshape(2, 3, 4), whose second size arrives in the place of `name`."""
    return first if name is None or isinstance(name, str) else (first, name, *more)


def inline(first: object, more: tuple[Any, ...]) -> Any:
    """The list in x.permute(1, 0) or x.permute([1, 0])."""
    return (first, *more) if more else first


def real_number(value: object, op: str, arg: str) -> int | float:
    """A Python or NumPy number, or a tensor or array of one element, as a Python number."""
    if type(value) is float or (type(value) is int and -(2**63) <= value < 2**63):
        return value
    if isinstance(value, Tensor) and (tracer := current_tracer()) is not None:
        value = tracer.integer(value)
    if isinstance(value, (Tensor, np.ndarray, np.generic)) and value.size == 1:
        value = value.item()
    value = number(value, op, arg)
    if type(value) is int and value.bit_length() >= 1024:
        raise InvalidArgumentError(f"{op}: {arg} is an integer too large for any dtype.")
    return value


def probability(value: object, op: str) -> float:
    p = real_number(value, op, "p")
    if not 0 <= p <= 1:
        raise InvalidArgumentError(f"{op}: p must be in [0, 1], but it is {p}.")
    return float(p)


def dtype_or_default(dtype: object) -> DType:
    return default_dtype() if dtype is None else as_dtype(dtype)


def like(x: Tensor, dtype: object, device: object, op: str) -> tuple[Shape, Any, Any]:
    """The shape, dtype and device for a *_like function."""
    require_tensor(x, op, "x")
    return x._shape, x.dtype if dtype is None else dtype, x._device if device is None else device


def leaf(tensor: Tensor, requires_grad: bool) -> Tensor:
    if requires_grad:
        tensor = tensor.detach()
        tensor.stop_gradient = False
    return tensor


def into(out: Tensor | None, result: Tensor, op: str) -> Tensor:
    """For the functions that take `out` by position too."""
    return result if out is None else write_out(op, result, out)


def existing_axis(x: Tensor, axis: object, op: str, arg: str = "x") -> int:
    """As parse_axis, for functions that cannot treat a 0-d tensor as one element."""
    rank = require_tensor(x, op, arg).ndim
    if rank == 0:
        raise AxisError(f"{op}: {arg} must have at least one axis, but it is 0-d.")
    return parse_axis(axis, rank, op)


def tensor_list(tensors: object, op: str) -> Sequence[Tensor]:
    if not isinstance(tensors, (list, tuple)):
        raise InvalidTypeError(f"{op}: x must be a list of tensors, but it is a {type(tensors).__name__}.")
    if not tensors:
        raise InvalidArgumentError(f"{op}: x must hold at least one tensor, but it is empty.")
    for tensor in tensors:
        require_tensor(tensor, op, "each item of x")
    return tensors


def on_axis(axis: int, item: slice | int | None) -> tuple[slice | int | None, ...]:
    """The basic key that applies `item` to one axis."""
    return (slice(None),) * axis + (item,)


def _axis_is_second(args: tuple[Any, ...]) -> bool:
    return len(args) > 1 and isinstance(args[1], INTEGER_TYPES)


def pytorch_form(other: Callable[..., Tensor]) -> Callable[[Function], Function]:
    """Send a call to `other` if it has `dim=` or an integer second: PyTorch's function of the same name."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return (other if "dim" in kwargs or _axis_is_second(args) else function)(*args, **kwargs)

        wrapper.__dict__["_more_keywords"] = ("dim",)
        return cast(Function, wrapper)

    return decorate


def axis_may_come_first(function: Function) -> Function:
    """Accept f(x, axis, index, ...) for f(x, index, axis, ...)."""

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not _axis_is_second(args):
            return function(*args, **kwargs)
        if len(args) == 2:
            return function(args[0], axis=args[1], **kwargs)
        return function(args[0], args[2], args[1], *args[3:], **kwargs)

    return cast(Function, wrapper)


@cache
def whole_range(dtype: DType) -> tuple[int, int]:
    """The ends of the range in which `dtype` holds every integer."""
    if dtype.is_integer:
        limits = np.iinfo(dtype.numpy)
        return limits.min, limits.max
    if dtype.name == "bool":
        return 0, 1
    precision = {"float16": 11, "bfloat16": 8, "float32": 24, "complex64": 24}.get(dtype.name, 53)
    return -(2**precision), 2**precision
