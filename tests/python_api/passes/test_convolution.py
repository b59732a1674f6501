"""Saved convolutional models give the eager results, in the steps that the passes should leave."""

from collections import Counter

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad import inference, nn
from dygrad._capture.paths import capture
from dygrad.kernels.graph.passes import optimize
from dygrad.kernels.graph.runner import Runner
from dygrad.static import InputSpec

VIEWS = ("transpose", "reshape", "subscript")


@pytest.fixture(autouse=True)
def seeded():
    dygrad.seed(0)


def norm(kind, channels, **options):
    layer = kind(channels, **options)
    with dygrad.no_grad():
        for tensor in layer.weight, layer.bias, layer._mean:
            tensor.set_value(dygrad.randn([channels]))
        layer._variance.set_value(dygrad.rand([channels]) + 0.5)
    layer.eval()
    return layer


def steps_of(model, patterns, *runs, dtype="float32"):
    """Checks the rewritten model at each list of shapes, and counts the ops of its first graph, but views."""
    program = capture(model, [InputSpec(pattern, dtype) for pattern in patterns])
    device, shared, graphs = dygrad.ones([1])._device, {}, []

    def rewrite(graph):
        graphs.append(optimize(graph, device, shared))
        return graphs[-1]

    runner = Runner(program, device, "test", rewrite)
    for shapes in runs or [[[3 if size is None else size for size in pattern] for pattern in patterns]]:
        inputs = [dygrad.randn(shape, dtype) for shape in shapes]
        with dygrad.no_grad():
            expected, found = model(*inputs), runner.run(inputs)
        for ours, theirs in zip(found, expected if type(expected) is tuple else [expected], strict=True):
            assert (ours.shape, ours.dtype, ours.is_contiguous()) == (theirs.shape, theirs.dtype, True)
            tolerance = 1e-12 if dtype == "float64" else 2e-5
            np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=tolerance, atol=tolerance)
    return Counter(step.op.name for step in graphs[0].steps if step.op.name not in VIEWS)


def test_resnet_is_nothing_but_packed_ops(tmp_path):
    model = dygrad.vision.models.resnet18(num_classes=10)
    model.eval()
    dygrad.jit.save(model, str(tmp_path / "net"), input_spec=[InputSpec([None, 3, 32, 32])])
    predictor = inference.create_predictor(inference.Config(str(tmp_path / "net")))
    x = dygrad.rand([5, 3, 32, 32])
    expected = model(x).numpy()
    assert np.abs(predictor.run([x])[0].numpy() - expected).max() < 1e-5 * np.abs(expected).max()


@pytest.mark.parametrize("activation", [F.relu, F.hardswish, lambda x: x])
@pytest.mark.parametrize(
    ("window", "options"),
    [
        (3, {"padding": 1}),
        (5, {"padding": 2, "stride": [2, 1], "bias_attr": False}),
        ([2, 5], {"padding": [3, 0, 6, 1], "dilation": [2, 1]}),
        ([3], {"padding": "valid"}),
    ],
)
def test_depthwise_windows_along_rows_of_any_length(window, options, activation):
    rank = 1 if window == [3] else 2
    conv = getattr(nn, f"Conv{rank}D")
    first, second, last = conv(3, 48, 1), conv(48, 48, window, groups=48, **options), conv(48, 5, 1)
    runs = [[[2, 3, *size[-rank:]]] for size in ((7, 8), (1, 10), (4, 27), (2, 141), (5, 5))]
    steps = steps_of(lambda x: last(activation(second(first(x)))), [[None, 3, *[None] * rank]], *runs)
    assert steps == {"packed_conv": 3}


def test_a_scale_and_a_shift_after_a_hard_swish_need_no_step():
    first, second = nn.Conv2D(8, 20, 1), nn.Conv2D(20, 20, 3, padding=1, groups=20)
    scale = dygrad.to_tensor([-1.5])
    steps = steps_of(lambda x: second((scale * F.hardswish(first(x) * 4) + 0.5) / 2), [[None, 8, 7, 9]])
    assert steps == {"packed_conv": 2}


@pytest.mark.parametrize("bias", [None, False])
@pytest.mark.parametrize(("outputs", "window"), [(1, [2, 2]), (3, [2, 3]), (2, [4]), (2, [2, 1, 3])])
def test_a_transposed_convolution_with_few_outputs_and_no_overlap_is_a_product(outputs, window, bias):
    layer = getattr(nn, f"Conv{len(window)}DTranspose")(8, outputs, window, window, bias_attr=bias)
    runs = [[[batch, 8, *[size] * len(window)]] for batch, size in ((2, 5), (1, 1), (0, 3))]
    steps = steps_of(lambda x: F.sigmoid(layer(x) + 1), [[None, 8, *[None] * len(window)]], *runs)
    assert steps == {"packed_conv": 1, "spread_patches": 1, "sigmoid": 1}


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_a_residual_block_needs_no_other_step_in_either_layout(layout):
    convs = [nn.Conv2D(8, 8, 3, padding=1, data_format=layout) for _ in range(3)]
    norms = [norm(nn.BatchNorm2D, 8, data_format=layout) for _ in range(3)]

    def model(x):
        x = F.max_pool2d(F.relu(norms[0](convs[0](x))), 3, 2, 1, data_format=layout)
        x = F.relu6(norms[2](convs[2](F.hardswish(norms[1](convs[1](x))))) + x)
        return F.adaptive_avg_pool2d(F.avg_pool2d(x, 2, data_format=layout), 1, layout).flatten(1)

    steps = steps_of(model, [[None, 8, 8, 8]])
    assert steps - Counter(clone=1) == {"packed_conv": 3, "pool_channels_last": 2, "mean": 1}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", [nn.Conv1D, nn.Conv2DTranspose, nn.Conv3D, nn.Conv1DTranspose])
def test_arithmetic_on_each_channel_is_folded(kind, dtype):
    rank = int(kind.__name__[4])
    conv = kind(4, 6, 3, stride=2, groups=2, bias_attr=rank > 1)
    batch_norm = norm([nn.BatchNorm1D, nn.BatchNorm2D, nn.BatchNorm3D][rank - 1], 6)
    conv.to(dtype=dtype), batch_norm.to(dtype=dtype)
    scale, shift = dygrad.rand([6] + [1] * rank, dtype) + 1, dygrad.randn([1, 6] + [1] * rank, dtype)

    def model(x):
        y = 1 - batch_norm(scale * conv(x) + shift) / scale * 3
        return y * F.sigmoid(y)

    assert steps_of(model, [[None, 4] + [5] * rank], dtype=dtype) == {"packed_conv": 1}


def test_a_constant_along_another_axis_is_not_folded():
    conv, row = nn.Conv2D(2, 4, 1), dygrad.randn([4])
    assert steps_of(lambda x: conv(x) * row, [[None, 2, 4, 4]])["multiply"] == 1


def test_a_result_with_another_use_is_kept():
    conv, batch_norm = nn.Conv2D(2, 4, 3), norm(nn.BatchNorm2D, 4)

    def model(x):
        y = conv(x)
        z = batch_norm(y)
        return y, F.relu(z), z + z

    assert steps_of(model, [[None, 2, 5, 5]])["fixed_batch_norm"] == 1


def test_a_fused_batch_norm_brings_its_residual_and_relu():
    first, second, batch_norm = nn.Conv2D(2, 4, 1), nn.Conv2D(2, 4, 1), norm(nn.BatchNorm2D, 4)
    statistics = batch_norm._mean, batch_norm._variance, batch_norm.weight, batch_norm.bias
    fused = dygrad.kernels.ops.batch_norm.fixed_batch_norm_relu
    steps = steps_of(lambda x: fused(first(x), *statistics, second(x), 1, 1e-5), [[None, 2, 3, 3]])
    assert steps == {"packed_conv": 2, "clone": 1}


@pytest.mark.parametrize(
    ("options", "is_taken"),
    [
        ({"pad": [1, 2, 0, 3]}, True),
        ({"pad": [-1, 2, 1, -1]}, True),
        ({"pad": [1, 1, 1, 1], "value": 2.0}, False),
        ({"pad": [0, 0, 0, 0, 1, 1, 1, 1]}, True),
        ({"pad": [1, 0, 0, 0, 1, 1, 1, 1]}, False),
    ],
)
def test_zeros_around_the_input_become_padding(options, is_taken):
    conv = nn.Conv2D(2, 4, 3, 2, padding=1)
    steps = steps_of(lambda x: conv(F.pad(x, **options)), [[2, 2, 6, 7]])
    assert (steps == {"packed_conv": 1}) == is_taken


def test_sizes_may_change_and_a_residual_may_broadcast():
    conv = nn.Conv2D(3, 8, 3, 2, padding="SAME")
    steps = steps_of(
        lambda x, y: F.relu(conv(F.pad(x, [0, 0, 0, 1])) + y),
        [[None, 3, None, None], [None, 8, None, None]],
        [[2, 3, 7, 9], [2, 8, 4, 5]],
        [[1, 3, 7, 10], [3, 8, 4, 5]],
        [[2, 3, 1, 6], [2, 8, 4, 1]],
    )
    assert "add" not in steps and "relu" not in steps


def test_channels_stay_last_through_other_steps():
    first, squeeze, last = nn.Conv2D(3, 8, 3), nn.Conv2D(8, 8, 1), nn.Conv2D(12, 5, 1)
    batch_norm, prelu, gain = norm(nn.BatchNorm2D, 12), nn.PReLU(12), nn.Linear(8, 8)

    def model(x):
        x = first(x)
        x = x * F.sigmoid(squeeze(x.mean([2, 3], keepdim=True))) * gain(x.sum([2, 3]))[:, :, None, None]
        x = dygrad.concat([x, x.chunk(2, 1)[1].tanh()], 1)[:, :, 1:]
        x = F.interpolate(prelu(batch_norm(x)), scale_factor=2, mode="bilinear")
        return last(F.max_pool2d(F.pad(x, [1, 0, 0, 1]), 2) / 30)

    steps = steps_of(model, [[None, 3, 6, 7]])
    assert steps["packed_conv"] == 3 and not steps["clone"] and not steps["max_pool"]


def test_a_batch_norm_before_a_convolution_takes_its_relu():
    conv, batch_norm = nn.Conv2D(2, 4, 3), norm(nn.BatchNorm2D, 2)
    steps = steps_of(lambda x: conv(F.relu(batch_norm(x))), [[None, 2, 5, 5]])
    assert steps == {"fixed_batch_norm_relu": 1, "packed_conv": 1}


def test_a_linear_layer_on_the_channels_takes_its_scale_and_residual():
    stem, conv, last = (nn.Conv2D(16, 16, 3, padding=1, groups=groups) for groups in (1, 16, 1))
    linear, scale = nn.Linear(16, 16), dygrad.randn([16, 1, 1])

    def model(x):
        x = stem(x)
        return last(x + linear(conv(x).transpose([0, 2, 3, 1])).transpose([0, 3, 1, 2]) * scale)

    assert steps_of(model, [[None, 16, 4, 5]]) == {"packed_conv": 3, "packed_linear": 1}


def test_other_steps_read_the_usual_layout():
    first, second, group_norm = nn.Conv2D(3, 8, 3), nn.Conv2D(8, 8, 1), nn.GroupNorm(2, 8)

    def model(x):
        x = first(x)
        y = second(x)
        pooled = F.max_pool2d(y, 2, return_mask=True)
        return (
            group_norm(x),
            *pooled,
            x.mean(1),
            x.max([0, 2]),
            x.transpose([0, 3, 2, 1]) * 2,
            y.view("int32") * 0,
        )

    assert steps_of(model, [[None, 3, 6, 7]])["max_pool"] == 1


def test_a_weight_that_is_an_input_is_not_packed():
    assert steps_of(F.conv1d, [[None, 2, 5], [3, 2, 2]]) == {"conv": 1}
