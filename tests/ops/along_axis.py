from functools import partial

import numpy as np

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.ops import along_axis as ops
from tests.ops.search import put_along_axis, take_along_axis
from tests.ops.table import cases, error, integers, normal, sample, uniform

# The shapes of x and of the named elements, the index, and the axis.
SELECTIONS = [
    ((2, 3), (2, 6), np.array([[1, 1, 0, -2, 1, 1], [2, 0, 0, 2, 2, 0]]), 1),
    ((3, 19), (4, 19), np.array([[2], [0], [2], [-1]], np.int32), 0),
    ((1, 3, 2), (4, 2, 2), integers(4, 2, 1, high=3), 1),
    ((9, 2), (9, 2), np.array([[1, 1]]), 1),
    ((4,), (1,), np.array([-4]), 0),
    ((0, 3), (0, 2), np.array([[1, 2]]), 1),
]
BAD_INDICES = [
    (IndexError, "index 3 is out of range", np.array([[0], [3]])),
    (IndexError, "out of range", np.array([[-(2**63)]])),
    (ValueError, "broadcast", np.array([[0], [1], [1]])),
    (ValueError, "rank", np.array([0, 1])),
    (TypeError, "int32 or int64", normal(2, 1)),
]


def updates(*options, values=normal):
    return [
        sample(values(*shape), index, values(*named), axis, *options)
        for shape, named, index, axis in SELECTIONS
    ]


def errors(*options):
    return [
        *[
            error(kind, text, normal(2, 3), index, normal(2, 1), 1, *options)
            for kind, text, index in BAD_INDICES
        ],
        error(
            ValueError, r"must have shape \[2, 1\]", normal(2, 3), np.array([[0]]), normal(1, 1), 1, *options
        ),
    ]


def combined(ufunc, x, index, values, axis):
    out, key = x.copy(), list(np.indices(x.shape, sparse=True))
    key[axis] = index
    ufunc.at(out, tuple(key), values)
    return out


def extremes(x, index, values, axis, largest, include_self):
    return put_along_axis(x, index, values, axis, "amax" if largest else "amin", include_self)


cases(
    ops.take_along,
    reference=take_along_axis,
    samples=[sample(normal(*shape), index, axis) for shape, _, index, axis in SELECTIONS],
    errors=[error(kind, text, normal(2, 3), index, 1) for kind, text, index in BAD_INDICES],
)
cases(ops.put_along, reference=put_along_axis, samples=updates(), errors=errors())
cases(ops.add_along, reference=partial(combined, np.add), samples=updates(), errors=errors())
cases(
    ops.multiply_along,
    reference=partial(combined, np.multiply),
    samples=[
        *updates(values=partial(uniform, low=0.6, high=1.4)),
        sample(
            np.array([0.0, 2, 3, 1]), np.array([0, 1, 1, 2, 2, 2, 0]), np.array([2.0, 0, 3, 0, 0, -2, 1]), 0
        ),
    ],
    errors=errors(),
)
WITH_NAN = (
    np.array([1, np.nan, 2, 0]),
    np.array([0, 0, 0, 1, 2, 2]),
    np.array([3, np.nan, 4, 1, -np.inf, np.inf]),
)
cases(
    ops.extreme_along,
    reference=extremes,
    samples=[
        one
        for options in [(True, True), (True, False), (False, True), (False, False)]
        for one in [*updates(*options), sample(*WITH_NAN, 0, *options, gradient=False, only=FLOATS)]
    ],
    errors=errors(True, False),
)
