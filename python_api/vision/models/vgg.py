"""VGG (Simonyan and Zisserman, 2014)."""

from collections.abc import Sequence
from typing import Any

from dygrad import nn
from dygrad._binding.api import api
from dygrad.kernels.core.tensor import Tensor
from dygrad.vision.models._weights import with_weights

__all__ = ["VGG", "vgg11", "vgg13", "vgg16", "vgg19"]


class VGG(nn.Layer):
    """`features`, which must give 512 channels, then a pool to 7 by 7, and three linear layers."""

    def __init__(self, features: nn.Layer, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        self.features, self.num_classes, self.with_pool = features, num_classes, with_pool
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D((7, 7))
        if num_classes > 0:
            self.classifier = nn.Sequential(
                *(nn.Linear(512 * 7 * 7, 4096), nn.ReLU(), nn.Dropout()),
                *(nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout()),
                nn.Linear(4096, num_classes),
            )

    def forward(self, x: Tensor) -> Tensor:
        x = self.features(x)
        x = self.avgpool(x) if self.with_pool else x
        return self.classifier(x.flatten(1)) if self.num_classes > 0 else x


def _vgg(depths: Sequence[int], pretrained: bool, batch_norm: bool, options: dict[str, Any]) -> VGG:
    layers: list[nn.Layer] = []
    channels = 3
    for width, depth in zip((64, 128, 256, 512, 512), depths):
        for _ in range(depth):
            layers.append(nn.Conv2D(channels, width, 3, padding=1))
            layers += [nn.BatchNorm2D(width), nn.ReLU()] if batch_norm else [nn.ReLU()]
            channels = width
        layers.append(nn.MaxPool2D(2, 2))
    name = f"vgg{sum(depths) + 3}{' with batch_norm' if batch_norm else ''}"
    return with_weights(VGG(nn.Sequential(*layers), **options), name, pretrained)


@api
def vgg11(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """VGG with 11 layers. `kwargs` go to `VGG`."""
    return _vgg((1, 1, 2, 2, 2), pretrained, batch_norm, kwargs)


@api
def vgg13(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """VGG with 13 layers. `kwargs` go to `VGG`."""
    return _vgg((2, 2, 2, 2, 2), pretrained, batch_norm, kwargs)


@api
def vgg16(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """VGG with 16 layers. `kwargs` go to `VGG`."""
    return _vgg((2, 2, 3, 3, 3), pretrained, batch_norm, kwargs)


@api
def vgg19(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> VGG:
    """VGG with 19 layers. `kwargs` go to `VGG`."""
    return _vgg((2, 2, 4, 4, 4), pretrained, batch_norm, kwargs)
