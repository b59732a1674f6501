"""The matrix product, across the shapes and strides that choose its tiles, packing, blocks and threads."""

import itertools
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import dygrad
from dygrad.kernels.dispatch.interop import from_numpy
from dygrad.kernels.ops.matmul import matmul
from dygrad.kernels.ops.view import broadcast, subscript, transpose

FLOATS = ["float32", "float64"]
HALVES = ["float16", "bfloat16"]
TRANSPOSES = list(itertools.product([False, True], repeat=2))
DOTS_SOURCES = ["matmul/gemm_half_simd.c", "runtime/machine.c", "runtime/scratch.c"]

# Each takes another way through the planner on some ISA: (m, k, n).
LARGE_SHAPES = [
    (130, 600, 70),  # several blocks of k
    (40, 520, 1100),  # several blocks of columns
    (1700, 130, 530),  # several bands of packed rows
    (1, 300, 4200),  # b is streamed, with wide tiles
    (2, 700, 333),
    (8, 600, 601),
    (700, 2300, 1),  # dot products, in several blocks of k
    (300, 1100, 10),
    (900, 1, 200),
    (500, 700, 16),  # a is streamed
    (1, 20_000, 1),  # segments
    (13, 9000, 21),
]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def threads():
    before = dygrad.get_num_threads()
    yield dygrad.set_num_threads
    dygrad.set_num_threads(before)


def whole_numbers(rng, shape, dtype):
    """Their products add up exactly in any order, so a result must match to the last bit."""
    return rng.integers(-3, 4, shape).astype(dtype)


def with_random_strides(rng, shape, dtype):
    """A tensor whose axes lie in any order, and skip, run backwards or repeat."""
    steps = [int(step) for step in rng.choice([1, 1, 1, 1, 1, 2, -1, 0], len(shape))]
    order = rng.permutation(len(shape)) if rng.random() < 0.4 else np.arange(len(shape))
    stored = [shape[axis] * abs(steps[axis]) if steps[axis] else 1 for axis in order]
    x = transpose(from_numpy(whole_numbers(rng, stored, dtype)), tuple(np.argsort(order).tolist()))
    return broadcast(subscript(x, tuple(slice(None, None, step or 1) for step in steps)), tuple(shape))


def operands(make, m, k, n, transpose_x, transpose_y):
    return make((k, m) if transpose_x else (m, k)), make((n, k) if transpose_y else (k, n))


def in_float64(x, y, addend, transpose_x, transpose_y, alpha, beta):
    x, y = x.numpy().astype(np.float64), y.numpy().astype(np.float64)
    result = alpha * ((x.swapaxes(-1, -2) if transpose_x else x) @ (y.swapaxes(-1, -2) if transpose_y else y))
    return result if addend is None else result + beta * addend.numpy()


def assert_exact(*args):
    layouts = [(arg.shape, arg.strides) if isinstance(arg, dygrad.Tensor) else arg for arg in args]
    result = matmul(*args).numpy()
    assert np.array_equal(result, in_float64(*args).astype(result.dtype)), layouts


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("transposes", TRANSPOSES)
def test_every_edge_of_a_tile(rng, dtype, transposes):
    def make(shape):
        return from_numpy(whole_numbers(rng, shape, dtype))

    for m, n in itertools.product([*range(1, 14), 17], [*range(1, 19), 23, 24, 32, 40, 48, 57, 64, 65, 200]):
        x, y = operands(make, m, int(rng.integers(1, 70)), n, *transposes)
        assert_exact(x, y, make((n,)) if (m + n) % 2 else None, *transposes, 1.0, 1.0)


@pytest.mark.parametrize("dtype", [*FLOATS, "float16", "int32", "int64"])
def test_any_strides_and_batches(rng, dtype):
    def broadcasting_to(shape):
        return [size if rng.random() < 0.6 else 1 for size in shape][rng.choice([0, 0, 1, 2]) :]

    for _ in range(200):
        m, k, n = rng.choice([0, 1, 1, 1, 2, 3, 4, 5, 7, 8, 10, 16, 17, 32, 33, 64, 70, 140], 3).tolist()
        batch = rng.integers(1, 4, rng.integers(0, 3)).tolist()
        transposes = TRANSPOSES[rng.integers(4)]
        x, y = operands(
            lambda shape, batch=batch: with_random_strides(rng, [*broadcasting_to(batch), *shape], dtype),
            m,
            k,
            n,
            *transposes,
        )
        shape = [*np.broadcast_shapes(x.shape[:-2], y.shape[:-2]), m, n]
        addend = with_random_strides(rng, broadcasting_to(shape), dtype) if rng.random() < 0.6 else None
        assert_exact(x, y, addend, *transposes, float(rng.choice([1, -2])), float(rng.choice([0, 1, 3])))


@pytest.mark.parametrize("dtype", FLOATS)
def test_batches_of_tiny_matrices(rng, dtype):
    for _ in range(150):
        m, k, n = rng.integers(1, 10, 3).tolist()
        batch, transposes = [[37], [3, 17], [2, 500]][rng.integers(3)], TRANSPOSES[rng.integers(4)]

        def make(shape, batch=batch):
            if rng.random() < 0.3:
                return with_random_strides(rng, [*batch, *shape], dtype)
            return from_numpy(whole_numbers(rng, [*batch, *shape], dtype))

        addend = [None, make((m, n)), from_numpy(whole_numbers(rng, (n,), dtype))][rng.integers(3)]
        assert_exact(*operands(make, m, k, n, *transposes), addend, *transposes, -2.0, 3.0)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", LARGE_SHAPES, ids=str)
def test_large_shapes(rng, dtype, shape):
    def make(shape):
        return from_numpy(whole_numbers(rng, shape, dtype))

    m, _, n = shape
    for transposes, addend_shape in zip(TRANSPOSES, [(n,), (m, n), (m, 1), ()], strict=True):
        assert_exact(*operands(make, *shape, *transposes), make(addend_shape), *transposes, 2.0, -1.0)


@pytest.mark.parametrize(
    ("x_shape", "y_shape"),
    [
        ((3000, 3, 4), (3000, 4, 5)),
        ((3, 150, 90), (3, 90, 110)),
        ((5, 60, 90), (90, 110)),
        ((2, 1, 3, 8200), (3, 8200, 5)),
        ((50, 1, 8200), (50, 8200, 1)),
    ],
    ids=str,
)
def test_large_batches(rng, threads, x_shape, y_shape):
    x, y = (from_numpy(whole_numbers(rng, shape, "float32")) for shape in (x_shape, y_shape))
    addend = from_numpy(whole_numbers(rng, (*x_shape[:-1], 1), "float32"))
    for count in (1, 2, 7):
        threads(count)
        assert_exact(x, y, addend, False, False, 2.0, 3.0)


@pytest.mark.parametrize("shape", LARGE_SHAPES, ids=str)
def test_bits_do_not_depend_on_the_thread_count(rng, threads, shape):
    def make(shape):
        return from_numpy(rng.standard_normal(shape, np.float32))

    for transposes in TRANSPOSES:
        args = (*operands(make, *shape, *transposes), make(shape[2:]), *transposes, 0.3, 0.7)
        results = set()
        for count in (1, 2, 3, 7):
            threads(count)
            results.add(matmul(*args).numpy().tobytes())
        assert len(results) == 1
        error = np.abs(matmul(*args).numpy() - in_float64(*args)).max()
        assert error < 2e-6 * np.sqrt(shape[1])


def test_a_packed_block_is_not_used_again_after_its_operand_has_changed(rng, threads):
    threads(2)
    x, y = (from_numpy(whole_numbers(rng, shape, "float32")) for shape in [(900, 200), (130, 200)])
    for _ in range(3):
        assert_exact(x, y, None, False, True, 1.0, 0.0)
        y += 1


@pytest.mark.parametrize("columns", [1, 3, 16])
@pytest.mark.parametrize("transposes", TRANSPOSES)
def test_a_long_sum_stays_accurate(columns, transposes):
    # Added one after another in float32, these would be 4% off.
    k, tenth = 4_000_000, np.float32(0.1)
    x, y = operands(lambda shape: broadcast(from_numpy(np.array(tenth)), shape), 2, k, columns, *transposes)
    result = matmul(x, y, None, *transposes, 1.0, 0.0).numpy()
    np.testing.assert_allclose(result, k * float(tenth) ** 2, rtol=1e-5)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("transposes", TRANSPOSES)
@pytest.mark.parametrize("shape", [(7, 11, 19), (9, 70, 3), (2, 70, 30), (1, 5, 1)], ids=str)
def test_nan_and_infinity_reach_only_their_own_row_and_column(dtype, transposes, shape):
    m, k, n = shape
    x, y = np.ones((m, k), dtype), np.ones((k, n), dtype)
    x[-1, -1], y[0, -1] = np.inf, np.nan
    expected = np.full((m, n), k, dtype)
    expected[-1], expected[:, -1] = np.inf, np.nan
    x, y = (from_numpy(a.T.copy() if flip else a) for a, flip in zip((x, y), transposes, strict=True))
    np.testing.assert_array_equal(matmul(x, y, None, *transposes, 1.0, 0.0).numpy(), expected)


def mostly_zeros(rng, shape):
    return rng.standard_normal(shape, np.float32) * (rng.random(shape) < 0.3)


@pytest.mark.parametrize("transposes", TRANSPOSES)
@pytest.mark.parametrize("sparse", ["x", "y"])
@pytest.mark.parametrize("shape", [(259, 700, 301), (531, 126, 262)], ids=str)
def test_skipping_zeros_changes_no_bit(rng, threads, shape, sparse, transposes):
    m, _, n = shape
    x, y = operands(lambda shape: rng.standard_normal(shape, np.float32), *shape, *transposes)
    x, y = (mostly_zeros(rng, x.shape), y) if sparse == "x" else (x, mostly_zeros(rng, y.shape))
    x[70, 3], y[5, 90], y[100, 7] = np.inf, -np.inf, np.nan
    for count, addend_shape in zip((1, 2, 3, 7), [None, (n,), (m, 1), (m, n)], strict=True):
        threads(count)
        addend = addend_shape and from_numpy(rng.standard_normal(addend_shape, np.float32))
        result = matmul(from_numpy(x), from_numpy(y), addend, *transposes, 0.3, 0.7).numpy()
        # A batch is multiplied in full.
        twice = broadcast(from_numpy(x), (2, *x.shape)), from_numpy(np.stack([y, y]))
        np.testing.assert_array_equal(result, matmul(*twice, addend, *transposes, 0.3, 0.7).numpy()[0])
        assert 0.98 < np.isfinite(result).mean() < 1


def assert_rounded_once(dtype, x, y, addend, *options):
    halves = [None if tensor is None else tensor.astype(dtype) for tensor in (x, y, addend)]
    expected = from_numpy(in_float64(x, y, addend, *options)).astype(dtype)
    result = matmul(*halves, *options)
    assert result.dtype is expected.dtype
    assert np.array_equal(result.astype("float32").numpy(), expected.astype("float32").numpy())


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(
    "shape", [*LARGE_SHAPES, (390, 3, 1500), (7, 1, 1), (3, 5, 4), (3, 1101, 1047)], ids=str
)
def test_half_types_round_once(rng, dtype, shape):
    def make(shape):
        return from_numpy(whole_numbers(rng, shape, "float32"))

    m, _, n = shape
    for transposes, addend_shape in zip(TRANSPOSES, [(n,), (m, n), (m, 1), None], strict=True):
        addend = addend_shape and make(addend_shape)
        assert_rounded_once(dtype, *operands(make, *shape, *transposes), addend, *transposes, 2.0, -1.0)


@pytest.mark.parametrize("shape", LARGE_SHAPES, ids=str)
def test_half_bits_do_not_depend_on_the_thread_count(rng, threads, shape):
    def make(shape):
        return from_numpy(rng.standard_normal(shape, np.float32)).astype("float16")

    for transposes in TRANSPOSES:
        args, results = (*operands(make, *shape, *transposes), None, *transposes, 1.0, 0.0), set()
        for count in (1, 7):
            threads(count)
            results.add(matmul(*args).numpy().tobytes())
        assert len(results) == 1


def test_subnormal_bfloat16_counts():
    x, y = (dygrad.full([40, 40], value, "bfloat16") for value in (2.0**-130, 2.0**120))
    assert (matmul(x, y, None, False, False, 1.0, 0.0).astype("float32").numpy() == 40 / 1024).all()


@pytest.mark.parametrize("k", [0, 3, 9000])
def test_the_addend_is_not_read_when_beta_is_zero(k):
    x, y, addend = from_numpy(np.ones((2, k))), from_numpy(np.ones((k, 5))), from_numpy(np.full(5, np.nan))
    assert (matmul(x, y, addend, False, False, 1.0, 0.0).numpy() == k).all()


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integers_are_exact_and_wrap_around(rng, dtype):
    limits = np.iinfo(dtype)
    x, y = (rng.integers(limits.min, limits.max, shape, dtype) for shape in [(5, 9), (9, 70)])
    result = matmul(from_numpy(x), from_numpy(y), None, False, False, 3.0, 0.0)
    np.testing.assert_array_equal(result.numpy(), 3 * (x @ y), strict=True)


@pytest.mark.parametrize("alpha", [0.5, 1e30, float("nan")])
def test_integers_refuse_a_factor_that_they_cannot_hold(alpha):
    x = from_numpy(np.ones((2, 2), "int64"))
    with pytest.raises(ValueError, match="whole numbers"):
        matmul(x, x, None, False, False, alpha, 0.0)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.skipif("DYGRAD_ISA" in os.environ, reason="the program is the same on every ISA")
def test_bfloat16_dots_on_a_model_of_the_instruction(tmp_path):
    here, program = Path(__file__).parent, tmp_path / "dots"
    kernels = here.parents[1] / "kernels/cpu"
    sources = [here / "bfloat16_dots.c", *(kernels / name for name in DOTS_SOURCES)]
    flags = ["-DMODEL", "-fno-strict-aliasing", "-pthread", f"-iquote{kernels}"]
    subprocess.run(["cc", *flags, *sources, "-lm", "-o", program], check=True)
    result = subprocess.run([program], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert int(result.stdout.split()[0]) >= 30
