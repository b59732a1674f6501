"""Convolution and pooling layers: what they create, and how they pass their arguments on."""

import inspect
import pickle

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import nn
from dygrad.errors import InvalidArgumentError, InvalidTypeError


def assert_equal(ours, expected):
    np.testing.assert_array_equal(ours.numpy(), expected.numpy(), strict=True)


def test_a_convolution_starts_normal_by_all_its_input_channels():
    layer = nn.Conv2D(64, 128, 3, groups=2)
    assert layer.weight.shape == [128, 32, 3, 3]
    assert layer.weight.numpy().std() == pytest.approx((2 / (64 * 9)) ** 0.5, rel=0.03)
    assert not layer.bias.numpy().any()
    assert layer.weight.name == f"{layer.full_name()}.w_0"


def test_a_transposed_convolution_starts_xavier_uniform():
    weight = nn.Conv2DTranspose(64, 32, 3, groups=2).weight.numpy()
    assert weight.shape == (64, 16, 3, 3)
    assert np.abs(weight).max() == pytest.approx((6 / (9 * (64 + 16))) ** 0.5, rel=0.01)


def test_options_of_the_constructor():
    assert nn.Conv2d is nn.Conv2D
    assert nn.Conv1D(2, 3, 1, bias=False).bias is None
    assert nn.Conv3D(2, 3, 1, bias_attr=False).bias is None
    assert nn.Conv2D(2, 3, 1, dtype="float64").weight.dtype is dygrad.float64
    assert repr(nn.Conv2D(2, 4, 3, 2, 1, groups=2)) == (
        "Conv2D(2, 4, kernel_size=[3, 3], stride=[2, 2], padding=1, groups=2, data_format=NCHW)"
    )


@pytest.mark.parametrize(
    "options",
    [
        {"groups": 4},
        {"stride": 0},
        {"dilation": [1, 2, 3]},
        {"padding": "full"},
        {"padding_mode": "edge"},
        {"data_format": "NCL"},
        {"weight_attr": False},
    ],
)
def test_a_bad_option_is_named_at_once(options):
    with pytest.raises(InvalidArgumentError, match=f"Conv2D: {next(iter(options))}"):
        nn.Conv2D(4, 6, 3, **options)


@pytest.mark.parametrize(
    ("mode", "in_numpy"), [("reflect",) * 2, ("replicate", "edge"), ("circular", "wrap")]
)
@pytest.mark.parametrize(
    ("padding", "amounts"), [([2, 1, 0, 3], [(2, 1), (0, 3)]), ("same", [(1, 1), (0, 1)])]
)
def test_padding_modes(mode, in_numpy, padding, amounts):
    layer = nn.Conv2D(2, 3, (3, 2), padding=padding, padding_mode=mode, data_format="NHWC")
    x = dygrad.randn([2, 4, 5, 2])
    padded = dygrad.to_tensor(np.pad(x.numpy(), [(0, 0), *amounts, (0, 0)], in_numpy))
    assert_equal(layer(x), F.conv2d(padded, layer.weight, layer.bias, data_format="NHWC"))


def test_model_code_may_change_the_stride():
    layer = nn.Conv2D(1, 1, 1, stride=2)
    layer._stride = [1, 2]
    assert layer(dygrad.ones([1, 1, 4, 4])).shape == [1, 1, 4, 2]


def test_output_size_replaces_the_layers_output_padding():
    layer, x = nn.Conv1DTranspose(1, 1, 3, 2, output_padding=1), dygrad.ones([1, 1, 5])
    assert (layer(x).shape, layer(x, output_size=11).shape) == ([1, 1, 12], [1, 1, 11])


def test_mixed_dtypes_are_promoted_and_integers_alone_refused():
    x, weight = dygrad.ones([1, 1, 3], "uint8"), dygrad.full([1, 1, 2], 0.25, "float64")
    assert_equal(F.conv1d(x, weight, dygrad.ones([1])), dygrad.full([1, 1, 2], 1.5, "float64"))
    with pytest.raises(RuntimeError, match="uint8"):
        F.conv1d(x, x)
    with pytest.raises(InvalidTypeError, match="conv1d: weight"):
        F.conv1d(weight, np.ones((1, 1, 2)))


@pytest.mark.parametrize(
    ("layer", "function", "rank", "args"),
    [
        (nn.MaxPool1D, F.max_pool1d, 1, (3, 2, 1, False, True, None, 2)),
        (nn.MaxPool2D, F.max_pool2d, 2, (3, 2, 1, False, True, "NHWC", None, 2)),
        (nn.MaxPool3D, F.max_pool3d, 3, (2, 1, "same")),
        (nn.AvgPool1D, F.avg_pool1d, 1, (3, 2, 1, False, True, None, 2)),
        (nn.AvgPool2D, F.avg_pool2d, 2, (3, 2, 1, True, False, None, "NHWC", None, 2)),
        (nn.AvgPool3D, F.avg_pool3d, 3, (3, 2, 1, False, True, 5)),
        (nn.LPPool1D, F.lp_pool1d, 1, (2, 3, 2, 1, True, "NLC")),
        (nn.LPPool2D, F.lp_pool2d, 2, (float("inf"), 2)),
        (nn.AdaptiveAvgPool1D, F.adaptive_avg_pool1d, 1, (4,)),
        (nn.AdaptiveAvgPool2D, F.adaptive_avg_pool2d, 2, ((None, 2), "NHWC")),
        (nn.AdaptiveAvgPool3D, F.adaptive_avg_pool3d, 3, (2,)),
        (nn.AdaptiveMaxPool1D, F.adaptive_max_pool1d, 1, (4,)),
        (nn.AdaptiveMaxPool2D, F.adaptive_max_pool2d, 2, ((3, 4),)),
        (nn.AdaptiveMaxPool3D, F.adaptive_max_pool3d, 3, (1,)),
    ],
)
def test_a_pooling_layer_is_its_function(layer, function, rank, args):
    x = dygrad.randn([2, 6, *[6] * rank])
    assert_equal(layer(*args)(x), function(x, *args))


def test_unpooling_puts_each_maximum_back_with_channels_last():
    x = dygrad.randn([2, 4, 4, 3])
    values, mask = nn.MaxPool2D(2, return_mask=True, data_format="NHWC")(x)
    spread = values.repeat_interleave(2, 1).repeat_interleave(2, 2)
    assert_equal(nn.MaxUnPool2D(2, data_format="NHWC")(values, mask), dygrad.where(x == spread, x, 0.0))


def test_folding_separate_windows_undoes_unfolding():
    x = dygrad.randn([2, 3, 4, 6])
    columns = nn.Unfold([2, 3], strides=[2, 3])(x)
    assert_equal(nn.Fold([4, 6], [2, 3], strides=[2, 3])(columns), x)


@pytest.mark.training
def test_lp_pooling_of_zeros_has_the_zero_subgradient():
    x = dygrad.to_tensor([[[0.0, 0.0, 3.0, 4.0]]], stop_gradient=False)
    F.lp_pool1d(x, 2, 2).sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), [[[0, 0, 0.6, 0.8]]], rtol=1e-6)


@pytest.mark.parametrize(
    "family", ["Conv{}D", "Conv{}DTranspose", "MaxUnPool{}D", "BatchNorm{}D", "InstanceNorm{}D"]
)
def test_each_rank_shows_and_uses_its_own_data_format(family):
    for rank, data_format in enumerate(["NCL", "NCHW", "NCDHW"], 1):
        kind = getattr(nn, family.format(rank))
        layer = kind(2, 2, 3) if "Conv" in family else kind(2)
        assert inspect.signature(kind.__init__).parameters["data_format"].default == data_format
        assert data_format in (vars(layer).get("data_format"), vars(layer).get("_data_format"))
        assert pickle.loads(pickle.dumps(kind.__init__)) is kind.__init__
