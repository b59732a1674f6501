import numpy as np

import dygrad
from dygrad.kernels.core.dtype import FLOATS, int32, int64
from dygrad.kernels.ops.matmul import matmul
from tests.ops.table import cases, error, normal, sample

DTYPES = (int32, int64, *FLOATS)


def transposed(x, transpose=True):
    return x.swapaxes(-1, -2) if transpose and x.ndim > 1 else x


def product(x, y, addend, transpose_x, transpose_y, alpha, beta):
    result = alpha * (transposed(x, transpose_x) @ transposed(y, transpose_y))
    return (result if addend is None else result + beta * addend).astype(x.dtype)


def add_product(input, x, y, beta=1.0, alpha=1.0):
    return product(x, y, input, False, False, alpha, beta)


def plain(x, y, transpose_x=False, transpose_y=False):
    return (x, y, None, transpose_x, transpose_y, 1.0, 0.0)


cases(
    matmul,
    reference=product,
    samples=[
        sample(*plain(normal(7, 5), normal(5, 19))),
        sample(*plain(normal(5, 7), normal(5, 3), True, False)),
        sample(*plain(normal(2, 9), normal(17, 9), False, True)),
        sample(*plain(normal(4, 3), normal(2, 4), True, True)),
        sample(*plain(normal(2, 3, 4), normal(4, 5))),
        sample(*plain(normal(2, 4, 3), normal(5, 4), True, True)),
        sample(*plain(normal(3, 4), normal(2, 5, 4), False, True)),
        sample(*plain(normal(2, 1, 3, 4), normal(3, 4, 2))),
        sample(*plain(normal(0, 3), normal(3, 2))),
        sample(*plain(normal(2, 0), normal(0, 3))),
        sample(*plain(normal(0, 2, 3), normal(3, 2))),
        sample(normal(3, 4), normal(4, 5), normal(5), False, False, 1.0, 1.0),
        sample(normal(2, 3, 4), normal(2, 5, 4), normal(3, 1), False, True, -2.0, 3.0),
        sample(normal(3, 4), normal(4, 2), normal(3, 2), False, False, 0.5, 0.25, only=FLOATS),
        sample(normal(3, 4), normal(4, 2), normal(), False, False, 2.0, 0.0),
        sample(normal(3, 0), normal(0, 2), normal(2), False, False, 1.0, 2.0),
    ],
    errors=[
        error(ValueError, "columns of x", *plain(normal(2, 3), normal(4, 2))),
        error(ValueError, "columns of x", *plain(normal(2, 3), normal(3, 2), True)),
        error(ValueError, "batch", *plain(normal(2, 2, 3), normal(3, 3, 2))),
        error(ValueError, "2 axes", *plain(normal(3), normal(3, 2))),
        error(ValueError, "broadcast", normal(2, 3), normal(3, 2), normal(3), False, False, 1.0, 1.0),
    ],
)
cases(
    dygrad.matmul,
    dtypes=DTYPES,
    reference=lambda x, y, transpose_x=False, transpose_y=False: (
        transposed(x, transpose_x) @ transposed(y, transpose_y)
    ),
    samples=[
        sample(normal(3, 4), normal(5, 4), transpose_y=True),
        sample(normal(9), normal(9)),
        sample(normal(3), normal(3), True, True),
        sample(normal(3), normal(2, 3, 4)),
        sample(normal(3), normal(4, 3), True, True),
        sample(normal(2, 4, 3), normal(3)),
        sample(normal(2, 3, 4), normal(3), True, True),
        sample(normal(0), normal(0)),
    ],
    errors=[
        error(ValueError, r"x is \[3\] and y is \[4, 3\]", normal(3), normal(4, 3)),
        error(ValueError, "at least 1 axis", normal(), normal(3)),
        error(TypeError, "y", normal(3), 2.0),
    ],
)
cases(
    dygrad.mm,
    dtypes=DTYPES,
    reference=np.matmul,
    samples=[sample(normal(3, 4), normal(4, 2)), sample(normal(2, 2, 3), normal(3))],
)
cases(
    dygrad.bmm,
    dtypes=DTYPES,
    reference=np.matmul,
    samples=[sample(normal(2, 3, 4), normal(2, 4, 5)), sample(normal(0, 3, 4), normal(0, 4, 5))],
    errors=[
        error(ValueError, "bmm: .*batch size", normal(1, 2, 3), normal(2, 3, 2)),
        error(ValueError, "bmm: .*3 axes", normal(2, 3), normal(3, 2)),
        error(ValueError, "bmm: .*columns", normal(2, 2, 3), normal(2, 2, 3)),
    ],
)
cases(
    dygrad.mv,
    dtypes=DTYPES,
    reference=np.matmul,
    samples=[sample(normal(5, 11), normal(11)), sample(normal(2, 0), normal(0))],
    errors=[
        error(ValueError, "mv", normal(2, 2, 3), normal(3)),
        error(ValueError, "mv", normal(2, 3), normal(2)),
    ],
)
cases(
    dygrad.dot,
    dtypes=DTYPES,
    reference=lambda x, y: (x * y).sum(-1, x.dtype),
    samples=[sample(normal(*shape), normal(*shape)) for shape in [(37,), (3, 5), (0,), (0, 2)]],
    errors=[
        error(ValueError, "same shape", normal(3), normal(1, 3)),
        error(ValueError, "1 or 2 axes", normal(2, 2, 2), normal(2, 2, 2)),
    ],
)
cases(
    dygrad.outer,
    dtypes=DTYPES,
    reference=np.outer,
    samples=[sample(normal(3), normal(4)), sample(normal(2, 2), normal()), sample(normal(0), normal(2))],
)
cases(
    dygrad.addmm,
    dtypes=DTYPES,
    reference=add_product,
    samples=[
        sample(normal(3, 2), normal(3, 4), normal(4, 2)),
        sample(normal(2), normal(3, 4), normal(4, 2), 2, -3),
        sample(normal(), normal(3, 4), normal(4, 2)),
        sample(normal(3, 1), normal(3, 4), normal(4, 2), beta=0.5, alpha=1.5, only=FLOATS),
    ],
    errors=[
        error(ValueError, "addmm: input must broadcast", normal(3), normal(3, 4), normal(4, 2)),
        error(ValueError, "addmm: input must broadcast", normal(1, 3, 2), normal(3, 4), normal(4, 2)),
        error(TypeError, "addmm: beta", normal(2), normal(3, 4), normal(4, 2), beta="1"),
    ],
)
cases(
    dygrad.baddbmm,
    dtypes=DTYPES,
    reference=add_product,
    samples=[
        sample(normal(2, 3, 5), normal(2, 3, 4), normal(2, 4, 5), beta=0.5, alpha=2.0, only=FLOATS),
        sample(normal(2, 1, 5), normal(2, 3, 4), normal(2, 4, 5)),
        sample(normal(3, 5), normal(2, 3, 4), normal(2, 4, 5), beta=0),
    ],
    errors=[error(ValueError, "baddbmm: .*batch size", normal(2), normal(4, 2, 3), normal(5, 3, 2))],
)
