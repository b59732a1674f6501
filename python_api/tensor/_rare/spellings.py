"""PyTorch's ways to make and read tensors, which Paddle has too."""

import math
from typing import Any

from dygrad._binding.api import api
from dygrad._binding.arguments import dtype_or_default, leaf, real_number
from dygrad.kernels.core.dtype import DTypeLike
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.tensor.conversion import from_dlpack, to_tensor
from dygrad.tensor.ranges import arange

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor", "HalfTensor",
    "IntTensor", "LongTensor", "ShortTensor", "as_tensor", "asarray", "range", "tolist",
]  # fmt: skip


@api(owns_errors=True)
def as_tensor(
    data: object,
    dtype: DTypeLike | None = None,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`to_tensor` with PyTorch's keywords. As in Paddle, it always copies."""
    return to_tensor(data, dtype, device, not requires_grad)


@api(owns_errors=True)
def asarray(
    obj: object,
    *,
    dtype: DTypeLike | None = None,
    device: PlaceLike | None = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """`to_tensor` with the array API's keywords. `copy=False` shares the memory of a tensor or an array."""
    if copy is not False:
        return to_tensor(obj, dtype, device, not requires_grad)
    shared = obj.detach() if isinstance(obj, Tensor) else hasattr(obj, "__dlpack__") and from_dlpack(obj)
    if not isinstance(shared, Tensor) or shared.to(device=device, dtype=dtype) is not shared:
        raise InvalidArgumentError("asarray: obj must be copied to become this tensor, but copy is False.")
    return leaf(shared, requires_grad)


@api(owns_errors=True)
def range(
    start: float | Tensor = 0,
    end: float | Tensor | None = None,
    step: float | Tensor = 1,
    dtype: DTypeLike | None = None,
    *,
    device: PlaceLike | None = None,
    requires_grad: bool = False,
    name: str | None = None,
) -> Tensor:
    """As `arange`, but `end` is included, and the dtype is the default float one unless it is given."""
    given = {"start": 0, "end": start} if end is None else {"start": start, "end": end}
    first, last, stride = (real_number(value, "range", arg) for arg, value in {**given, "step": step}.items())
    dtype = dtype_or_default(dtype)
    if stride == 0 or not math.isfinite(steps := (last - first) / stride):
        raise InvalidArgumentError(f"range: cannot count from {first} to {last} in steps of {stride}.")
    if dtype.is_integer:
        stop: float = math.trunc(last) + (1 if stride > 0 else -1)
    else:  # An end that is missed only by rounding is included.
        stop = first + (math.floor(steps + min(1e-7 * abs(steps), 1e-3)) + 0.5) * stride
    return arange(first, stop, stride, dtype, device=device, requires_grad=requires_grad)


@api
def tolist(x: Tensor) -> Any:
    """The values as nested lists of Python numbers."""
    return require_tensor(x, "tolist", "x").tolist()


class _OfDtype:
    _dtype: str

    def __new__(cls, *args: Any, device: PlaceLike | None = None) -> Tensor:  # type: ignore[misc]
        return Tensor(*args, dtype=cls._dtype, device=device)


class BFloat16Tensor(_OfDtype):
    """Makes a bfloat16 tensor from values, or of the given sizes."""

    _dtype = "bfloat16"


class BoolTensor(_OfDtype):
    """Makes a bool tensor from values, or of the given sizes."""

    _dtype = "bool"


class ByteTensor(_OfDtype):
    """Makes a uint8 tensor from values, or of the given sizes."""

    _dtype = "uint8"


class CharTensor(_OfDtype):
    """Makes an int8 tensor from values, or of the given sizes."""

    _dtype = "int8"


class DoubleTensor(_OfDtype):
    """Makes a float64 tensor from values, or of the given sizes."""

    _dtype = "float64"


class FloatTensor(_OfDtype):
    """Makes a float32 tensor from values, or of the given sizes."""

    _dtype = "float32"


class HalfTensor(_OfDtype):
    """Makes a float16 tensor from values, or of the given sizes."""

    _dtype = "float16"


class IntTensor(_OfDtype):
    """Makes an int32 tensor from values, or of the given sizes."""

    _dtype = "int32"


class LongTensor(_OfDtype):
    """Makes an int64 tensor from values, or of the given sizes."""

    _dtype = "int64"


class ShortTensor(_OfDtype):
    """Makes an int16 tensor from values, or of the given sizes."""

    _dtype = "int16"
