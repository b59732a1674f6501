import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import nn


def test_a_nan_reaches_only_the_outputs_next_to_it():
    x = np.zeros((1, 1, 9), "float32")
    x[..., 4] = np.nan
    out = F.interpolate(dygrad.to_tensor(x), 17, mode="linear", align_corners=True).numpy()
    assert np.flatnonzero(np.isnan(out)).tolist() == [7, 8, 9]


def test_integers_are_rounded_and_stay_in_range():
    x = dygrad.to_tensor(np.array([[[[0, 0, 255, 255]]]], "uint8"))
    exact = F.interpolate(x.astype("float32"), [1, 9], mode="bicubic").numpy()
    assert exact.min() < -1 and exact.max() > 256
    out = F.interpolate(x, [1, 9], mode="bicubic").numpy()
    assert out.dtype == np.uint8 and abs(out - exact.clip(0, 255)).max() <= 0.5


def test_results_never_share_memory_with_the_input():
    x = dygrad.ones([1, 1, 2, 2])
    same_size = F.interpolate(x, scale_factor=1.2), F.pad(x, [0, 0]), F.pixel_shuffle(x, 1)
    for out in (*same_size, F.pad(x, [-1, 0], value=2), dygrad.random_crop(x, [2, 2])):
        out.zero_()
    assert x.sum().item() == 4


def test_interpolate_takes_pytorchs_order_of_arguments():
    x = dygrad.rand([1, 1, 7, 7])
    expected = F.interpolate(x, [4, 4], mode="bilinear", antialias=True)
    assert F.interpolate(x, None, 0.6, "bilinear", None, True, True).tolist() == expected.tolist()


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_points_far_outside_read_the_padding(mode):
    x = dygrad.to_tensor([[[[1.0, 2.0]]]])
    grid = dygrad.to_tensor([[[[-np.inf, 0], [1e30, 0], [np.nan, 0]]]], "float32")
    np.testing.assert_array_equal(F.grid_sample(x, grid, mode).numpy().ravel(), [0, 0, np.nan])
    np.testing.assert_array_equal(F.grid_sample(x, grid, mode, "border").numpy().ravel(), [1, 2, np.nan])
    assert F.grid_sample(x * np.inf, grid, mode).numpy().ravel()[:2].tolist() == [0, 0]


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
def test_convolution_pads_in_every_mode(mode):
    conv, x = nn.Conv2D(2, 3, 3, padding=[1, 2], padding_mode=mode), dygrad.rand([1, 2, 4, 5])
    expected = F.conv2d(nn.Pad2D([2, 2, 1, 1], mode)(x), conv.weight, conv.bias)
    assert conv(x).tolist() == expected.tolist()


def test_paddles_module_paths():
    from dygrad.nn.functional import common

    assert all(getattr(common, name) is getattr(F, name) for name in common.__all__)
    assert (nn.layer.common.Upsample, nn.layer.vision.PixelShuffle) == (nn.Upsample, nn.PixelShuffle)


@pytest.mark.training
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding_mode", ["border", "reflection"])
@pytest.mark.parametrize("size", [(2, 4), (1, 4), (4, 2, 8)])
def test_sampling_a_constant_image_on_its_outermost_pixels_has_no_slope(size, padding_mode, align_corners):
    last = np.array([1 if align_corners else 1 - 1 / n for n in size[::-1]], "float32")
    grid = dygrad.to_tensor(np.stack([last, -last]), stop_gradient=False)
    points = grid.reshape([*[1] * len(size), 2, len(size)])
    out = F.grid_sample(dygrad.full([1, 1, *size], 7.0), points, "bilinear", padding_mode, align_corners)
    out.sum().backward()
    assert (out == 7).all() and (grid.grad == 0).all()
