"""Convolution and pooling layers of real networks, forward and backward: part of the group "sweep"."""

from dataclasses import dataclass

from benchmarks.dialects import Dialect, Step, Tensor, computed
from benchmarks.workloads import WORKLOADS, Workload


def _step(
    d: Dialect, function: str, shapes: list[tuple[int, ...]], dtype: str, constants: int, **options: int
) -> Step:
    """As `forward_backward`, in any dtype. The first `constants` inputs get no gradient."""
    inputs = [d.tensor(d.normal(*shape).astype(dtype), i >= constants) for i, shape in enumerate(shapes)]
    leaves: list[Tensor] = inputs[constants:]
    d.leaves += leaves
    # The two APIs name a transposed convolution differently.
    op = getattr(d.F, function, None) or getattr(d.F, function.replace("2d_transpose", "_transpose2d"))
    seed = d.tensor(d.normal(*op(*inputs, **options).shape).astype(dtype))

    def step() -> Tensor:
        for tensor in leaves:
            d.clear(tensor)
        out = op(*inputs, **options)
        computed(out).backward(seed)
        for tensor in leaves:
            computed(tensor.grad)
        return out

    return step


@dataclass
class Convolution:
    x: tuple[int, ...]
    channels: int
    taps: int
    stride: int = 1
    groups: int = 1
    dilation: int = 1
    dtype: str = "float32"
    is_first: bool = False  # its input is data, and needs no gradient
    is_transposed: bool = False

    def __call__(self, d: Dialect) -> Step:
        rank = len(self.x) - 2
        pair = (self.x[1], self.channels) if self.is_transposed else (self.channels, self.x[1])
        weight = (pair[0], pair[1] // self.groups, *[self.taps] * rank)
        function = f"conv{rank}d{'_transpose' * self.is_transposed}"
        padding = 0 if self.taps == self.stride else (self.taps - 1) // 2 * self.dilation
        options = {
            "stride": self.stride,
            "padding": padding,
            "groups": self.groups,
            "dilation": self.dilation,
        }
        return _step(d, function, [self.x, weight], self.dtype, self.is_first, **options)


@dataclass
class Pooling:
    function: str
    x: tuple[int, ...]
    taps: int
    stride: int
    padding: int = 0

    def __call__(self, d: Dialect) -> Step:
        return _step(
            d,
            self.function,
            [self.x],
            "float32",
            0,
            kernel_size=self.taps,
            stride=self.stride,
            padding=self.padding,
        )


LAYERS: dict[str, Convolution | Pooling] = {
    "resnet_stem": Convolution((8, 3, 224, 224), 64, 7, 2, is_first=True),
    "resnet_3x3_56": Convolution((8, 64, 56, 56), 64, 3),
    "resnet_3x3_14": Convolution((8, 256, 14, 14), 256, 3),
    "resnet_3x3_7": Convolution((8, 512, 7, 7), 512, 3),
    "resnet_3x3_stride_2": Convolution((8, 128, 56, 56), 128, 3, 2),
    "resnet_expand_56": Convolution((8, 64, 56, 56), 256, 1),
    "resnet_reduce_14": Convolution((8, 1024, 14, 14), 256, 1),
    "resnet_expand_7": Convolution((8, 512, 7, 7), 2048, 1),
    "resnet_shortcut": Convolution((8, 256, 28, 28), 512, 1, 2),
    "resnext_grouped": Convolution((8, 256, 28, 28), 256, 3, groups=32),
    "mobilenet_stem": Convolution((8, 3, 224, 224), 32, 3, 2, is_first=True),
    "mobilenet_depthwise_112": Convolution((8, 32, 112, 112), 32, 3, groups=32),
    "mobilenet_depthwise_56": Convolution((8, 144, 56, 56), 144, 3, 2, 144),
    "mobilenet_depthwise_14": Convolution((8, 384, 14, 14), 384, 3, groups=384),
    "mobilenet_depthwise_5x5": Convolution((8, 960, 7, 7), 960, 5, groups=960),
    "mobilenet_expand_112": Convolution((4, 16, 112, 112), 96, 1),
    "mobilenet_project_56": Convolution((8, 144, 56, 56), 24, 1),
    "vit_patches": Convolution((4, 3, 224, 224), 768, 16, 16, is_first=True),
    "inception_5x5_35": Convolution((5, 48, 35, 35), 64, 5),
    "deeplab_dilated_33": Convolution((2, 256, 33, 33), 256, 3, dilation=6),
    "dcgan_transposed": Convolution((16, 128, 16, 16), 64, 4, 2, is_transposed=True),
    "dcgan_to_rgb": Convolution((16, 64, 32, 32), 3, 4, 2, is_transposed=True),
    "dcgan_from_rgb": Convolution((16, 3, 64, 64), 64, 4, 2),
    "lenet_5x5": Convolution((64, 6, 14, 14), 16, 5),
    "wavenet_1d": Convolution((4, 64, 4001), 128, 3, dilation=128),
    "unet_3d": Convolution((1, 16, 21, 33, 33), 32, 3),
    "conv_3x3_float64": Convolution((4, 64, 29, 29), 64, 3, dtype="float64"),
    "conv_stride_2_float64": Convolution((4, 45, 27, 31), 70, 3, 2, dtype="float64"),
    "resnet_max_pool": Pooling("max_pool2d", (8, 64, 112, 112), 3, 2, 1),
    "vgg_max_pool": Pooling("max_pool2d", (8, 256, 28, 28), 2, 2),
    "densenet_avg_pool": Pooling("avg_pool2d", (8, 128, 56, 56), 2, 2),
}

WORKLOADS.update({name: Workload("sweep", layer) for name, layer in LAYERS.items()})
