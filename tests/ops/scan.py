import numpy as np

import dygrad
from dygrad.kernels.core.dtype import FLOATS, REALS, int32, int64
from dygrad.kernels.ops import scan as ops
from tests.ops.table import cases, error, normal, sample, uniform

LAYOUTS = [
    ((), 0),
    ((1,), 0),
    ((19,), 0),
    ((3, 5), -1),
    ((5, 9), 0),
    ((2, 4, 3), -2),
    ((0, 3), 0),
    ((0, 3), 1),
]
WITH_ZEROS = np.array([[3.0, 0.0, -2.0, 1.5], [0.0, 5.0, 0.0, 2.0], [0.0, 0.0, 0.0, 1.0]])
FAR_OUT = np.array(
    [
        [-np.inf, -np.inf, 1, 900, 900, -900],
        [2, np.inf, 0, np.inf, -np.inf, 1],
        [-900, 1, np.nan, 3, np.nan, 0],
    ]
)
ERRORS = [error(IndexError, "axis", normal(2, 3), 2)]


def like(function):
    return lambda x, axis=None: function(x, axis).reshape(x.size if axis is None else x.shape)


cases(
    ops.cumsum,
    reference=like(np.cumsum),
    samples=[sample(normal(*shape), axis) for shape, axis in LAYOUTS],
    errors=ERRORS,
)
cases(
    ops.cumprod,
    reference=like(np.cumprod),
    samples=[
        *[sample(uniform(*shape, low=0.6, high=1.4), axis) for shape, axis in LAYOUTS],
        sample(WITH_ZEROS, 0),
        sample(WITH_ZEROS, 1),
    ],
    errors=ERRORS,
)
cases(
    ops.logcumsumexp,
    reference=lambda x, axis: np.logaddexp.accumulate(np.atleast_1d(x), axis).reshape(x.shape),
    samples=[
        *[sample(normal(*shape), axis) for shape, axis in LAYOUTS],
        *[sample(FAR_OUT, axis, gradient=False) for axis in (0, 1)],
    ],
    errors=ERRORS,
)


def running_extreme(x, axis, largest):
    values = (np.maximum if largest else np.minimum).accumulate(x, axis)
    return values, np.maximum.accumulate(
        np.where((values == x) | (x != x), np.indices(x.shape)[axis], 0), axis
    )


cases(
    ops.running_extreme,
    reference=running_extreme,
    samples=[
        sample(x, axis, largest, **options)
        for x, options in [
            (normal(3, 37), {}),
            (FAR_OUT, {"gradient": False, "only": FLOATS}),
            (normal(0, 2), {}),
        ]
        for axis in (0, 1)
        for largest in (False, True)
    ],
    errors=[error(IndexError, "axis", normal(2, 3), 2, True)],
)
cases(
    dygrad.cumsum,
    reference=like(np.cumsum),
    samples=[sample(normal(3, 4)), sample(normal(3, 4), 0), sample(normal())],
    errors=ERRORS,
    dtypes=REALS,
)
cases(
    dygrad.cumprod,
    reference=like(np.cumprod),
    samples=[sample(normal(2, 3)), sample(normal(3, 4), -1)],
    errors=ERRORS,
    dtypes=REALS,
    result=lambda dtype: dtype if dtype.is_floating_point or dtype is int32 else int64,
)
