"""MobileNetV2 (Sandler and others, 2018)."""

from functools import partial
from typing import Any

from dygrad import nn
from dygrad._binding.api import api
from dygrad._binding.numbers import positive
from dygrad.kernels.core.tensor import Tensor
from dygrad.vision.models._weights import with_weights
from dygrad.vision.ops import ConvNormActivation

__all__ = ["MobileNetV2", "mobilenet_v2"]

# Each stage's width, number of blocks, and first stride.
_STAGES = (16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
_unit = partial(ConvNormActivation, activation_layer=nn.ReLU6)


def rounded_width(channels: float) -> int:
    """The nearest multiple of 8 that is at most a tenth smaller."""
    nearest = max(int(channels + 4) // 8, 1) * 8
    return nearest + 8 * (nearest < 0.9 * channels)


class _Block(nn.Layer):
    def __init__(self, channels: int, inner: int, width: int, stride: int) -> None:
        super().__init__()
        self.use_res_connect = stride == 1 and channels == width
        self.conv = nn.Sequential(
            *([] if inner == channels else [_unit(channels, inner, 1)]),
            _unit(inner, inner, 3, stride, groups=inner),
            nn.Conv2D(inner, width, 1, bias_attr=False),
            nn.BatchNorm2D(width),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x) if self.use_res_connect else self.conv(x)


class MobileNetV2(nn.Layer):
    """MobileNetV2, `scale` times as wide as in the paper. With `num_classes=0` it gives features."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.num_classes, self.with_pool = num_classes, with_pool
        channels = rounded_width(32 * positive(scale, "MobileNetV2", "scale"))
        self.last_channel = rounded_width(1280 * max(scale, 1))
        layers: list[nn.Layer] = [_unit(3, channels, 3, 2)]
        for stage, (size, depth, stride) in enumerate(_STAGES):
            width = rounded_width(size * scale)
            for i in range(depth):
                layers.append(_Block(channels, channels * (6 if stage else 1), width, 1 if i else stride))
                channels = width
        self.features = nn.Sequential(*layers, _unit(channels, self.last_channel, 1))
        if with_pool:
            self.pool2d_avg = nn.AdaptiveAvgPool2D(1)
        if num_classes > 0:
            self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(self.last_channel, num_classes))

    def forward(self, x: Tensor) -> Tensor:
        x = self.features(x)
        x = self.pool2d_avg(x) if self.with_pool else x
        return self.classifier(x.flatten(1)) if self.num_classes > 0 else x


@api
def mobilenet_v2(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> MobileNetV2:
    """Build a `MobileNetV2`. `kwargs` go to that class."""
    return with_weights(MobileNetV2(scale, **kwargs), f"mobilenet_v2_x{float(scale)}", pretrained)
