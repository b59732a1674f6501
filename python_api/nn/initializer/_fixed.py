"""Initializers that use no random numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dygrad._binding.numbers import integer
from dygrad._saved import load_saved
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.values import as_array
from dygrad.kernels.ops.copy import clone
from dygrad.kernels.ops.view import reshape
from dygrad.nn.initializer._base import Initializer


class Constant(Initializer):
    """Sets every element to one value.

    Give an initializer to a layer as `weight_attr` or `bias_attr`, or call it on a tensor to fill that in
    place.

    Args:
        value: The number.

    Examples:
        >>> layer = nn.Linear(1, 2, weight_attr=nn.initializer.Constant(0.5))
        >>> nn.initializer.Constant(1)(layer.bias)
        >>> layer.weight.tolist(), layer.bias.tolist()
        ([[0.5, 0.5]], [1.0, 1.0])
    """

    def __init__(self, value: float = 0.0) -> None:
        if self._is_misused(value):
            return
        if isinstance(value, (Tensor, np.ndarray)) and value.size == 1:
            value = value.item()
        if not isinstance(value, (int, float, complex, np.number, np.bool_)):
            raise InvalidTypeError(f"Constant: value must be a number, but is {value!r}.")
        self._value = value

    def _values(self, like: Tensor) -> object:
        return self._value


class Assign(Initializer):
    """Copies given values into the parameter, which keeps its shape.

    Args:
        value: A tensor, an array or a list, either flat or in the parameter's shape.
        name: Unused.

    Examples:
        >>> nn.Linear(2, 2, nn.initializer.Assign([1, 2, 3, 4])).weight.tolist()
        [[1.0, 2.0], [3.0, 4.0]]
    """

    def __init__(self, value: Tensor | NDArray[Any] | Sequence[Any], name: str | None = None) -> None:
        if not isinstance(value, (Tensor, np.ndarray, list, tuple)):
            raise InvalidTypeError(f"Assign: value must be a tensor, an array or a list, but is {value!r}.")
        self._value: Any = (
            clone(value.detach()) if isinstance(value, Tensor) else as_array(value, "Assign", "value").copy()
        )

    def _values(self, like: Tensor) -> object:
        values = load_saved(self._value, like.dtype, like._device)
        # A flat list fills any shape. Others must agree: a reshape would scramble a transposed matrix.
        own, wanted = ([size for size in tensor._shape if size != 1] for tensor in (values, like))
        if values._numel != like._numel or (len(own) > 1 and len(wanted) > 1 and own != wanted):
            raise InvalidArgumentError(
                f"Assign: value has shape {values.shape}, but the parameter has shape {like.shape}."
            )
        return reshape(values, like._shape)


class Bilinear(Initializer):
    """Makes each square window of a transposed convolution's weight interpolate linearly."""

    def _values(self, like: Tensor) -> object:
        if like.ndim != 4 or like._shape[2] != like._shape[3]:
            raise InvalidArgumentError(f"Bilinear: the tensor must be [in, out, n, n], but is {like.shape}.")
        size = like._shape[3]
        line = 1 - abs(np.arange(size) - (size - 1) / 2) / ((size + 1) // 2)
        return np.outer(line, line)


class Dirac(Initializer):
    """Makes a convolution copy as many of each group's input channels as it has outputs."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        self._groups = integer(groups, "Dirac", "groups", 1)

    def _values(self, like: Tensor) -> object:
        if like.ndim not in (3, 4, 5) or like._shape[0] % self._groups:
            raise InvalidArgumentError(
                f"Dirac: the tensor must be [out, in, *window], where groups, {self._groups}, divides out, "
                f"but is {like.shape}."
            )
        outputs, inputs, *window = like._shape
        values = np.zeros(like._shape, np.float32)
        if like._numel:
            identity = np.tile(np.eye(outputs // self._groups, inputs), (self._groups, 1))
            values.transpose(*range(2, like.ndim), 0, 1)[tuple(size // 2 for size in window)] = identity
        return values
