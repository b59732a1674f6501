import numpy as np

from dygrad.kernels.ops.bins import bin_argmax, bin_sums
from tests.ops.table import cases, error, integers, normal, sample


def places(regions=3):
    """Rows and columns in an image of 3 by 4, with some left out."""
    return integers(2, 2, regions, low=-1, high=3) * 4, integers(3, 2, regions, low=-1, high=4)


def taps(regions=3):
    rows, columns = places(regions)
    return rows, normal(*rows.shape), columns, normal(*columns.shape)


def each_tap(rows, columns):
    """Its bin, its pixel, and the places of its row and its column."""
    for a, j, b, k, m in np.ndindex(*rows.shape[:2], *columns.shape):
        if rows[a, j, m] >= 0 and columns[b, k, m] >= 0:
            yield (m, a, b), rows[a, j, m] + columns[b, k, m], (a, j, m), (b, k, m)


def sums(x, rows, row_weights, columns, column_weights):
    out = np.zeros((rows.shape[2], len(rows), len(columns), x.shape[1]))
    for at, pixel, down, across in each_tap(rows, columns):
        out[at] += row_weights[down] * column_weights[across] * x[pixel]
    return out


def argmax(x, rows, columns):
    out = np.full((rows.shape[2], len(rows), len(columns), x.shape[1]), -1)
    for at, pixel, *_ in each_tap(rows, columns):
        is_larger = np.argmax([x[out[at], range(x.shape[1])], x[pixel]], 0) == 1
        out[at][(out[at] < 0) | is_larger] = pixel
    return out


cases(
    bin_sums,
    reference=sums,
    samples=[
        sample(normal(12, 2), *taps()),
        sample(normal(12, 19), *taps(1)),
        sample(normal(12, 2), *taps(0)),
    ],
    errors=[
        error(Exception, "out of range", normal(2, 2), *taps()),
        error(ValueError, "the weights", normal(12, 2), *taps()[:3], normal(2)),
    ],
)
cases(
    bin_argmax,
    reference=argmax,
    samples=[
        sample(normal(12, 300), *places()),
        sample(np.choose(integers(12, 9, high=3), [-np.inf, np.nan, 1.0]), *places()),
    ],
    errors=[error(ValueError, "rows and columns", normal(12), *places())],
)
