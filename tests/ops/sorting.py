import numpy as np

import dygrad
from dygrad.kernels.core.dtype import FLOATS, NUMBERS, REALS, float32, float64, int64
from dygrad.kernels.ops import sort as ops
from tests.ops.scan import running_extreme
from tests.ops.table import cases, constant, error, integers, normal, sample

SPECIAL = np.array([[1.0, np.nan, -0.0, np.inf, 0.0, -np.inf, 1.0, np.nan, -2.0]])
TIES = integers(3, 70, low=-3, high=4).astype(float)
SOME = (int64, *FLOATS)
WIDE = (float32, float64)
NO_GRADIENT = {"gradient": False, "why": "the result is positions or counts"}


def apart(*shape):
    """Values that stay distinct in every float dtype."""
    return (np.argsort(normal(int(np.prod(shape)))).reshape(shape) - 5) / 4


def order(x, axis=-1, descending=False):
    ranks = np.searchsorted(np.unique(x), x)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable").reshape(x.shape)


def topk(x, k, axis=-1, largest=True):
    positions = np.take(order(x, axis, largest), range(k), axis)
    return np.take_along_axis(x, positions, axis), positions


def kthvalue(x, k, axis=-1, keepdim=False):
    return [np.take(part, [-1] if keepdim else -1, axis) for part in topk(x, k, axis, False)]


def search_rows(rows, values, right=False):
    found = [np.searchsorted(a, b, "right" if right else "left") for a, b in zip(rows, values, strict=True)]
    return np.array(found, np.int64).reshape(values.shape)


def mode(x, axis=-1):
    def last_position(line):
        values, counts = np.unique(line, return_counts=True)
        return np.flatnonzero(line == values[np.argmax(counts)])[-1:]

    positions = np.apply_along_axis(last_position, axis, x)
    return np.take_along_axis(x, positions, axis).squeeze(axis), positions.squeeze(axis)


def running(ufunc):
    def reference(x, axis=None):
        x, axis = (x.ravel(), 0) if axis is None else (x, axis)
        return running_extreme(x, axis, ufunc is np.maximum)

    return reference


cases(
    ops.top_positions,
    reference=lambda x, count, descending: topk(x, count, -1, descending)[1],
    samples=[
        *[sample(TIES, count, descending) for count in (0, 1, 9, 70) for descending in (False, True)],
        *[sample(SPECIAL, 9, descending, only=FLOATS) for descending in (False, True)],
    ],
    errors=[error(ValueError, "no 4 elements", normal(3), 4, True)],
)
cases(
    ops.insertion_points,
    reference=search_rows,
    samples=[
        *[
            sample(np.sort(abs(TIES[:, :n])), TIES[:, :9], right)
            for n in (0, 1, 6, 70)
            for right in (False, True)
        ],
        *[sample(np.sort(SPECIAL), SPECIAL, right, only=FLOATS) for right in (False, True)],
    ],
    errors=[error(ValueError, "height", normal(2, 3), normal(3, 3), True)],
)
cases(
    dygrad.argsort,
    reference=order,
    samples=[sample(TIES, 0, True), sample(apart(2, 3, 4), 1), sample(normal()), sample(normal(0, 3))],
    dtypes=REALS,
    errors=[error(IndexError, "argsort", normal(3), 1)],
    **NO_GRADIENT,
)
cases(
    dygrad.sort,
    reference=lambda x, axis=-1, descending=False: np.take_along_axis(x, order(x, axis, descending), axis),
    samples=[sample(apart(2, 3, 4), 0, True), sample(apart(7)), sample(SPECIAL, only=FLOATS)],
    dtypes=REALS,
)
cases(
    dygrad.topk,
    reference=topk,
    samples=[sample(apart(3, 20), 2), sample(apart(4, 3), 3, 0, False), sample(SPECIAL, 4, only=FLOATS)],
    dtypes=NUMBERS,
    errors=[error(ValueError, r"k must be in \[0, 3\]", normal(3), k) for k in (4, -1)],
)
cases(
    dygrad.kthvalue,
    reference=kthvalue,
    samples=[sample(apart(3, 5), 2), sample(apart(4, 3), 4, 0, True)],
    dtypes=SOME,
    errors=[error(ValueError, "k must be", normal(3), 0)],
)
cases(
    dygrad.mode, reference=mode, samples=[sample(TIES, gradient=False), sample(apart(4, 3), 0)], dtypes=SOME
)
for function, ufunc in (dygrad.cummax, np.maximum), (dygrad.cummin, np.minimum):
    cases(
        function,
        reference=running(ufunc),
        samples=[
            sample(apart(5, 3), 0),
            sample(TIES[:, :4], gradient=False),
            sample(SPECIAL, 1, only=FLOATS),
        ],
        dtypes=SOME,
    )
cases(
    dygrad.searchsorted,
    reference=lambda rows, values, right=False: (
        search_rows(rows, values, right) if rows.ndim > 1 else np.searchsorted(rows, values)
    ),
    samples=[sample(np.sort(TIES[0]), normal(2, 3)), sample(np.sort(TIES), TIES[:, :5], right=True)],
    dtypes=SOME,
    errors=[error(ValueError, "match values", normal(2, 3), normal(3, 3))],
    **NO_GRADIENT,
)

GAPS = np.where(apart(3, 6) % 1 == 0, np.nan, apart(3, 6))
INFINITE = np.array([[np.inf, np.inf], [1.0, np.inf], [-np.inf, 1.0], [3e38, 3e38], [-3e38, 3e38]])
for function, reference in (dygrad.median, np.median), (dygrad.nanmedian, np.nanmedian):
    cases(
        function,
        reference=lambda x, axis=None, keepdim=False, reference=reference: reference(
            x, axis, keepdims=keepdim
        ),
        samples=[
            *[
                sample(apart(3, 4, 2), axis, keepdim)
                for axis, keepdim in [(0, False), (1, True), ((0, 2), True)]
            ],
            sample(apart(3, 4)),
            sample(normal()),
            sample(GAPS, 1),
            sample(GAPS * np.nan, 1),
            sample(INFINITE, 1, only=WIDE),
        ],
        errors=[error(ValueError, "mode", normal(3), mode="max"), error(ValueError, "empty", normal(0))],
    )


def nanquantile(x, *args, **kwargs):
    """NumPy's own drops the axis of q for an empty array."""
    return (np.nanquantile if x.size else np.quantile)(x, *args, **kwargs)


for function, reference in (dygrad.quantile, np.quantile), (dygrad.nanquantile, nanquantile):
    cases(
        function,
        reference=lambda x, q, axis=None, keepdim=False, interpolation="linear", reference=reference: (
            reference(x, q, axis, keepdims=keepdim, method=interpolation)
        ),
        samples=[
            sample(apart(3, 4), 0.3),
            sample(GAPS[None], [0.0, 0.4, 1.0], (0, 2)),
            *[
                sample(apart(6, 2), [0.1, 0.4, 0.75], 0, True, how)
                for how in ("linear", "lower", "higher", "nearest", "midpoint")
            ],
        ],
        errors=[error(ValueError, "q must be", normal(3), q) for q in (1.5, [], float("nan"))],
    )
for function, reference in (dygrad.nansum, np.nansum), (dygrad.nanmean, np.nanmean):
    cases(function, reference=reference, samples=[sample(GAPS), sample(GAPS, 0), sample(normal(2, 3), 1)])
cases(
    dygrad.bincount,
    reference=lambda x, weights=None, minlength=0: np.bincount(x, weights, minlength).astype(
        int if weights is None else float
    ),
    samples=[sample(integers(20)), sample(integers(9), normal(9), 12), sample(integers(0), None, 2)],
    errors=[
        error(ValueError, "negative", np.array([1, -1])),
        error(TypeError, "int32 or int64", normal(3)),
        error(ValueError, "weights must have", integers(3), normal(4)),
    ],
)
cases(
    dygrad.histogram,
    reference=lambda x, bins, low=0, high=0: np.histogram(x, bins, (low, high) if low < high else None)[0],
    samples=[sample(TIES, 6), sample(apart(30), 4, -1, 3), sample(np.ones(3), 4), sample(normal(9), 1)],
    dtypes=SOME,
    errors=[error(ValueError, "finite", SPECIAL, 3), error(ValueError, "ascend", TIES, 3, 2, 1)],
    **NO_GRADIENT,
)


def unique(x, *flags, axis=None):
    found = np.unique(x, *flags, axis=axis)
    return [found[0], *(extra.ravel() for extra in found[1:])] if any(flags) else found


cases(
    dygrad.unique,
    reference=unique,
    samples=[
        sample(apart(2, 3)),
        sample(normal(), True),
        sample(TIES, True, True, True, gradient=False),
        sample(np.sign(TIES), True, True, True, axis=1, gradient=False),
    ],
    dtypes=REALS,
)
cases(
    dygrad.isin,
    reference=np.isin,
    samples=[
        sample(TIES, constant([3, -1, 0])),
        sample(SPECIAL, SPECIAL[0, :3], invert=True),
        sample(TIES, normal(0)),
    ],
    dtypes=SOME,
    **NO_GRADIENT,
)
