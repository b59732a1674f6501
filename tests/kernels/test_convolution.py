"""The CPU's convolution and pooling kernels, on shapes that they cut into boxes, phases and segments."""

import numpy as np
import pytest

import dygrad
from dygrad._variant import INFERENCE_ONLY
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.ops import convolution, pooling
from dygrad.kernels.ops._windows import tight_padding
from tests.ops import convolution as reference

FLOATS = ["float32", "float64"]
SAME_3X3 = ((1, 1), (1, 1, 1, 1), (1, 1))

# The shapes of x and weight, then stride, padding, dilation and groups.
DIRECT = [
    ((3, 70, 9, 10), (75, 70, 3, 3), (2, 2), (1, 1, 1, 1), (1, 1), 1),  # chunks of inputs, a narrow panel
    ((5, 3, 37, 70), (20, 3, 3, 3), *SAME_3X3, 1),  # segments of the weight's gradient
    ((2, 300, 5, 7), (290, 300, 1, 1), (1, 1), (0, 0, 0, 0), (1, 1), 1),  # blocks of panels
    ((2, 40, 23, 23), (34, 20, 1, 1), (1, 1), (0, 0, 0, 0), (1, 1), 2),  # a plain matrix product
    ((2, 24, 9, 9), (40, 24, 1, 1), (2, 2), (0, 0, 0, 0), (1, 1), 1),  # phases with no taps
    ((3, 37, 40, 41), (37, 1, 3, 5), (1, 2), (1, 2, 1, 2), (1, 1), 37),  # lanewise
    ((1, 2, 1500), (3, 2, 300), (3,), (7, 0), (2,), 1),  # several chains
    ((1, 2, 2000), (5, 2, 3), (1,), (900, 0), (700,), 1),  # staged tap by tap
    ((2, 3, 32, 48), (24, 3, 16, 16), (16, 16), (0, 0, 0, 0), (1, 1), 1),
    ((1, 9, 11, 20, 21), (3, 9, 4, 5, 4), (1, 1, 1), (0, 0, 1, 1, 0, 0), (2, 1, 1), 1),  # idle taps
]
# One side has so few channels that the matrix product shares out each tap.
FEW_CHANNELS = [
    ((1, 1, 91, 75), (40, 1, 5, 4), (2, 3), (2, 1, 2, 0), (1, 2), 1),  # slabs of one image
    ((2, 33, 50, 47), (1, 33, 3, 2), (1, 1), (1, 0, 2, -1), (2, 1), 1),
    ((1, 1, 9000), (37, 1, 3), (4,), (5, 0), (1,), 1),  # positions that no tap reaches
    ((1, 1, 9, 21, 30), (48, 1, 2, 3, 3), (2, 1, 1), (0, 1, 1, 1, 1, 1), (1, 1, 1), 1),
]
WINOGRAD = [
    ((3, 35, 30, 27), (41, 35, 3, 3), *SAME_3X3, 1),
    ((9, 64, 33, 34), (48, 32, 3, 3), (1, 1), (0, 2, 1, 0), (1, 1), 2),  # segments
    ((4, 270, 12, 11), (170, 270, 3, 3), *SAME_3X3, 1),  # slabs and blocks
    ((2, 32, 3, 16, 16), (32, 32, 1, 3, 3), (1, 1, 1), (1, 1, 1, 0, 1, 1), (1, 1, 1), 1),
    ((8, 90, 12, 12), (100, 90, 3, 3), *SAME_3X3, 1),  # several boxes on each thread's own slabs
    ((3, 35, 31, 45), (41, 35, 3, 3), (1, 1), (2, 3, 1, 1), (2, 3), 1),  # squares that alternate
    (
        (2, 20, 7, 19, 26),
        (33, 20, 3, 3, 3),
        (1, 1, 1),
        (1, 1, 1, 2, 1, 0),
        (2, 1, 1),
        1,
    ),  # depth taps
    ((2, 50, 9, 16, 24), (16, 50, 2, 3, 3), (2, 1, 1), (0, 2, 1, 1, 2, 1), (1, 2, 1), 1),
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def threads():
    before = dygrad.get_num_threads()
    yield dygrad.set_num_threads
    dygrad.set_num_threads(before)


def draw_settings(rng, rank, largest):
    stride, dilation = rng.integers(1, 5, (2, rank)) ** rng.integers(0, 2, (2, rank))
    window, padding = rng.integers(1, largest + 1, rank), rng.integers(0, 4, 2 * rank)
    size = np.maximum((window - 1) * dilation + 1 - padding[:rank] - padding[rank:], 1)
    size += rng.integers(0, [600, 30, 8][rank - 1], rank)
    return [tuple(values.tolist()) for values in (size, window, stride, padding, dilation)]


def draw_problem(rng):
    size, window, *settings = draw_settings(rng, rng.integers(1, 4), 4)
    groups, inputs, outputs = (int(rng.integers(1, 20)), 1, 1)
    if rng.random() < 0.7:
        groups, inputs, outputs = rng.integers(1, [3, 12, 40]).tolist()
    return (
        (int(rng.integers(1, 4)), groups * inputs, *size),
        (groups * outputs, inputs, *window),
        *settings,
        groups,
    )


def calls(problem, values):
    """Each of the three kernels, with its arguments."""
    x_shape, weight_shape, *settings = problem
    x, weight = values(x_shape), values(weight_shape)
    g = values(convolution.convolved_shape("conv", *problem))
    yield convolution.conv, (x, weight, values(weight_shape[:1]), *settings)
    yield convolution.conv_transpose, (g, weight, values(x_shape[1:2]), *tight(problem, g))
    if not INFERENCE_ONLY:
        from dygrad.kernels.ops.convolution_grad import conv_weight_grad

        yield conv_weight_grad, (x, g, weight_shape, *settings)


def tight(problem, g):
    x, weight, stride, padding, dilation, groups = problem
    padding = tight_padding(x[2:], g._shape[2:], weight[2:], stride, padding, dilation)
    return stride, padding, dilation, groups


def channels_last(x):
    """The same values, with the channels last in memory."""
    return x.moveaxis(1, -1).contiguous().moveaxis(-1, 1)


def in_each_layout(op, args):
    yield op(*args).numpy()
    activations = 1 + (op.name == "conv_weight_grad")
    yield op(*map(channels_last, args[:activations]), *args[activations:]).numpy()


def assert_exact(rng, problem, dtype):
    """Small whole numbers add up exactly in any order."""
    for op, args in calls(problem, lambda shape: from_numpy(rng.integers(-3, 4, shape).astype(dtype))):
        expected = op.composite(*args).numpy()
        assert all(np.array_equal(found, expected) for found in in_each_layout(op, args)), (op.name, problem)


@pytest.mark.parametrize("dtype", FLOATS)
def test_convolutions_equal_their_composites(rng, dtype):
    for problem in DIRECT + FEW_CHANNELS + [draw_problem(rng) for _ in range(60)]:
        assert_exact(rng, problem, dtype)


@pytest.mark.parametrize(
    ("shape", "window"), [((2, 9, 7), (5,)), ((5, 6, 40, 50), (5, 8)), ((2, 5, 3, 2, 4), (2, 1, 4))]
)
def test_patches_that_do_not_overlap(rng, shape, window):
    x, weight = (
        from_numpy(rng.integers(-3, 4, s).astype("float32")) for s in (shape, (shape[1], 3, *window))
    )
    args = x, weight, None, window, (0, 0) * len(window), (1,) * len(window), 1
    op = convolution.conv_transpose
    assert np.array_equal(op(*args).numpy(), op.composite(*args).numpy())


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 2e-14)])
@pytest.mark.parametrize("problem", WINOGRAD)
def test_winograd_stays_close_to_float64(rng, problem, dtype, tolerance):
    for op, args in calls(problem, lambda shape: from_numpy(rng.standard_normal(shape).astype(dtype))):
        wide = [arg.astype("float64") if isinstance(arg, dygrad.Tensor) else arg for arg in args]
        expected = op.composite(*wide).numpy()
        for found in in_each_layout(op, args):
            assert np.abs(found - expected).max() < tolerance * np.abs(expected).max(), op.name


def test_without_winograd_whole_numbers_are_exact(rng):
    dygrad.set_flags({"FLAGS_conv_winograd": False})
    try:
        assert_exact(rng, WINOGRAD[0], "float32")
    finally:
        dygrad.set_flags({"FLAGS_conv_winograd": True})


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("problem", [WINOGRAD[0], DIRECT[0], DIRECT[5]])
def test_a_value_that_is_not_finite_reaches_only_its_own_windows(rng, problem, value):
    for op, (x, *rest) in calls(
        problem, lambda shape: from_numpy(rng.uniform(1, 2, shape).astype("float32"))
    ):
        x[1, 2, 0, 3] = value
        np.testing.assert_allclose(op(x, *rest).numpy(), op.composite(x, *rest).numpy(), rtol=1e-4)


def fill_with(value, where=(..., slice(14, None))):
    return lambda rng, x: x.__setitem__(where, value)


def scale_by(factors):
    return lambda rng, x: x.__imul__(factors(rng, x.shape))


# Each changes an activation or a gradient. Some leave so little to repair that Winograd's method goes on.
UNEVEN = {
    "huge half": fill_with(-1e9),
    "large half": fill_with(1e3),
    "zero half": fill_with(0),
    "zero corner": fill_with(0, (1, ..., slice(5), slice(6))),
    "huge channel": fill_with(1e7, (0, 3, ..., slice(6, None))),
    "spike": fill_with(1e9, (1, 2, ..., 5, 7)),
    "spike on the edge": fill_with(1e9, (1, 2, ..., -1, -1)),
    "sparse": scale_by(lambda rng, shape: rng.random(shape) < 1e-3),
    "scaled positions": scale_by(lambda rng, shape: 10 ** rng.uniform(-6, 6, shape[2:])),
    "ramp": scale_by(lambda rng, shape: 0.1 ** np.arange(shape[-1])),
}


def directly(op, *args):
    dygrad.set_flags({"FLAGS_conv_winograd": False})
    try:
        return op(*args).numpy()
    finally:
        dygrad.set_flags({"FLAGS_conv_winograd": True})


def assert_near_own_window(op, args):
    """Each error is small next to the values of its window times their filters' sizes: none for zeros."""
    x, other = (arg.astype("float64") for arg in args[:2])
    expected, factors = directly(op, x, other, *args[2:]), abs(other)
    if op.name != "conv_weight_grad":
        factors = factors.mean([-2, -1], keepdim=True).expand(factors.shape)
    sizes = directly(op, abs(x), factors, *args[2:])
    for found in in_each_layout(op, args):
        assert (np.abs(found - expected) <= 1e3 * np.finfo(found.dtype).eps * sizes).all(), op.name


def uneven_calls(rng, problem, change, dtype="float32"):
    """The first operand is changed, the weight has no bias beside it, and a gradient has zeros."""
    for op, (x, other, *rest) in calls(problem, lambda shape: from_numpy(rng.standard_normal(shape, dtype))):
        x = x.numpy()
        change(rng, x)
        if op.name == "conv_weight_grad":
            other[..., 13:] = 0
            yield op, (from_numpy(x), other * (other > 0), *rest)
        else:
            yield op, (from_numpy(x), other, None, *rest[1:])


@pytest.mark.parametrize("change", UNEVEN.values(), ids=UNEVEN)
def test_a_result_depends_only_on_its_own_window(rng, change):
    for problem, dtype in [(WINOGRAD[0], "float32"), (WINOGRAD[1], "float32"), (WINOGRAD[3], "float64")]:
        for op, args in uneven_calls(rng, problem, change, dtype):
            assert_near_own_window(op, args)


@pytest.mark.parametrize("name", UNEVEN)
def test_dilated_and_deep_results_depend_only_on_their_own_windows(rng, name):
    """A volume is changed in one plane."""
    for problem in WINOGRAD[5:]:
        for op, args in uneven_calls(
            rng, problem, lambda rng, x: UNEVEN[name](rng, x[:, :, 2] if x.ndim > 4 else x)
        ):
            assert_near_own_window(op, args)


@pytest.mark.training
@pytest.mark.parametrize("huge", [1e3, 1e5, 1e6])
@pytest.mark.parametrize("problem", [WINOGRAD[0], *WINOGRAD[5:7]])
def test_a_lone_tap_that_a_huge_value_misses_keeps_its_digits(rng, problem, huge):
    *_, (op, (x, g, *rest)) = calls(problem, lambda shape: from_numpy(rng.standard_normal(shape, "float32")))
    plane = (2,) * (x.ndim - 4)
    x[(1, 2, *plane, 9, 9)] = huge
    g[1, 5, ..., 9, 9 + (problem is WINOGRAD[5])] = 0
    assert_near_own_window(op, (x, g, *rest))


@pytest.mark.parametrize("fill", [1e5, -1e9, 1e25])
def test_huge_terms_that_cancel_reach_only_their_own_windows(rng, fill):
    """A filter that takes differences of channels, or a loss that takes those of images."""
    for op, (x, other, *rest) in uneven_calls(rng, WINOGRAD[0], fill_with(fill)):
        pairs = np.moveaxis(factors := other.numpy(), 1 if op.name == "conv" else 0, 0)
        pairs[len(pairs) // 2 * 2 :] = 0
        pairs[1::2] = -pairs[:-1:2]
        assert_near_own_window(op, (x, from_numpy(factors), *rest))


def test_a_masked_tap_passes_nothing(rng):
    x_shape, weight_shape, *settings = WINOGRAD[0]
    x, weight = np.zeros(x_shape, "float32"), rng.standard_normal(weight_shape, "float32")
    x[1, :, 7, 7], weight[..., 2, :], weight[..., 1, 1:] = 1, 0, 0
    args = from_numpy(x), from_numpy(weight), None, *settings
    assert np.array_equal(convolution.conv(*args).numpy() == 0, directly(convolution.conv, *args) == 0)


def test_a_window_of_zeros_gives_the_bias_and_the_rest_keeps_to_winograd(rng):
    x_shape, weight_shape, *settings = WINOGRAD[0]
    x, weight, bias = (
        from_numpy(rng.standard_normal(shape, "float32"))
        for shape in (x_shape, weight_shape, weight_shape[:1])
    )
    before = convolution.conv(x, weight, bias, *settings).numpy()
    x[0, :, :7, :7] = 0
    after = convolution.conv(x, weight, bias, *settings).numpy()
    assert (bias.numpy() == after[0, :, :6, :6].T).all()
    assert np.array_equal(after[1:], before[1:])


@pytest.mark.parametrize("change", ["zero corner", "spike", "zero half"])
def test_repairs_give_the_same_bits_at_any_thread_count(rng, threads, change):
    for op, args in uneven_calls(rng, WINOGRAD[1], UNEVEN[change]):
        threads(1)
        expected = op(*args).numpy()
        threads(7)
        assert np.array_equal(op(*args).numpy(), expected), op.name


def test_a_finite_result_survives_an_overflow_in_winograd(rng):
    x_shape, weight_shape, *settings = WINOGRAD[0]
    x, weight = rng.uniform(1e38, 3e38, x_shape), rng.uniform(0, 1e-4, weight_shape)
    out = convolution.conv(
        from_numpy(x.astype("float32")), from_numpy(weight.astype("float32")), None, *settings
    )
    np.testing.assert_allclose(out.numpy(), reference.conv(x, weight, None, *settings), rtol=1e-5)


@pytest.mark.parametrize("problem", DIRECT[:6] + FEW_CHANNELS + WINOGRAD[:3] + WINOGRAD[4:])
def test_any_thread_count_gives_the_same_bits(rng, threads, problem):
    for op, args in calls(problem, lambda shape: from_numpy(rng.standard_normal(shape, "float32"))):
        threads(1)
        expected = op(*args).numpy()
        for count in (2, 7):
            threads(count)
            assert np.array_equal(op(*args).numpy(), expected), (op.name, count)


@pytest.mark.training
def test_a_weight_gradient_over_millions_of_windows_is_accurate():
    weight = dygrad.ones([1, 1, 1], requires_grad=True)
    dygrad.nn.functional.conv1d(dygrad.full([4, 1, 1_000_000], 0.1), weight).sum().backward()
    assert weight.grad.item() == pytest.approx(4e5, rel=5e-6)


def test_a_huge_stride_and_dilation_need_no_huge_buffer():
    far = 2**30
    out = dygrad.nn.functional.conv2d(
        dygrad.ones([1, 1, 2, 2]), dygrad.ones([1, 1, 3, 3]), None, far, far, far
    )
    assert out.tolist() == [[[[1.0]]]]


def test_means_of_a_view_with_channels_last(rng):
    x = from_numpy(rng.integers(-3, 4, (2, 9, 22, 40)).astype("float32"))[:, ::-1, ::2, 3:].moveaxis(-1, 1)
    found, expected = (dygrad.nn.functional.avg_pool2d(y, 3, 2, 1).numpy() for y in (x, x.contiguous()))
    assert np.array_equal(found, expected)


def test_a_huge_pooling_window_needs_no_huge_buffer():
    x = dygrad.arange(6.0).reshape([1, 1, 2, 3])
    assert dygrad.nn.functional.max_pool2d(x, 2**30).item() == 5
    assert dygrad.nn.functional.avg_pool2d(x, 2**30).item() == 2.5


def pooling_problems(rng, dtype):
    for _ in range(120):
        size, *settings = draw_settings(rng, rng.integers(1, 4), 5)
        shape, settings = (
            (int(rng.integers(1, 3)), int(rng.integers(1, 12)), *size),
            (*settings, bool(rng.random() < 0.5)),
        )
        try:
            pooling.pooled_shape("pool", shape, *settings)
        except ValueError:  # a window holds only padding
            continue
        yield (
            rng.integers(-3, 4, shape).astype(dtype),
            settings,
            (bool(rng.random() < 0.5), 3.0 * (rng.random() < 0.2)),
        )


@pytest.mark.parametrize("dtype", FLOATS)
def test_poolings_equal_their_composites(rng, dtype):
    for values, settings, division in pooling_problems(rng, dtype):
        x = from_numpy(values)
        args = (x, *settings, *division)
        for found in in_each_layout(pooling.avg_pool, args):
            assert np.array_equal(found, pooling.avg_pool.composite(*args).numpy()), settings
        values[values < 0] = -np.inf
        values[rng.random(values.shape) < 0.05] = np.nan
        args = (from_numpy(values), *settings)
        for ours, expected in zip(pooling.max_pool(*args), pooling.max_pool.composite(*args), strict=True):
            assert np.array_equal(ours.numpy(), expected.numpy(), equal_nan=True), settings


@pytest.mark.training
@pytest.mark.parametrize("dtype", FLOATS)
def test_pooling_gradients_equal_their_composites(rng, dtype):
    from dygrad.kernels.ops.pooling_grad import avg_pool_grad, max_pool_grad

    for values, settings, division in pooling_problems(rng, dtype):
        g, positions = pooling.max_pool(from_numpy(values), *settings)
        for op, args in [
            (max_pool_grad, (g, positions, values.shape)),
            (avg_pool_grad, (g, values.shape, *settings, *division)),
        ]:
            np.testing.assert_allclose(op(*args).numpy(), op.composite(*args).numpy(), rtol=1e-5, atol=1e-6)
