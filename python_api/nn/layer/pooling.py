"""Pooling layers. Each calls the function of the same name; attributes have Paddle's names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.functional import _pooling
from dygrad.nn.functional._pooling import OutputSize
from dygrad.nn.functional._windows import Padding, Sizes
from dygrad.nn.layer._spatial import spatial
from dygrad.nn.layer.layers import Layer

__all__ = [
    "FractionalMaxPool2D",
    "FractionalMaxPool3D",
    "AdaptiveAvgPool1D",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2D",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3D",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1D",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2D",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3D",
    "AdaptiveMaxPool3d",
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "LPPool1D",
    "LPPool1d",
    "LPPool2D",
    "LPPool2d",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "MaxUnPool1D",
    "MaxUnPool2D",
    "MaxUnPool3D",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
]


class _Sliding(Layer):
    _rank: int

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None,
        padding: Padding,
        ceil_mode: bool,
        data_format: str,
        name: str | None,
        dilation: Sizes = 1,
    ) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding, self.dilation = kernel_size, stride, padding, dilation
        self.ceil_mode, self.data_format, self.name = ceil_mode, data_format, name

    @property
    def kernel_size(self) -> Sizes:
        """The size of the window."""
        return self.ksize

    def _windows(self) -> _pooling.Windows:
        return self.ksize, self.stride, self.padding, self.dilation, self.ceil_mode

    def extra_repr(self) -> str:
        dilation = "" if self.dilation == 1 else f", dilation={self.dilation}"
        return f"kernel_size={self.ksize}, stride={self.stride}, padding={self.padding}{dilation}"


class _MaxPool(_Sliding):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
        dilation: Sizes = 1,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, data_format, name, dilation)
        self.return_mask = return_mask

    def forward(self, x: Tensor) -> Any:
        return _pooling.maximum(self._rank, x, self._windows(), self.return_mask, self.data_format)


class _AvgPool(_Sliding):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
        dilation: Sizes = 1,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, data_format, name, dilation)
        self.exclusive, self.divisor = exclusive, divisor_override

    def forward(self, x: Tensor) -> Tensor:
        return _pooling.average(
            self._rank, x, self._windows(), self.exclusive, self.divisor, self.data_format
        )


class _LPPool(_Sliding):
    def __init__(
        self,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, data_format, name)
        self.norm_type = norm_type

    def forward(self, x: Tensor) -> Tensor:
        return _pooling.power_sum(self._rank, x, self.norm_type, self._windows(), self.data_format)

    def extra_repr(self) -> str:
        return f"norm_type={self.norm_type}, {super().extra_repr()}"


class _MaxUnPool(_Sliding):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        data_format: str = "NCHW",
        output_size: Sequence[int] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, False, data_format, name)
        self.output_size = output_size

    def forward(self, x: Tensor, indices: Tensor) -> Tensor:
        return _pooling.unpool(
            self._rank, x, indices, self.ksize, self.stride, self.padding, self.data_format, self.output_size
        )

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class _AdaptiveAvgPool(Layer):
    _rank: int

    def __init__(self, output_size: OutputSize, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__()
        self._output_size, self._data_format, self._name = output_size, data_format, name

    def forward(self, x: Tensor) -> Tensor:
        return _pooling.adaptive_average(self._rank, x, self._output_size, self._data_format)

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}"


class _AdaptiveMaxPool(Layer):
    _rank: int

    def __init__(self, output_size: OutputSize, return_mask: bool = False, name: str | None = None) -> None:
        super().__init__()
        self._output_size, self._return_mask, self._name = output_size, return_mask, name

    def forward(self, x: Tensor) -> Any:
        return _pooling.adaptive_maximum(self._rank, x, self._output_size, self._return_mask)

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}, return_mask={self._return_mask}"


@spatial(1)
class MaxPool1D(_MaxPool):
    """`functional.max_pool1d` as a layer."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        name: str | None = None,
        dilation: Sizes = 1,
    ) -> None:
        super().__init__(kernel_size, stride, padding, return_mask, ceil_mode, "NCL", name, dilation)


@spatial(2)
class MaxPool2D(_MaxPool):
    """Takes the largest value in each window of a batch of images.

    Unlike in PyTorch, `dilation` is the last argument.

    Args:
        kernel_size: The window's size, as one integer or one for each axis.
        stride: The step between windows, by default `kernel_size`.
        padding: An amount, one for each axis, a (before, after) pair for each, "SAME" or "VALID".
        return_mask: Whether to also return where each maximum is, as an index into the flattened `H * W`.
        ceil_mode: Whether a last window that overhangs the input counts.
        data_format: "NCHW" or "NHWC".
        name: Unused.
        dilation: The spacing of a window's elements.

    Shape:
        `[N, C, H, W]` becomes `[N, C, H', W']`, with the sizes as for `Conv2D`.

    Examples:
        >>> nn.MaxPool2D(3, stride=2, padding=1)(dygrad.ones([1, 4, 8, 8])).shape
        [1, 4, 4, 4]
    """


@spatial(3)
class MaxPool3D(_MaxPool):
    """`functional.max_pool3d` as a layer."""


@spatial(1)
class AvgPool1D(_AvgPool):
    """`functional.avg_pool1d` as a layer."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Padding = 0,
        exclusive: bool = True,
        ceil_mode: bool = False,
        name: str | None = None,
        dilation: Sizes = 1,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, exclusive, None, "NCL", name, dilation)


@spatial(2)
class AvgPool2D(_AvgPool):
    """Takes the mean of each window of a batch of images.

    Args:
        kernel_size: The window's size, as one integer or one for each axis.
        stride: The step between windows, by default `kernel_size`.
        padding: An amount, one for each axis, a (before, after) pair for each, "SAME" or "VALID".
        ceil_mode: Whether a last window that overhangs the input counts.
        exclusive: Whether padding is left out of the count. PyTorch counts it by default.
        divisor_override: A number to divide each sum by, in place of the count.
        data_format: "NCHW" or "NHWC".
        name: Unused.
        dilation: The spacing of a window's elements.

    Shape:
        `[N, C, H, W]` becomes `[N, C, H', W']`, with the sizes as for `Conv2D`.

    Examples:
        >>> nn.AvgPool2D(2)(dygrad.arange(8.0).reshape([1, 1, 2, 4])).tolist()
        [[[[2.5, 4.5]]]]
    """


@spatial(3)
class AvgPool3D(_AvgPool):
    """`functional.avg_pool3d` as a layer."""


@spatial(1)
class LPPool1D(_LPPool):
    """`functional.lp_pool1d` as a layer."""


@spatial(2)
class LPPool2D(_LPPool):
    """`functional.lp_pool2d` as a layer."""


@spatial(1)
class MaxUnPool1D(_MaxUnPool):
    """`functional.max_unpool1d` as a layer."""


@spatial(2)
class MaxUnPool2D(_MaxUnPool):
    """`functional.max_unpool2d` as a layer."""


@spatial(3)
class MaxUnPool3D(_MaxUnPool):
    """`functional.max_unpool3d` as a layer."""


@spatial(1)
class AdaptiveAvgPool1D(_AdaptiveAvgPool):
    """`functional.adaptive_avg_pool1d` as a layer."""

    def __init__(self, output_size: OutputSize, name: str | None = None) -> None:
        super().__init__(output_size, "NCL", name)


@spatial(2)
class AdaptiveAvgPool2D(_AdaptiveAvgPool):
    """Averages images of any size down to a fixed size, with windows that cover them evenly.

    Args:
        output_size: One size, or a pair in which None keeps the input's size.
        data_format: "NCHW" or "NHWC".
        name: Unused.

    Shape:
        `[N, C, H, W]` becomes `[N, C, *output_size]`.

    Examples:
        >>> nn.AdaptiveAvgPool2D(1)(dygrad.ones([2, 8, 5, 7])).shape
        [2, 8, 1, 1]
    """


@spatial(3)
class AdaptiveAvgPool3D(_AdaptiveAvgPool):
    """`functional.adaptive_avg_pool3d` as a layer."""


@spatial(1)
class AdaptiveMaxPool1D(_AdaptiveMaxPool):
    """`functional.adaptive_max_pool1d` as a layer."""


@spatial(2)
class AdaptiveMaxPool2D(_AdaptiveMaxPool):
    """`functional.adaptive_max_pool2d` as a layer."""


@spatial(3)
class AdaptiveMaxPool3D(_AdaptiveMaxPool):
    """`functional.adaptive_max_pool3d` as a layer."""


AdaptiveAvgPool1d, AdaptiveMaxPool1d = AdaptiveAvgPool1D, AdaptiveMaxPool1D
AdaptiveAvgPool2d, AdaptiveMaxPool2d = AdaptiveAvgPool2D, AdaptiveMaxPool2D
AdaptiveAvgPool3d, AdaptiveMaxPool3d = AdaptiveAvgPool3D, AdaptiveMaxPool3D
LPPool1d, LPPool2d = LPPool1D, LPPool2D
MaxUnpool1d, MaxUnpool2d, MaxUnpool3d = MaxUnPool1D, MaxUnPool2D, MaxUnPool3D


class _FractionalMaxPool(Layer):
    _rank: int

    def __init__(
        self,
        output_size: OutputSize,
        kernel_size: Sizes | None = None,
        random_u: float | None = None,
        return_mask: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._output_size, self._kernel_size, self._random_u = output_size, kernel_size, random_u
        self._return_mask, self._name = return_mask, name

    def forward(self, x: Tensor) -> Any:
        options = self._output_size, self._kernel_size, self._random_u, self._return_mask
        return _pooling.fractional_maximum(self._rank, x, *options)

    def extra_repr(self) -> str:
        return f"output_size={self._output_size}, return_mask={self._return_mask}"


@spatial(2)
class FractionalMaxPool2D(_FractionalMaxPool):
    """`functional.fractional_max_pool2d` as a layer."""


@spatial(3)
class FractionalMaxPool3D(_FractionalMaxPool):
    """`functional.fractional_max_pool3d` as a layer."""
