"""MobileNetV3 (Howard and others, 2019)."""

from functools import partial
from typing import Any

from dygrad import nn
from dygrad._binding.api import api
from dygrad._binding.numbers import positive
from dygrad.kernels.core.tensor import Tensor
from dygrad.vision.models._weights import with_weights
from dygrad.vision.models.mobilenetv2 import rounded_width
from dygrad.vision.ops import ConvNormActivation

__all__ = ["MobileNetV3Large", "MobileNetV3Small", "mobilenet_v3_large", "mobilenet_v3_small"]

_unit = partial(ConvNormActivation, norm_layer=partial(nn.BatchNorm2D, epsilon=0.001, momentum=0.99))


class _SqueezeExcitation(nn.Layer):
    def __init__(self, channels: int) -> None:
        super().__init__()
        inner = rounded_width(channels // 4)
        self.avgpool = nn.AdaptiveAvgPool2D(1)
        self.fc1, self.fc2 = nn.Conv2D(channels, inner, 1), nn.Conv2D(inner, channels, 1)
        self.activation, self.scale_activation = nn.ReLU(), nn.Hardsigmoid()

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale_activation(self.fc2(self.activation(self.fc1(self.avgpool(x)))))


class _Block(nn.Sequential):
    def __init__(
        self, channels: int, inner: int, width: int, window: int, stride: int, is_gated: bool, is_early: bool
    ) -> None:
        super().__init__()
        self.use_res_connect = stride == 1 and channels == width
        active = partial(_unit, activation_layer=nn.ReLU if is_early else nn.Hardswish)
        if inner != channels:
            self.expand_conv = active(channels, inner, 1)
        self.bottleneck_conv = active(inner, inner, window, stride, groups=inner)
        if is_gated:
            self.mid_se = _SqueezeExcitation(inner)
        self.linear_conv = _unit(inner, width, 1, activation_layer=None)

    def forward(self, input: Tensor) -> Tensor:
        out: Tensor = super().forward(input)
        return input + out if self.use_res_connect else out


class MobileNetV3(nn.Layer):
    """What the two sizes share."""

    _BLOCKS: tuple[tuple[int, int, int, int], ...]  # inner width, width, window and stride
    _UNGATED: tuple[int, ...]  # the blocks that have no squeeze and excitation
    _EARLY: int  # how many blocks use ReLU
    _HIDDEN: int  # the classifier's width

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.scale = positive(scale, type(self).__name__, "scale")
        self.num_classes, self.with_pool = num_classes, with_pool
        channels, self.last_channel = rounded_width(16 * scale), rounded_width(self._HIDDEN * scale)
        self.conv = _unit(3, channels, 3, 2, activation_layer=nn.Hardswish)
        blocks = []
        for i, (inner, width, window, stride) in enumerate(self._BLOCKS):
            inner, width = rounded_width(inner * scale), rounded_width(width * scale)
            blocks.append(
                _Block(channels, inner, width, window, stride, i not in self._UNGATED, i < self._EARLY)
            )
            channels = width
        self.blocks, self.lastconv_out_channels = nn.Sequential(*blocks), 6 * channels
        self.lastconv = _unit(channels, 6 * channels, 1, activation_layer=nn.Hardswish)
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier = nn.Sequential(
                *(nn.Linear(6 * channels, self.last_channel), nn.Hardswish(), nn.Dropout(0.2)),
                nn.Linear(self.last_channel, num_classes),
            )

    def forward(self, x: Tensor) -> Tensor:
        x = self.lastconv(self.blocks(self.conv(x)))
        x = self.avgpool(x) if self.with_pool else x
        return self.classifier(x.flatten(1)) if self.num_classes > 0 else x


class MobileNetV3Small(MobileNetV3):
    """Small MobileNetV3, `scale` times as wide as in the paper. With `num_classes=0` it gives features."""

    _BLOCKS = (
        *((16, 16, 3, 2), (72, 24, 3, 2), (88, 24, 3, 1), (96, 40, 5, 2), (240, 40, 5, 1), (240, 40, 5, 1)),
        *((120, 48, 5, 1), (144, 48, 5, 1), (288, 96, 5, 2), (576, 96, 5, 1), (576, 96, 5, 1)),
    )
    _UNGATED, _EARLY, _HIDDEN = (1, 2), 3, 1024


class MobileNetV3Large(MobileNetV3):
    """Large MobileNetV3, `scale` times as wide as in the paper. With `num_classes=0` it gives features."""

    _BLOCKS = (
        *((16, 16, 3, 1), (64, 24, 3, 2), (72, 24, 3, 1), (72, 40, 5, 2), (120, 40, 5, 1), (120, 40, 5, 1)),
        *((240, 80, 3, 2), (200, 80, 3, 1), (184, 80, 3, 1), (184, 80, 3, 1), (480, 112, 3, 1)),
        *((672, 112, 3, 1), (672, 160, 5, 2), (960, 160, 5, 1), (960, 160, 5, 1)),
    )
    _UNGATED, _EARLY, _HIDDEN = (0, 1, 2, 6, 7, 8, 9), 6, 1280


@api
def mobilenet_v3_small(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV3Small:
    """Build a `MobileNetV3Small`. `kwargs` go to that class."""
    return with_weights(MobileNetV3Small(scale, **kwargs), f"mobilenet_v3_small_x{float(scale)}", pretrained)


@api
def mobilenet_v3_large(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV3Large:
    """Build a `MobileNetV3Large`. `kwargs` go to that class."""
    return with_weights(MobileNetV3Large(scale, **kwargs), f"mobilenet_v3_large_x{float(scale)}", pretrained)
