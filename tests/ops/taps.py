import numpy as np

from dygrad.kernels.ops import taps as ops
from tests.ops.table import cases, constant, error, integers, normal, sample


def matrix(positions, weights, size):
    out = np.zeros((len(positions), size))
    np.add.at(out, (np.arange(len(positions))[:, None], positions), weights)
    return out


def along(matrix, x, axis):
    return np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)


def table(count, taps, size):
    return integers(count, taps, high=size), constant(normal(count, taps).clip(-0.5) + 0.5)


# Each has an axis of 3, with rows that are shorter and longer than a vector.
SHAPES = [((3,), 0), ((18, 3), 1), ((17, 3, 2), 1), ((3, 37), 0), ((0, 3), 1)]
cases(
    ops.tap_sums,
    reference=lambda x, at, by, axis: along(matrix(at, by, x.shape[axis]), x, axis),
    samples=[sample(normal(*shape), *table(4, 2, 3), axis) for shape, axis in SHAPES],
    errors=[
        error(ValueError, "outputs, taps", normal(3), integers(2, 2), normal(2, 1), 0),
        error(IndexError, "out of range", normal(3), np.array([[3]]), normal(1, 1), 0),
    ],
)
cases(
    ops.tap_spread,
    reference=lambda x, at, by, axis, size: along(matrix(at, by, size).T, x, axis),
    samples=[sample(normal(*shape), *table(3, 2, 5), axis, 5) for shape, axis in SHAPES],
    errors=[
        error(ValueError, "outputs, taps", normal(3), integers(2, 2), normal(2, 2), 0, 10),
        error(IndexError, "out of range", normal(1), np.array([[3]]), normal(1, 1), 0, 3),
    ],
)
