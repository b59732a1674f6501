"""Bytes that stand for floats, against NumPy in wide types."""

import numpy as np

from dygrad.kernels.ops import quantized as ops
from tests.ops.convolution import PROBLEMS, conv
from tests.ops.table import cases, constant, error, integers, normal, sample

WHOLE = {"gradient": False, "why": "the result is whole numbers"}
SCALE = np.array(0.0625, np.float32)


def some_bytes(dtype, *shape):
    return integers(*shape, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max + 1, dtype=dtype)


def quantize(x, scale, zero):
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(np.float32(x) / scale) + zero, limits.min, limits.max).astype(zero.dtype)


def dynamic_quantize(x):
    low, high = np.float32(x.min(initial=0)), np.float32(x.max(initial=0))
    scale = (high - low) / np.float32(255) or np.float32(1)
    zero = quantize(-low, scale, np.uint8(0))
    return quantize(x, scale, zero), np.asarray(scale), np.asarray(zero)


def centred(x, zero):
    return x.astype(np.float64) - (0 if zero is None else zero)


def integer_matmul(x, y, x_zero, y_zero):
    return (centred(x, x_zero) @ centred(y, y_zero)).astype(np.int32)


def integer_conv(x, weight, x_zero, zero, *settings):
    return conv(centred(x, x_zero), centred(weight.T, zero).T, None, *settings).astype(np.int32)


def weight_only_linear(x, weight, scale, bias, bits, group):
    if bits == 4:
        weight = np.stack([weight << 4 >> 4, weight >> 4], 1).reshape(-1, weight.shape[1])
    scale = np.repeat(scale, group, 0)[: weight.shape[1]] if group else scale
    return x @ (weight.T * scale.astype(np.float64)) + (0 if bias is None else bias)


cases(
    ops.quantize,
    reference=quantize,
    samples=[
        sample(normal(67) * 6, SCALE, np.array(100, np.uint8)),
        sample(np.arange(-9, 9).reshape(3, 6) / 32, SCALE, np.array(-3, np.int8)),
        sample(normal(0, 3), SCALE, np.array(0, np.int8)),
    ],
    errors=[
        error(
            ValueError, "scale must have the shape", normal(2), np.ones(2, np.float32), np.array(0, np.int8)
        ),
        error(TypeError, "zero must be uint8 or int8", normal(2), SCALE, np.array(0)),
    ],
    **WHOLE,
)
cases(
    ops.dequantize,
    reference=lambda x, scale, zero: (centred(x, zero) * scale).astype(np.float32),
    samples=[
        sample(normal(67), SCALE, None),
        sample(some_bytes(np.uint8, 67), SCALE, np.array(200, np.uint8), only=["uint8"]),
        sample(
            some_bytes(np.int8, 3, 5), np.float32([[1], [2], [0.5]]), some_bytes(np.int8, 5), only=["int8"]
        ),
    ],
    errors=[error(ValueError, "scale must broadcast", some_bytes(np.int8, 3), np.ones(2, np.float32), None)],
)
cases(
    ops.dynamic_quantize,
    reference=dynamic_quantize,
    samples=[sample(x) for x in (normal(67), abs(normal(3, 5)), np.zeros(4), normal(0))],
    **WHOLE,
)
cases(
    ops.fake_quantize,
    reference=lambda x, step, limit: np.clip(np.rint(x / step), -limit, limit) * step,
    samples=[sample(normal(67), 0.25, 7), sample(normal(3, 2), constant([0.5, 0.125]), 127)],
    gradient=False,
    why="the gradient is by design not that of rounding",
)
cases(
    ops.integer_matmul,
    reference=integer_matmul,
    samples=[
        sample(
            some_bytes(a, *x), some_bytes(b, *y), some_bytes(a), some_bytes(b, *zero), only=[np.dtype(a).name]
        )
        for a, b in [(np.uint8, np.int8), (np.int8, np.uint8)]
        for x, y, zero in [((5, 7), (7, 3), (3,)), ((2, 3, 4), (2, 4, 5), ()), ((3, 0), (0, 2), ())]
    ]
    + [sample(normal(4, 6), some_bytes(np.int8, 6, 5), None, None)],
    errors=[
        error(ValueError, "y must be", some_bytes(np.int8, 2, 3), some_bytes(np.int8, 2, 3), None, None),
        error(TypeError, "second operand", some_bytes(np.int8, 2, 3), integers(3, 2), None, None),
    ],
)
cases(
    ops.integer_conv,
    reference=integer_conv,
    samples=[
        sample(
            some_bytes(dtype, *x),
            some_bytes(np.int8, *weight),
            some_bytes(dtype),
            some_bytes(np.int8, weight[0]) if i % 2 else None,
            *settings,
            only=[np.dtype(dtype).name],
        )
        for dtype in (np.uint8, np.int8)
        for i, (x, weight, *settings) in enumerate(PROBLEMS)
    ],
)
STEPS = np.float32(normal(3, 8) / 64)
cases(
    ops.weight_only_linear,
    reference=weight_only_linear,
    samples=[
        sample(normal(3, 32), some_bytes(np.int8, 8, 32), STEPS[0], STEPS[1], 8, 0),
        sample(normal(2, 2, 40), some_bytes(np.int8, 4, 40), STEPS, None, 4, 16),
        sample(normal(0, 5), some_bytes(np.int8, 8, 5), STEPS[0], None, 8, 0),
    ],
    errors=[
        error(ValueError, "x must be", normal(3, 4), some_bytes(np.int8, 8, 5), STEPS[0], None, 8, 0),
        error(ValueError, "the scale must", normal(3, 5), some_bytes(np.int8, 8, 5), STEPS[0], None, 4, 0),
        error(ValueError, "groups of 16", normal(3, 9), some_bytes(np.int8, 8, 9), STEPS, None, 8, 3),
    ],
)
