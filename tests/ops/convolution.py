"""Convolutions, against a loop over the taps."""

import numpy as np

import dygrad.nn.functional as F
from dygrad.kernels.ops import convolution as ops
from tests.ops.table import cases, error, normal, sample


def tap_pairs(size, counts, window, stride, padding, dilation):
    """For each tap: its index, the windows in which it falls inside the input, and where it falls."""
    for tap in np.ndindex(*window):
        reads = [
            np.arange(n) * s + t * d - p for n, s, t, d, p in zip(counts, stride, tap, dilation, padding)
        ]
        inside = [np.flatnonzero((at >= 0) & (at < n)) for at, n in zip(reads, size)]
        yield (..., *tap), (..., *np.ix_(*inside)), (..., *np.ix_(*[at[i] for at, i in zip(reads, inside)]))


def grouped(array, axis, groups):
    return array.reshape(*array.shape[:axis], groups, array.shape[axis] // groups, *array.shape[axis + 1 :])


def with_bias(out, bias):
    out = out.reshape(out.shape[0], out.shape[1] * out.shape[2], *out.shape[3:])
    return out if bias is None else out + bias.reshape(-1, *[1] * (out.ndim - 2))


def conv(x, weight, bias, stride, padding, dilation, groups):
    size, window, rank = x.shape[2:], weight.shape[2:], x.ndim - 2
    rooms = np.add(size, padding[:rank]) + padding[rank:]
    counts = (rooms - np.multiply(dilation, np.subtract(window, 1)) - 1) // stride + 1
    x, weight = grouped(x, 1, groups), grouped(weight, 0, groups)
    out = np.zeros((len(x), *weight.shape[:2], *counts))
    for tap, windows, reads in tap_pairs(size, counts, window, stride, padding, dilation):
        out[windows] += np.einsum("ngc...,goc->ngo...", x[reads], weight[tap])
    return with_bias(out, bias)


def conv_transpose(x, weight, bias, stride, padding, dilation, groups):
    counts, window, rank = x.shape[2:], weight.shape[2:], x.ndim - 2
    size = np.subtract(counts, 1) * stride + np.subtract(window, 1) * dilation + 1
    size = size - padding[:rank] - padding[rank:]
    x, weight = grouped(x, 1, groups), grouped(weight, 0, groups)
    out = np.zeros((len(x), groups, weight.shape[2], *size))
    for tap, windows, reads in tap_pairs(size, counts, window, stride, padding, dilation):
        out[reads] += np.einsum("ngo...,goc->ngc...", x[windows], weight[tap])
    return with_bias(out, bias)


def conv_weight_grad(x, g, shape, stride, padding, dilation, groups):
    out = grouped(np.zeros(shape), 0, groups)
    axes = "dhw"[: x.ndim - 2]
    for tap, windows, reads in tap_pairs(x.shape[2:], g.shape[2:], shape[2:], stride, padding, dilation):
        seeds, values = grouped(g, 1, groups)[windows], grouped(x, 1, groups)[reads]
        out[tap] = np.einsum(f"ngo{axes},ngc{axes}->goc", seeds, values)
    return out.reshape(shape)


# The shapes of x and weight, then stride, padding, dilation and groups.
PROBLEMS = [
    ((2, 3, 9), (4, 3, 3), (2,), (1, 2), (1,), 1),
    ((2, 4, 5, 6), (6, 2, 3, 2), (1, 2), (1, 0, 2, 1), (2, 1), 2),
    ((2, 3, 5, 4), (6, 1, 3, 3), (2, 1), (1, 1, 1, 1), (1, 1), 3),
    ((1, 2, 3, 4, 5), (3, 2, 2, 1, 3), (1, 3, 2), (1, 0, 1, 0, 1, 1), (1, 1, 2), 1),
    ((2, 3, 4, 4), (2, 3, 1, 1), (1, 1), (0, 0, 0, 0), (1, 1), 1),
    ((1, 2, 7), (2, 2, 2), (2,), (3, -2), (1,), 1),
    ((0, 2, 4), (3, 2, 2), (1,), (0, 0), (1,), 1),
    ((2, 0, 4), (3, 0, 2), (1,), (0, 0), (1,), 1),
]


def result_shape(x, weight, *settings):
    return conv(np.zeros(x), np.zeros(weight), None, *settings).shape


PLAIN = ((1,), (0, 0), (1,), 1)
cases(
    ops.conv,
    reference=conv,
    samples=[
        sample(normal(*x), normal(*weight), normal(weight[0]) if i % 2 else None, *settings)
        for i, (x, weight, *settings) in enumerate(PROBLEMS)
    ],
    errors=[
        error(ValueError, "must have 2 channels", normal(1, 3, 4), normal(2, 2, 2), None, *PLAIN),
        error(ValueError, "must fit", normal(1, 2, 2), normal(2, 2, 3), None, *PLAIN),
        error(ValueError, "same number of axes", normal(1, 2, 2), normal(2, 2), None, *PLAIN),
        error(ValueError, "kernel size", normal(1, 2, 2), normal(2, 2, 0), None, *PLAIN),
        error(ValueError, "bias must be", normal(1, 2, 4), normal(2, 2, 3), normal(3), *PLAIN),
        error(ValueError, "stride", normal(1, 2, 4), normal(2, 2, 3), None, (0,), (0, 0), (1,), 1),
        error(ValueError, "groups", normal(1, 2, 4), normal(3, 1, 3), None, (1,), (0, 0), (1,), 2),
    ],
)
cases(
    ops.conv_transpose,
    reference=conv_transpose,
    samples=[
        sample(
            normal(*result_shape(x, weight, *settings)),
            normal(*weight),
            None if i % 2 else normal(x[1]),
            *settings,
        )
        for i, (x, weight, *settings) in enumerate(PROBLEMS)
    ],
    errors=[
        error(ValueError, "must have 2 channels", normal(1, 3, 4), normal(2, 3, 2), None, *PLAIN),
        error(ValueError, "must not exceed", normal(1, 1, 1), normal(1, 1, 2), None, (1,), (2, 2), (1,), 1),
    ],
)


def api_case(function, x, weight, expected, errors=(), **kwargs):
    """`expected` holds the op's settings that `kwargs` stand for."""
    last = kwargs.get("data_format", "").endswith("C")
    op = conv_transpose if "transpose" in function.__name__ else conv

    def reference(x, weight, **_):
        out = op(np.moveaxis(x, -1, 1) if last else x, weight, None, *expected)
        return np.moveaxis(out, 1, -1) if last else out

    cases(
        function, reference=reference, samples=[sample(normal(*x), normal(*weight), **kwargs)], errors=errors
    )


IMAGE, FILTERS = normal(1, 2, 4, 4), normal(2, 2, 3, 3)
api_case(
    F.conv1d,
    (2, 7, 3),
    (4, 3, 3),
    ((2,), (2, 2), (2,), 1),
    stride=2,
    padding="same",
    dilation=2,
    data_format="NLC",
)
api_case(
    F.conv2d,
    (1, 4, 5, 2),
    (2, 1, 2, 2),
    ((1, 2), (1, 2, 0, 3), (1, 1), 2),
    stride=[1, 2],
    padding=[[0, 0], [1, 0], [2, 3], [0, 0]],
    groups=2,
    data_format="NHWC",
    errors=[
        error(ValueError, "conv2d: x must have the 4 axes NCHW", normal(2, 4, 4), FILTERS),
        error(ValueError, "conv2d: x must have 2 channels", normal(1, 3, 4, 4), FILTERS),
        error(ValueError, "padding", IMAGE, FILTERS, padding=-1),
        error(ValueError, "padding", IMAGE, FILTERS, padding=[1, 1, 1]),
        error(ValueError, "padding", IMAGE, FILTERS, padding="full"),
        error(ValueError, "padding", IMAGE, FILTERS, padding=[[0, 0], [1, 0], [1, 1], [1, 1]]),
        error(ValueError, "data_format", IMAGE, FILTERS, data_format="NCL"),
        error(TypeError, "stride", IMAGE, FILTERS, stride=1.5),
        error(TypeError, "bias", IMAGE, FILTERS, 1.0),
    ],
)
api_case(
    F.conv3d,
    (1, 2, 3, 3, 3),
    (2, 2, 2, 2, 2),
    ((1, 1, 1), (1, 2, 0, 0, 1, 0), (1, 1, 1), 1),
    padding=[1, 0, 2, 1, 0, 0],
)
api_case(F.conv1d_transpose, (2, 2, 4), (2, 3, 3), ((1,), (0, -1), (2,), 1), dilation=2, output_padding=1)
api_case(
    F.conv2d_transpose,
    (1, 3, 3, 2),
    (2, 1, 3, 3),
    ((2, 3), (1, 1, 0, -1), (1, 1), 2),
    stride=(2, 3),
    padding=1,
    groups=2,
    output_size=[6, 9],
    data_format="NHWC",
    errors=[
        error(ValueError, r"between \[9, 9\] and \[10, 10\]", IMAGE, FILTERS, stride=2, output_size=11),
        error(ValueError, "output_padding must be less", IMAGE, FILTERS, stride=2, output_padding=2),
        error(ValueError, "not both", IMAGE, FILTERS, stride=2, output_padding=1, output_size=10),
    ],
)
api_case(
    F.conv3d_transpose,
    (1, 2, 2, 2, 2),
    (2, 1, 3, 3, 3),
    ((2, 2, 2), (0, 0, 0, 1, 1, 1), (1, 1, 1), 1),
    stride=2,
    padding="SAME",
)
