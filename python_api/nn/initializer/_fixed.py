"""Initializers that use no random numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from dygrad._saved import load_saved
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.copy import clone
from dygrad.kernels.ops.view import reshape
from dygrad.nn.initializer._base import Initializer


class Constant(Initializer):
    """Sets every element to `value`."""

    def __init__(self, value: float = 0.0) -> None:
        if isinstance(value, (Tensor, np.ndarray)) and value.size == 1:
            value = value.item()
        if not isinstance(value, (int, float, complex, np.number, np.bool_)):
            raise InvalidTypeError(f"Constant: value must be a number, but is {value!r}.")
        self._value = value

    def _values(self, like: Tensor) -> object:
        return self._value


class Assign(Initializer):
    """Copies `value`, a tensor, an array or a list, which must have as many elements as the parameter."""

    def __init__(self, value: Any, name: str | None = None) -> None:
        if not isinstance(value, (Tensor, np.ndarray, list, tuple)):
            raise InvalidTypeError(f"Assign: value must be a tensor, an array or a list, but is {value!r}.")
        self._value: Any = clone(value.detach()) if isinstance(value, Tensor) else np.array(value)

    def _values(self, like: Tensor) -> object:
        values = load_saved(self._value, like.dtype, like._device)
        # A flat list fills any shape. Others must agree: a reshape would scramble a transposed matrix.
        own, wanted = ([size for size in tensor._shape if size != 1] for tensor in (values, like))
        if values._numel != like._numel or (len(own) > 1 and len(wanted) > 1 and own != wanted):
            raise InvalidArgumentError(
                f"Assign: value has shape {values.shape}, but the parameter has shape {like.shape}."
            )
        return reshape(values, like._shape)
