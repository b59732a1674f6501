import numpy as np

from dygrad.kernels.ops import index as ops
from dygrad.kernels.ops.sort import argsort
from dygrad.kernels.ops.split import split
from tests.ops.table import cases, error, integers, normal, sample

SELECTIONS = [
    ((4, 3), np.array([2, 0, 2, -2, -4]), 0),
    ((2, 5, 3), np.array([[4, 4], [-1, 0]], np.int32), 1),
    ((2, 3, 4), np.array([3, 1, 3]), 2),
    ((3, 2, 8), np.array(-1), 0),
    ((7,), integers(40, low=-7, high=7), 0),
    ((0, 3), np.array([1]), 1),
    ((0, 3), np.zeros((2, 0), np.int64), 0),
]


def updates():
    return [
        sample(normal(*shape), index, normal(*shape[:axis], *index.shape, *shape[axis + 1 :]), axis)
        for shape, index, axis in SELECTIONS
    ]


def update_errors():
    return [
        error(IndexError, "out of range", normal(4, 3), np.array([0, 1, 4]), normal(3, 3), 0),
        error(ValueError, r"must have shape \[2, 3\]", normal(4, 3), np.array([0, 1]), normal(1, 3), 0),
        error(TypeError, "like x", normal(4), np.array([0]), np.array([1]), 0),
    ]


def added(x, index, values, axis):
    out = x.copy()
    np.add.at(out, (slice(None),) * axis + (index,), values)
    return out


def written(x, index, values, axis):
    out, before = x.copy(), (slice(None),) * axis
    for place in np.ndindex(index.shape):
        out[(*before, index[place])] = values[before + place]
    return out


cases(
    ops.take,
    reference=lambda x, index, axis: x[(slice(None),) * axis + (index,)],
    samples=[sample(normal(*shape), index, axis) for shape, index, axis in SELECTIONS],
    errors=[
        error(IndexError, "out of range", normal(4, 3), np.array([4]), 0),
        error(IndexError, "-5", normal(4, 3), np.array([0, -5], np.int32), 0),
        error(IndexError, "out of range", normal(4), np.array([2**63 - 1]), 0),
        error(IndexError, "out of range", normal(4), np.array([-(2**63)]), 0),
        error(IndexError, "out of range", normal(0, 3), np.array([3]), 1),
        error(IndexError, "axis", normal(4, 3), np.array([0]), 2),
        error(IndexError, "0-d", normal(), np.array([0]), 0),
        error(TypeError, "int32 or int64", normal(4), normal(2), 0),
    ],
)
cases(ops.index_add, reference=added, samples=updates(), errors=update_errors())
cases(ops.index_put, reference=written, samples=updates(), errors=update_errors())


def raveled(*args):
    *indices, sizes = args
    wrapped = [np.asarray(index % size) for index, size in zip(indices, sizes, strict=True)]
    return np.ravel_multi_index(np.broadcast_arrays(*wrapped), sizes)


cases(
    ops.ravel_index,
    reference=raveled,
    samples=[
        sample(np.array([[-1], [0]]), np.array([2, -3, 1], np.int32), (2, 3)),
        sample(integers(3, 1, 2, high=4), np.array(-2), integers(4, 2, low=-5, high=5), (4, 2, 5)),
        sample(np.array(1), (2,)),
        sample(np.zeros(0, np.int64), np.array([9]), (2, 3)),
    ],
    errors=[
        error(IndexError, "out of range", np.array([0, 1]), np.array([[0], [3]]), (4, 3)),
        error(ValueError, "broadcast", np.array([0, 1]), np.array([0, 1, 2]), (4, 3)),
        error(ValueError, "one entry for each", np.array([0]), (4, 3)),
    ],
)

cases(
    ops.unravel_index,
    reference=lambda positions, sizes: np.argwhere(np.ones(sizes))[positions],
    samples=[
        sample(np.array([0, 1, 7, 23, 6, 4, 4]), (2, 3, 4)),
        sample(np.array([5, 4, 0]), (3, 2)),
        sample(np.array([2, 1]), (3,)),
        sample(np.array([0]), ()),
        sample(np.zeros(0, np.int64), (2, 0)),
    ],
    errors=[error(ValueError, "vector", integers(2, 2), (10,))],
)

MASKS = [normal(5, 9) > 0, np.ones(19, bool), np.zeros(17, bool), np.array(True), np.arange(40) == 24]
cases(
    ops.true_positions,
    reference=lambda mask, count: np.flatnonzero(mask),
    samples=[sample(mask, int(mask.sum())) for mask in MASKS],
)

cases(
    ops.embedding,
    reference=lambda weight, ids, padding_idx, sparse: np.where(
        (ids == padding_idx)[..., None], 0, weight[ids]
    ),
    samples=[
        sample(normal(5, 3), np.array([[4, 0], [4, 2]]), -1, False),
        sample(normal(5, 3), np.array([1, 2, 2, 0], np.int32), 2, False),
        sample(normal(5, 3), np.array(3), 0, False),
        sample(normal(5, 3), np.array([4, 1, 4]), -1, True),
        sample(normal(5, 3), np.array([4, 1, 4, 0]), 1, True),
    ],
    errors=[
        error(IndexError, "out of range", normal(5, 3), np.array([-1]), -1, False),
        error(IndexError, "out of range", normal(5, 3), np.array([5]), -1, False),
        error(ValueError, "weight", normal(5), np.array([0]), -1, False),
    ],
)

cases(
    split,
    reference=lambda x, sizes, axis: np.split(x, np.cumsum(sizes)[:-1], axis),
    samples=[sample(normal(3, 5), (2, 0, 3), 1), sample(normal(4, 2), (1, 3), 0), sample(normal(3), (3,), 0)],
    errors=[
        error(ValueError, "add up to 3", normal(3), (1, 1), 0),
        error(ValueError, "sizes", normal(3), (4, -1), 0),
    ],
)

cases(
    argsort,
    reference=lambda x, stable: np.argsort(x, kind="stable"),
    samples=[
        sample(normal(3, 13), True),
        sample(np.array([2.0, np.nan, 1.0, 2.0, -np.inf, np.nan, 1.0]), True),
        sample(np.array([5, -3, 9, 0, 4]), False),
        sample(normal(2, 1), True),
    ],
    errors=[error(IndexError, "0-d", normal(), True)],
)
