"""Pooling and folding, against a loop over the windows."""

import math

import numpy as np

import dygrad.nn.functional as F
from dygrad.kernels.ops import folding, pooling as ops
from tests.ops.convolution import tap_pairs
from tests.ops.table import cases, error, normal, sample


def sliding(size, window, stride, padding, dilation, ceil_mode):
    """For each axis, each window's positions, and how many of its taps lie in the padded input."""
    axes = []
    for n, taps, step, before, after, apart in zip(
        size, window, stride, padding, padding[len(size) :], dilation
    ):
        last = max(n + after - (taps - 1) * apart - 1, -before)
        starts = list(range(-before, last + 1, step))
        if ceil_mode and starts[-1] < last and starts[-1] + step < n:
            starts.append(starts[-1] + step)
        reads = [start + apart * np.arange(taps) for start in starts]
        axes.append([(at[(at >= 0) & (at < n)], np.sum(at < n + after)) for at in reads])
    return axes


def adaptive(size, counts):
    return [
        [(np.arange(i * n // m, -(-(i + 1) * n // m)), 0) for i in range(m)] for n, m in zip(size, counts)
    ]


def each_window(size, axes):
    """Each window's index, its flat positions, and its size with padding."""
    for index in np.ndindex(*map(len, axes)):
        reads, padded = zip(*[axis[i] for axis, i in zip(axes, index)])
        yield (..., *index), np.ravel_multi_index(np.ix_(*reads), size).ravel(), math.prod(padded)


def planes(x):
    return x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


def maxima(x, axes):
    out = np.zeros((*x.shape[:2], *map(len, axes)))
    mask = np.zeros(out.shape, np.int32)
    for index, at, _ in each_window(x.shape[2:], axes):
        out[index], mask[index] = planes(x)[..., at].max(-1), at[planes(x)[..., at].argmax(-1)]
    return out, mask


def means(x, axes, exclusive=True, divisor=0):
    out = np.zeros((*x.shape[:2], *map(len, axes)))
    for index, at, padded in each_window(x.shape[2:], axes):
        out[index] = planes(x)[..., at].sum(-1) / (divisor or (len(at) if exclusive else padded))
    return out


def max_pool(x, *settings):
    return maxima(x, sliding(x.shape[2:], *settings))


def avg_pool(x, *settings):
    return means(x, sliding(x.shape[2:], *settings[:5]), *settings[5:])


def distinct(*shape):
    """Values far enough apart for finite differences, and exact in every float dtype."""
    count = math.prod(shape)
    return (normal(count).argsort().reshape(shape) - count // 2) / 16


# The shape of x, then window, stride, padding, dilation and ceil_mode.
PROBLEMS = [
    ((2, 3, 11), (3,), (2,), (1, 0), (2,), True),
    ((1, 2, 5, 21), (3, 3), (2, 2), (1, 1, 1, 1), (1, 1), False),
    ((2, 2, 5, 6), (2, 2), (3, 3), (0, 0, 0, 0), (1, 1), True),
    ((1, 2, 4, 5, 4), (2, 3, 2), (1, 2, 3), (1, 0, 1, 0, 2, 1), (2, 1, 1), True),
    ((1, 1, 3, 4), (4, 4), (4, 1), (0, 0, 0, 0), (1, 1), False),
    ((0, 2, 4), (2,), (2,), (0, 0), (1,), False),
]
DIVISORS = [(True, 0.0), (False, 0.0), (False, 0.0), (False, 0.0), (True, 3.0), (True, 0.0)]
PAIRS = ((2,), (2,), (0, 0), (1,), False)

cases(
    ops.max_pool,
    reference=max_pool,
    samples=[
        *[sample(distinct(*shape), *settings) for shape, *settings in PROBLEMS],
        sample(
            np.array([[[1, np.nan, np.nan, 2, np.nan, np.nan, -np.inf, -np.inf, 3, 3]]]),
            *PAIRS,
            gradient=False,
        ),
    ],
    errors=[
        error(ValueError, "only padding", normal(1, 1, 4), (2,), (1,), (2, 0), (1,), False),
        error(ValueError, "only padding", normal(1, 1, 1), (2,), (1,), (2, 2), (2,), False),
        error(ValueError, "must fit", normal(1, 1, 2), (4,), (1,), (0, 0), (1,), False),
        error(ValueError, "3, 4 or 5 axes", normal(1, 4), *PAIRS),
    ],
)
cases(
    ops.avg_pool,
    reference=avg_pool,
    samples=[
        sample(normal(*shape), *settings, *more) for (shape, *settings), more in zip(PROBLEMS, DIVISORS)
    ],
    errors=[error(ValueError, "only padding", normal(1, 1, 4), (2,), (1,), (0, 2), (1,), False, True, 0.0)],
)


def channels_last(function):
    return lambda x, *args, **kwargs: np.moveaxis(function(np.moveaxis(x, -1, 1)), 1, -1)


cases(
    F.max_pool2d,
    reference=channels_last(lambda x: max_pool(x, (2, 3), (2, 2), (0, 2, 1, 2), (1, 2), False)[0]),
    samples=[sample(distinct(1, 5, 5, 2), (2, 3), 2, "SAME", data_format="NHWC", dilation=(1, 2))],
    errors=[
        error(ValueError, "max_pool2d: every window", normal(1, 1, 4, 4), 2, padding=2),
        error(ValueError, "kernel_size", normal(1, 1, 4, 4), 0),
        error(TypeError, "must have a float dtype", np.ones((1, 1, 4, 4), np.int64), 2),
    ],
)
cases(
    F.avg_pool1d,
    reference=lambda x, *args: avg_pool(x, (3,), (2,), (1, 1), (1,), True, False, 0),
    samples=[sample(normal(2, 2, 6), 3, 2, 1, False, True)],
)
cases(
    F.lp_pool1d,
    reference=lambda x, p, size: avg_pool(x**p, *PAIRS, True, 1) ** (1 / p),
    samples=[sample(np.abs(normal(2, 2, 6)) + 0.5, p, 2) for p in (1, 2, 3)],
    errors=[error(ValueError, "norm_type", normal(1, 1, 4), 0, 2)],
)


def output_counts(x, size):
    return [m or n for n, m in zip(x.shape[2:], size)]


ADAPTIVE_SIZES = [(1, 1), (3, 2), (4, 3), (None, 7)]
cases(
    F.adaptive_avg_pool2d,
    reference=lambda x, size: means(x, adaptive(x.shape[2:], output_counts(x, size))),
    samples=[sample(normal(2, 2, 6, 4), size) for size in ADAPTIVE_SIZES],
    errors=[
        error(ValueError, "output_size", normal(1, 1, 4, 4), 0),
        error(ValueError, "must not be empty", normal(1, 1, 0, 4), 1),
    ],
)
cases(
    F.adaptive_max_pool2d,
    reference=lambda x, size, _: maxima(x, adaptive(x.shape[2:], output_counts(x, size))),
    samples=[sample(distinct(2, 2, 6, 4), size, True) for size in ADAPTIVE_SIZES],
)


def unpooled(x, indices, kernel_size, output_size=None):
    output_size = output_size or [n * kernel_size for n in x.shape[2:]]
    out = np.zeros((*x.shape[:2], math.prod(output_size[-2:])))
    np.put_along_axis(out, planes(indices), planes(x), 2)
    return out.reshape(*x.shape[:2], *output_size[-2:])


MASK = np.array([[[[0, 3], [9, 15]], [[5, 2], [12, 10]]]], np.int32)
cases(
    F.max_unpool2d,
    reference=unpooled,
    samples=[
        sample(normal(1, 2, 2, 2), MASK, 2),
        sample(normal(1, 2, 2, 2), MASK, 2, output_size=(1, 2, 5, 4)),
    ],
    errors=[
        error(IndexError, "out of range", normal(1, 2, 2, 2), MASK + 1, 2),
        error(IndexError, "out of range", normal(1, 2, 2, 2), MASK - 1, 2),
        error(ValueError, "like x", normal(1, 1, 2, 2), MASK, 2),
    ],
)

# Of 4 x 5 images, these give 4 x 2 windows of 2 x 3.
FOLDING = ([2, 3], [1, 2], [1, 0, 1, 1], [2, 1])


def unfolded(x, window, *settings):
    out = np.zeros((*x.shape[:2], *window, 4, 2))
    for tap, windows, reads in tap_pairs((4, 5), (4, 2), window, *settings):
        out[:, :, tap[1], tap[2]][windows] = x[reads]
    return out.reshape(len(x), -1, 8)


def folded(x, size, window, *settings):
    taps, out = x.reshape(len(x), -1, *window, 4, 2), np.zeros((len(x), x.shape[1] // 6, *size))
    for tap, windows, reads in tap_pairs(size, (4, 2), window, *settings):
        out[reads] += taps[:, :, tap[1], tap[2]][windows]
    return out


cases(
    F.unfold,
    name="api.functional_unfold",
    reference=unfolded,
    samples=[sample(normal(2, 2, 4, 5), *FOLDING)],
    errors=[
        error(ValueError, "must fit", normal(1, 1, 2, 2), 3),
        error(ValueError, "paddings", normal(1, 1, 2, 2), 1, 1, [1, 1, 1]),
    ],
)
cases(
    F.fold,
    reference=folded,
    samples=[sample(normal(2, 12, 8), [4, 5], *FOLDING)],
    errors=[error(ValueError, r"channels \* 6, 8", normal(2, 12, 9), [4, 5], *FOLDING)],
)


def listed_maxima(x, *tables):
    return maxima(x, [[(window, 0) for window in table] for table in tables if table is not None])


LISTS = np.array([[0, 1, 1], [1, 2, 3]]), np.array([[0], [2]]), np.array([[2, 0], [1, 1], [3, 4]])
cases(
    ops.tap_maxima,
    reference=listed_maxima,
    samples=[
        sample(distinct(1, 2, 4, 3, 5), *LISTS),
        sample(distinct(2, 9, 5), None, None, LISTS[2]),
        sample(distinct(0, 1, 3, 5), None, *LISTS[1:]),
    ],
    errors=[
        error(ValueError, "each spatial axis", normal(1, 1, 5), None, *LISTS[1:]),
        error(IndexError, "out of range", normal(1, 1, 4), None, None, LISTS[2]),
    ],
)


def unfolded(x, window, stride, padding, dilation):
    x = np.pad(x, [(0, 0), (0, 0), padding[::2], padding[1::2]])
    spans = [(taps - 1) * apart + 1 for taps, apart in zip(window, dilation)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, (2, 3))
    return windows[(..., *[slice(None, None, step) for step in stride + dilation])].transpose(
        0, 1, 4, 5, 2, 3
    )


def folded(x, size, *settings):
    out = np.zeros((*x.shape[:2], math.prod(size) + 1), x.dtype)
    places = unfolded(np.arange(1, out.shape[2]).reshape(1, 1, *size), x.shape[2:4], *settings)[0, 0]
    np.add.at(out, (slice(None), slice(None), places), x)
    return out[..., 1:].reshape(*x.shape[:2], *size)


FOLDS = [
    ((1, 2, 2, 18), (1, 3), (1, 1), (0, 1, 0, 1), (1, 1)),
    ((2, 1, 4, 5), (2, 2), (1, 2), (1, 3, 0, 0), (2, 1)),
    ((0, 1, 2, 2), (2, 2), (1, 1), (0, 0, 0, 0), (1, 1)),
]
cases(
    folding.unfold,
    reference=unfolded,
    samples=[sample(normal(*shape), *settings) for shape, *settings in FOLDS],
    errors=[error(ValueError, "negative", normal(1, 1, 4, 4), (1, 1), (1, 1), (0, 0, -1, 0), (1, 1))],
)
cases(
    folding.fold,
    reference=folded,
    samples=[sample(unfolded(normal(*shape), *rest).copy(), shape[2:], *rest[1:]) for shape, *rest in FOLDS],
    errors=[error(ValueError, "must hold the windows", normal(1, 1, 2, 2, 2, 2), (2, 2), *FOLDS[2][2:])],
)
