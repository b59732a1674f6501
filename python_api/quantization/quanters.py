"""Quanters, which round values during `QAT`."""

from __future__ import annotations

from dygrad._binding.numbers import real
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import DTypeLike
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import math
from dygrad.kernels.ops._axes import widen
from dygrad.kernels.ops.quantized import fake_quantize
from dygrad.nn.initializer import Constant
from dygrad.nn.layer.layers import Layer
from dygrad.nn.param_attr import ParamAttr
from dygrad.nn.quant.format import SMALLEST_SCALE, largest_integer
from dygrad.quantization.factory import BaseQuanter, QuanterFactory

__all__ = ["FakeQuanterWithAbsMaxObserver", "FakeQuanterWithAbsMaxObserverLayer"]


class FakeQuanterWithAbsMaxObserverLayer(BaseQuanter):
    """The quanter that a `FakeQuanterWithAbsMaxObserver` makes for each tensor."""

    def __init__(
        self,
        layer: Layer,
        name: str | None = None,
        moving_rate: float = 0.9,
        bit_length: int = 8,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__()
        op = "FakeQuanterWithAbsMaxObserver"
        self._moving_rate, self._bit_length = real(moving_rate, op, "moving_rate", 0, 1), bit_length
        self._limit = largest_integer(bit_length, op)
        self._scale, self._state, self._accum = (
            self.create_parameter([1], ParamAttr(initializer=Constant(start), trainable=False), dtype)
            for start in (0.001, 1.0, 1.0)
        )

    def forward(self, input: Tensor) -> Tensor:
        if not input.dtype.is_floating_point:
            return input
        x = widen(input)
        if self.training and 0 not in x.shape:
            largest = in_dtype(x.detach().abs().max(), self._accum.dtype)
            self._state.set_value(self._state * self._moving_rate + 1)
            self._accum.set_value(self._accum * self._moving_rate + largest)
            self._scale.set_value(self._accum / self._state)
        step = math.maximum(in_dtype(self._scale[0], x.dtype), SMALLEST_SCALE) / self._limit
        return in_dtype(fake_quantize(x, step, self._limit), input.dtype)

    def _has_seen_data(self) -> bool:
        return bool(self._scale != 0.001)

    def scales(self) -> Tensor:
        return self._scale

    def zero_points(self) -> None:
        return None

    def quant_axis(self) -> int:
        return -1

    def bit_length(self) -> int:
        return self._bit_length


class FakeQuanterWithAbsMaxObserver(QuanterFactory):
    """Simulates quantization in training. The scale is a moving average of the largest absolute values.

    Gradients pass straight through the rounding.
    """

    def __init__(
        self,
        moving_rate: float = 0.9,
        bit_length: int = 8,
        dtype: DTypeLike = "float32",
        name: str | None = None,
    ) -> None:
        super().__init__(name=name, moving_rate=moving_rate, bit_length=bit_length, dtype=dtype)

    def _get_class(self) -> type[BaseQuanter]:
        return FakeQuanterWithAbsMaxObserverLayer
