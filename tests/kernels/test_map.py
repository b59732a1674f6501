"""The driver of elementwise loops and copies, at the sizes and layouts where its paths change."""

import numpy as np
import pytest

import dygrad
from dygrad.kernels.core.dtype import ALL, INTEGERS, REALS, bfloat16, float16, float32, float64, int32, int64
from dygrad.kernels.dispatch.elementwise import Elementwise
from dygrad.kernels.dispatch.op import OPS
from dygrad.kernels.dispatch.write import assign
from dygrad.kernels.ops import view
from dygrad.kernels.ops.copy import cast
from dygrad.kernels.ops.logic import where
from dygrad.kernels.table import all_ops

SIZES = [1, 2, 3, 4, 5, 8, 17, 33, 64, 130, 300, 1100, 5000]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Casting complex")


def random_shape(rng):
    while np.prod(shape := rng.choice(SIZES, rng.integers(5)), dtype=float) > 12000:
        pass
    return [int(size) for size in shape]


def random_view(rng, shape, dtype, broadcasts=True):
    """A tensor that broadcasts to `shape` and the same view in NumPy, then the bases of both."""
    if broadcasts and rng.random() < 0.5:
        shape = [1 if rng.random() < 0.4 else size for size in shape][rng.integers(2) :]
    order = rng.permutation(len(shape)) if rng.random() < 0.4 else np.arange(len(shape))
    steps = rng.choice([1, 1, 2, -1] if rng.random() < 0.4 else [1], len(shape)).tolist()
    sizes = [shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    array = np.asarray(rng.integers(0, 11, sizes)).astype(dtype.numpy)
    base, back = dygrad.to_tensor(array), tuple(np.argsort(order).tolist())
    key = (*(slice(None, None, step) for step in steps), ...)
    return view.transpose(view.subscript(base, key), back), array[key].transpose(back), base, array


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_any_layouts_give_numpys_values(dtype):
    rng = np.random.default_rng(dtype.itemsize)
    for _ in range(60):
        shape = random_shape(rng)
        (x, a, *_), (y, b, *_) = random_view(rng, shape, dtype), random_view(rng, shape, dtype)
        condition, mask, *_ = random_view(rng, shape, dygrad.bool)
        np.testing.assert_array_equal((x < y).numpy(), a < b)
        np.testing.assert_array_equal(where(condition, x, y).numpy(), np.where(mask, a, b))
        target, expected, base, expected_base = random_view(rng, shape, dtype, broadcasts=False)
        target.add_(y)
        expected += b
        np.testing.assert_array_equal(base.numpy(), expected_base)


@pytest.mark.parametrize("to", ALL, ids=str)
def test_copies_between_any_dtypes_and_layouts(to):
    rng = np.random.default_rng(to.itemsize)
    for dtype in (*ALL, to, to, to) * 4:
        shape = random_shape(rng)
        source, values, *_ = random_view(rng, shape, dtype)
        target, expected, base, expected_base = random_view(rng, shape, to, broadcasts=False)
        assign(target, cast(source, to) if dtype.is_complex and not to.is_complex else source)
        expected[...] = values.real.astype(float)
        np.testing.assert_array_equal(base.numpy(), expected_base)


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_a_tail_of_any_length_writes_nothing_beyond_it(dtype):
    for count in range(70):
        base = dygrad.to_tensor(np.zeros(140, dtype.numpy))
        base[1 : 1 + count].add_(dygrad.to_tensor(np.ones(count, dtype.numpy)))
        assert base.numpy().astype(int).tolist() == [0] + [1] * count + [0] * (139 - count)


def test_threads_do_not_change_a_bit():
    array = np.random.default_rng(0).standard_normal((701, 523), np.float32) * 30
    x, before, results = dygrad.to_tensor(array), dygrad.get_num_threads(), []
    try:
        for threads in 1, 3:
            dygrad.set_num_threads(threads)
            turned = view.transpose(x, (1, 0))
            outputs = (
                x.exp(),
                turned.tanh(),
                x * x[0],
                x[:, :5] ** x[:, :1],
                cast(turned, float16),
                turned.clone(),
            )
            results.append([output.numpy() for output in outputs])
    finally:
        dygrad.set_num_threads(before)
    assert [one.tobytes() for one in results[0]] == [three.tobytes() for three in results[1]]
    np.testing.assert_array_equal(results[1][2], array * array[0])
    np.testing.assert_array_equal(results[1][4], array.T.astype(np.float16))
    np.testing.assert_array_equal(results[1][5], array.T)


@pytest.mark.parametrize("half", [float16, bfloat16], ids=str)
def test_every_half_value_and_every_tie_converts_exactly(half):
    values = np.arange(1 << 16, dtype=np.uint16).view(half.numpy)
    np.testing.assert_array_equal(cast(dygrad.to_tensor(values), float32).numpy(), values.astype(np.float32))
    finite = values[: np.argmax(np.isinf(values))].astype(np.float64)
    below, above = finite, np.append(finite[1:], np.inf)
    ties = (finite + np.append(finite[1:], 2 * finite[-1] - finite[-2])) / 2
    even = np.where(np.arange(len(ties)) % 2, above, below)
    for wide in np.float32, np.float64:
        tie = ties.astype(wide)
        for x, expected in (
            (tie, even),
            (np.nextafter(tie, wide(0)), below),
            (np.nextafter(tie, wide(np.inf)), above),
        ):
            for sign in 1, -1:
                found = cast(dygrad.to_tensor(sign * x), half).numpy().astype(np.float64)
                np.testing.assert_array_equal(found, sign * expected)
    nans = np.array([0x7F800001, 0xFFFFFFFF] * 9, np.uint32).view(np.float32)
    assert np.isnan(cast(dygrad.to_tensor(nans), half).numpy()).all()


@pytest.mark.parametrize(("dtype", "shift"), [(int32, 30), (int64, 30), (int64, 62)], ids=str)
def test_integers_round_once_to_bfloat16(dtype, shift):
    just_above_a_tie = dygrad.to_tensor([(1 << shift) + (1 << shift - 8) + 1], dtype)
    assert cast(just_above_a_tie, bfloat16).item() == (1 << shift) + (1 << shift - 7)


@pytest.mark.parametrize("source", [float32, float64], ids=str)
@pytest.mark.parametrize("dtype", [int32, int64], ids=str)
def test_floats_saturate_as_integers(source, dtype):
    info = np.iinfo(dtype.numpy)
    x = dygrad.to_tensor([np.nan, np.inf, -np.inf, 1e30, -1e30, -float(info.min), 2.9, -2.9, 0.0] * 3, source)
    assert cast(x, dtype).tolist() == [0, info.max, info.min, info.max, info.min, info.max, 2, -2, 0] * 3


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_arithmetic_at_the_limits_is_numpys(dtype):
    info = np.iinfo(dtype.numpy)
    a = np.array([info.min, info.max, 0, 1, 7, -1, -7]).astype(dtype.numpy)
    b = a[a != 0, None]
    x, y = dygrad.to_tensor(a), dygrad.to_tensor(b)
    for found, expected in (x // y, a // b), (x % y, a % b), (x * y, a * b), (x - y, a - b), (abs(x), abs(a)):
        np.testing.assert_array_equal(found.numpy(), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_division_at_the_edges_is_numpys(dtype):
    a = np.array([0, -0.0, 1, -1, 0.1, -7.5, 1e6, 1e-30, np.inf, -np.inf, np.nan], dtype)
    x, y = dygrad.to_tensor(a), dygrad.to_tensor(a[:, None])
    np.testing.assert_allclose((x // y).numpy(), a // a[:, None], rtol=np.finfo(dtype).eps)
    np.testing.assert_array_equal((x % y).numpy(), a % a[:, None])


@pytest.mark.parametrize(
    "divide",
    [
        dygrad.floor_divide,
        dygrad.remainder,
        dygrad.Tensor.floor_divide_,
        dygrad.Tensor.remainder_,
        lambda x, y: dygrad.divide(x, y, rounding_mode="trunc"),
        lambda x, y: x // 0,
        lambda x, y: 7 % y,
        lambda x, y: y**-1,
    ],
)
def test_integer_division_by_zero_raises_and_changes_nothing(divide):
    x = dygrad.to_tensor([7, 7])
    with pytest.raises(ValueError, match="by zero|0 has no negative power"):
        divide(x, dygrad.to_tensor([2, 0]))
    assert x.tolist() == [7, 7]


@pytest.mark.parametrize("dtype", ["bool", "int32", "float32", "float64"])
@pytest.mark.parametrize("width", [1, 2, 4, 8, 16, 32])
def test_a_short_row_is_repeated(dtype, width):
    rng = np.random.default_rng(0)
    x, row = (rng.integers(0, 3, shape).astype(dtype) for shape in ((5, 71, width), (5, 1, width)))
    assert ((dygrad.to_tensor(x) == dygrad.to_tensor(row)).numpy() == (x == row)).all()
    assert ((dygrad.to_tensor(row) * dygrad.to_tensor(x)).numpy() == row * x).all()


@pytest.mark.parametrize("dtype", [float32, float64, int32, int64])
@pytest.mark.parametrize("width", [2, 4, 8])
def test_a_short_row_that_is_broadcast_is_not_taken_for_one_value(dtype, width):
    """Such a row fills one vector, as a single value does. It starts with 2, which is pow's shortcut."""
    row = dygrad.to_tensor([2, 1, 3, 5, 1, 4, 2, 3][:width], dtype)
    full = (dygrad.arange(40 * width) % 7 + 1).reshape([40, width]).astype(dtype)
    all_ops()
    for op in [op for op in OPS.values() if isinstance(op, Elementwise) and dtype in op.dtypes]:
        for position in range(len(op.inputs)) if len(op.inputs) > 1 and op is not where else ():
            found, expected = (
                op(*[given if i == position else full for i in range(len(op.inputs))]).numpy()
                for given in (row, row.tile([40, 1]))
            )
            np.testing.assert_array_equal(found, expected, op.name)
