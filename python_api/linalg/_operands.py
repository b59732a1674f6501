"""Bringing arguments into the dtypes that LAPACK has, and results back."""

from functools import wraps
from typing import Any, cast as cast_type

from dygrad._binding.arguments import Function
from dygrad._binding.operands import floating, in_dtype
from dygrad.kernels.core.dtype import DType, float32, promote
from dygrad.kernels.core.modes import swap_autocast
from dygrad.kernels.core.scope import Swapped
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops._matrices import diagonal_numbers
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.linalg import matrix_sizes


def without_autocast(function: Function) -> Function:
    """For a function whose inner products would lose too much in a half type."""

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with Swapped((swap_autocast, None)):
            return function(*args, **kwargs)

    return cast_type(Function, wrapper)


def matrices(op: str, x: Tensor, square: bool = False) -> tuple[Tensor, DType]:
    """x, checked and in the dtype to compute in; and the dtype of the results."""
    x = floating(x, op)
    matrix_sizes(op, x, square)
    return widen(x), x.dtype


def system(op: str, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, DType]:
    x, y = floating(x, op), floating(y, op, "y")
    dtype = promote(x.dtype, y.dtype)
    return in_dtype(x, promote(dtype, float32)), in_dtype(y, promote(dtype, float32)), dtype


def narrowed(result: Tensor, dtype: DType) -> Tensor:
    return cast(result, dtype) if dtype.itemsize == 2 and result.dtype is float32 else result


def identity_like(x: Tensor) -> Tensor:
    return cast(diagonal_numbers(x) == 0, x.dtype)
