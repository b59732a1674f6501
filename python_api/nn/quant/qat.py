"""Linear and Conv2D with quanters on their input and weight. Once converted, they multiply integers."""

from __future__ import annotations

import math
from typing import Any

from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import float32, float64, int8
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.core.values import described
from dygrad.kernels.ops import quantized as ops
from dygrad.kernels.ops.copy import clone
from dygrad.kernels.ops.view import broadcast, reshape
from dygrad.nn.functional import conv2d, linear
from dygrad.nn.functional._windows import channels_first, is_channels_last, restore_channels
from dygrad.nn.functional.conv import _settings
from dygrad.nn.layer.conv import _Conv
from dygrad.nn.parameter import Parameter
from dygrad.nn.quant.format import ConvertibleQuantedLayer, LinearQuanterDequanter

__all__ = ["QuantedConv2D", "QuantedLinear"]


class _Quanted(ConvertibleQuantedLayer):
    _output_axis: int  # of the weight
    _needs: tuple[str, ...] = ("weight", "bias")  # the attributes of the layer that is replaced
    weight_quanter: Any
    activation_quanter: Any

    def __init__(self, layer: Any, q_config: Any) -> None:
        super().__init__()
        if not all(hasattr(layer, name) for name in self._needs):
            raise InvalidTypeError(
                f"{type(self).__name__}: layer must be a layer of this kind, not {described(layer)}."
            )
        if not isinstance(layer.weight, Parameter):
            raise InvalidArgumentError(
                f"{type(self).__name__}: the weight of {layer.full_name()} is computed for each call. "
                "Call remove_weight_norm first, or leave the layer out with add_layer_config."
            )
        self.weight, self.bias = layer.weight, layer.bias
        self.weight_quanter = None if q_config.weight is None else q_config.weight._instance(layer)
        self.activation_quanter = (
            None if q_config.activation is None else q_config.activation._instance(layer)
        )

    @property
    def weight(self) -> Tensor:
        """The values that the stored integers stand for, since a model may read a sublayer's weight."""
        stored, pair = self._stored_weight(), getattr(self, "weight_quanter", None)
        is_whole = isinstance(pair, LinearQuanterDequanter) and pair._quanter is None
        # A subclass from elsewhere passes it through `weight_quanter` itself, as in Paddle.
        return self._rounded_weight() if is_whole and type(self).forward.__module__ == __name__ else stored

    @weight.setter
    def weight(self, value: Tensor) -> None:
        self.add_parameter("weight", value)  # type: ignore[type-var]

    def _stored_weight(self) -> Tensor:
        stored: Tensor = self._parameters["weight"]
        return stored

    def weights_to_quanters(self) -> list[tuple[str, str]]:
        return [("weight", "weight_quanter")]

    def activation_quanters(self) -> list[str]:
        return ["activation_quanter"]

    def _rounded(self, x: Tensor) -> Tensor:
        return x if self.activation_quanter is None else self.activation_quanter(x)

    def _rounded_weight(self) -> Tensor:
        stored = self._stored_weight()
        return stored if self.weight_quanter is None else self.weight_quanter(stored)

    def _integer_weight(self) -> tuple[Tensor, Tensor] | None:
        """The weight as int8 and its steps, if it has up to 8 bits, and steps that a kernel can apply."""
        pair, weight = self.weight_quanter, self._stored_weight()
        grid = pair._dequanter if isinstance(pair, LinearQuanterDequanter) else None
        if grid is None or grid._qmax > 127:
            return None
        steps = grid._steps()
        if steps.ndim == 1 and grid._quant_axis % weight.ndim != self._output_axis:
            return None
        return in_dtype(weight if pair._quanter is None else pair._quanter._whole(weight), int8), steps

    def _multiplies_bytes(self, steps: Tensor) -> bool:
        pair, shape = self.activation_quanter, self._stored_weight().shape
        is_exact = math.prod(shape) // shape[self._output_axis] * 128**2 < 2**31
        return (
            steps.ndim < 2 and is_exact and isinstance(pair, LinearQuanterDequanter) and pair._makes_bytes()
        )

    def _scaled(self, sums: Tensor, steps: Tensor, like: Tensor, shape: tuple[int, ...]) -> Tensor:
        """`shape` is that of a vector with an element for each channel."""
        out = in_dtype(sums, float32) * reshape(self.activation_quanter._dequanter._steps() * steps, shape)
        return in_dtype(out if self.bias is None else out + reshape(self.bias, shape), like.dtype)


class QuantedLinear(_Quanted):
    """The layer that replaces a `Linear` in a quantized model."""

    _output_axis = 1

    def forward(self, input: Tensor) -> Tensor:
        if found := self._integer_weight():
            weight, steps = found
            if self._multiplies_bytes(steps):
                x, zero = self.activation_quanter._quanter._bytes(input)
                return self._scaled(ops.integer_matmul(x, weight, zero, None), steps, input, (-1,))
            group = self.weight_quanter._dequanter._group_size if steps.ndim == 2 else 0
            if group % 16 == 0 and input.dtype is not float64:
                steps = steps if steps.ndim else broadcast(steps, weight.shape[1:])
                bias = None if self.bias is None else in_dtype(self.bias, float32)
                return ops.weight_only_linear(
                    self._rounded(input), clone(weight.T), clone(steps), bias, 8, group
                )
        return linear(self._rounded(input), self._rounded_weight(), self.bias)


class QuantedConv2D(_Quanted):
    """The layer that replaces a `Conv2D` in a quantized model."""

    _output_axis, _rank = 0, 2
    _needs = ("weight", "bias", "_padding_mode")

    def __init__(self, layer: Any, q_config: Any) -> None:
        super().__init__(layer, q_config)
        self._stride, self._padding, self._dilation = layer._stride, layer._padding, layer._dilation
        self._groups, self._padding_mode, self._data_format = (
            layer._groups,
            layer._padding_mode,
            layer._data_format,
        )

    def forward(self, input: Tensor) -> Tensor:
        found = self._integer_weight()
        found = found if found and self._multiplies_bytes(found[1]) else None
        x, padding = input if found else self._rounded(input), self._padding
        if self._padding_mode != "zeros":
            x, padding = _Conv._padded(self, x), 0  # type: ignore[arg-type]
        if not found:
            weight, settings = self._rounded_weight(), (self._stride, padding, self._dilation, self._groups)
            return conv2d(x, weight, self.bias, *settings, self._data_format)
        (weight, steps), last = found, is_channels_last(self._data_format, 2, "conv2d")
        x, zero = self.activation_quanter._quanter._bytes(x)
        x = channels_first(x, 2, last, "conv2d")
        windows = _settings("conv2d", 2, x, weight, self._stride, padding, self._dilation, last)
        sums = ops.integer_conv(x, weight, zero, None, *windows, self._groups)
        return restore_channels(self._scaled(sums, steps, input, (-1, 1, 1)), last)
