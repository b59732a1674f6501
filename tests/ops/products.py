import numpy as np

import dygrad
from dygrad.kernels.core.dtype import FLOATS, complex64, complex128, float32, int8, int32, int64
from dygrad.kernels.ops.distances import distances
from tests.ops.table import cases, error, normal, sample, uniform

MOST = (int64, *FLOATS, complex64, complex128)


def einsum(equation, *shapes):
    return sample(equation, *[normal(*shape) for shape in shapes])


cases(
    dygrad.einsum,
    reference=lambda *args: np.einsum(*args),
    samples=[
        einsum("bij,bjk->bik", (2, 3, 4), (2, 4, 2)),
        einsum("bhqd, bhkd -> bkhq", (2, 2, 3, 4), (1, 2, 2, 4)),
        einsum("iij,jk", (3, 3, 2), (2, 2)),
        einsum("...ij,...j", (2, 1, 2, 3), (2, 3)),
        einsum("i,ij,jk,kl->l", (2,), (2, 3), (3, 2), (2, 2)),
        einsum("ij,k->kj", (2, 3), (2,)),
        einsum("ij,ij->i", (2, 1), (2, 3)),
        einsum("Ba", (2, 3)),
        einsum(",i", (), (2,)),
        einsum("ij,jk", (2, 0), (0, 2)),
    ],
    dtypes=(int8, int32, *MOST),
    errors=[
        error(ValueError, "holds '1'", "i1", normal(2, 2)),
        error(ValueError, r"holds '\.'", "..i", normal(2, 2)),
        error(ValueError, r"holds '\.'", "...i...", normal(2, 2)),
        error(ValueError, "holds '-'", "i->i->i", normal(2)),
        error(ValueError, "2 terms, but 1", "i,j", normal(2)),
        error(ValueError, "1 terms, but 0", "i"),
        error(ValueError, "does not fit operand 0", "ij", normal(2)),
        error(ValueError, "does not fit operand 0", "i", normal(2, 2)),
        error(ValueError, "label 'k', which no operand", "i->k", normal(2)),
        error(ValueError, "'j' has both size 3 and size 4", "ij,j", normal(2, 3), normal(4)),
        error(ValueError, "'i' has both", "ii", normal(1, 3)),
        error(TypeError, "string", normal(2), normal(2)),
    ],
)
cases(
    dygrad.tensordot,
    reference=np.tensordot,
    samples=[sample(normal(2, 3), normal(3, 2), axes) for axes in (0, 1, [[0], [1]], [[0, 1], [1, 0]])],
    dtypes=MOST,
    errors=[
        error(ValueError, "one size", normal(2, 3), normal(2, 3), 1),
        error(ValueError, "3 axes", normal(2), normal(2), 3),
    ],
)
cases(
    dygrad.inner,
    reference=np.inner,
    samples=[sample(normal(2, 3), normal(4, 3)), sample(normal(), normal(2))],
)
cases(
    dygrad.vecdot,
    reference=lambda x, y, axis=-1: (x.conj() * y).sum(axis),
    samples=[sample(normal(2, 3), normal(3)), sample(normal(2, 3), normal(2, 3), 0)],
    dtypes=MOST,
)
cases(
    dygrad.kron,
    reference=np.kron,
    samples=[
        sample(normal(2, 3), normal(3, 2)),
        sample(normal(2), normal(2, 1, 3)),
        sample(normal(), normal()),
    ],
    dtypes=MOST,
)
cases(
    dygrad.cross,
    reference=lambda x, y, axis=0: np.cross(x, y, axis=axis),
    samples=[sample(normal(3, 3), normal(3, 3)), sample(normal(2, 3), normal(3), -1)],
    dtypes=MOST,
    errors=[
        error(ValueError, "size 3", normal(2, 2), normal(2, 2)),
        error(ValueError, "size 3", normal(3), normal(1)),
    ],
)
cases(
    dygrad.trace,
    reference=np.trace,
    samples=[sample(normal(3, 4)), sample(normal(2, 3, 4), 1, 2, 1)],
    dtypes=MOST,
)
cases(
    dygrad.diff,
    reference=lambda x, n=1, axis=-1, **ends: np.diff(x, n, axis, **ends),
    samples=[
        sample(normal(2, 5)),
        sample(normal(4, 2), 2, 0, prepend=normal(1, 2), append=normal(2, 2)),
        sample(normal(2), 5),
    ],
    dtypes=("bool", *MOST),
    errors=[error(ValueError, "n must be", normal(3), -1)],
)


def trapezoids(y, x=None, dx=1.0, axis=-1):
    y = np.moveaxis(y, axis, -1)
    return (y[..., 1:] + y[..., :-1]) / 2 * (dx if x is None else np.diff(x))


cases(
    dygrad.trapezoid,
    reference=lambda *args, **kwargs: trapezoids(*args, **kwargs).sum(-1),
    samples=[sample(normal(2, 4), dx=0.5), sample(normal(4, 2), normal(4), axis=0)],
    errors=[
        error(ValueError, "not both", normal(3), normal(3), 1.0),
        error(ValueError, "point", normal(3), normal(2)),
    ],
)
cases(
    dygrad.cumulative_trapezoid,
    reference=lambda y, x: trapezoids(y, x).cumsum(-1),
    samples=[sample(normal(2, 4), normal(2, 4))],
)
cases(
    dygrad.dist,
    reference=lambda x, y, p=2: np.linalg.norm((x - y).ravel(), p),
    samples=[sample(normal(2, 3), normal(3), p) for p in (2, 1, 3, np.inf)],
)


def cdist(x, y, p=2, compute_mode=None):
    return np.linalg.norm(x[..., None, :] - y[..., None, :, :], p, -1)


cases(
    distances,
    reference=cdist,
    samples=[
        *[sample(normal(2, 3, 4), normal(2, 4), *how) for how in [(2, False), (2, True), (1, False)]],
        *[sample(normal(11, 70), normal(2, 19, 70), p, False, gradient=False) for p in (1, 2)],
    ],
    errors=[error(ValueError, "1 or 2", normal(2, 3), normal(2, 3), 3, False)],
)
FAR = 1000 + uniform(30, 3)
cases(
    dygrad.cdist,
    reference=cdist,
    samples=[
        *[sample(normal(2, 3, 4), normal(2, 4), p) for p in (2, 1, 3)],
        sample(normal(2, 3, 4), normal(2, 4), 2, "use_mm_for_euclid_dist"),
        sample(FAR, FAR, gradient=False, only=[float32]),
    ],
    errors=[
        error(ValueError, "one length", normal(2, 3), normal(2, 4)),
        error(ValueError, "p must", FAR, FAR, -1),
    ],
)
cases(
    dygrad.pdist, reference=lambda x: cdist(x, x)[np.triu_indices(len(x), 1)], samples=[sample(normal(4, 3))]
)
