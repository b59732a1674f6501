"""The convolution and pooling kernels for inference, against the plain ops."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dygrad.kernels.cpu.native import Activation
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops import convolution, pooling
from dygrad.kernels.ops._packed_windows import (
    packed_conv,
    packings_for,
    pool_channels_last,
    to_last,
    to_second,
)
from dygrad.kernels.ops.copy import clone
from dygrad.kernels.ops.view import transpose
from tests.kernels.test_convolution import (
    DIRECT,
    FLOATS,
    WINOGRAD,
    channels_last,
    draw_problem,
    pooling_problems,
    tight,
)
from tests.support import at_thread_counts

ACTIVATIONS = [(None,), ("relu",), ("hardtanh", -2, 6), ("clip", 3, -1), ("leaky_relu", 0.25), ("hardswish",)]
IN_PLACE = [
    ((2, 600, 5, 7), (40, 600, 1, 1), (1, 1), (0, 0, 0, 0), (1, 1), 1),  # in several chunks
    ((2, 24, 19, 30), (36, 12, 2, 3), (2, 1), (0, 0, 0, -1), (1, 2), 2),
    ((5, 40, 1, 1), (24, 40, 1, 1), (1, 1), (0, 0, 0, 0), (1, 1), 1),
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def reversed_in_memory(x):
    key = (slice(None, None, -1),) * x.ndim
    return OPS["subscript"](clone(OPS["subscript"](x, key)), key)


def pick(rng, items):
    return items[rng.integers(len(items))]


class Layer:
    def __init__(self, weight, bias, settings, activation=(None,), is_transposed=False):
        self.weight, self.bias, self.settings, self.is_transposed = weight, bias, settings, is_transposed
        self.activation = Activation(OPS.get(activation[0]), activation[1:], weight.dtype)
        self.packings = packings_for(weight, settings[0], *settings[2:], is_transposed)

    def __call__(self, x, residual=None, is_last=True):
        attrs = self.is_transposed, is_last, self.activation, self.packings
        out = packed_conv(x, self.weight, self.bias, residual, *self.settings, *attrs)
        return (transpose(out, to_second(out.ndim)) if is_last else out).numpy()

    def expected(self, x, residual=None):
        op = convolution.conv_transpose if self.is_transposed else convolution.conv
        out = op.composite(x, self.weight, self.bias, *self.settings)
        return self.activation(out if residual is None else out + residual).numpy()


def layers(rng, problem, values):
    """The convolution and its transpose, each with an input and a residual."""
    x_shape, weight_shape, *settings = problem
    x, weight, g = (
        values(x_shape),
        values(weight_shape),
        values(convolution.convolved_shape("conv", *problem)),
    )
    bias = values(weight_shape[:1]) if rng.random() < 0.7 else None
    yield Layer(weight, bias, settings, pick(rng, ACTIVATIONS)), x, g
    yield Layer(weight, values(x_shape[1:2]), tight(problem, g), pick(rng, ACTIVATIONS), True), g, x


def normals(rng, dtype="float32"):
    return lambda shape: from_numpy(rng.standard_normal(shape).astype(dtype))


@pytest.mark.parametrize("fill", [0, -1e9])
@pytest.mark.parametrize("where", [np.s_[..., 14:], np.s_[0, :, :6, :6]])
def test_a_result_depends_only_on_its_own_window(rng, fill, where):
    for layer, x, _ in layers(rng, WINOGRAD[0], normals(rng)):
        values, filled = x.numpy(), np.zeros(x.shape, "float32")
        values[where], filled[where] = fill, 1
        x = from_numpy(values)
        layer.activation = Activation(None, (), x.dtype)
        ones = Layer(layer.weight * 0 + 1, None, layer.settings, is_transposed=layer.is_transposed)
        is_clear, is_filled = (ones.expected(from_numpy(mask)) == 0 for mask in (filled, 1 - filled))
        expected = layer.expected(x)
        for found in layer(x), layer(channels_last(x)):
            np.testing.assert_allclose(found[is_clear], expected[is_clear], rtol=0, atol=1e-3)
            assert fill or np.array_equal(found[is_filled], expected[is_filled])


@pytest.mark.parametrize("dtype", FLOATS)
def test_whole_numbers_are_exact_in_every_layout(rng, dtype):
    def values(shape):
        return from_numpy(rng.integers(-3, 4, shape).astype(dtype))

    for problem in DIRECT + IN_PLACE + [draw_problem(rng) for _ in range(40)]:
        for layer, x, residual in layers(rng, problem, values):
            with_residual, without = layer.expected(x, residual), layer.expected(x)
            assert np.array_equal(layer(channels_last(x), channels_last(residual)), with_residual), problem
            assert np.array_equal(layer(x), without), problem
            assert np.array_equal(layer(channels_last(x), None, False), without), problem
            assert np.array_equal(layer(reversed_in_memory(x), residual, rng.random() < 0.5), with_residual)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 2e-14)])
@pytest.mark.parametrize("problem", WINOGRAD)
def test_one_weight_serves_each_method_in_turn(rng, problem, dtype, tolerance):
    for layer, x, residual in layers(rng, problem, normals(rng, dtype)):
        scale = 4 * np.sqrt(layer.weight[0].size)  # about the largest sum
        whole = channels_last(x), channels_last(residual)
        for args in whole, (x[:1, ..., :3, :3],), (x, None, False), whole:
            assert np.abs(layer(*args) - layer.expected(*args[:2])).max() < tolerance * scale


@pytest.mark.parametrize("activation", ACTIVATIONS[:3] + [("silu",)])
@pytest.mark.parametrize("problem", [WINOGRAD[0], DIRECT[0], DIRECT[5]])
def test_a_nan_reaches_its_own_windows_through_the_activation(rng, problem, activation):
    x, weight = (normals(rng)(shape) for shape in problem[:2])
    x[1, 2, 0, 3] = np.nan
    layer = Layer(weight, None, problem[2:], activation)
    residual = channels_last(normals(rng)(convolution.convolved_shape("conv", *problem)))
    np.testing.assert_allclose(layer(channels_last(x), residual), layer.expected(x, residual), atol=1e-4)


@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize(
    ("x", "residual"),
    [
        ((3, 4, 5, 6), (1, 9, 1, 6)),
        ((1, 4, 5, 6), (3, 9, 5, 6)),
        ((2, 4, 1, 6), (1, 9, 7, 1)),
        ((1, 4, 5, 6), (0, 9, 5, 6)),
    ],
)
def test_the_residual_and_the_result_broadcast(rng, x, residual, is_last):
    x, residual, weight = map(normals(rng), (x, residual, (9, 4, 3, 3)))
    layer = Layer(weight, None, ((1, 1), (1, 1, 1, 1), (1, 1), 1), ("leaky_relu", 0.1))
    np.testing.assert_allclose(
        layer(x, channels_last(residual), is_last), layer.expected(x, residual), atol=1e-5
    )


def test_arguments_that_the_kernel_relies_on_are_checked(rng):
    x, weight = map(normals(rng), ((1, 2, 5), (3, 2, 1)))
    layer = Layer(weight, None, ((1,), (0, 0), (1,), 1))
    with pytest.raises(ValueError, match="residual must"):
        layer(x, normals(rng)((1, 3, 4)))
    with pytest.raises(ValueError, match="must be float64"):
        layer(x.astype("float64"))
    for packings in 4096, packings_for(clone(weight), (1,), (1,), 1, False):
        layer.packings = packings
        with pytest.raises(ValueError, match="made for this call"):
            layer(x)


@pytest.mark.parametrize("problem", DIRECT[:6] + IN_PLACE[:1] + WINOGRAD[::2])
def test_threads_share_the_packing_and_change_no_bit(rng, problem):
    for layer, x, residual in layers(rng, problem, normals(rng)):
        args = channels_last(x), channels_last(residual)
        with ThreadPoolExecutor(3) as pool:
            results = [call.result() for call in [pool.submit(layer, *args) for _ in range(3)]]
        results += at_thread_counts(lambda layer=layer, args=args: layer(*args), 1, 2, 7)
        assert all(np.array_equal(result, results[0]) for result in results)


@pytest.mark.parametrize("dtype", FLOATS)
def test_pooling_with_channels_last(rng, dtype):
    def pooled(x, *attrs):
        return transpose(pool_channels_last(transpose(x, to_last(x.ndim)), *attrs), to_second(x.ndim)).numpy()

    for values, settings, division in pooling_problems(rng, dtype):
        values = np.repeat(values, pick(rng, [1, 1, 9]), 1)
        x = from_numpy(values)
        assert np.array_equal(
            pooled(x, *settings, *division, False), pooling.avg_pool(x, *settings, *division)
        )
        values[values < 0] = -np.inf
        values[rng.random(values.shape) < 0.05] = np.nan
        x = from_numpy(values)
        expected = pooling.max_pool(x, *settings)[0].numpy()
        assert np.array_equal(pooled(x, *settings, True, 0.0, True), expected, equal_nan=True), settings
