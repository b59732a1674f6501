"""ResNet (He et al., 2015), and its wide and grouped forms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dygrad import nn
from dygrad._binding.api import api
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.vision.models._weights import with_weights

__all__ = [
    "BasicBlock",
    "BottleneckBlock",
    "ResNet",
    "resnet101",
    "resnet152",
    "resnet18",
    "resnet34",
    "resnet50",
    "resnext101_32x4d",
    "resnext101_64x4d",
    "resnext152_32x4d",
    "resnext152_64x4d",
    "resnext50_32x4d",
    "resnext50_64x4d",
    "wide_resnet101_2",
    "wide_resnet50_2",
]

_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


def _conv(
    inputs: int, outputs: int, size: int, stride: int = 1, dilation: int = 1, groups: int = 1
) -> nn.Layer:
    return nn.Conv2D(inputs, outputs, size, stride, size // 2 * dilation, dilation, groups, bias_attr=False)


class BasicBlock(nn.Layer):
    """Two 3x3 convolutions beside a shortcut."""

    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        if (groups, base_width, dilation) != (1, 64, 1):
            raise InvalidArgumentError(
                "BasicBlock: groups, base_width and dilation must be 1, 64 and 1, but they are "
                f"{groups}, {base_width} and {dilation}. Use BottleneckBlock."
            )
        norm = norm_layer or nn.BatchNorm2D
        self.conv1, self.bn1, self.relu = _conv(inplanes, planes, 3, stride), norm(planes), nn.ReLU()
        self.conv2, self.bn2 = _conv(planes, planes, 3), norm(planes)
        self.downsample, self.stride = downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        out = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        return self.relu(out + (x if self.downsample is None else self.downsample(x)))


class BottleneckBlock(nn.Layer):
    """A 3x3 convolution between two pointwise ones, beside a shortcut."""

    expansion = 4

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Layer | None = None,
        groups: int = 1,
        base_width: int = 64,
        dilation: int = 1,
        norm_layer: Callable[[int], nn.Layer] | None = None,
    ) -> None:
        super().__init__()
        norm = norm_layer or nn.BatchNorm2D
        width, outputs = planes * base_width // 64 * groups, planes * self.expansion
        self.conv1, self.bn1 = _conv(inplanes, width, 1), norm(width)
        self.conv2, self.bn2 = _conv(width, width, 3, stride, dilation, groups), norm(width)
        self.conv3, self.bn3 = _conv(width, outputs, 1), norm(outputs)
        self.relu, self.downsample, self.stride = nn.ReLU(), downsample, stride

    def forward(self, x: Tensor) -> Tensor:
        out = self.relu(self.bn1(self.conv1(x)))
        out = self.bn3(self.conv3(self.relu(self.bn2(self.conv2(out)))))
        return self.relu(out + (x if self.downsample is None else self.downsample(x)))


class ResNet(nn.Layer):
    """Four stages of `block`. `num_classes=0` leaves out the classifier, and `with_pool=False` the pool."""

    def __init__(
        self,
        block: type[BasicBlock | BottleneckBlock],
        depth: int = 50,
        width: int = 64,
        num_classes: int = 1000,
        with_pool: bool = True,
        groups: int = 1,
    ) -> None:
        super().__init__()
        if depth not in _BLOCKS:
            raise InvalidArgumentError(f"ResNet: depth must be one of {list(_BLOCKS)}, but it is {depth!r}.")
        self.num_classes, self.with_pool, self.groups, self.base_width = num_classes, with_pool, groups, width
        self.inplanes, self.dilation = 64, 1
        self._norm_layer: Callable[[int], nn.Layer] = nn.BatchNorm2D
        self.conv1, self.bn1, self.relu = _conv(3, 64, 7, 2), nn.BatchNorm2D(64), nn.ReLU()
        self.maxpool = nn.MaxPool2D(3, 2, 1)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            self._make_layer(block, 64 << stage, count, 2 if stage else 1)
            for stage, count in enumerate(_BLOCKS[depth])
        )
        if with_pool:
            self.avgpool = nn.AdaptiveAvgPool2D((1, 1))
        if num_classes > 0:
            self.fc = nn.Linear(self.inplanes, num_classes)

    def _make_layer(
        self,
        block: type[BasicBlock | BottleneckBlock],
        planes: int,
        blocks: int,
        stride: int = 1,
        dilate: bool = False,
    ) -> nn.Layer:
        """One stage. Subclasses call this, so it keeps Paddle's parameters and its way of calling `block`."""
        norm, dilation = self._norm_layer, self.dilation
        if dilate:
            self.dilation, stride = dilation * stride, 1
        inputs, outputs, shortcut = self.inplanes, planes * block.expansion, None
        if stride != 1 or inputs != outputs:
            shortcut = nn.Sequential(_conv(inputs, outputs, 1, stride), norm(outputs))
        self.inplanes = outputs
        first = block(inputs, planes, stride, shortcut, self.groups, self.base_width, dilation, norm)
        rest = [
            block(outputs, planes, groups=self.groups, base_width=self.base_width, norm_layer=norm)
            for _ in range(blocks - 1)
        ]
        return nn.Sequential(first, *rest)

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        x = self.avgpool(x) if self.with_pool else x
        return self.fc(x.flatten(1)) if self.num_classes > 0 else x


def _resnet(name: str, depth: int, pretrained: bool, **options: Any) -> ResNet:
    return with_weights(
        ResNet(BasicBlock if depth < 50 else BottleneckBlock, depth, **options), name, pretrained
    )


@api
def resnet18(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNet with 18 layers. `kwargs` go to `ResNet`."""
    return _resnet("resnet18", 18, pretrained, **kwargs)


@api
def resnet34(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNet with 34 layers. `kwargs` go to `ResNet`."""
    return _resnet("resnet34", 34, pretrained, **kwargs)


@api
def resnet50(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNet with 50 layers. `kwargs` go to `ResNet`."""
    return _resnet("resnet50", 50, pretrained, **kwargs)


@api
def resnet101(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNet with 101 layers. `kwargs` go to `ResNet`."""
    return _resnet("resnet101", 101, pretrained, **kwargs)


@api
def resnet152(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNet with 152 layers. `kwargs` go to `ResNet`."""
    return _resnet("resnet152", 152, pretrained, **kwargs)


@api
def wide_resnet50_2(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNet-50 with bottlenecks twice as wide. `kwargs` go to `ResNet`."""
    return _resnet("wide_resnet50_2", 50, pretrained, width=128, **kwargs)


@api
def wide_resnet101_2(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNet-101 with bottlenecks twice as wide. `kwargs` go to `ResNet`."""
    return _resnet("wide_resnet101_2", 101, pretrained, width=128, **kwargs)


@api
def resnext50_32x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNeXt-50 with 32 groups. `kwargs` go to `ResNet`."""
    return _resnet("resnext50_32x4d", 50, pretrained, groups=32, width=4, **kwargs)


@api
def resnext50_64x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNeXt-50 with 64 groups. `kwargs` go to `ResNet`."""
    return _resnet("resnext50_64x4d", 50, pretrained, groups=64, width=4, **kwargs)


@api
def resnext101_32x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNeXt-101 with 32 groups. `kwargs` go to `ResNet`."""
    return _resnet("resnext101_32x4d", 101, pretrained, groups=32, width=4, **kwargs)


@api
def resnext101_64x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNeXt-101 with 64 groups. `kwargs` go to `ResNet`."""
    return _resnet("resnext101_64x4d", 101, pretrained, groups=64, width=4, **kwargs)


@api
def resnext152_32x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNeXt-152 with 32 groups. `kwargs` go to `ResNet`."""
    return _resnet("resnext152_32x4d", 152, pretrained, groups=32, width=4, **kwargs)


@api
def resnext152_64x4d(pretrained: bool = False, **kwargs: Any) -> ResNet:
    """ResNeXt-152 with 64 groups. `kwargs` go to `ResNet`."""
    return _resnet("resnext152_64x4d", 152, pretrained, groups=64, width=4, **kwargs)
