import numpy as np

import dygrad.nn.functional as F
from dygrad.kernels.ops import activation as ops
from tests.ops.math import at_edges, erfc
from tests.ops.table import binary_samples, cases, error, normal, sample, unary_samples


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def gated(gate):
    """x * gate(x), with its limit at -inf."""
    return lambda x: np.where(x == -np.inf, 0, x * gate(x))


def softplus(x, beta=1, threshold=20):
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def leaky_relu(x, slope):
    return np.where(x < 0, slope * x, x)


def elu(x, slope, depth, rate):
    return np.where(x > 0, slope * x, depth * np.expm1(rate * x))


silu = gated(sigmoid)
gelu = gated(lambda x: erfc(-x / np.sqrt(2)) / 2)
gelu_tanh = gated(lambda x: (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2)

for op, reference in [
    (ops.tanh, np.tanh),
    (ops.sigmoid, sigmoid),
    (ops.log_sigmoid, lambda x: -np.logaddexp(0, -x)),
    (ops.softsign, lambda x: np.where(np.isinf(x), np.sign(x), x / (1 + np.abs(x)))),
    (ops.tanhshrink, lambda x: x - np.tanh(x)),
    (ops.relu, lambda x: np.maximum(x, np.zeros_like(x))),
    (ops.hardswish, gated(lambda x: np.clip(x + 3, 0, 6) / 6)),
    (ops.silu, silu),
    (ops.gelu, gelu),
    (ops.gelu_tanh, gelu_tanh),
    (ops.mish, gated(lambda x: np.tanh(np.logaddexp(0, x)))),
]:
    cases(
        op,
        reference=reference,
        samples=[*unary_samples(-4, 4), sample(np.array([-90.0, -25, 25, 90])), at_edges()],
    )


def with_constants(*constants):
    edges = sample(*at_edges().args, *constants, gradient=False)
    return [*(sample(*each.args, *constants) for each in unary_samples(-4, 4)), edges]


cases(ops.softplus, reference=softplus, samples=with_constants(2, 5))
cases(ops.hardshrink, reference=lambda x, t: np.where(np.abs(x) < t, 0, x), samples=with_constants(1))
cases(ops.softshrink, reference=lambda x, t: x - np.clip(x, -t, t), samples=with_constants(1))
cases(ops.thresholded_relu, reference=lambda x, t, y: np.where(x <= t, y, x), samples=with_constants(1, 2))
cases(ops.leaky_relu, reference=leaky_relu, samples=[*with_constants(0.25), sample(normal(3, 4), normal(4))])
cases(ops.elu, reference=elu, samples=with_constants(1.25, 1.5, 0.5))
cases(ops.hardtanh, reference=np.clip, samples=with_constants(-1, 2))
cases(ops.hardsigmoid, reference=lambda x, a, b: np.clip(a * x + b, 0, 1), samples=with_constants(0.25, 0.5))
cases(
    ops.affine_hardswish,
    reference=lambda x, a, b: a * np.maximum(x, -3) * np.clip(x + 3, 0, 6) / 6 + b,
    samples=with_constants(0.25, 0.5),
)

X = 4 * normal(3, 6)
for function, reference, arguments, refused in [
    (F.relu6, lambda x: np.clip(x, 0, 6), [()], []),
    (F.leaky_relu, lambda x, slope=0.01: leaky_relu(x, slope), [(), (0.2,)], []),
    (F.thresholded_relu, lambda x, above=1, value=0: np.where(x > above, x, value), [(), (0.5, 2)], []),
    (F.elu, lambda x, alpha=1: elu(x, 1, alpha, 1), [(), (2,)], []),
    (F.celu, lambda x, alpha=1: elu(x, 1, alpha, 1 / alpha), [(), (2,)], [(0,)]),
    (F.selu, lambda x, s=1.0507009873554805, a=1.6732632423543772: s * elu(x, 1, a, 1), [(), (2, 3)], [(1,)]),
    (F.gelu, lambda x, kind=False: (gelu_tanh if kind else gelu)(x), [(), (True,), ("tanh",)], [("fast",)]),
    (F.swish, silu, [()], []),
    (F.hardsigmoid, lambda x: np.clip(0.1666667 * x + 0.5, 0, 1), [()], []),
    (F.hardtanh, lambda x, low=-1, high=1: np.clip(x, low, high), [(), (0, 2)], [(2, 0)]),
    (F.hardshrink, lambda x, t=0.5: x * (np.abs(x) > t), [(), (2,)], []),
    (F.softshrink, lambda x, t=0.5: np.sign(x) * np.maximum(np.abs(x) - t, 0), [(), (2,)], [(-1,)]),
    (F.softplus, softplus, [(), (-2, 3)], [(0,)]),
    (F.rrelu, lambda x, low, high, _: leaky_relu(x, (low + high) / 2), [(0.1, 0.4, False)], [(0.5, 0.25)]),
    (F.glu, lambda x, axis=-1: (h := np.split(x, 2, axis))[0] * sigmoid(h[1]), [()], [(0,)]),
    (
        F.swiglu,
        lambda x, y=None: silu(x) * y if y is not None else silu((h := np.split(x, 2, -1))[0]) * h[1],
        [(), (normal(6),)],
        [],
    ),
    (
        F.maxout,
        lambda x, groups: x.reshape(len(x), x.shape[1] // groups, groups).max(2),
        [(2,), (3,)],
        [(4,), (0,)],
    ),
]:
    errors = [error(ValueError, function.__name__, X, *args) for args in refused]
    cases(function, reference=reference, samples=[sample(X, *args) for args in arguments], errors=errors)
cases(
    F.prelu,
    reference=lambda x, w, layout="NCHW": leaky_relu(
        x, w if layout[-1] == "C" else w.reshape(-1, *[1] * (x.ndim - 2))
    ),
    samples=[
        sample(normal(5), normal(1)),
        sample(normal(2, 3, 4), normal(3)),
        sample(normal(2, 3, 4), normal(4), "NLC"),
    ],
    errors=[
        error(ValueError, "one for each channel", normal(2, 3, 4), normal(4)),
        error(ValueError, "data_format", normal(2, 3), normal(3), "CN"),
    ],
)
cases(ops.swiglu, reference=lambda x, y: silu(x) * y, samples=binary_samples())
