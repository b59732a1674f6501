"""Complex numbers, linear algebra, Fourier transforms and distributions."""

import numpy as np

from tests.parity.table import case, each, fixed, normal, uniform

X, Y = normal(3, 4), normal(3, 4)
SQUARE = normal(3, 3) / 3 + 2 * np.eye(3)
SYMMETRIC, TALL, COLUMNS = SQUARE @ SQUARE.T, normal(4, 3), normal(3, 2)
LINALG, FFT, NONE = {"within": lambda p: p.linalg}, {"within": lambda p: p.fft}, {"gradient": False}


def on_complex(function, label, **options):
    """The result in pairs of reals, so that the gradient passes through both parts."""

    def call(p, x, y):
        result = function(p, p.complex(x, y))
        return p.as_real(result) if p.is_complex(result) else result

    case(call, X, Y, label=label, **options)


for name in [
    "abs",
    "angle",
    "real",
    "imag",
    "conj",
    "exp",
    "log",
    "sin",
    "tanh",
    "sqrt",
    "square",
    "sum",
    "mean",
]:
    on_complex(lambda p, z, name=name: getattr(p, name)(z), name)
on_complex(lambda p, z: (z * z.flip(0) - 2) / (z + 1j), "arithmetic")
on_complex(lambda p, z: p.matmul(z, z, transpose_y=True), "matmul")
on_complex(lambda p, z: p.einsum("ij,kj->ik", z, z.conj()), "einsum")
on_complex(lambda p, z: p.view_as_complex(p.view_as_real(z)), "view_as_complex")
case(lambda p, x, y: p.as_real(p.polar(x, y) + p.as_complex(p.stack([x, y], -1))), X, Y)
case(lambda p, x: p.real(x), X, differs="Parts of complex numbers")

each("inv det slogdet pinv cond matrix_exp matrix_rank svdvals cov corrcoef", SQUARE, **LINALG)
each("cholesky eigvalsh", SYMMETRIC, **LINALG)
each("solve triangular_solve", SQUARE, COLUMNS, **LINALG)
case(lambda p, x: p.inverse(x), SQUARE)
case(lambda p, x: p.linalg.cholesky(x, True), SYMMETRIC)
case(lambda p, x: p.linalg.cholesky_inverse(x), fixed(np.tril(SQUARE)))
case(lambda p, y, x: p.linalg.cholesky_solve(y, x, True), COLUMNS, np.triu(SQUARE))
case(lambda p, x, y: p.linalg.triangular_solve(x, y, False, True, True), SQUARE, COLUMNS, **NONE)
case(lambda p, x, y: [p.linalg.solve(x, y.T, False), p.linalg.solve(x, y[:, 0])], SQUARE, COLUMNS)
case(lambda p, x: p.linalg.qr(x), TALL)
case(lambda p, x: [p.linalg.qr(x, "r"), p.linalg.qr(x, "complete")], fixed(TALL))
case(lambda p, x: [part.abs() for part in p.linalg.svd(x)], TALL)
case(lambda p, x: [part.abs() for part in p.linalg.eigh(x + x.T, "U")], SQUARE)
case(lambda p, x: [p.linalg.eig(x)[0].abs().sort(), p.linalg.eigvals(x).abs().sort()], fixed(SQUARE))
case(lambda p, x: [p.linalg.matrix_power(x, n) for n in (0, 3, -2)], SQUARE)
case(lambda p, x: [p.linalg.matrix_rank(x, 2.0), p.linalg.matrix_rank(x, atol=0.1, rtol=0.9)], fixed(SQUARE))
case(lambda p, x, y, v: p.linalg.multi_dot([x, y, v]), TALL, X, normal(4))
case(lambda p, x: [p.linalg.norm(x, order, [0, 1]) for order in (2, -2, "nuc")], TALL)
case(
    lambda p, x, y: [p.linalg.lstsq(x, y, driver=d) for d in (None, "gels", "gelsd")],
    TALL,
    normal(4, 2),
    **NONE,
)
case(lambda p, x, f, a: p.linalg.cov(x, False, True, f, a), X, np.array([1, 3, 2]), fixed(uniform(3)))
case(lambda p, x: p.linalg.det(x), np.array([[1.0, 2], [2, 4]]), differs="Singular matrices")

for name in ["fft", "ifft", "rfft", "ihfft"]:
    case(lambda p, x, name=name: p.as_real(getattr(p.fft, name)(x, 5, 0, "ortho")), X, label=name)
for name in ["fft2", "ifft2", "rfft2", "ihfft2", "fftn", "ifftn", "rfftn", "ihfftn"]:
    case(lambda p, x, name=name: p.as_real(getattr(p.fft, name)(x, [4, 3], norm="forward")), X, label=name)
for name in ["irfft", "hfft", "irfft2", "hfft2", "irfftn", "hfftn"]:
    on_complex(lambda p, z, name=name: getattr(p.fft, name)(z), name)
each("fftshift ifftshift", X, **FFT)
each("fftfreq rfftfreq", 5, 0.5, **FFT)


def described(p, kind, *parameters):
    """Everything that Paddle's class can say without drawing."""
    *parameters, value = parameters
    one = getattr(p.distribution, kind)(*parameters)
    other = getattr(p.distribution, kind)(*[x * 0.9 for x in parameters])
    results = [one.entropy(), one.log_prob(value), one.sample([2]).shape]
    results += (
        [one.probs(value)]
        if kind in ("Normal", "Uniform", "Categorical")
        else [one.prob(value), one.cdf(value)]
    )
    results += [one.mean, one.variance] if kind not in ("Uniform", "Categorical") else []
    return results + ([p.distribution.kl_divergence(one, other)] if kind not in ("Uniform", "Gumbel") else [])


POSITIVE, UNIT = uniform(3, 4, low=1, high=2), uniform(3, 4, low=0.1, high=0.9)
case(described, "Normal", X, POSITIVE, Y, label="Normal")
case(described, "Uniform", -POSITIVE, POSITIVE, fixed(UNIT), label="Uniform")
case(described, "Gumbel", X, POSITIVE, Y, label="Gumbel")
# Paddle crashes in the backward pass of Bernoulli's log_prob and cdf.
case(described, "Bernoulli", UNIT, UNIT.round(), label="Bernoulli", **NONE)
case(lambda p, x: p.distribution.Bernoulli(x).kl_divergence(p.distribution.Bernoulli(x * x)), UNIT)
case(lambda p, x: p.distribution.Categorical(x).entropy(), X, label="Categorical")
case(lambda p, x, y: p.distribution.Categorical(x).kl_divergence(p.distribution.Categorical(y)), X, Y)
case(described, "Categorical", POSITIVE, np.array([[3], [0], [1]]), differs="`Categorical`")
case(lambda p, x, s: p.distribution.Independent(p.distribution.Normal(x, s), 1).log_prob(s), X, POSITIVE)
case(lambda p, x: p.distribution.Uniform(0.0, 2.0).probs(x), fixed([0.0]), differs="Distributions")


def with_own_divergence(p, x):
    class Point(p.distribution.Distribution):
        pass

    p.distribution.register_kl(Point, Point)(lambda one, other: x * len(one.batch_shape))
    return p.distribution.kl_divergence(Point([2, 3]), Point())


case(with_own_divergence, X)
