import numpy as np

from tests.parity.table import case, each, fixed, functional, integers, layer, normal, uniform

SIGNAL, IMAGE, VOLUME = normal(2, 4, 5), normal(2, 4, 6, 8), normal(1, 3, 4, 3, 5)


def call(name, *inputs, differs=None, gradient=True, **keywords):
    function = lambda p, *args: getattr(p.nn.functional, name)(*args, **keywords)  # noqa: E731
    case(function, *inputs, label=name, differs=differs, gradient=gradient)


for mode in ("constant", "reflect", "replicate", "circular"):
    for x, data_format in [(SIGNAL, "NLC"), (IMAGE, "NHWC"), (VOLUME, "NDHWC")]:
        amounts = [2, 1, 0, 2, 1, 1][: 2 * x.ndim - 4]
        call("pad", x, amounts, mode, 1.5)
        call("pad", x, np.array(amounts, "int32"), mode, data_format=data_format)
    call("pad", IMAGE, [-1, 2, 1, -2], mode)
call("pad", IMAGE, [1, 0, 0, 2, 1, 1, 3, 0], value=-2.0)
call("pad", IMAGE, [1, 0, 0, 2, 1, 1, 3, 0], pad_from_left_axis=False)
call("pad", IMAGE, [1, 2], data_format="NHWC")
call("pad", IMAGE, [1, 2, 0, 0, 1, 0])
call("pad", integers(2, 3), [1, 2], value=7)
call("pad", IMAGE, [1, 2], "reflect", differs="`pad`")
call("zeropad2d", IMAGE, [1, 2, 0, 3], "NHWC")
layer(lambda p: p.nn.Pad1D([1, 2], "reflect", data_format="NLC"), SIGNAL)
layer(lambda p: p.nn.Pad2D(2, value=0.5), IMAGE)
layer(lambda p: p.nn.Pad3D([1, 0, 2, 1, 0, 1], "replicate"), VOLUME)
layer(lambda p: p.nn.ZeroPad1D(1), SIGNAL)
layer(lambda p: p.nn.ZeroPad2D([1, 0, 2, 1], "NHWC"), IMAGE)
layer(lambda p: p.nn.ZeroPad3D(1), VOLUME)

for x, mode, last in [
    (SIGNAL, "linear", "NWC"),
    (IMAGE, "bilinear", "NHWC"),
    (IMAGE, "bicubic", "NHWC"),
    (VOLUME, "trilinear", "NDHWC"),
]:
    size = [9, 5, 2][: x.ndim - 2]
    for align_corners, align_mode in [(False, 0), (False, 1), (True, 0)]:
        call("interpolate", x, size, None, mode, align_corners, align_mode)
        call("interpolate", x, None, 1.7, mode, align_corners, align_mode, last)
call("interpolate", normal(1, 1, 14, 26), [46, 22])
call("interpolate", IMAGE, None, [0.7, 2.3], data_format="NHWC")
call("interpolate", IMAGE, None, [1.1, 2.0], "bilinear")
call("interpolate", IMAGE, None, 1.7, "bilinear", recompute_scale_factor=True)
call("interpolate", IMAGE, np.array([4, 11], "int32"), mode="BILINEAR")
call("interpolate", IMAGE, None, fixed([2.0, 1.5]), "bilinear")
call("interpolate", VOLUME, None, 2)
call("interpolate", IMAGE, [4, 5], None, "area")
call("interpolate", IMAGE, [4, 3], None, "bilinear", antialias=True)
call("interpolate", IMAGE, [9, 3], None, "bicubic", antialias=True)
call("interpolate", IMAGE, [4, 3], None, "bilinear", True, antialias=True)
call("interpolate", IMAGE, [1, 1], None, "bilinear", differs="Resizing to one pixel")
call(
    "interpolate", integers(1, 1, 4, 4).astype("uint8"), [7, 7], None, "bilinear", differs="Resizing integers"
)
call("interpolate", SIGNAL, None, 2, differs="`interpolate` arguments")
call("interpolate", IMAGE, [2, 3], None, "area", data_format="NHWC", differs="`interpolate` arguments")
call("upsample", IMAGE, [9, 9], None, "bilinear", False, 1)
layer(lambda p: p.nn.Upsample(scale_factor=2, mode="bicubic", align_corners=True), IMAGE)
layer(lambda p: p.nn.UpsamplingBilinear2D([7, 3], data_format="NHWC"), IMAGE)
layer(lambda p: p.nn.UpsamplingNearest2D(scale_factor=3), IMAGE)

for align_corners in (False, True):
    call("affine_grid", normal(2, 2, 3), [2, 1, 3, 4], align_corners)
    call("affine_grid", normal(1, 3, 4), [1, 1, 2, 3, 4], align_corners)
    for mode in ("bilinear", "nearest"):
        for padding in ("zeros", "border", "reflection"):
            options = mode, padding, align_corners
            call("grid_sample", IMAGE, uniform(2, 3, 5, 2, low=-2, high=2), *options)
            call("grid_sample", VOLUME, uniform(1, 2, 3, 4, 3, low=-1.5, high=1.5), *options)
call("affine_grid", normal(1, 2, 3), [1, 1, 1, 4], differs="`affine_grid`")
call("grid_sample", IMAGE, np.full((2, 1, 1, 2), np.nan), "nearest", gradient=False, differs="`grid_sample`")

each("pixel_shuffle pixel_unshuffle channel_shuffle", IMAGE, 2, within=functional)
each("pixel_shuffle pixel_unshuffle channel_shuffle", IMAGE, 2, "NHWC", within=functional)
layer(lambda p: p.nn.PixelShuffle(2, "NHWC"), IMAGE)
layer(lambda p: p.nn.PixelUnshuffle(2), IMAGE)
layer(lambda p: p.nn.ChannelShuffle(4, "NHWC"), IMAGE)
