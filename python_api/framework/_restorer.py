"""Turns the arrays of a checkpoint into tensors, while it is read."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from dygrad.framework._streams import Array, is_bfloat16, read_array
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.dtype import bfloat16
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.ops.copy import on_device


def holds_numbers(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biufc" or is_bfloat16(dtype)


def is_pair(value: object) -> bool:
    return (
        type(value) is tuple
        and len(value) == 2
        and isinstance(value[0], str)
        and isinstance(value[1], np.ndarray)
        and holds_numbers(value[1].dtype)
    )


class Restorer:
    def __init__(self, return_numpy: bool) -> None:
        self._device = None if return_numpy else as_device(None)
        self._tensors: dict[int, tuple[weakref.ref[Array], Tensor]] = {}  # by their arrays' ids
        self.has_tensors = False

    def read_array(
        self, fill: Callable[[memoryview], object], shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> Array:
        """An array that can become a tensor without a copy."""
        stored = bfloat16.numpy if dtype == np.uint16 else dtype
        array, tensor = read_array(fill, shape, stored, self._device is not None)
        array = array.view(dtype)
        if tensor is not None:
            self._tensors[id(array)] = weakref.ref(array), tensor
        return array

    def restore(self, array: Array, name: object = None) -> Any:
        """The array as a tensor, with uint16 as bfloat16. If no tensor can hold it, it stays an array."""
        if not holds_numbers(array.dtype) or hasattr(type(array), "mask"):
            return array
        values = array.view(bfloat16.numpy) if array.dtype == np.uint16 else array
        if self._device is None:
            return values
        source, tensor = self._tensors.get(id(array), (None, None))
        # An array that has several names is copied once.
        if source is None or tensor is None or source() is not array:
            try:
                tensor = from_numpy(values, None, self._device)
            except (InvalidArgumentError, InvalidTypeError):
                return array
        tensor = on_device(tensor, self._device)
        self._tensors[id(array)] = weakref.ref(array), tensor
        restored = tensor.detach()
        if isinstance(name, str) and name:
            restored.name = name
        return restored

    def call_tuple(self, items: Any = ()) -> Any:
        """A tensor is pickled as a call of `tuple` on a pair. A user's own pair is a plain opcode."""
        if not is_pair(items):
            return tuple(items)
        self.has_tensors = True
        return self.restore(items[1], items[0])
