"""The paths that the op suite's small samples do not reach, against the CPU."""

import itertools

import numpy as np
import pytest

import dygrad
from dygrad.kernels.core.device import as_device
from dygrad.kernels.core.dtype import ALL, FLOATS, float32
from dygrad.kernels.core.errors import NotFoundError, OutOfRangeError, ResourceExhaustedError
from dygrad.kernels.dispatch.op import OPS
from tests.ops.table import has_reference

DTYPES = [dtype for dtype in ALL if has_reference(dtype)]
FLOAT_DTYPES = [dtype for dtype in FLOATS if dtype in DTYPES]
OWN_SEGMENT = 64 << 20  # in bytes. A segment that holds a live tensor cannot be released.
ROUNDING = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2e-6, "float64": 1e-14}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


def integers(high, *shape):
    return np.random.default_rng(shape).integers(0, high, shape)


def assert_like_cpu(function, *arrays, tolerance=0.0):
    """`function` gives a tensor or a list of them. The tolerance is relative to the largest result."""
    results = []
    for place in ("cpu", "gpu"):
        dygrad.set_device(place)
        result = function(*[dygrad.to_tensor(array) for array in arrays])
        results.append(result if isinstance(result, list) else [result])
    for expected, actual in zip(*results, strict=True):
        assert actual.place.is_gpu_place() and (actual.dtype, actual.shape) == (
            expected.dtype,
            expected.shape,
        )
        expected, actual = (
            t.numpy().astype("float64") if t.dtype.is_floating_point else t.numpy()
            for t in (expected, actual)
        )
        if tolerance:
            np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected).max())
        else:
            np.testing.assert_array_equal(actual, expected)


def test_elementwise_on_aligned_shifted_and_broadcast_operands(any_grid):
    def views(x, bias):
        return [x * x, x[1:] + x[:-1], x[:, 1:] - x[:, :-1], x + bias, x.T / 3, x[::-1, ::2] * bias[::2]]

    for columns in (1, 3, 4, 67, 128):
        assert_like_cpu(views, normal(70, columns), normal(columns))


def test_every_cast_at_the_edges():
    edges = [0, -0.0, 0.5, -1.5, 255, 256, -129, 65519.9, 65520, 2.0**31, -(2.0**31) - 1, 1e19, -1e19, 1e-40]
    edges += [6e-8, 1 + 2.0**-11 + 2.0**-40, 1 + 2.0**-8 + 2.0**-40, 1e300, np.inf, -np.inf, np.nan]
    whole = [0, 1, -1, 2049, 2**24 + 1, 2**30 + 2**22 + 1, 2**62 + 2**54 + 1, 2**63 - 1, -(2**63)]
    for values, source in itertools.product((np.array(edges), np.array(whole)), DTYPES):
        assert_like_cpu(lambda x, via=source: [x.astype(via).astype(dtype) for dtype in DTYPES], values)


def test_subnormals_are_kept():
    assert_like_cpu(lambda x: [x * 0.5, x + x, x.sum()], np.array([1e-40, 3e-39], "float32"))


def test_the_highest_rank():
    x = normal(*[2] * 12)
    assert_like_cpu(lambda x: [x.T + x, x.T.max([0, 2, 4, 6, 8, 10])], x)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((70001,), [0]),
        ((3, 20011), [1]),
        ((5003, 37), [0]),
        ((9001, 3), [0]),
        ((700, 5), [1]),
        ((41, 6, 301), [0, 2]),
    ],
)
def test_reductions_in_parts_and_across_lines(any_grid, shape, axes):
    x = normal(*shape) + 1
    assert_like_cpu(lambda x: [x.sum(axes), x.mean(axes), x.T.sum()], x, tolerance=2e-6)
    assert_like_cpu(lambda x: [x.max(axes), x.min(axes), (x > 1).sum(axes)], x)
    growth = 1 + x / 1e4
    expected = np.prod(growth, tuple(axes), np.float64)
    np.testing.assert_allclose(dygrad.to_tensor(growth).prod(axes).numpy(), expected, 2e-7)
    ties = integers(50, *shape).astype("float32")
    ties.flat[[ties.size // 3, ties.size // 2]] = np.nan
    assert_like_cpu(lambda x: [x.argmax(axes[0]), x.argmin(axes[0]), x.flip(0).argmax(0), x.max(axes)], ties)


def test_long_sums_do_not_drift():
    tenths = dygrad.full([1], 0.1).expand([1 << 21])
    assert abs(float(tenths.sum()) / (np.float32(0.1) * 2.0**21) - 1) < 1e-6
    assert float(dygrad.ones([40000], "float16").sum()) == 40000


@pytest.mark.parametrize(
    ("shape", "axis"), [((50001,), 0), ((3, 2049), 1), ((2, 4500, 33), 1), ((300, 9), 1)]
)
def test_scans_over_many_segments(any_grid, shape, axis):
    assert_like_cpu(lambda x: x.cumsum(axis), integers(100, *shape))
    growth = 1 + normal(*shape) / 1e4
    expected = np.cumprod(growth, axis, np.float64)
    np.testing.assert_allclose(dygrad.to_tensor(growth).cumprod(axis).numpy(), expected, 2e-7)
    assert_like_cpu(lambda x: x.cumprod(axis), 2 * integers(3, *shape) - 1)
    assert_like_cpu(lambda x: x.astype("float16").cumsum(axis), normal(*shape), tolerance=ROUNDING["float16"])


@pytest.mark.parametrize("shape", [(5000,), (3, 1025), (700, 3), (2, 1)])
def test_sorts_within_and_across_tiles(any_grid, shape):
    x = np.round(normal(*shape) * 9)
    x.flat[::7] = np.nan
    assert_like_cpu(
        lambda x, n: [OPS["argsort"](x, True), OPS["argsort"](n - 4, True)], x, integers(9, *shape)
    )


@pytest.mark.training
@pytest.mark.parametrize(("shape", "axis"), [((3, 9001), 1), ((600, 10), 1), ((2, 130, 45), 1)])
@pytest.mark.parametrize("dtype", FLOAT_DTYPES, ids=str)
def test_softmax_family_on_long_and_many_lines(any_grid, shape, axis, dtype):
    def results(x, label):
        x, g = x.astype(dtype), x.flip(0).astype(dtype)
        found = [OPS[name](x, axis) for name in ("softmax", "log_softmax")]
        found += [OPS["softmax_grad"](g, abs(x), axis), OPS["log_softmax_grad"](g, -abs(x), axis)]
        for reduction in range(3):
            found.append(OPS["cross_entropy"](x, label, axis, 3, reduction))
            found.append(OPS["cross_entropy_grad"](dygrad.ones_like(found[-1]), x, label, axis, 3, reduction))
        return found

    label = integers(shape[axis], *shape[:axis], *shape[axis + 1 :])
    assert_like_cpu(results, normal(*shape), label, tolerance=2 * ROUNDING[dtype.name])


def scattered(x, index, values):
    return [
        OPS["index_add"](x, index, values, 1),
        OPS["index_put"](x, index, values, 1),
        OPS["take"](x, index, 1),
    ]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_indexing_with_many_repeats(any_grid, dtype):
    def results(x, index, values):
        return scattered(x.astype(dtype), index, values.astype(dtype))

    assert_like_cpu(results, integers(3, 2, 50, 4), integers(100, 1500) - 50, integers(3, 2, 1500, 4))


def test_the_deterministic_flag_makes_sums_independent_of_the_order_of_threads(
    emulator, monkeypatch, request
):
    operands = [dygrad.to_tensor(array) for array in (normal(2, 5, 3), integers(5, 900), normal(2, 900, 3))]

    def distinct_results():
        found = set()
        for order in (1, -1):
            monkeypatch.setattr(emulator, "order", order)
            found.add(b"".join(result.numpy().tobytes() for result in scattered(*operands)))
        return len(found)

    assert distinct_results() == 2
    request.getfixturevalue("deterministic")
    emulator.calls.clear()
    assert distinct_results() == 1 and not any("atomically" in name for name in emulator.calls)


def test_deterministic_sums_are_right(deterministic):
    assert_like_cpu(scattered, normal(2, 5, 3), integers(5, 30, 30), normal(2, 30, 30, 3), tolerance=2e-6)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES, ids=str)
def test_a_seed_gives_the_cpus_numbers(any_grid, dtype):
    def exact():
        dygrad.seed(2**63 + 5)
        ranges = [(0, 7), (-(2**63), 2**63 - 1), (-3, 2**40)]
        drawn = [dygrad.uniform([3001], dtype, -2, 5), *[dygrad.randint(*ends, [1001]) for ends in ranges]]
        return [*drawn, dygrad.nn.functional.dropout(drawn[0][1:], 0.3), dygrad.randperm(50)]

    def normals():
        dygrad.seed(1)
        return dygrad.randn([3001], dtype)

    assert_like_cpu(exact)
    assert_like_cpu(normals, tolerance=ROUNDING[dtype.name])


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_products_on_every_layout(any_grid, dtype):
    def products(x, y):
        x, y = x.astype(dtype), y.astype(dtype)
        lefts = [
            x,
            x[0, 0],
            x[:, :1],
            x.mT,
            x[..., ::-1, :],
            x.transpose([1, 0, 2, 3])[:2, :1],
            x[..., :1, :],
        ]
        rights = [y, y[0], y.mT, y[::-1], y[..., ::2], y[0, :, :1], y[:1, :1].expand([1, 19, 19])]
        return [left @ right for left in lefts for right in rights]

    assert_like_cpu(products, integers(9, 2, 3, 19, 19), integers(9, 3, 19, 19))


def test_a_linear_layer_is_one_gemm_with_no_copy(emulator):
    x, weight = dygrad.ones([4, 5, 6]), dygrad.ones([7, 6])
    emulator.calls.clear()
    assert dygrad.matmul(x, weight, transpose_y=True).shape == [4, 5, 7]
    assert emulator.calls == {"gemm": 1}


def test_sizes_that_cublas_cannot_take(monkeypatch):
    monkeypatch.setattr("dygrad.kernels.cuda.matmul.matmul.BLAS_LIMIT", 20)
    assert_like_cpu(
        lambda x, y: dygrad.addmm(x[:, :5], x, y, 0.5, 2.0), normal(33, 21), normal(21, 5), tolerance=2e-6
    )


@pytest.mark.training
@pytest.mark.parametrize("dtype", FLOAT_DTYPES, ids=str)
def test_adam_and_the_norm_over_more_tensors_than_a_launch_holds(any_grid, dtype):
    def step(*arrays):
        params, grads = [x.astype(dtype) for x in arrays], [(x * x).astype(dtype) for x in arrays]
        wide = float32 if dtype.itemsize == 2 else dtype
        masters = [x.astype(wide) for x in params] if wide is not dtype else []
        moments = [[dygrad.zeros_like(x, wide) for x in params] for _ in range(3)]
        scales, decays, norm = [1 + i / 10 for i in range(40)], [0.1] * 40, dygrad.zeros([], wide)
        for count in (1, 2):
            OPS["adam"](
                params,
                grads,
                masters,
                0.1,
                scales,
                [],
                decays,
                *moments,
                [count] * 40,
                decays,
                0.9,
                0.99,
                1e-3,
            )
        OPS["l2_norm"](grads, norm)
        return [dygrad.concat(tensors) for tensors in (params, masters or params, *moments)] + [norm]

    sizes = [9001, 0, 4096, *range(1, 38)]
    assert_like_cpu(step, *[normal(size) for size in sizes], tolerance=ROUNDING[dtype.name])


def test_a_bad_index_is_reported_once_at_the_next_wait_and_writes_nothing():
    x, ones = dygrad.zeros([4]), dygrad.ones([2])
    OPS["index_add"].inplace(x, dygrad.to_tensor([0, 7]), ones, 0)
    OPS["index_put"].inplace(x, dygrad.to_tensor([1, 2]), ones, 0)
    OPS["index_put"].inplace(x, dygrad.to_tensor([3, -9]), ones, 0)
    with pytest.raises(OutOfRangeError, match="index_add: index 7 is out of range for an axis of size 4"):
        x.numpy()
    assert x.tolist() == [0, 1, 1, 0]


def test_library_calls_see_strided_views():
    backend, matrix, vector = as_device("gpu").backend, normal(4, 4), normal(9)
    a, b, solution = dygrad.to_tensor(matrix).T, dygrad.to_tensor(vector)[:0:-2], dygrad.empty([4])
    backend.library_call("linalg.solve", [solution], a, b)
    np.testing.assert_allclose(solution.numpy(), np.linalg.solve(matrix.T, vector[:0:-2]), 1e-4)
    spectrum, doubled = dygrad.empty([4], "complex64"), dygrad.empty([4])
    backend.library_call(lambda xp, x, n: (xp.fft.rfft(x, n), 2 * x), (spectrum, doubled), b, 6)
    np.testing.assert_allclose(spectrum.numpy(), np.fft.rfft(vector[:0:-2], 6), 1e-4, 1e-6)
    np.testing.assert_array_equal(doubled.numpy(), 2 * vector[:0:-2])
    with pytest.raises(NotFoundError, match="linalg.nothing"):
        backend.library_call("linalg.nothing", [solution], a)
    with pytest.raises(NotFoundError, match="bfloat16"):
        backend.library_call("linalg.inv", [solution], a.astype("bfloat16"))


def test_out_of_memory_is_typed_and_leaves_the_card_usable():
    with pytest.raises(ResourceExhaustedError, match="gpu:0"):
        dygrad.empty([1 << 40])
    assert float(dygrad.ones([3]).sum()) == 3


def test_freed_memory_is_kept_whatever_the_hosts_limit():
    allocator, before = (
        as_device("gpu").allocator,
        dygrad.get_flags(["FLAGS_allocator_cache_mb", "FLAGS_gpu_cache_mb"]),
    )
    try:
        dygrad.set_flags({"FLAGS_allocator_cache_mb": 0})
        dygrad.empty([OWN_SEGMENT], "uint8")
        kept = allocator.reserved
        assert kept - allocator.allocated >= OWN_SEGMENT
        dygrad.set_flags({"FLAGS_gpu_cache_mb": 0})
        assert allocator.reserved <= kept - OWN_SEGMENT
    finally:
        dygrad.set_flags(before)


def test_a_library_call_that_runs_out_of_memory_is_tried_again_with_the_cache_empty():
    gpu, out, cached = as_device("gpu"), dygrad.empty([2]), []

    def too_large(xp):
        cached.append(gpu.allocator.reserved - gpu.allocator.allocated)
        raise MemoryError

    dygrad.empty([OWN_SEGMENT], "uint8")
    with pytest.raises(ResourceExhaustedError, match="library call"):
        gpu.backend.library_call(too_large, [out])
    assert len(cached) == 2 and cached[1] <= cached[0] - OWN_SEGMENT


def test_a_zero_alpha_keeps_nan():
    x = np.array([[1, np.nan], [2, 3]], "float32")
    assert_like_cpu(lambda x, y: dygrad.addmm(y, x, y, 2.0, 0.0), x, normal(2, 2))


def test_a_second_card_keeps_its_own_faults(emulator):
    x = dygrad.arange(3).to("gpu:1")
    dygrad.gather(x, x + 1)
    dygrad.device.synchronize("gpu:0")
    with pytest.raises(OutOfRangeError, match="gpu:1"):
        dygrad.device.synchronize("gpu:1")
