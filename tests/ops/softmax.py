import numpy as np

import dygrad
import dygrad.nn.functional as F
from dygrad.kernels.ops import softmax as ops
from tests.ops.table import cases, error, normal, sample

# Lone lines, interleaved short lines with spare lanes, long lines, strided lines, and no lines.
LAYOUTS = [
    ((), 0),
    ((19,), 0),
    ((11, 4), -1),
    ((2, 67), 1),
    ((3, 17), 0),
    ((5, 2), 0),
    ((4, 3, 3), -2),
    ((0, 3), 1),
    ((3, 0), 1),
]
EXTREME = np.array([[0.0, -np.inf, 1.0], [5.0, -195.0, -np.inf], [3e4, 3e4, -3e4], [1.0, np.nan, 2.0]])
ERRORS = [error(IndexError, "axis", normal(2, 3), 2)]


def axis_of(x, axis):
    return axis if x.ndim else None


@np.errstate(divide="ignore")
def log_softmax(x, axis=-1):
    shifted = x - x.max(axis_of(x, axis), keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis_of(x, axis), keepdims=True))


def softmax(x, axis=-1):
    return np.exp(log_softmax(x, axis))


def logsumexp(x, axis=None, keepdim=False):
    return (
        np.logaddexp.reduce(np.asarray(x), axis_of(x, axis), keepdims=keepdim)
        if np.ndim(axis) == 0
        else (np.log(np.exp(x).sum(axis, keepdims=keepdim)))
    )


def samples():
    return [*[sample(normal(*shape), axis) for shape, axis in LAYOUTS], sample(EXTREME, 1)]


cases(ops.softmax, reference=softmax, samples=samples(), errors=ERRORS)
cases(ops.log_softmax, reference=log_softmax, samples=samples(), errors=ERRORS)
cases(
    ops.logsumexp,
    reference=logsumexp,
    samples=[
        *[sample(normal(*shape), axis, len(shape) == 3, gradient=shape != (3, 0)) for shape, axis in LAYOUTS],
        sample(EXTREME, 1, False),
        sample(np.array([[-np.inf, -np.inf], [np.inf, 1.0], [np.inf, np.inf], [np.inf, np.nan]]), 1, False),
    ],
    errors=[error(IndexError, "axis", normal(2, 3), 2, False)],
)

cases(
    F.softmax, reference=softmax, samples=[sample(normal(3, 4)), sample(normal(3, 4), axis=0)], errors=ERRORS
)
cases(F.log_softmax, reference=log_softmax, samples=[sample(normal(3, 4)), sample(normal(3, 4), axis=0)])
cases(
    dygrad.softmax,
    reference=lambda x, dim=None: softmax(x, {2: 1, 3: 0}[x.ndim] if dim is None else dim),
    samples=[sample(normal(3, 4)), sample(normal(2, 3, 4)), sample(normal(2, 3, 4), dim=-1)],
    name="api.tensor_softmax",
)
cases(
    dygrad.logsumexp,
    reference=logsumexp,
    samples=[
        sample(normal()),
        sample(normal(3, 4)),
        sample(normal(3, 4), None, True),
        sample(normal(3, 4), 0),
        sample(normal(2, 3, 4), (1, 2)),
        sample(normal(2, 3, 4, 2), (0, 2), True),
        sample(normal(2, 3, 4, 2), (1, 3)),
    ],
)
