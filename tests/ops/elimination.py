import numpy as np

from dygrad import linalg
from dygrad.kernels.core.dtype import COMPLEXES, float64
from dygrad.kernels.ops import elimination as ops
from tests.ops.table import cases, error, normal, sample

EXACT = (float64, COMPLEXES[1])


def lu(x):
    x, pivots = x.copy(), np.zeros((*x.shape[:-2], min(x.shape[-2:])), np.int32)
    for *item, k in np.ndindex(pivots.shape):
        a = x[tuple(item)]
        best = k + np.argmax(abs(a[k:, k].real) + abs(a[k:, k].imag))
        a[[k, best]], pivots[(*item, k)] = a[[best, k]], best + 1
        a[k + 1 :, k] /= a[k, k] or 1
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return x, pivots


def substitute(x, y, upper, unit):
    triangle = np.triu(x, int(unit)) if upper else np.tril(x, -int(unit))
    return np.linalg.solve(triangle + unit * np.eye(x.shape[-1]), y)


def sound(*shape):
    """Far from singular, with rows that must be exchanged."""
    return (normal(*shape) / 8 + 2 * np.eye(*shape[-2:]))[..., ::-1, :].copy()


cases(
    ops.lu,
    reference=lu,
    samples=[
        *[sample(sound(*shape)) for shape in [(3, 3), (2, 4, 2), (2, 4), (0, 3), (0, 2, 2)]],
        *[sample(sound(*shape), gradient=False) for shape in [(35, 35), (40, 18), (18, 40)]],
        sample(np.array([[0.0, 1], [0, 2]]), gradient=False),
    ],
    errors=[error(ValueError, "matrices", normal(3))],
)
cases(
    ops.substitute,
    reference=substitute,
    samples=[
        *[
            sample(normal(2, 3, 3) / 3 + 2 * np.eye(3), normal(2, 3, 2), a, b)
            for a in (False, True)
            for b in (False, True)
        ],
        *[
            sample(normal(19, 19) / 9 + np.eye(19), normal(19, 9), a, False, gradient=False)
            for a in (False, True)
        ],
    ],
    errors=[error(ValueError, "rows", normal(2, 2), normal(3, 1), True, True)],
)
cases(
    ops.pivot_order,
    reference=lambda pivots, rows: np.array([[2, 0, 1], [0, 1, 2]]),
    samples=[sample(np.array([[3, 3], [1, 2]], np.int32), 3)],
    errors=[error(IndexError, "range", np.array([4], np.int32), 3)],
)
for trans, turned in {"N": lambda x: x, "T": np.transpose, "C": lambda x: x.conj().T}.items():
    cases(
        lambda x, b, trans=trans: linalg.lu_solve(b, *linalg.lu(x), trans),
        reference=lambda x, b, turned=turned: np.linalg.solve(turned(x)[None], b),
        samples=[sample(np.roll(sound(3, 3), 1, 0)[[0, 2, 1]], normal(2, 3, 2))],
        errors=[error(ValueError, "singular", np.ones((2, 2)), normal(2, 1))],
        dtypes=EXACT,
        name=f"linalg.lu_solve_{trans}",
    )


def reflected(x, tau):
    q = np.eye(len(x), dtype=x.dtype)
    for k, factor in enumerate(tau):
        v = np.concatenate([np.zeros(k), [1], x[k + 1 :, k]])
        q = q - factor * np.outer(q @ v, v.conj())
    return q[:, : x.shape[1]]


cases(
    linalg.householder_product,
    reference=reflected,
    samples=[
        sample(normal(4, 3), np.array([1.2, 0, 0.7])),
        sample(normal(3, 3), normal(1)),
        sample(normal(3, 2), normal(0)),
    ],
    errors=[error(ValueError, "wide", normal(2, 3), normal(2))],
    dtypes=EXACT,
)
cases(
    linalg.ormqr,
    reference=lambda x, tau, y, left, transpose: reflected(x, tau).conj().T @ y,
    samples=[sample(normal(4, 3), normal(3), normal(4, 2), True, True)],
    dtypes=EXACT,
)
