import numpy as np

import dygrad
from dygrad import geometric
from dygrad.kernels.core.dtype import FLOATS, complex64, float16, float64, int64
from dygrad.nn import functional as F
from tests.ops.table import cases, error, integers, normal, sample, uniform

SOME = (int64, float16, float64, complex64)


def same(function, reference, *samples, errors=()):
    cases(function, reference=reference, samples=samples, errors=errors, dtypes=SOME)


def written(x, key, values):
    x = x.copy()
    x[key] = values
    return x


def diag_embed(x, offset=0, dim1=-2, dim2=-1):
    return np.moveaxis(np.apply_along_axis(np.diag, -1, x, offset), (-2, -1), (dim1, dim2))


same(
    dygrad.crop,
    lambda x, shape, offsets: x[offsets[0] :, offsets[1] : offsets[1] + shape[1]],
    sample(normal(3, 5), [-1, 2], [1, 2]),
    errors=[
        error(ValueError, "inside x", normal(3), [3], [1]),
        error(ValueError, "inside x", normal(3), [-2]),
        error(ValueError, "each axis", normal(3), [1, 1]),
    ],
)
same(dygrad.broadcast_tensors, lambda xs: np.broadcast_arrays(*xs), sample([normal(2, 1), normal(3)]))
for name in "atleast_1d", "atleast_2d", "atleast_3d":
    same(getattr(dygrad, name), getattr(np, name), sample(normal()), sample(normal(2), normal(2, 3)))
same(dygrad.dstack, np.dstack, sample([normal(2), normal(1, 2, 3)]))
same(dygrad.column_stack, np.column_stack, sample([normal(2), normal(2, 3)]))
same(dygrad.tensor_split, np.array_split, sample(normal(7), 3), sample(normal(2, 5), [1, -1, 9], 1))
for name in "hsplit", "vsplit", "dsplit":
    same(getattr(dygrad, name), getattr(np, name), sample(normal(2, 4, 2), 2))
same(dygrad.rot90, np.rot90, *[sample(normal(2, 3, 2), k, (2, 1)) for k in (-1, 0, 1, 2)])
same(
    dygrad.take,
    lambda x, index, mode="raise": np.take(x, index, mode=mode),
    sample(normal(2, 3), np.array([[-1, 4]])),
    *[sample(normal(2, 3), np.array([-8, 2, 9]), mode) for mode in ("wrap", "clip")],
    errors=[error(IndexError, "out of range", normal(3), np.array([3]))],
)
same(
    dygrad.index_fill,
    lambda x, index, axis, value: written(x, (slice(None), index), value),
    sample(normal(2, 4), np.array([3, 0]), 1, 2),
    sample(normal(2, 4), np.array([1]), -1, normal()),
)
same(
    dygrad.masked_scatter,
    lambda x, mask, value: written(x, np.broadcast_to(mask, x.shape), value[: len(x) * mask.sum()]),
    sample(normal(2, 3), np.array([True, False, True]), normal(5)),
    errors=[error(ValueError, "needs (3|more) elements", normal(3), np.array(True), normal(2))],
)
same(
    dygrad.slice_scatter,
    lambda x, value, *_: written(x, slice(0, 4, 2), value),
    sample(normal(4, 2), normal(2, 2), [0], [0], [4], [2]),
)
same(
    dygrad.select_scatter,
    lambda x, values, *_: written(x, (..., 1), values),
    sample(normal(2, 3), normal(2), 1, 1),
)
same(
    dygrad.diagonal_scatter,
    lambda x, y, _: written(x, ([0, 1], [1, 2]), y),
    sample(normal(2, 3), normal(2), 1),
)
same(dygrad.diag_embed, diag_embed, sample(normal(3)), sample(normal(2, 3), -1, 2, 0))
same(
    dygrad.block_diag,
    lambda xs: np.block(
        [
            [xs[0], np.zeros((len(xs[0]), len(xs[1])), xs[0].dtype)],
            [np.zeros(xs[0].shape[1], xs[0].dtype), xs[1]],
        ]
    ),
    sample([normal(2, 3), normal(4)]),
)


def receive(rows, targets, height, how):
    result = np.zeros((height, *rows.shape[1:]))
    for node in np.unique(targets):
        result[node] = getattr(np, how)(rows[targets == node], 0)
    return result.astype(rows.dtype)


SOURCES, TARGETS = np.array([0, 1, 2, 0, 3, 1, 1]), np.array([1, 2, 1, 1, 1, 1, 1])
REDUCTIONS = ("sum", "mean", "max", "min")
cases(
    geometric.send_u_recv,
    reference=lambda x, sources, targets, how, size=0: receive(x[sources], targets, size or len(x), how),
    samples=[
        *[sample(normal(4, 3), SOURCES, TARGETS, how) for how in REDUCTIONS],
        sample(normal(4), SOURCES, TARGETS, "max", 6),
    ],
    dtypes=(int64, *FLOATS),
    errors=[
        *[error(IndexError, "out of range", normal(4, 2), SOURCES, TARGETS, how, 2) for how in REDUCTIONS],
        error(ValueError, "negative", normal(4, 2), -SOURCES, TARGETS),
        error(ValueError, "targets", normal(4, 2), SOURCES, TARGETS[1:]),
        error(ValueError, "reduce_op", normal(4, 2), SOURCES, TARGETS, "prod"),
    ],
)
cases(
    geometric.send_ue_recv,
    reference=lambda x, y, sources, targets, _, how: receive((x[sources].T * y.T).T, targets, len(x), how),
    samples=[
        sample(normal(4, 3), normal(7), SOURCES, TARGETS, "mul", "mean"),
        sample(normal(4, 3), normal(7), SOURCES, TARGETS, "mul", "max"),
        sample(normal(4, 2, 3), normal(7, 2, 1), SOURCES, TARGETS, "mul", "sum"),
    ],
)
cases(
    geometric.send_uv,
    reference=lambda x, y, sources, targets, _: x[sources] - y[targets],
    samples=[sample(normal(4, 3), normal(4, 1), SOURCES, TARGETS, "sub")],
)
for how in REDUCTIONS:
    cases(
        getattr(geometric, f"segment_{how}"),
        reference=lambda rows, ids, how=how: receive(rows, ids, ids.max() + 1, how),
        samples=[sample(normal(4, 2), np.array([0, 0, 2, 2]))],
    )

cases(
    F.label_smooth,
    reference=lambda label, prior=None, epsilon=0.1: (
        (1 - epsilon) * label + epsilon * (1 / label.shape[-1] if prior is None else prior)
    ),
    samples=[sample(uniform(2, 4)), sample(uniform(2, 4), uniform(1, 4), 0.3)],
    errors=[
        error(ValueError, "epsilon", uniform(2), None, 2),
        error(ValueError, "2 elements", uniform(2), uniform(3)),
    ],
)
cases(
    F.sequence_mask,
    reference=lambda x, maxlen=None, dtype="int64": (np.arange(maxlen or x.max()) < x[..., None]).astype(
        dtype
    ),
    samples=[sample(integers(2, 3)), sample(integers(4), 5, "bool")],
    gradient=False,
    why="lengths are integers",
)
