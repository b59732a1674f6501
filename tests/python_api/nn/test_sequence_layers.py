"""What Paddle cannot confirm: random layers, corrections, and long sequences."""

import subprocess
import sys

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import nn
from dygrad.incubate.nn.functional import fused_rms_norm


@pytest.mark.training
def test_ctc_gradients_of_a_long_sequence_sum_to_zero_in_each_frame():
    x = dygrad.randn([3000, 1, 6])
    x.stop_gradient = False
    labels = dygrad.randint(1, 6, [1, 400])
    F.ctc_loss(x, labels, dygrad.to_tensor([3000]), dygrad.to_tensor([400]), reduction="sum").backward()
    assert x.grad.abs().max() > 0.5
    assert x.grad.sum(2).abs().max() < 1e-5


@pytest.mark.training
def test_zero_infinity_clears_a_label_that_the_scores_rule_out():
    x = dygrad.to_tensor([[[0.0, -np.inf]]] * 2, stop_gradient=False)
    rest = dygrad.to_tensor([[1]]), dygrad.to_tensor([2]), dygrad.to_tensor([1])
    assert F.ctc_loss(x, *rest).item() == np.inf
    loss = F.ctc_loss(x, *rest, zero_infinity=True)
    loss.backward()
    assert loss.item() == 0
    assert not x.grad.numpy().any()


def test_alpha_dropout_keeps_the_moments():
    dygrad.seed(0)
    x = dygrad.randn([400, 100, 3])
    for layer in (nn.AlphaDropout(0.3), nn.FeatureAlphaDropout(0.3)):
        y = layer(x)
        np.testing.assert_allclose([y.mean().item(), y.std().item()], [0, 1], atol=0.02)
        np.testing.assert_allclose((y == layer(dygrad.zeros([1, 999])).min()).numpy().mean(), 0.3, atol=0.02)
        layer.eval()
        assert layer(x) is x


@pytest.mark.parametrize("drop", [F.dropout1d, F.feature_alpha_dropout])
def test_channels_are_dropped_whole_and_for_each_sample(drop):
    y = drop(dygrad.ones([2, 64, 5])).numpy()
    assert (y == y[..., :1]).all()
    assert (y[0] != y[1]).any()


def test_fractional_pooling_draws_its_windows_from_the_seed():
    def pooled(seed):
        dygrad.seed(seed)
        return str(F.fractional_max_pool2d(dygrad.arange(17.0).reshape([1, 1, 1, 17]), (1, 12)).tolist())

    assert pooled(0) == pooled(0)
    assert len({pooled(seed) for seed in range(10)}) > 1


@pytest.mark.training
def test_adaptive_softmax_is_a_distribution_and_trains_its_clusters():
    dygrad.seed(0)
    layer = nn.AdaptiveLogSoftmaxWithLoss(16, 9, [2, 5], div_value=2.0, head_bias=True)
    x, label = 3 * dygrad.randn([18, 16]), dygrad.arange(18) % 9
    logs = layer.log_prob(x).numpy()
    np.testing.assert_allclose(np.exp(logs).sum(1), 1, rtol=1e-5)
    np.testing.assert_array_equal(layer.predict(x).numpy(), logs.argmax(1))
    picked, loss = layer(x, label)
    np.testing.assert_allclose(picked.numpy(), logs[range(18), label.numpy()], rtol=1e-5, atol=1e-6)
    loss.backward()
    assert [bool(p.grad.abs().max() > 0) for p in layer.parameters()] == [True] * 6


@pytest.mark.parametrize(("rounding", "expected"), [(0, [2, -2]), (1, [3, -2])])
def test_a_fused_norm_rounds_and_clips_to_int8(rounding, expected):
    x = dygrad.to_tensor([[1.0, -1.0]])
    out, _ = fused_rms_norm(x, dygrad.ones([2]), None, 0.0, 1, None, None, 0.25, rounding, 10, -2)
    assert out.dtype == dygrad.int8
    assert out.tolist() == [expected]


def test_same_padding_with_a_dilation_warns_once():
    code = (
        "import dygrad; x = dygrad.ones([1, 1, 5]); conv = dygrad.nn.functional.conv1d\n"
        "conv(x, x, padding='SAME'); conv(x, x[..., :1], padding='SAME', dilation=2)\n"
        "conv(x, x, padding='SAME', dilation=2)\n"
        "conv(x, x, padding='SAME', dilation=3)"
    )
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr
    assert said.count("need dilation=1") == 1
    assert "<string>:3" in said
