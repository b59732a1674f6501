"""The reduction and scan kernels: every path of the planner, accuracy, and determinism."""

import itertools
import math

import numpy as np
import pytest

import dygrad
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.ops import reduction, scan, view

# Sizes on both sides of a vector, a block of rows, a tile of lanes and a block of a contiguous axis.
SHAPES = [
    (40000,),
    (32, 64),
    (257, 33),
    (9, 4200),
    (300, 1100),
    (5003, 3),
    (3, 17000),
    (40, 26, 8),
    (3000, 2, 2),
    (5, 3, 7, 130),
    (2, 3, 2, 3, 2, 3),
]
EXACT = {reduction.sum: np.sum, reduction.max: np.max, reduction.min: np.min}


def layouts(array):
    """Pairs of a tensor and an array with the same values and strides."""
    x = from_numpy(array)
    stepped = (*[slice(None, None, -1)] * (array.ndim - 1), slice(None, None, 2))
    first = (slice(1),)
    return [
        (x, array),
        (view.transpose(x, tuple(reversed(range(array.ndim)))), array.T),
        (view.subscript(x, stepped), array[stepped]),
        (view.broadcast(view.subscript(x, first), array.shape), np.broadcast_to(array[first], array.shape)),
    ]


def some_axes(rank):
    every = [axes for count in range(1, rank + 1) for axes in itertools.combinations(range(rank), count)]
    return every if rank < 5 else every[::5]


@pytest.fixture
def threads():
    previous = dygrad.get_num_threads()
    yield dygrad.set_num_threads
    dygrad.set_num_threads(previous)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "int8"])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_any_axes_of_any_layout(shape, dtype):
    # Small whole numbers add up exactly in any order.
    values = np.random.default_rng(0).integers(-40, 40, shape).astype(dtype)
    for x, array in layouts(values):
        for axes, (op, reference) in itertools.product(some_axes(len(shape)), EXACT.items()):
            assert np.array_equal(op(x, axes, False).numpy(), reference(array, axes)), (
                op,
                axes,
                array.strides,
            )
        for axis in range(len(shape)):
            assert np.array_equal(reduction.argmax(x, axis, False).numpy(), array.argmax(axis))
            assert np.array_equal(reduction.argmin(x, axis, False).numpy(), array.argmin(axis))
            if dtype != "int8":
                assert np.array_equal(scan.cumsum(x, axis).numpy(), array.cumsum(axis))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("shape", [(40000,), (257, 33), (5003, 3), (9, 4200)], ids=str)
def test_long_products(shape, dtype):
    values = np.random.default_rng(0).choice([-1, 1], shape).astype(dtype)
    values.flat[:: values.size // 7] = 2
    for axis in range(len(shape)):
        assert np.array_equal(reduction.prod(from_numpy(values), axis, False).numpy(), values.prod(axis))
        assert np.array_equal(scan.cumprod(from_numpy(values), axis).numpy(), values.cumprod(axis))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", [3, 8, 41, 300])
def test_the_first_nan_wins_wherever_it_is(length, dtype):
    array = np.where(np.eye(length) + np.eye(length, k=2), np.nan, np.inf).astype(dtype)
    for x, axis in [(from_numpy(array), 1), (from_numpy(array.T.copy()), 0)]:
        for op in (reduction.max, reduction.min, reduction.sum):
            assert np.isnan(op(x, axis, False).numpy()).all()
        for op in (reduction.argmax, reduction.argmin):
            assert op(x, axis, False).tolist() == list(range(length))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((2_000_000,), (0,)), ((600_000, 3), (0,)), ((100_000, 20), (0,)), ((900, 2, 900), (0, 2))],
    ids=str,
)
def test_long_sums_are_accurate(shape, axes, dtype):
    # Equal terms are the worst case, because their rounding errors do not cancel.
    tenth = np.array(0.1, dtype)
    expected = float(tenth) * math.prod(shape[axis] for axis in axes)
    for x in (from_numpy(np.full(shape, tenth)), view.broadcast(from_numpy(tenth), shape)):
        np.testing.assert_allclose(
            reduction.sum(x, axes, False).numpy(), expected, rtol=16 * np.finfo(dtype).eps
        )


@pytest.mark.parametrize(("dtype", "rtol"), [("float32", 1.2e-7), ("float64", 1e-13)])
@pytest.mark.parametrize("width", [1, 2])
def test_long_running_sums_are_accurate(dtype, rtol, width):
    array = np.full((1_000_000, width), 0.1, dtype)
    expected = np.arange(1, len(array) + 1) * float(array[0, 0])
    np.testing.assert_allclose(scan.cumsum(from_numpy(array), 0).numpy()[:, -1], expected, rtol=rtol)


def test_half_types_round_once():
    x = from_numpy(np.full(70_000, 2, np.float16))
    assert reduction.mean(x, None, False).item() == 2
    assert reduction.sum(view.subscript(x, (slice(5000),)), None, False).item() == 10000


def test_integers_are_exact():
    big = np.array([2**62, 1, -(2**62), 2**53 + 1])
    assert reduction.sum(from_numpy(big), None, False).item() == 2**53 + 2
    assert reduction.sum(from_numpy(np.full(100_000, 255, np.uint8)), None, False).item() == 25_500_000
    assert reduction.sum(from_numpy(np.full(5, 2**31 - 1, np.int32)), None, False).item() == 5 * (2**31 - 1)
    close = from_numpy(np.array([2**62, 2**62 + 1, -(2**63), -(2**63) + 1]))
    for op, expected in [(reduction.argmax, 1), (reduction.argmin, 2), (reduction.min, -(2**63))]:
        assert op(close, 0, False).item() == expected


def test_more_than_2_to_the_31_elements():
    ones = view.broadcast(from_numpy(np.ones(2**16, np.uint8)), (2**15 + 1, 2**16))
    assert reduction.sum(ones, None, False).item() == 2**31 + 2**16


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((700_001,), (0,)),
        ((200_003, 3), (0,)),
        ((600, 1100), (0,)),
        ((600, 1100), (1,)),
        ((70, 90, 110), (0, 2)),
    ],
    ids=str,
)
def test_results_do_not_depend_on_the_thread_count(shape, axes, threads):
    x = from_numpy(np.random.default_rng(0).standard_normal(shape, np.float32))
    results = set()
    for count in (1, 2, 5):
        threads(count)
        outputs = [
            reduction.sum(x, axes, False),
            reduction.argmax(x, axes[0], False),
            scan.cumsum(x, axes[0]),
        ]
        results.add(b"".join(output.numpy().tobytes() for output in outputs))
    assert len(results) == 1


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("shape", [(40_003,), (700, 301), (3, 5, 2100), (4000, 2, 3)])
def test_complex_sums_of_whole_numbers_are_exact(shape, dtype):
    real, imag = np.random.default_rng(0).integers(-9, 10, (2, *shape))
    values = (real + 1j * imag).astype(dtype)
    for key in (...,), (..., slice(None, None, -2)):
        x = dygrad.to_tensor(values)[key]
        for axis in None, 0, -1:
            assert np.array_equal(x.sum(axis).numpy(), values[key].sum(axis))
