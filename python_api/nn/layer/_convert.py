"""The part of Layer that moves its tensors to another dtype or device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from dygrad._saved import load_saved
from dygrad.device._choice import as_place, gpu_place
from dygrad.kernels.core import dtype as dtypes
from dygrad.kernels.core.device import Device, as_device
from dygrad.kernels.core.dtype import DType, DTypeLike, as_dtype
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.write import rebind
from dygrad.nn.layer._state import LayerState

_Self = TypeVar("_Self", bound="ConvertibleLayer")
_Kinds = type | Sequence[type] | None
_DTYPE_NAMES = frozenset(dtype.name for dtype in dtypes.ALL)


def _names_dtype(value: object) -> bool:
    if isinstance(value, str):
        return value in _DTYPE_NAMES
    return isinstance(value, (DType, type)) or hasattr(value, "itemsize")


class ConvertibleLayer(LayerState):
    _dtype: Any

    def _convert(
        self: _Self, device: Device | None, dtype: DType | None, excluded: _Kinds = None, every: bool = False
    ) -> _Self:
        kinds = tuple(excluded) if isinstance(excluded, Sequence) else (excluded,) if excluded else ()
        for layer in self.sublayers(include_self=True):
            if isinstance(layer, kinds):
                continue
            for tensor in [*layer._parameters.values(), *layer._buffers.values()]:
                if tensor is None:
                    continue
                # Indices and masks keep their dtype, and complex numbers their imaginary part.
                casts = dtype is not None and (
                    every or tensor.dtype.is_floating_point or (tensor.dtype.is_complex and dtype.is_complex)
                )
                new_dtype, new_device = dtype if casts else tensor.dtype, device or tensor._device
                if new_dtype is not tensor.dtype or new_device is not tensor._device:
                    rebind(tensor, load_saved(tensor, new_dtype, new_device))
            if dtype is not None:
                layer._dtype = dtype.name
        return self

    def to(
        self: _Self,
        device: PlaceLike | DTypeLike | Tensor | None = None,
        dtype: DTypeLike | bool | None = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
    ) -> _Self:
        """Move the parameters, their gradients and the buffers, and cast those that are floating-point.

        The first argument may also be a dtype, or a tensor whose device and dtype are taken. The tensors stay
        the same objects, so an optimizer that holds them keeps working.
        """
        place: Any = device
        if isinstance(place, Tensor) or _names_dtype(place):
            if dtype is not None and not isinstance(dtype, bool):
                raise InvalidArgumentError(f"Layer.to: a dtype is given twice, as {place!r} and {dtype!r}.")
            place, dtype = (place._device, place.dtype) if isinstance(place, Tensor) else (None, place)
        dtype = None if dtype is None else as_dtype(dtype)
        if dtype is not None and not (dtype.is_floating_point or dtype.is_complex):
            raise InvalidTypeError(
                f"Layer.to: dtype must be floating-point or complex, but is {dtype.name}. "
                "Layer.type() casts every tensor to any dtype."
            )
        place = as_place(place, "Layer.to") if type(place) is int else place
        return self._convert(None if place is None else as_device(place), dtype)

    def astype(self: _Self, dtype: DTypeLike | None = None) -> _Self:
        """Cast the floating-point parameters and buffers."""
        if dtype is None:
            raise InvalidArgumentError("Layer.astype: dtype must be given.")
        return self.to(dtype=dtype)

    def type(self: _Self, dst_type: DTypeLike) -> _Self:
        """Cast every parameter and buffer, integer ones too."""
        return self._convert(None, as_dtype(dst_type), every=True)

    def float(self: _Self, excluded_layers: _Kinds = None) -> _Self:
        """Cast to float32, except layers of the classes in `excluded_layers`."""
        return self._convert(None, dtypes.float32, excluded_layers)

    def float16(self: _Self, excluded_layers: _Kinds = None) -> _Self:
        """Cast to float16, except layers of the classes in `excluded_layers`."""
        return self._convert(None, dtypes.float16, excluded_layers)

    def bfloat16(self: _Self, excluded_layers: _Kinds = None) -> _Self:
        """Cast to bfloat16, except layers of the classes in `excluded_layers`."""
        return self._convert(None, dtypes.bfloat16, excluded_layers)

    def half(self: _Self) -> _Self:
        """Cast the floating-point parameters and buffers to float16."""
        return self._convert(None, dtypes.float16)

    def double(self: _Self) -> _Self:
        """Cast the floating-point parameters and buffers to float64."""
        return self._convert(None, dtypes.float64)

    def cpu(self: _Self) -> _Self:
        """Move the parameters and buffers to the CPU."""
        return self.to("cpu")

    def cuda(self: _Self, device: PlaceLike | None = None) -> _Self:
        """Move the parameters and buffers to a GPU."""
        return self.to(gpu_place(device, "Layer.cuda"))
