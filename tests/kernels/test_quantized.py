"""The integer kernels at sizes that cross their tiles, panels and bands. Sums must be exact."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import dygrad
from build_tools.toolchain import ISA_FLAGS
from dygrad.kernels.cpu.native import supported_isas
from dygrad.kernels.ops import quantized as ops
from tests.ops import quantized as reference
from tests.ops.quantized import some_bytes

PAIRS = [(a, b) for a in (np.uint8, np.int8) for b in (np.uint8, np.int8)]


def run(op, *args):
    return op(*[dygrad.to_tensor(x) if isinstance(x, np.ndarray) else x for x in args])


@pytest.mark.parametrize(("a", "b"), PAIRS)
def test_products_are_exact(a, b):
    for m, k, n in (1, 64, 200), (2, 5, 33), (7, 130, 48), (25, 3, 1), (200, 36, 129), (431, 67, 17):
        for zeros in (None, None), (some_bytes(a), some_bytes(b, n)):
            args = some_bytes(a, m, k), some_bytes(b, k, n), *zeros
            assert np.array_equal(run(ops.integer_matmul, *args).numpy(), reference.integer_matmul(*args))


@pytest.mark.parametrize(("a", "b"), PAIRS)
def test_extreme_bytes_do_not_saturate(a, b):
    x, y = (np.array([[np.iinfo(dtype).min] * 4096, [np.iinfo(dtype).max] * 4096], dtype) for dtype in (a, b))
    assert np.array_equal(run(ops.integer_matmul, x, y.T, None, None).numpy(), np.int64(x) @ np.int64(y.T))


@pytest.mark.parametrize("seed", range(4))
def test_convolutions_are_exact(seed):
    rng, (a, b) = np.random.default_rng(seed), PAIRS[seed]
    for _ in range(40):
        rank, groups = rng.integers(1, 4), int(rng.choice([1, 1, 3, 16, 21]))
        inputs, outputs = (1, 1) if groups > 3 else (rng.choice([1, 3, 8]), rng.choice([1, 2, 20, 70]))
        window, stride, dilation = (tuple(rng.integers(1, end, rank).tolist()) for end in (4, 3, 3))
        padding = tuple(rng.integers(0, rng.choice([1, 3]), 2 * rank).tolist())
        x = some_bytes(a, 2, *rng.integers(5, 9, rank), groups * inputs)
        weight = some_bytes(b, groups * outputs, inputs, *window)
        rest = weight, some_bytes(a), some_bytes(b, len(weight)), stride, padding, dilation, groups
        expected = reference.integer_conv(np.moveaxis(x, -1, 1), *rest)
        last = dygrad.to_tensor(x).moveaxis(-1, 1)
        for layout in last, last.contiguous():
            assert np.array_equal(run(ops.integer_conv, layout, *rest).numpy(), expected)


def test_a_range_is_found_across_threads():
    x = np.random.default_rng(0).standard_normal(100_003).astype(np.float32)
    x[-1] = 9
    for got, expected in zip(run(ops.dynamic_quantize, x), reference.dynamic_quantize(x), strict=True):
        assert np.array_equal(got.numpy(), expected)


@pytest.mark.parametrize("at", [0, 17, 40_000, 50_002])
def test_a_nan_makes_a_dynamic_scale_nan(at):
    x = np.ones(50_003, np.float32)
    x[at] = np.nan
    assert np.isnan(run(ops.dynamic_quantize, x)[1].item())


def test_values_beyond_the_range_saturate():
    args = np.float32([np.inf, -np.inf, 1e30, -1e30, np.nan]), np.array(1, np.float32), np.array(3, np.int8)
    for op in ops.quantize, ops.quantize.composite:
        assert run(op, *args).tolist() == [127, -128, 127, -128, -128]


@pytest.mark.parametrize("bits", [4, 8])
def test_weights_of_few_bits(bits):
    rng = np.random.default_rng(0)
    for k, n, group in (64, 8, 0), (592, 132, 48), (301, 70, 0), (300, 6, 128):
        weight, bias = some_bytes(np.int8, n * bits // 8, k), rng.standard_normal(n, np.float32)
        scale = rng.random((-(-k // group), n) if group else n, np.float32) / 100
        for m in 1, 2, 5, 16, 17, 400:
            args = rng.standard_normal((m, k), np.float32), weight, scale, bias, bits, group
            got = run(ops.weight_only_linear, *args).numpy()
            np.testing.assert_allclose(got, reference.weight_only_linear(*args), atol=1e-4, rtol=1e-5)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.skipif("DYGRAD_ISA" in os.environ, reason="it runs every ISA itself")
@pytest.mark.parametrize("isa", supported_isas())
def test_tiles_with_and_without_the_dot_instruction(isa, tmp_path):
    here, program = Path(__file__).parent, tmp_path / "dots"
    flags = ["-O1", "-fno-strict-aliasing", f"-iquote{here.parents[1] / 'kernels/cpu'}", *ISA_FLAGS[isa]]
    subprocess.run(["cc", *flags, here / "byte_dots.c", "-lm", "-o", program], check=True)
    assert subprocess.run([program], capture_output=True, text=True).stdout.startswith("0 wrong")
