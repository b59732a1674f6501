"""Observers, which find scales for `PTQ`."""

from __future__ import annotations

import dygrad
from dygrad._binding.numbers import integer
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import float32
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.layer.layers import Layer
from dygrad.nn.quant.format import largest_integer
from dygrad.quantization.factory import BaseObserver, ObserverFactory

__all__ = ["AbsmaxObserver", "AbsmaxObserverLayer", "GroupWiseWeightObserver", "GroupWiseWeightObserverLayer"]


class AbsmaxObserverLayer(BaseObserver):
    """The observer that an `AbsmaxObserver` makes for each tensor."""

    def __init__(self, layer: Layer, quant_bits: int = 8) -> None:
        super().__init__()
        largest_integer(quant_bits, type(self).__name__)
        self._quant_bits = quant_bits
        self._max: Tensor | None = None

    def _largest(self, sizes: Tensor) -> Tensor:
        return sizes.max() if self._max is None else dygrad.maximum(sizes.max(), self._max)

    def forward(self, input: Tensor) -> Tensor:
        if input.dtype.is_floating_point and 0 not in input.shape:
            self._max = self._largest(in_dtype(input.detach(), float32).abs())
        return input

    def cal_thresholds(self) -> None:
        """Does nothing, since the scales are always up to date."""

    def scales(self) -> Tensor | None:
        return self._max

    def zero_points(self) -> Tensor | None:
        return None if self._max is None else dygrad.zeros_like(self._max)

    def quant_axis(self) -> int:
        return -1

    def bit_length(self) -> int:
        return self._quant_bits


class GroupWiseWeightObserverLayer(AbsmaxObserverLayer):
    """The observer that a `GroupWiseWeightObserver` makes for each weight."""

    def __init__(self, layer: Layer, quant_bits: int = 8, group_size: int = 128) -> None:
        super().__init__(layer, quant_bits)
        self.group_size = integer(group_size, "GroupWiseWeightObserver", "group_size", 1)

    def _largest(self, sizes: Tensor) -> Tensor:
        if sizes.ndim != 2 or sizes.shape[0] % self.group_size:
            raise InvalidArgumentError(
                f"GroupWiseWeightObserver: the weight must be a matrix of whole groups of {self.group_size} "
                f"rows, but it is {sizes.shape}."
            )
        return sizes.reshape([-1, self.group_size, sizes.shape[1]]).max(1)


class AbsmaxObserver(ObserverFactory):
    """Observes one scale for a whole tensor: the largest absolute value so far."""

    def __init__(self, quant_bits: int = 8) -> None:
        super().__init__(quant_bits=quant_bits)

    def _get_class(self) -> type[BaseObserver]:
        return AbsmaxObserverLayer


class GroupWiseWeightObserver(ObserverFactory):
    """For a linear layer's weight: a scale for each `group_size` inputs of each output."""

    def __init__(self, quant_bits: int = 8, group_size: int = 128) -> None:
        super().__init__(quant_bits=quant_bits, group_size=group_size)

    def _get_class(self) -> type[BaseObserver]:
        return GroupWiseWeightObserverLayer
