"""Giving a tensor other memory, another dtype or another size, while it stays the same object."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dygrad._binding.aliases import write_out
from dygrad._binding.api import api
from dygrad._binding.arguments import Integers
from dygrad.kernels.core.dtype import DType, DTypeLike, as_dtype
from dygrad.kernels.core.errors import InvalidTypeError, PreconditionNotMetError
from dygrad.kernels.core.layout import parse_shape
from dygrad.kernels.core.place import Place, PlaceLike
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.dispatch.interop import from_data
from dygrad.kernels.dispatch.write import adopt, overwrite, rebind
from dygrad.kernels.ops._axes import along
from dygrad.kernels.ops.copy import cast, embed, full
from dygrad.kernels.ops.view import reshape
from dygrad.tensor._algorithms.positions import flat
from dygrad.tensor.slicing import as_strided

__all__ = ["apply", "apply_", "cast_", "get_tensor", "resize_", "set_"]


def _constant(x: Tensor, op: str) -> Tensor:
    if not require_tensor(x, op, "x").stop_gradient:
        raise PreconditionNotMetError(f"{op}: the tensor must have stop_gradient=True. Use detach() first.")
    return x


@api(method=True, owns_errors=True)
def cast_(x: Tensor, dtype: DTypeLike) -> Tensor:
    """Change the dtype of x, and return it. Its views keep the old memory."""
    if require_tensor(x, "cast_", "x").dtype is as_dtype(dtype):
        return x
    result = cast(x, as_dtype(dtype))
    return adopt(x if result.dtype.is_floating_point or result.dtype.is_complex else x.detach_(), result)


@api(method=True, owns_errors=True)
def set_(
    x: Tensor,
    source: Tensor | None = None,
    shape: Integers | None = None,
    stride: Integers | None = None,
    offset: int = 0,
    name: str | None = None,
) -> Tensor:
    """Make x share the memory of `source`, or empty it. The layout is given as to `as_strided`."""
    _constant(x, "set_")
    data = full((0,), 0, x.dtype, x._device) if source is None else require_tensor(source, "set_", "source")
    if data.dtype is not x.dtype:
        raise InvalidTypeError(f"set_: source must be {x.dtype.name}, like x, but it is {data.dtype.name}.")
    if source is not None and (shape is not None or stride is not None or offset):
        sizes = data._shape if shape is None else parse_shape(shape, "set_")
        dense = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
        data = as_strided(data.detach(), sizes, dense if stride is None else stride, offset)
    rebind(x, data.detach())
    return x


@api(method=True, owns_errors=True)
def resize_(x: Tensor, shape: Integers, fill_zero: bool = False, name: str | None = None) -> Tensor:
    """Give x any shape, and return it. It keeps its first elements in row-major order, and new ones are 0."""
    sizes, old = parse_shape(shape, "resize_"), flat(require_tensor(x, "resize_", "x"))
    count = math.prod(sizes)
    new = along(old, 0, 0, count) if count <= old._numel else embed(old, (count,), (slice(old._numel),))
    return adopt(x, reshape(new, sizes))


@api(method=True)
def apply(x: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """Return `func(x)`. x must not need a gradient."""
    return require_tensor(func(_constant(x, "apply")), "apply", "the result of func")


@api(method=True, owns_errors=True)
def apply_(x: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """As apply, but x takes the result, with its shape and dtype, and is returned."""
    return write_out("apply_", apply(x, func), x)


class DenseTensor:
    """The memory of a tensor. What is done to it changes the tensor, and is not recorded."""

    def __init__(self, owner: Tensor) -> None:
        self._owner = owner

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return self._owner.__array__(dtype, copy)

    def __repr__(self) -> str:
        return repr(self._owner.detach())

    def shape(self) -> list[int]:
        """The size of each axis."""
        return list(self._owner.shape)

    _get_dims = shape

    def set(self, array: np.ndarray[Any, Any], place: PlaceLike, zero_copy: bool = False) -> None:
        """Take a copy of an array, with its shape and dtype."""
        owner = self._owner
        is_bits = owner.dtype.name == "bfloat16" and getattr(array, "dtype", None) == np.uint16
        new = from_data(array, owner.dtype if is_bits else None, place)
        fits = (new._shape, new.dtype, new._device) == (owner._shape, owner.dtype, owner._device)
        (overwrite if fits else rebind)(owner, new)

    def _share_data_with(self, other: "DenseTensor") -> None:
        rebind(self._owner, other._owner.detach())

    def _clear(self) -> None:
        rebind(self._owner, full((0,), 0, self._owner.dtype, self._owner._device))

    def _is_initialized(self) -> bool:
        return self._owner._is_initialized()

    def _numel(self) -> int:
        return self._owner._numel

    def _dtype(self) -> DType:
        return self._owner.dtype

    def _place(self) -> Place:
        return self._owner.place


@api(method=True)
def get_tensor(x: Tensor) -> DenseTensor:
    """A handle on the memory of x, for code such as `x.get_tensor().set(array, place)`."""
    return DenseTensor(require_tensor(x, "get_tensor", "x"))
