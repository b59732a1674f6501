"""The layers of a converted model. As in Paddle, a scale is the size that the largest integer stands for."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, TypeVar

import dygrad
from dygrad._binding.numbers import integer
from dygrad._binding.operands import in_dtype
from dygrad.kernels.core.dtype import float32, int8, uint8
from dygrad.kernels.core.errors import InvalidArgumentError, UnimplementedError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import math, quantized as ops
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.view import reshape
from dygrad.nn.layer.layers import Layer
from dygrad.nn.parameter import Parameter

__all__ = ["ConvertibleQuantedLayer", "LinearDequanter", "LinearQuanter", "LinearQuanterDequanter"]

_Self = TypeVar("_Self", bound="_Grid")
SMALLEST_SCALE = 1e-30  # stands in for that of a tensor of zeros


def largest_integer(bits: Any, op: str) -> int:
    if isinstance(bits, tuple):
        raise UnimplementedError(f"{op}: 8-bit floats are not supported. Give a number of bits, not {bits}.")
    if integer(bits, op, "the number of bits", 2) > 24:
        raise InvalidArgumentError(f"{op}: the number of bits must be at most 24, but it is {bits}.")
    return int(2 ** (bits - 1) - 1)


class _Grid(Layer):
    """One scale, one for each slice along `quant_axis`, or a matrix with a row for each group of rows."""

    def __init__(
        self,
        scales: Any,
        zero_point: Any = None,
        quant_axis: int | None = None,
        bit_length: int = 8,
        group_size: int = 128,
    ) -> None:
        super().__init__()
        op = type(self).__name__
        if zero_point is not None and dygrad.to_tensor(zero_point).astype("bool").any():
            raise UnimplementedError(f"{op}: zero points other than 0 are not supported.")
        scales = (
            in_dtype(scales.detach(), float32)
            if isinstance(scales, Tensor)
            else dygrad.to_tensor(scales, float32)
        )
        if scales.ndim > 2 or not (scales.isfinite() & (scales >= 0)).all():
            raise InvalidArgumentError(
                f"{op}: scales must be finite and not negative, with at most two axes, but they are {scales}."
            )
        self._scales = Parameter(math.maximum(scales, SMALLEST_SCALE), requires_grad=False)
        self._quant_axis = -1 if quant_axis is None else quant_axis
        self._qmax, self._group_size = (
            largest_integer(bit_length, op),
            integer(group_size, op, "group_size", 1),
        )

    @classmethod
    def from_quanter(cls: type[_Self], quanter: Any) -> _Self:
        """Make one with the scales and settings of a quanter that has seen data."""
        scales, group_size = quanter.scales(), getattr(quanter, "group_size", 128)
        return cls(scales, quanter.zero_points(), quanter.quant_axis(), quanter.bit_length(), group_size)

    def _is_uniform(self) -> bool:
        return self._scales._shape in ((), (1,))

    def _steps(self) -> Tensor:
        steps = in_dtype(self._scales, float32) / self._qmax
        return reshape(steps, ()) if self._is_uniform() else steps

    def _steps_for(self, x: Tensor) -> Tensor:
        steps = self._steps()
        if steps.ndim == 2:
            return dygrad.repeat_interleave(steps, self._group_size, 0)
        return reshape(steps, (-1, *(1,) * (~self._quant_axis % x.ndim))) if steps.ndim else steps


class LinearQuanter(_Grid):
    """Quantizes its input to integer values, which keep the input's dtype."""

    def _whole(self, x: Tensor) -> Tensor:
        steps = math.round(in_dtype(x, float32) / self._steps_for(x))
        return math.clip(steps, -self._qmax - 1, self._qmax)

    def _bytes(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """With one scale and up to 8 bits: uint8, which x86 multiplies as it is, and its zero point."""
        x, step, zero = in_dtype(x, float32), self._steps(), full((), 128, uint8, x._device)
        if self._qmax < 127:
            x = math.clip(x, step * (-self._qmax - 1), step * self._qmax)
        return ops.quantize(x, step, zero), zero

    def forward(self, input: Tensor) -> Tensor:
        return in_dtype(self._whole(input), input.dtype)


class LinearDequanter(_Grid):
    """The inverse of `LinearQuanter`. For int8 input, the result has the layer's dtype."""

    def forward(self, input: Tensor) -> Tensor:
        if input.dtype is int8:
            return in_dtype(ops.dequantize(input, self._steps_for(input), None), self._dtype)
        return in_dtype(in_dtype(input, float32) * self._steps_for(input), input.dtype)


class LinearQuanterDequanter(Layer):
    """Quantizes its input and dequantizes it again. Either step may be None."""

    def __init__(self, quanter: LinearQuanter | None, dequanter: LinearDequanter | None) -> None:
        super().__init__()
        self._quanter, self._dequanter = quanter, dequanter

    @staticmethod
    def from_quanter(quanter: Any) -> LinearQuanterDequanter:
        """Make one with the scales and settings of a quanter that has seen data."""
        return LinearQuanterDequanter(
            LinearQuanter.from_quanter(quanter), LinearDequanter.from_quanter(quanter)
        )

    def _makes_bytes(self) -> bool:
        grids = self._quanter, self._dequanter
        return all(grid is not None and grid._is_uniform() and grid._qmax <= 127 for grid in grids)

    def forward(self, input: Tensor) -> Tensor:
        if self._quanter is not None and self._dequanter is not None and self._makes_bytes():
            whole, zero = self._quanter._bytes(input)
            return in_dtype(ops.dequantize(whole, self._dequanter._steps(), zero), input.dtype)
        out = input if self._quanter is None else self._quanter(input)
        return out if self._dequanter is None else self._dequanter(out)


class ConvertibleQuantedLayer(Layer):
    """A layer that holds quanters, and names them so that `convert` can replace them."""

    def __init__(self) -> None:
        super().__init__()
        self.converted = False

    @abstractmethod
    def weights_to_quanters(self) -> list[tuple[str, str]]:
        """Pairs of attribute names, for each weight and its quanter."""

    @abstractmethod
    def activation_quanters(self) -> list[str]:
        """The names of the attributes that hold quanters for activations."""

    def _convert_quanter(self, name: str) -> Any:
        quanter = getattr(self, name, None)
        if quanter is None or quanter.scales() is None:
            return None
        setattr(self, name, LinearQuanterDequanter.from_quanter(quanter))
        return getattr(self, name)

    def _fix_scales(self, remain_weight: bool = False) -> None:
        """A weight is replaced and not written to, since another layer may share it."""
        for weight_name, name in self.weights_to_quanters():
            pair, weight = self._convert_quanter(name), getattr(self, weight_name)
            if pair is not None and not remain_weight:
                whole = pair._quanter._whole(weight.detach())
                whole = in_dtype(whole, int8 if pair._quanter._qmax <= 127 else weight.dtype)
                setattr(self, weight_name, Parameter(whole, requires_grad=False))
                pair._quanter, pair._dequanter._dtype = None, weight.dtype.name
        for name in self.activation_quanters():
            self._convert_quanter(name)
        self.converted = True
