import numpy as np

from dygrad.kernels.ops import scan_grad as ops
from tests.ops.scan import ERRORS, LAYOUTS, WITH_ZEROS
from tests.ops.table import cases, error, normal, sample, uniform


def tails(g, factors, axis):
    out, factors = (np.moveaxis(np.atleast_1d(array), axis, 0).copy() for array in (g, factors))
    for i in reversed(range(len(out) - 1)):
        out[i] += factors[i + 1] * out[i + 1]
    return np.moveaxis(out, 0, axis).reshape(g.shape)


def other_factors(x, axis):
    lines = np.moveaxis(np.atleast_1d(x), axis, 0)
    out = np.reshape([np.delete(lines, i, 0).prod(0) for i in range(len(lines))], lines.shape)
    return np.moveaxis(out, 0, axis).reshape(x.shape)


cases(
    ops.cumsum_grad,
    reference=lambda g, axis: tails(g, np.ones_like(g), axis),
    samples=[sample(normal(*shape), axis) for shape, axis in LAYOUTS],
    errors=ERRORS,
)
cases(
    ops.other_factors,
    reference=other_factors,
    samples=[
        *[sample(uniform(*shape, low=0.6, high=1.4), axis) for shape, axis in LAYOUTS],
        *[sample(WITH_ZEROS, axis) for axis in (0, 1)],
    ],
    errors=ERRORS,
)
cases(
    ops.weighted_tails,
    reference=tails,
    samples=[sample(normal(*shape), uniform(*shape, low=-1), axis) for shape, axis in LAYOUTS],
    errors=[error(ValueError, "shape", normal(2), normal(3), 0)],
)
