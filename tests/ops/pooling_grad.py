import numpy as np

from dygrad.kernels.ops import pooling_grad as ops
from tests.ops.pooling import DIVISORS, PAIRS, PROBLEMS, each_window, max_pool, planes, sliding
from tests.ops.table import cases, error, normal, sample


def max_pool_grad(g, positions, shape):
    out = planes(np.zeros(shape))
    np.add.at(out, (*np.indices(planes(g).shape)[:2], planes(positions)), planes(g))
    return out.reshape(shape)


def avg_pool_grad(g, shape, *settings):
    out, (exclusive, divisor) = planes(np.zeros(shape)), settings[5:]
    for index, at, padded in each_window(shape[2:], sliding(shape[2:], *settings[:5])):
        out[..., at] += g[index][..., None] / (divisor or (len(at) if exclusive else padded))
    return out.reshape(shape)


MASKS = [max_pool(normal(*shape), *settings)[1] for shape, *settings in PROBLEMS]
cases(
    ops.max_pool_grad,
    reference=max_pool_grad,
    samples=[sample(normal(*mask.shape), mask, shape) for mask, (shape, *_) in zip(MASKS, PROBLEMS)],
    errors=[
        error(ValueError, "one shape", normal(1, 1, 2), np.zeros((1, 1, 3), np.int32), (1, 1, 4)),
        error(IndexError, "out of range", normal(1, 1, 1), np.full((1, 1, 1), 4, np.int32), (1, 1, 4)),
    ],
)
cases(
    ops.avg_pool_grad,
    reference=avg_pool_grad,
    samples=[
        sample(normal(*mask.shape), shape, *settings, *more)
        for mask, (shape, *settings), more in zip(MASKS, PROBLEMS, DIVISORS)
    ],
    errors=[error(ValueError, "g must be", normal(1, 1, 3), (1, 1, 4), *PAIRS, True, 0.0)],
)
