import numpy as np

from dygrad.kernels.ops import softmax_grad as ops
from tests.ops.softmax import LAYOUTS, axis_of, log_softmax, softmax
from tests.ops.table import cases, error, normal, sample

ERRORS = [error(ValueError, "shape", normal(2, 2), normal(2, 3), 1)]


def total(x, axis):
    return x.sum(axis_of(x, axis), keepdims=True)


def samples(forward):
    return [
        sample(normal(*shape), np.asarray(forward(normal(*shape), axis)), axis) for shape, axis in LAYOUTS
    ]


cases(
    ops.softmax_grad,
    reference=lambda g, out, axis: out * (g - total(g * out, axis)),
    samples=samples(softmax),
    errors=ERRORS,
)
cases(
    ops.log_softmax_grad,
    reference=lambda g, out, axis: g - np.exp(out) * total(g, axis),
    samples=samples(log_softmax),
    errors=ERRORS,
)
cases(
    ops.logsumexp_grad,
    reference=lambda g, x, axis: g.reshape(total(x, axis).shape) * softmax(x, axis),
    samples=[
        *[sample(np.asarray(total(normal(*shape), axis)), normal(*shape), axis) for shape, axis in LAYOUTS],
        sample(normal(2, 4), normal(2, 3, 4), 1),
    ],
    errors=ERRORS,
)
