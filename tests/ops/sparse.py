import numpy as np

from dygrad.kernels.ops import sparse as ops
from tests.ops.table import cases, error, normal, sample

SORTED, SHUFFLED = np.array([0, 0, 0, 2, 3, 3]), np.array([3, 0, 2, 0, 3, 3])
COLUMNS, NONE = np.array([1, 2, 1, 0, 2, 0]), np.zeros(0, np.int64)
# The axes after the first: a vector, heads, whole vectors with a tail, and nothing.
BLOCKS = [(1,), (3,), (2, 5), (19,), (0,)]
ENTRIES = [(rows, COLUMNS, block) for rows in (SORTED, SHUFFLED) for block in BLOCKS] + [(NONE, NONE, (2,))]


def product(values, dense, rows, columns, height):
    out = np.zeros((height, *dense.shape[1:]), dense.dtype)
    np.add.at(out, rows, values[..., None] * dense[columns])
    return out


cases(
    ops.sparse_matmul,
    reference=product,
    samples=[
        sample(normal(len(rows), *block[:-1]), normal(3, *block), rows, columns, 5)
        for rows, columns, block in ENTRIES
    ],
    errors=[
        error(IndexError, "out of range", normal(6), normal(3, 2), SORTED, COLUMNS, 3),
        error(IndexError, "out of range", normal(6), normal(3, 2), SORTED, -COLUMNS, 5),
        error(ValueError, "entries", normal(5), normal(3, 2), SORTED, COLUMNS, 5),
        error(TypeError, "int64", normal(6), normal(3, 2), SORTED.astype(np.int32), COLUMNS, 5),
    ],
)
cases(
    ops.sampled_matmul,
    reference=lambda x, y, rows, columns: (x[rows] * y[columns]).sum(-1, dtype=x.dtype),
    samples=[sample(normal(4, *block), normal(3, *block), rows, columns) for rows, columns, block in ENTRIES],
    errors=[
        error(IndexError, "out of range", normal(3, 2), normal(3, 2), SORTED, COLUMNS),
        error(ValueError, "differ only", normal(4, 2), normal(3, 3), SORTED, COLUMNS),
        error(ValueError, "one length", normal(4, 2), normal(3, 2), SORTED, COLUMNS[1:]),
    ],
)
