"""The small layers."""

import math
from collections.abc import Callable

from dygrad import nn
from dygrad._binding.arguments import Integers
from dygrad.compat.nn import functional
from dygrad.kernels.core.dtype import DTypeLike
from dygrad.kernels.core.place import PlaceLike
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn import init
from dygrad.nn.functional._windows import Padding, Sizes

__all__ = [
    "AvgPool1D", "AvgPool1d", "AvgPool2D", "AvgPool2d", "AvgPool3D", "AvgPool3d", "Linear", "Softmax",
    "Unfold",
]  # fmt: skip


class Linear(nn.Layer):
    """`input @ weight.T + bias`. The weight is [out, in], and both start uniform within 1 / sqrt(in)."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: PlaceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = self.create_parameter([out_features, in_features], None, dtype, device=device)
        self.bias = self.create_parameter([out_features], None if bias else False, dtype, True, device=device)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and the bias again."""
        bound = 1 / math.sqrt(max(self.in_features, 1))
        for parameter in self.parameters(include_sublayers=False):
            init.uniform_(parameter, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"
        )


class Softmax(nn.Layer):
    """`functional.softmax` as a layer."""

    def __init__(self, dim: int | None = None) -> None:
        super().__init__()
        self.dim = dim

    def forward(self, input: Tensor) -> Tensor:
        return functional.softmax(input, self.dim)

    def extra_repr(self) -> str:
        return f"dim={self.dim}"


class Unfold(nn.Layer):
    """`functional.unfold` as a layer."""

    def __init__(
        self, kernel_size: Integers, dilation: Integers = 1, padding: Integers = 0, stride: Integers = 1
    ) -> None:
        super().__init__()
        self.kernel_size, self.dilation, self.padding, self.stride = kernel_size, dilation, padding, stride

    def forward(self, input: Tensor) -> Tensor:
        return functional.unfold(input, self.kernel_size, self.dilation, self.padding, self.stride)


class _AvgPool(nn.Layer):
    _rank: int

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Tensor:
        options = {} if self.divisor_override is None else {"divisor_override": self.divisor_override}
        pool: Callable[..., Tensor] = getattr(nn.functional, f"avg_pool{self._rank}d")
        return pool(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            ceil_mode=self.ceil_mode,
            exclusive=not self.count_include_pad,
            **options,
        )

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class AvgPool1D(_AvgPool):
    """`nn.AvgPool1D`, where padding counts in the mean by default."""

    _rank = 1


class AvgPool2D(_AvgPool):
    """`nn.AvgPool2D`, where padding counts in the mean by default."""

    _rank = 2


class AvgPool3D(_AvgPool):
    """`nn.AvgPool3D`, where padding counts in the mean by default."""

    _rank = 3


AvgPool1d, AvgPool2d, AvgPool3d = AvgPool1D, AvgPool2D, AvgPool3D
