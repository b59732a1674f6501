"""The random ops, against Philox written out in Python integers."""

import math

import numpy as np

from dygrad.kernels.ops import random as ops
from tests.ops.table import DEVICE, DTYPE, cases, error, normal, sample

MASK = 2**32 - 1
KEY = (0xFEDCBA9876543210, 2**40 + 7)
NARROW, WIDE = ["float16", "bfloat16", "float32"], ["float64"]


def philox(counter, key):
    c = [counter >> shift & MASK for shift in (0, 32, 64, 96)]
    k = [key & MASK, key >> 32]
    for _ in range(10):
        first, second = 0xD2511F53 * c[0], 0xCD9E8D57 * c[2]
        c = [second >> 32 ^ c[1] ^ k[0], second & MASK, first >> 32 ^ c[3] ^ k[1], first & MASK]
        k = [k[0] + 0x9E3779B9 & MASK, k[1] + 0xBB67AE85 & MASK]
    return c


def numbers(count, width, seed, stream):
    """`count` integers of `width` words each."""
    words = [word for block in range(count * width // 4 + 1) for word in philox(stream << 64 | block, seed)]
    return [sum(words[i * width + j] << 32 * j for j in range(width)) for i in range(count)]


def words(shape, seed, stream, device=None):
    return np.array(numbers(math.prod(shape), 1, seed, stream), np.int64).reshape(shape)


def integers(shape, least, greatest, seed, stream, device):
    fractions = numbers(math.prod(shape), 4, seed, stream)
    return np.array([least + (f * (greatest - least + 1) >> 128) for f in fractions], np.int64).reshape(shape)


def units(count, width, seed, stream):
    bits = 24 if width == 1 else 52
    return np.array([(n >> 32 * width - bits) / 2**bits for n in numbers(count, width, seed, stream)])


def uniform_of(width):
    def reference(shape, low, high, least, greatest, dtype, seed, stream, device):
        unit = units(math.prod(shape), width, seed, stream)
        return np.clip(low + unit * (high - low), least, greatest).reshape(shape)

    return reference


def normal_of(width):
    def reference(shape, mean, std, dtype, seed, stream, device):
        count = math.prod(shape)
        unit = units(count + count % 2, width, seed, stream)
        fine = np.float32([n >> 1 | 1 for n in numbers(count + count % 2, 1, seed, stream)]) * 2.0**-31
        radius = np.sqrt(-2 * np.log(np.float64(fine if width == 1 else 1 - unit)[::2]))
        angle = 2 * np.pi * unit[1::2]
        pairs = np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1)
        return (pairs.ravel()[:count] * std + mean).reshape(shape)

    return reference


SHAPES = [(), (3, 7), (531,), (0, 2)]

cases(ops.random_words, reference=words, samples=[sample(shape, *KEY, DEVICE) for shape in SHAPES])
cases(
    ops.random_integers,
    reference=integers,
    samples=[
        *[sample(shape, -3, 6, *KEY, DEVICE) for shape in SHAPES],
        sample((50,), -(2**63), 2**63 - 1, *KEY, DEVICE),
        sample((50,), -(2**62) - 5, 2**63 - 77, *KEY, DEVICE),
        sample((5,), 4, 4, *KEY, DEVICE),
    ],
    errors=[error(ValueError, "in order", (2,), 1, 0, *KEY, DEVICE)],
)
for width, dtypes in [(1, NARROW), (2, WIDE)]:
    cases(
        ops.random_uniform,
        name=f"random_uniform_from_{width}_words",
        dtypes=dtypes,
        reference=uniform_of(width),
        samples=[sample(shape, -1.0, 3.0, -0.5, 2.5, DTYPE, *KEY, DEVICE) for shape in SHAPES],
    )
    cases(
        ops.random_normal,
        name=f"random_normal_from_{width}_words",
        dtypes=dtypes,
        reference=normal_of(width),
        samples=[sample(shape, 1.0, 0.5, DTYPE, *KEY, DEVICE) for shape in SHAPES],
    )
cases(
    ops.dropout,
    reference=lambda x, threshold, scale, *key: x * scale * (words(x.shape, *key) >= threshold),
    samples=[
        sample(normal(*shape), threshold, 1.25, *KEY) for shape in SHAPES for threshold in (2**30, 3 * 2**30)
    ],
    errors=[error(ValueError, "threshold", normal(2), 2**32, 1.0, *KEY)],
)
