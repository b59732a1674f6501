import numpy as np

import dygrad.linalg
from dygrad.kernels.ops import norm as ops
from tests.ops.table import cases, error, normal, sample, uniform

inf = float("inf")


def vector_norm(x, p=2, axis=None, keepdim=False):
    axis = tuple(axis) if isinstance(axis, list) else axis
    size = np.abs(x)
    if abs(p) == inf:
        return size.max(axis, keepdims=keepdim, initial=0) if p > 0 else size.min(axis, keepdims=keepdim)
    if p == 0:
        return (x != 0).sum(axis, np.float64, keepdims=keepdim)
    return (size**p).sum(axis, keepdims=keepdim) ** (1 / p)


def matrix_norm(x, p="fro", axis=(-2, -1), keepdim=False):
    return np.linalg.norm(x, p, tuple(axis), keepdim)


def norm(x, p=None, axis=None, keepdim=False):
    if isinstance(axis, list) and len(axis) == 2:
        return matrix_norm(x, p or "fro", axis, keepdim)
    return vector_norm(x, 2 if p in (None, "fro") else p, axis, keepdim)


def away_from_zero(*shape):
    return np.asarray(uniform(*shape, low=0.5, high=2.0) * np.sign(normal(*shape)))


cases(
    ops.euclidean_norm,
    reference=lambda x, axis, keepdim: vector_norm(x, 2, axis, keepdim),
    samples=[
        sample(normal(67), None, False),
        sample(normal(3, 19), 0, True),
        sample(normal(2, 3, 5), (0, 2), False),
        sample(normal(2, 3, 5), 1, False),
        sample(normal(), None, False),
        sample(normal(0, 3), 0, False),
        sample(normal(0, 3), 1, False),
    ],
    errors=[error(IndexError, "axis", normal(3), 1, False)],
)
cases(
    dygrad.linalg.vector_norm,
    reference=vector_norm,
    samples=[
        *[sample(away_from_zero(3, 4), p, 1) for p in (1, 2, 3, 1.5, 0.5, -1, -2.5, inf, -inf)],
        sample(away_from_zero(2, 3, 4), 3, [0, 2], True),
        sample(away_from_zero(2, 3)),
        sample(away_from_zero(), 3),
        sample(np.array([[0.0, 2.0, -1.0], [0.0, 0.0, 0.0]]), 0, 1, gradient=False),
        *[sample(normal(2, 0), p, 1) for p in (1, 3, inf)],
        sample(normal(0, 2), -1, 1),
    ],
    errors=[
        error(ValueError, "empty axis", normal(2, 0), -1, 1),
        error(ValueError, "p must be", normal(2), float("nan")),
        error(TypeError, "p must be", normal(2), None),
        error(TypeError, "floating dtype", normal(2), dtype="int32"),
    ],
)
cases(
    dygrad.linalg.matrix_norm,
    reference=matrix_norm,
    samples=[
        *[sample(away_from_zero(2, 3, 4), p) for p in ("fro", 1, -1, inf, -inf)],
        *[sample(away_from_zero(2, 3, 4), p, [2, 0], True) for p in ("fro", 1, inf, 2, -2, "nuc")],
    ],
    errors=[
        error(ValueError, "p must be", normal(2, 2), 3),
        error(ValueError, "two axes", normal(2, 2), "fro", 0),
        error(ValueError, "matrix_norm", normal(2, 2), 1, [0, -2]),
        error(IndexError, "axis", normal(2)),
    ],
)
cases(
    dygrad.norm,
    reference=norm,
    samples=[
        sample(normal(2, 3, 4)),
        sample(away_from_zero(2, 3), 1, keepdim=True),
        sample(normal(2, 3), "fro", 1),
        sample(normal(2, 3, 4), axis=[0, 2]),
        sample(away_from_zero(2, 3), 1, [1, 0]),
        sample(away_from_zero(2, 3, 2), 3, [0, 1, 2]),
    ],
    errors=[
        error(ValueError, "two axes", normal(2), "nuc"),
        error(ValueError, "p must be", normal(2), "inf"),
    ],
)
