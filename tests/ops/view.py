import numpy as np

from dygrad.kernels.core.dtype import bool_, float32, int16, int32
from dygrad.kernels.ops import view as ops
from tests.ops.table import cases, error, normal, sample


def as_strided(x, shape, strides, offset):
    steps = np.tensordot(np.array(strides, np.int64), np.indices(shape), 1)
    return x.ravel()[offset + steps]


cases(
    ops.reshape,
    reference=np.reshape,
    samples=[
        sample(normal(2, 3, 4), (4, 6)),
        sample(normal(2, 3, 4), (2, -1, 1, 2)),
        sample(normal(2, 3), (2, 3)),
        sample(normal(), (1, 1)),
        sample(normal(1, 1), ()),
        sample(normal(0, 3), (3, 0, 2)),
    ],
    errors=[
        error(ValueError, "reshape", normal(2, 3), (4, 2)),
        error(ValueError, "reshape", normal(2, 3), (-1, -1)),
        error(ValueError, "reshape", normal(2, 3), (4, -1)),
        error(ValueError, "reshape", normal(2, 3), (-2, -3)),
        error(ValueError, "reshape", normal(0, 3), (0, -1)),
    ],
)
cases(
    ops.transpose,
    reference=np.transpose,
    samples=[
        sample(normal(2, 3, 4), (1, 2, 0)),
        sample(normal(3, 3), (1, 0)),
        sample(normal(), ()),
        sample(normal(0, 3), (1, 0)),
    ],
    errors=[
        error(ValueError, "transpose", normal(2, 3), (0, 0)),
        error(ValueError, "transpose", normal(2, 3), (0,)),
        error(ValueError, "transpose", normal(2, 3), (0, 2)),
    ],
)
cases(
    ops.subscript,
    reference=lambda x, key: x[key],
    samples=[
        sample(normal(4, 5), (1,)),
        sample(normal(4, 5), (-1, -2)),
        sample(normal(4, 5), (slice(None, None, -1),)),
        sample(normal(4, 5), (slice(1, 99), slice(3, None, -2))),
        sample(normal(2, 3, 4), (None, ..., 2, None)),
        sample(normal(4, 5), (slice(3, 1),)),
        sample(normal(), (None,)),
        sample(normal(0, 3), (..., 1)),
    ],
    errors=[
        error(IndexError, "4", normal(4, 5), (4,)),
        error(IndexError, "-6", normal(4, 5), (0, -6)),
        error(IndexError, "ind", normal(4), (0, 0)),
        error(ValueError, "step", normal(4), (slice(None, None, 0),)),
    ],
)
cases(
    ops.broadcast,
    reference=np.broadcast_to,
    samples=[
        sample(normal(3, 1), (2, 3, 4)),
        sample(normal(), (5,)),
        sample(normal(2, 3), (2, 3)),
        sample(normal(1, 3), (0, 3)),
    ],
    errors=[
        error(ValueError, "broadcast", normal(3), (4,)),
        error(ValueError, "broadcast", normal(2, 3), (3,)),
    ],
)
cases(
    ops.as_strided,
    reference=as_strided,
    samples=[
        sample(normal(3, 4), (2, 3), (1, 4), 1),
        sample(normal(8), (3, 4), (2, 1), 0),
        sample(normal(2, 3), (4, 2), (0, 3), 2),
        sample(normal(6), (3,), (-2,), 5),
        sample(normal(2, 3), (), (), 4),
        sample(normal(6), (0, 2), (1, 1), 0),
    ],
    errors=[
        error((ValueError, IndexError), "as_strided", normal(6), (3,), (3,), 0),
        error((ValueError, IndexError), "as_strided", normal(6), (3,), (-1,), 1),
        error((ValueError, IndexError), "as_strided", normal(6), (5,), (2**62,), 0),
        error(ValueError, "as_strided", normal(6), (3, 2), (1,), 0),
    ],
)
cases(
    ops.unbind,
    reference=lambda x, axis: list(np.moveaxis(x, axis, 0)),
    samples=[
        sample(normal(2, 3, 4), 1),
        sample(normal(3), -1),
        sample(normal(1, 2), 0),
        sample(normal(2, 0), 0),
    ],
    errors=[error(ValueError, "0-d", normal(), 0), error(IndexError, "axis", normal(2), 1)],
)
cases(
    ops.bitcast,
    reference=lambda x, dtype: x.view(dtype.numpy),
    samples=[sample(np.array([[1 << 30, -(1 << 30)], [0, 0x3F800000]], np.int32), float32)],
    errors=[
        error(TypeError, "bool", normal(2), bool_),
        error(ValueError, "last axis", np.zeros(3, int16.numpy), int32),
    ],
    gradient=False,
    why="bytes have no derivative",
)
