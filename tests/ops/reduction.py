import numpy as np

import dygrad
from dygrad.kernels.core.dtype import FLOATS, REALS, float32, float64, int32, int64
from dygrad.kernels.ops import reduction as ops
from dygrad.kernels.ops.complex import complex_sum
from tests.ops.table import cases, error, normal, sample, uniform

FILLED = [
    ((), None, False),
    ((), 0, True),
    ((19,), 0, False),
    ((3, 5), None, True),
    ((3, 5), -1, False),
    ((10, 9), 0, False),
    ((2, 3, 4), 1, True),
    ((2, 3, 4), (0, 2), False),
    ((2, 3, 2, 3), (1, 3), True),
    ((4, 1, 3), 1, False),
    ((0, 3), 1, False),
]
EMPTY = [((0, 3), 0, False), ((2, 0), None, True)]
AXIS_ERRORS = [error(IndexError, "axis", normal(2, 3), 2, False)]
WITH_NAN = np.array([[1.0, np.nan, 3.0, np.nan], [2.0, -np.inf, np.inf, 0.0]])
WITH_TIES = np.array([[3.0, -1.0, 3.0, -1.0], [2.0, 2.0, 2.0, 2.0]])
WITH_ZEROS = np.array([[3.0, 0.0, -2.0, 1.5], [0.0, 5.0, 0.0, 2.0], [0.0, 0.0, 0.0, 1.0]])


def samples(layouts, draw=normal):
    return [sample(draw(*shape), axis, keepdim) for shape, axis, keepdim in layouts]


def factors(*shape):
    return uniform(*shape, low=0.6, high=1.4)


def distinct(*shape):
    """Values that stay apart when they are rounded to a half type."""
    return (normal(*shape).ravel().argsort() / 4 - 3.0).reshape(shape)


def like(function):
    def reference(x, axis=None, keepdim=False):
        return function(x, axis=axis if x.ndim else None, keepdims=keepdim)

    return reference


cases(complex_sum, reference=like(np.sum), samples=samples(FILLED + EMPTY))
cases(
    ops.sum,
    reference=like(np.sum),
    samples=[*samples(FILLED + EMPTY), sample(WITH_NAN, 1, False, only=FLOATS)],
    errors=[*AXIS_ERRORS, error(ValueError, "twice", normal(2, 3), (0, -2), False)],
)
cases(
    ops.mean,
    reference=like(np.mean),
    samples=samples(FILLED) + [sample(normal(0, 3), 0, False, gradient=False)],
    errors=AXIS_ERRORS,
)
cases(
    ops.prod,
    reference=like(np.prod),
    samples=[
        *samples(FILLED + EMPTY, factors),
        *[sample(WITH_ZEROS, axis, False) for axis in (0, 1, None)],
        sample(WITH_ZEROS[0].reshape(2, 2), None, False),
    ],
    errors=AXIS_ERRORS,
)
for op, function in [(ops.max, np.max), (ops.min, np.min)]:
    cases(
        op,
        reference=like(function),
        samples=[
            *samples(FILLED, distinct),
            sample(WITH_NAN, 1, False, only=FLOATS),
            sample(WITH_TIES, 1, False, gradient=False),
        ],
        errors=[*AXIS_ERRORS, error(ValueError, "empty", normal(0, 3), 0, False)],
    )
for op, function in [(ops.argmax, np.argmax), (ops.argmin, np.argmin)]:
    cases(
        op,
        reference=like(function),
        samples=[
            *samples([layout for layout in FILLED if isinstance(layout[1], int)]),
            sample(WITH_NAN, 1, False, only=FLOATS),
            sample(WITH_TIES, 1, True),
        ],
        errors=[*AXIS_ERRORS, error(ValueError, "empty", normal(0, 3), 0, False)],
    )


def keyword_samples(draw=normal):
    return [
        sample(draw(3, 4)),
        sample(draw(2, 3, 4), axis=-1, keepdim=True),
        sample(draw(2, 3, 4), axis=(0, 2)),
        sample(draw(0, 3), axis=1),
    ]


def float_or(other):
    return lambda dtype: dtype if dtype.is_floating_point else other


cases(dygrad.sum, reference=like(np.sum), samples=keyword_samples(), dtypes=REALS)
cases(dygrad.mean, reference=like(np.mean), samples=keyword_samples(), dtypes=REALS, result=float_or(float32))
cases(
    dygrad.prod,
    reference=like(
        lambda x, **options: np.prod(x, **options, dtype=x.dtype if x.dtype == np.int32 else None)
    ),
    samples=keyword_samples(factors),
    dtypes=REALS,
    result=lambda dtype: dtype if dtype is int32 else float_or(int64)(dtype),
)
for function, reference in [
    (dygrad.max, np.max),
    (dygrad.min, np.min),
    (dygrad.amax, np.max),
    (dygrad.amin, np.min),
]:
    cases(function, reference=like(reference), samples=keyword_samples(distinct), dtypes=REALS)
for function, reference in [
    (dygrad.all, np.all),
    (dygrad.any, np.any),
    (dygrad.count_nonzero, np.count_nonzero),
]:
    cases(
        function,
        reference=like(reference),
        samples=[
            *samples(FILLED + EMPTY, lambda *shape: np.asarray(np.maximum(normal(*shape), 0))),
            sample(WITH_NAN, 1, False, only=FLOATS),
        ],
        errors=AXIS_ERRORS,
        dtypes=REALS,
        gradient=False,
        why="the result is not a float",
    )
for function, reference in [(dygrad.argmax, np.argmax), (dygrad.argmin, np.argmin)]:
    cases(
        function,
        reference=like(reference),
        samples=[
            sample(normal(3, 4)),
            sample(normal(3, 4), None, True),
            sample(normal(3, 4), 0),
            sample(normal()),
        ],
        errors=[error(ValueError, "int32 or int64", normal(3), dtype="float32")],
        dtypes=REALS,
        gradient=False,
        why="positions are integers",
    )


def spread(function):
    def reference(x, axis=None, unbiased=None, keepdim=False, correction=1):
        return function(x, axis, ddof=correction if unbiased is None else int(unbiased), keepdims=keepdim)

    return reference


cases(
    dygrad.var,
    reference=spread(np.var),
    samples=[
        *keyword_samples(),
        sample(normal(4, 5), 0, False),
        sample(normal(4, 5), 1, correction=2.5),
        sample(normal(1), gradient=False),
        sample(normal(0, 3), 0, gradient=False),
        sample(normal(3, 5) + 1000, 1, only=[float32, float64], gradient=False),
    ],
    errors=[
        error(ValueError, "not both", normal(3), unbiased=False, correction=2),
        error(TypeError, "correction", normal(3), correction="1"),
    ],
)
cases(
    dygrad.std, reference=spread(np.std), samples=[*keyword_samples(), sample(normal(4, 5), 0, False, True)]
)
