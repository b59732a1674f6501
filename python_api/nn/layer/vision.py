"""Layers that resize images, or move pixels between channels and space."""

from __future__ import annotations

from dygrad._binding.arguments import Integers
from dygrad._binding.numbers import choice, integer
from dygrad.kernels.core.tensor import Tensor
from dygrad.nn.functional._interpolation import Scales, interpolate
from dygrad.nn.functional.vision import channel_shuffle, pixel_shuffle, pixel_unshuffle
from dygrad.nn.layer.layers import Layer

__all__ = [
    "ChannelShuffle",
    "PixelShuffle",
    "PixelUnshuffle",
    "Upsample",
    "UpsamplingBilinear2D",
    "UpsamplingBilinear2d",
    "UpsamplingNearest2D",
    "UpsamplingNearest2d",
]


class Upsample(Layer):
    """Resizes the spatial axes of its input, with `functional.interpolate`.

    Args:
        size: The new spatial sizes. Give either this or `scale_factor`.
        scale_factor: A factor, or one for each spatial axis. The new sizes are rounded down.
        mode: "nearest" or "area"; "linear", "bilinear" or "trilinear" for 1, 2 or 3 axes; or "bicubic" for 2.
        align_corners: Whether input and output line up at the centres of the corner pixels, and not at their
            outer edges.
        align_mode: In the linear modes, 1 lines them up at the centre of the first pixel.
        data_format: A format such as "NCHW" or "NHWC". By default the channels come first.
        recompute_scale_factor: Whether to sample by the ratio of the sizes, and not by `scale_factor`.
        name: Unused.

    Shape:
        `[N, C, ...]` with 1 to 3 spatial axes becomes `[N, C, *size]`.

    Examples:
        >>> nn.Upsample(scale_factor=2)(dygrad.ones([1, 3, 4, 5])).shape
        [1, 3, 8, 10]
    """

    def __init__(
        self,
        size: Integers | None = None,
        scale_factor: Scales | None = None,
        mode: str = "nearest",
        align_corners: bool = False,
        align_mode: int = 0,
        data_format: str | None = None,
        recompute_scale_factor: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.align_mode, self.data_format = align_corners, align_mode, data_format
        self.recompute_scale_factor, self.name = recompute_scale_factor, name

    def forward(self, x: Tensor) -> Tensor:
        return interpolate(
            x,
            self.size,
            self.scale_factor,
            self.mode,
            self.align_corners,
            self.align_mode,
            self.data_format,
            self.recompute_scale_factor,
        )

    def extra_repr(self) -> str:
        target = f"size={self.size}" if self.scale_factor is None else f"scale_factor={self.scale_factor}"
        return (
            f"{target}, mode={self.mode}, align_corners={self.align_corners}, align_mode={self.align_mode}, "
            f"data_format={self.data_format}"
        )


class _Upsampling2D(Upsample):
    _mode: str

    def __init__(
        self,
        size: Integers | None = None,
        scale_factor: Scales | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(size, scale_factor, self._mode, self._mode == "bilinear", 0, data_format, None, name)


class UpsamplingNearest2D(_Upsampling2D):
    """Resizes images by copying the nearest pixel."""

    _mode = "nearest"


class UpsamplingBilinear2D(_Upsampling2D):
    """Resizes images bilinearly, with `align_corners`."""

    _mode = "bilinear"


UpsamplingNearest2d, UpsamplingBilinear2d = UpsamplingNearest2D, UpsamplingBilinear2D


class _Shuffle(Layer):
    def __init__(self, arg: str, factor: int, data_format: str, name: str | None) -> None:
        super().__init__()
        op = type(self).__name__
        self._arg, self._factor, self._name = arg, integer(factor, op, arg, 1), name
        self._data_format = choice(data_format, op, "data_format", "NCHW", "NHWC")

    def extra_repr(self) -> str:
        return f"{self._arg}={self._factor}, data_format={self._data_format}"


class PixelShuffle(_Shuffle):
    """`functional.pixel_shuffle` as a layer."""

    def __init__(self, upscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__("upscale_factor", upscale_factor, data_format, name)

    def forward(self, x: Tensor) -> Tensor:
        return pixel_shuffle(x, self._factor, self._data_format)


class PixelUnshuffle(_Shuffle):
    """`functional.pixel_unshuffle` as a layer."""

    def __init__(self, downscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__("downscale_factor", downscale_factor, data_format, name)

    def forward(self, x: Tensor) -> Tensor:
        return pixel_unshuffle(x, self._factor, self._data_format)


class ChannelShuffle(_Shuffle):
    """`functional.channel_shuffle` as a layer."""

    def __init__(self, groups: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__("groups", groups, data_format, name)

    def forward(self, x: Tensor) -> Tensor:
        return channel_shuffle(x, self._factor, self._data_format)
