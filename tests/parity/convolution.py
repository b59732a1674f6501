import numpy as np

from tests.parity.table import case, each, functional, layer, normal, uniform

LINES, IMAGES, VOLUMES = normal(2, 4, 9), normal(2, 4, 7, 8), normal(1, 4, 4, 5, 6)
WINDOW, UNEVEN = (3, 2, 2), [1, 0, 2, 1, 0, 1]
LAST = {3: "NLC", 4: "NHWC", 5: "NDHWC"}


def call(name, *inputs, differs=None, **kwargs):
    function = lambda p, *args: getattr(functional(p), name)(*args, **kwargs)  # noqa: E731
    case(function, *inputs, label=name, differs=differs)


def build(name, *args, x, differs=None, **kwargs):
    layer(lambda p: getattr(p.nn, name)(*args, **kwargs), x, label=name, differs=differs)


def convolutions(x, names):
    conv, transpose, conv_layer, transpose_layer = names.split()
    last, window, data_format = np.moveaxis(x, 1, -1), WINDOW[: x.ndim - 2], LAST[x.ndim]
    weight, grouped = normal(4, 4, *window), normal(4, 2, *window)
    for name in (conv, transpose):
        call(name, x, weight, normal(4))
        call(name, x, grouped, stride=2, padding=1, dilation=2, groups=2)
        call(name, x, weight, stride=2, padding="same")
        call(name, last, weight, normal(4), padding=UNEVEN[: 2 * len(window)], data_format=data_format)
    call(conv, x, normal(8, 1, *window), padding="VALID", groups=4)
    call(transpose, x, weight, stride=3, padding=1, output_padding=2)
    call(transpose, x, weight, stride=2, output_size=[2 * n + k - 1 for n, k in zip(x.shape[2:], window)])
    build(conv_layer, 4, 6, window, 2, 1, groups=2, x=x)
    build(conv_layer, 4, 6, 2, dilation=2, bias=False, data_format=data_format, x=last)
    for mode in ("reflect", "replicate", "circular"):
        build(conv_layer, 4, 2, 3, padding=2, padding_mode=mode, x=x)
    build(transpose_layer, 4, 6, window, 2, 1, 1, groups=2, bias_attr=False, x=x)


def poolings(x, names):
    maximum, average, unpool, maximum_layer, average_layer, unpool_layer = names.split()
    rank = x.ndim - 2
    for name in (maximum, average):
        call(name, x, 2)
        call(name, x, 3, 2, 1, ceil_mode=True)
        call(name, x, WINDOW[:rank], 2, "SAME")
        call(name, x, 3, 1, UNEVEN[: 2 * rank])
        if rank > 1:
            call(name, np.moveaxis(x, 1, -1), 2, data_format=LAST[x.ndim])
    call(maximum, x, 3, 2, 1, return_mask=True)
    call(average, x, 3, 2, 1, exclusive=False, ceil_mode=True)
    build(maximum_layer, 3, 2, 1, True, x=x)
    build(average_layer, 3, 2, 1, exclusive=False, x=x)

    def restored(p, x, keeps_size):
        pooled = getattr(functional(p), maximum)(x, 2, return_mask=True)
        size = x.shape if keeps_size else None
        as_layer = getattr(p.nn, unpool_layer)(2, output_size=size)
        return [getattr(functional(p), unpool)(*pooled, 2, output_size=size), as_layer(*pooled)]

    case(restored, x, True, label=unpool)
    case(restored, normal(2, 2, *[4] * rank), False, label=unpool)


def adaptive_poolings(x, names):
    maximum, average, maximum_layer, average_layer = names.split()
    for size in (1, 3, [11, 2, 3][: x.ndim - 2] if x.ndim > 3 else 11):
        call(average, x, size)
        call(maximum, x, size, True)
    build(average_layer, 2, x=x)
    build(maximum_layer, 2, True, x=x)


convolutions(LINES, "conv1d conv1d_transpose Conv1D Conv1DTranspose")
convolutions(IMAGES, "conv2d conv2d_transpose Conv2D Conv2DTranspose")
convolutions(VOLUMES, "conv3d conv3d_transpose Conv3D Conv3DTranspose")
poolings(LINES, "max_pool1d avg_pool1d max_unpool1d MaxPool1D AvgPool1D MaxUnPool1D")
poolings(IMAGES, "max_pool2d avg_pool2d max_unpool2d MaxPool2D AvgPool2D MaxUnPool2D")
poolings(VOLUMES, "max_pool3d avg_pool3d max_unpool3d MaxPool3D AvgPool3D MaxUnPool3D")
adaptive_poolings(LINES, "adaptive_max_pool1d adaptive_avg_pool1d AdaptiveMaxPool1D AdaptiveAvgPool1D")
adaptive_poolings(IMAGES, "adaptive_max_pool2d adaptive_avg_pool2d AdaptiveMaxPool2D AdaptiveAvgPool2D")
adaptive_poolings(VOLUMES, "adaptive_max_pool3d adaptive_avg_pool3d AdaptiveMaxPool3D AdaptiveAvgPool3D")

FILTERS, POSITIVE = normal(4, 4, 3, 3), uniform(2, 2, 7, 8, low=0.5, high=2)
call("conv2d", IMAGES, FILTERS, padding=[[0, 0], [0, 0], [1, 2], [0, 1]])
call("conv2d", IMAGES, FILTERS, padding="same", dilation=2, differs='`padding="SAME"` with `dilation`')
call("conv2d_transpose", IMAGES, FILTERS, dilation=2, output_padding=1, differs="`output_padding`")
build("Conv2D", 4, 2, 3, padding=[1, 2], padding_mode="reflect", x=IMAGES, differs="`padding_mode`")
layer(lambda p: p.nn.Conv2DTranspose(4, 2, 3, 2), IMAGES, call=lambda net, x: net(x, output_size=[16, 17]))

each("max_pool2d avg_pool2d", IMAGES, 9, within=functional)
call("adaptive_avg_pool2d", IMAGES, [None, 2], data_format="NHWC")
call("avg_pool2d", IMAGES, 2, divisor_override=3)
call("avg_pool2d", IMAGES, 3, 2, 1, divisor_override=3, differs="`divisor_override`")
call("avg_pool2d", IMAGES, 2, 2, "SAME", exclusive=False, differs="`avg_pool` with `exclusive=False`")
call("max_pool2d", IMAGES, 2, dilation=2, differs="Pooling arguments")

call("lp_pool1d", POSITIVE[0], 3.0, 3, 2, ceil_mode=True)
call("lp_pool2d", POSITIVE, 2.0, 3, 2, 1)
build("LPPool1D", 2, 2, x=POSITIVE[0])
build("LPPool2D", 1.5, 2, data_format="NHWC", x=POSITIVE)

call("unfold", IMAGES, [3, 2], [2, 1], [1, 0, 2, 1], [1, 2])
call("fold", normal(2, 8, 12), [6, 4], 2, [2, 1], [1, 0])
build("Unfold", 3, 2, 1, 2, x=IMAGES)
build("Fold", [4, 5], 2, x=normal(2, 8, 12))

for size, window, u in [((5, 3), None, 0.3), ((None, 7), None, 0.95), (4, (2, 3), 0.6), ((1, 8), 3, 0.5)]:
    layer(lambda p, o=(size, window, u): p.nn.FractionalMaxPool2D(*o, True), normal(2, 2, 7, 10))
layer(lambda p: p.nn.FractionalMaxPool3D((2, 3, 4), random_u=0.7), normal(1, 2, 5, 7, 9))
case(lambda p, x: p.nn.functional.fractional_max_pool2d(x, 3, random_u=0.2), normal(1, 2, 7, 8))
case(lambda p, x: p.nn.functional.fractional_max_pool3d(x, 3, 2, 0.8, True), normal(1, 2, 5, 7, 9))
PADS = [
    "CircularPad1D ConstantPad1D ReflectionPad1D ReplicationPad1D",
    "CircularPad2D ConstantPad2D ReflectionPad2D ReplicationPad2D",
    "CircularPad3D ConstantPad3D ReflectionPad3D ReplicationPad3D",
]
for rank, names in enumerate(PADS, 1):
    for name in names.split():
        args = [[1, 2] * rank, 1.5] if "Constant" in name else [[1, 2] * rank]
        layer(
            lambda p, name=name, args=args: getattr(p.nn, name)(*args), normal(2, 2, *[3] * rank), label=name
        )
