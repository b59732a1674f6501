"""Attention, norms, convolution and pooling across tiles and parts, against the CPU in float64."""

import itertools

import numpy as np
import pytest

import dygrad
import dygrad.nn.functional as F
from dygrad.kernels.core.dtype import float32
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.ops._windows import tight_padding
from dygrad.kernels.ops.attention import NO_DROPOUT
from tests.cuda.test_kernels import FLOAT_DTYPES, ROUNDING
from tests.ops.attention import DROPOUT

pytestmark = pytest.mark.training

rng = np.random.default_rng(0)


class Wide(np.ndarray):
    """Stays float32 beside a half type."""


def normal(*shape, mean=0.0):
    return mean + rng.standard_normal(shape)


def with_dtypes(names, problems):
    """Each problem in one dtype, by turns."""
    return pytest.mark.parametrize(
        f"{names}, dtype",
        [(*each, dtype) for each, dtype in zip(problems, itertools.cycle(FLOAT_DTYPES))],
        ids=str,
    )


def check(name, dtype, *args, roundings=1):
    """Arrays among the arguments become tensors. Returns the CPU's results, as arrays."""

    def rounded(arg):
        if not isinstance(arg, np.ndarray) or arg.dtype.kind != "f":
            return arg
        return np.asarray(arg).astype(
            (float32 if isinstance(arg, Wide) and dtype.itemsize == 2 else dtype).numpy
        )

    def results(place, convert):
        given = [dygrad.to_tensor(convert(x), place=place) if isinstance(x, np.ndarray) else x for x in args]
        found = OPS[name](*given)
        return found if isinstance(found, tuple) else (found,)

    args = [rounded(arg) for arg in args]
    expected = [t.numpy() for t in results("cpu", lambda x: x if x.dtype == bool else x.astype("float64"))]
    for number, (tensor, array) in enumerate(zip(results("gpu", np.asarray), expected, strict=True)):
        assert tensor.place.is_gpu_place()
        rounding = ROUNDING.get((dtype if roundings > 1 else tensor.dtype).name, 0)
        tolerance = roundings * rounding * np.abs(array).max(initial=0)
        actual = tensor.numpy().astype(array.dtype)
        np.testing.assert_allclose(actual, array, 0, tolerance, err_msg=f"output {number} of {name}")
    return expected


@with_dtypes(
    "queries, keys, heads, groups, width, value_width, variant",
    [
        (70, 131, 2, 1, 19, 7, "wide mask"),
        (131, 70, 2, 2, 8, 9, "causal dropout"),
        (130, 130, 1, 1, 70, 133, "causal"),
        (67, 133, 4, 2, 5, 3, "causal added dropout"),
        (66, 68, 2, 1, 130, 17, "dropout"),
        (1, 200, 3, 1, 17, 64, "added"),
        (65, 260, 1, 1, 4, 4, "bool"),
        (64, 65, 1, 1, 130, 130, "causal added"),
    ],
)
def test_attention(any_grid, queries, keys, heads, groups, width, value_width, variant, dtype):
    batch, mask = 2 if width < 9 else 1, None
    shapes = (queries, heads, width), (keys, groups, width), (keys, groups, value_width)
    if "bool" in variant:  # whole tiles are hidden, before and after the keys that are seen, and whole rows
        mask = np.abs(np.arange(keys) - rng.integers(-90, keys, (batch, 1, queries, 1))) < 30
    elif "added" in variant:
        mask = normal(heads, queries, keys)
    elif "wide" in variant:
        mask = normal(keys).view(Wide)
    inputs = [*[normal(batch, *shape).astype(dtype.numpy).astype("float64") for shape in shapes], mask]
    settings = width**-0.5, "causal" in variant, *(DROPOUT if "dropout" in variant else NO_DROPOUT)
    out, peak, total = check("attention", dtype, *inputs, *settings)
    saved = out.view(Wide), peak.view(Wide), total.view(Wide)
    check("attention_grad", dtype, normal(*out.shape), *inputs, *saved, "added" in variant, *settings)


def test_attention_keeps_nan_to_the_queries_that_see_it_and_does_not_overflow():
    x = dygrad.to_tensor(normal(1, 140, 1, 4), "float32")
    key = x.clone()
    key[0, 70, 0, 3] = np.nan
    out = F.scaled_dot_product_attention(x, key, x, is_causal=True).numpy()
    assert np.isfinite(out[:, :70]).all() and np.isnan(out[:, 70:]).all()
    key, query = dygrad.linspace(-1e4, 1e4, 140).reshape([1, 140, 1, 1]), dygrad.to_tensor([30.0, -30.0])
    out = F.scaled_dot_product_attention(query.reshape([1, 2, 1, 1]), key, key)
    assert out.numpy().ravel().tolist() == [1e4, -1e4]


def extra_memory(work):
    dygrad.device.reset_max_memory_allocated()
    before = dygrad.device.memory_allocated()
    work()
    return dygrad.device.max_memory_allocated() - before


def test_attention_and_convolution_keep_no_scores_or_columns():
    x, image, weight = (
        dygrad.ones(shape).requires_grad_() for shape in ([1, 320, 1, 2], [1, 2, 24, 24], [8, 2, 7, 7])
    )
    attend = F.scaled_dot_product_attention
    assert extra_memory(lambda: attend(x, x, x, dropout_p=0.1, is_causal=True).sum().backward()) < 320 * 320
    assert (
        extra_memory(lambda: F.conv2d(image, weight, padding=3).sum().backward()) < 49 * 4 * image.size // 2
    )


@with_dtypes(
    "shape, mean", [((70, 300), 0), ((600, 7), 0), ((3, 9001), 1000), ((37, 1100), 1000), ((9, 70), 0.9)]
)
def test_layer_and_rms_norm(any_grid, shape, mean, dtype):
    x, g, weight, bias = (
        normal(*shape, mean=mean),
        normal(*shape),
        normal(shape[1]).view(Wide),
        normal(shape[1]),
    )
    check("layer_norm", dtype, x, weight, bias, 1, 1e-5)
    check("rms_norm", dtype, x, weight, 1, 1e-5)
    for centers in (True, False):
        check("layer_norm_grad", dtype, g, x, weight, 1, 1e-5, centers, True)


@with_dtypes("shape, groups", [((3, 6, 401), 2), ((150, 10), 2), ((2, 4, 2300), 1), ((5, 35, 3), 35)])
def test_group_norm(any_grid, shape, groups, dtype):
    x, weight = normal(*shape, mean=9), normal(shape[1])
    check("group_norm", dtype, x, weight, normal(shape[1]).view(Wide), groups, 1e-5)
    check("group_norm_grad", dtype, normal(*shape), x, weight, groups, 1e-5)


@with_dtypes(
    "shape, mean",
    [((7, 3, 1300), 0), ((301, 37, 1), 3), ((2, 2, 9001), 1000), ((150, 19, 3), 1000), ((90, 3, 49), 0)],
)
def test_batch_norm(any_grid, shape, mean, dtype):
    x = (
        normal(*shape, mean=mean) + np.arange(shape[0])[:, None, None] / shape[0]
    )  # parts differ in their means
    weight, bias, residual = normal(shape[1]).view(Wide), normal(shape[1]), normal(*shape).view(Wide)
    check("batch_norm", dtype, x, None, bias, None, 1, 1e-5)
    out, *moments = check("batch_norm_relu", dtype, x, weight, bias, residual, 1, 1e-5)
    moments = [moment.view(Wide) for moment in moments]
    check("fixed_batch_norm_relu", dtype, x, *moments, weight, bias, residual, 1, 1e-5)
    for rectified, fixed in ((out, False), (None, True)):
        check("batch_norm_grad", dtype, normal(*shape), x, *moments, weight, rectified, 1, 1e-5, fixed)


@pytest.mark.parametrize("value", [0.1, 12345.678, 1e25])
def test_norms_of_a_constant_are_zero(value):
    x = dygrad.full([140, 3, 37], value)
    assert not OPS["layer_norm"](x, None, None, 2, 1e-5).numpy().any()
    for axis in (1, 2):
        out, mean, variance = (t.numpy() for t in OPS["batch_norm"](x, None, None, None, axis, 1e-5))
        assert (mean == np.float32(value)).all() and not out.any() and not variance.any()


def test_nan_stays_in_its_row_or_channel():
    x = dygrad.to_tensor(normal(4, 3, 20), "float32")
    x[1, 2, 5] = np.nan
    assert np.isnan(OPS["layer_norm"](x, None, None, 2, 1e-5).numpy()).sum() == 20
    assert np.isnan(OPS["batch_norm_relu"](x, None, None, None, 1, 1e-5)[0].numpy()).sum() == 80


def check_convolution(dtype, x, weight, stride, padding, dilation, groups):
    x, weight, settings = normal(*x), normal(*weight), (stride, padding, dilation, groups)
    (out,) = check("conv", dtype, x, weight, normal(len(weight)), *settings)
    g = normal(*out.shape)
    padding = tight_padding(x.shape[2:], g.shape[2:], weight.shape[2:], stride, padding, dilation)
    check("conv_transpose", dtype, g, weight, normal(x.shape[1]), stride, padding, dilation, groups)
    check("conv_weight_grad", dtype, x, g, weight.shape, *settings)


@with_dtypes(
    "x, weight, settings",
    [
        ((3, 9, 11, 10), (67, 9, 3, 3), ((1, 1), (1, 1, 1, 1), (1, 1), 1)),
        ((2, 132, 7, 9), (18, 66, 1, 1), ((2, 2), (0, 0, 0, 0), (1, 1), 2)),
        ((2, 16, 13, 17), (20, 8, 3, 5), ((2, 3), (1, 2, 0, 1), (1, 2), 2)),
        ((2, 8, 5, 6, 7), (9, 8, 2, 3, 2), ((2, 1, 3), (1, 0, 2, 0, 1, -1), (2, 1, 1), 1)),
        ((5, 3, 12, 13), (6, 1, 3, 3), ((2, 1), (1, 1, 1, 1), (1, 2), 3)),
        ((3, 9, 300), (8, 9, 4), ((6,), (7, 3), (4,), 1)),
        ((6, 2, 1500), (2, 2, 2), ((1,), (1, 0), (3,), 1)),
        ((1, 8, 3), (8, 8, 2), ((5,), (0, 0), (1,), 1)),
        ((2, 0, 5), (9, 0, 2), ((1,), (0, 0), (1,), 1)),
    ],
)
def test_convolution(any_grid, x, weight, settings, dtype):
    check_convolution(dtype, x, weight, *settings)


@pytest.mark.parametrize("name", ["conv", "conv_transpose"])
@pytest.mark.parametrize("groups", [1, 16])
def test_a_convolution_reads_only_its_own_window(name, groups):
    x, weight, bias = (
        normal(*shape).astype("float32") for shape in [(1, 16, 8, 12), (16, 16 // groups, 3, 3), [16]]
    )
    results = []
    for fill in 0, -1e9, np.inf:
        x[..., 6:] = fill
        operands = map(dygrad.to_tensor, (x, weight, bias))
        results.append(OPS[name](*operands, (1, 1), (1, 1, 1, 1), (1, 1), groups).numpy())
        assert np.array_equal(results[-1][..., :5], results[0][..., :5])
    assert (bias == results[0][0, ..., 7:].T).all()


@pytest.mark.parametrize("seed", range(4))
def test_convolutions_of_random_geometry(seed):
    draw = np.random.default_rng(seed).integers
    for _ in range(5):
        rank, groups = draw(1, 4), int(draw(1, 3))
        window, stride, dilation, padding = (
            draw(1, 4, rank),
            draw(1, 5, rank),
            draw(1, 4, rank),
            draw(0, 3, 2 * rank),
        )
        size, (inputs, outputs) = (window - 1) * dilation + draw(1, 5, rank), draw(6, 10, 2).tolist()
        settings = [tuple(values.tolist()) for values in (stride, padding, dilation)]
        x, weight = (int(draw(1, 3)), groups * inputs, *size), (groups * outputs, inputs, *window)
        check_convolution(float32, x, weight, *settings, groups)


@with_dtypes(
    "shape, settings",
    [
        ((2, 3, 23, 21), ((3, 3), (2, 2), (1, 1, 1, 1), (1, 1), True)),
        ((2, 2, 7, 8, 9), ((2, 3, 2), (1, 2, 3), (1, 0, 1, 0, 2, 1), (2, 1, 1), True)),
        ((3, 2, 200), ((4,), (3,), (2, 3), (2,), True)),
        ((1, 2, 34, 33), ((33, 32), (1, 1), (0, 0, 0, 0), (1, 1), False)),  # too large a window for a thread
    ],
)
def test_pooling(any_grid, shape, settings, dtype):
    x = np.round(normal(*shape, mean=1) * 2)  # with ties
    out, _ = check("max_pool", dtype, x, *settings)
    for averaging in ((True, 0.0), (False, 0.0), (True, 3.0)):
        check("avg_pool", dtype, x, *settings, *averaging)
        check("avg_pool_grad", dtype, normal(*out.shape), shape, *settings, *averaging)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES, ids=str)
def test_sizes_beyond_32_bits_take_the_composites(emulator, monkeypatch, dtype):
    far = 2**31 - 1
    check_convolution(dtype, (2, 2, 3), (8, 2, 2), (far,), (0, 0), (1,), 1)
    monkeypatch.setattr("dygrad.kernels.cuda.attention.attention.SHORT_LIMIT", 5)
    inputs, settings = [*[normal(1, 5, 2, 3) for _ in range(3)], None], (0.5, True, *DROPOUT)
    saved = [result.view(Wide) for result in check("attention", dtype, *inputs, *settings)]
    check("attention_grad", dtype, normal(1, 5, 2, 3), *inputs, *saved, True, *settings, roundings=2)
    assert not any(name.startswith(("conv", "attention")) for name in emulator.calls)


def test_a_step_of_fused_layers_makes_no_round_trip_and_has_the_same_bits_in_any_order(emulator, monkeypatch):
    x, weight = (
        dygrad.to_tensor(normal(*shape), "float32", stop_gradient=False)
        for shape in [(2, 8, 12, 12), (8, 8, 3, 3)]
    )
    norm = dygrad.nn.BatchNorm2D(8)

    def gradients(order):
        monkeypatch.setattr(emulator, "order", order)
        emulator.calls.clear()
        hidden = F.avg_pool2d(F.group_norm(norm(F.conv2d(x, weight, padding=1)), 2), 3, 2)
        hidden = F.layer_norm(F.scaled_dot_product_attention(hidden, hidden, hidden), 5)
        found = dygrad.grad((hidden * hidden[:1]).sum(), [x, weight, norm.weight])
        assert not {"upload", "download", "synchronize", "gemm"} & set(emulator.calls)
        return [tensor.numpy().tobytes() for tensor in found]

    assert gradients(1) == gradients(-1)
