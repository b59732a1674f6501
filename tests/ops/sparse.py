import numpy as np

from dygrad import sparse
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


def coo(x):
    return x.to_sparse_coo(x.ndim)


def dense_form(name, function, reference, *shapes):
    samples = [sample(*(normal(*shape) for shape in shapes))]
    cases(function, reference=reference, samples=samples, name=f"api.sparse.{name}")


dense_form("matmul", lambda x, y: sparse.matmul(x.to_sparse_csr(), y), np.matmul, (2, 2, 3), (2, 3, 2))
dense_form("matmul_sparse", lambda x, y: sparse.matmul(coo(x), coo(y)).to_dense(), np.matmul, (2, 3), (3, 2))
dense_form("mv", lambda x, y: sparse.mv(coo(x), y), np.matmul, (2, 3), (3,))
dense_form(
    "add",
    lambda x, y: sparse.add(coo(x), coo(y.triu())).to_dense(),
    lambda x, y: x + np.triu(y),
    (2, 3),
    (2, 3),
)
dense_form(
    "addmm", lambda z, x, y: sparse.addmm(z, coo(x), y), lambda z, x, y: z + x @ y, (2, 2), (2, 3), (3, 2)
)
dense_form(
    "masked_matmul",
    lambda x, y: sparse.masked_matmul(x, y, coo(x.new_ones([2, 2]).tril())).to_dense(),
    lambda x, y: np.tril(x @ y),
    *((2, 3), (3, 2)),
)
