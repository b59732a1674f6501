"""The distributions beyond the basic ones of algebra.py, the transforms, and the samplers."""

import numpy as np

from tests.parity.table import case, fixed, normal, uniform

X, Y = normal(3, 4), normal(3, 4)
A, B, UNIT = uniform(3, 4, low=1, high=3), uniform(4, low=0.5, high=2), uniform(3, 4, low=0.1, high=0.4)
SHARES, COUNTS = UNIT / UNIT.sum(-1, keepdims=True), fixed(np.arange(12.0).reshape(3, 4) % 5)
FACTOR = np.tril(uniform(4, 4, low=0.1, high=0.4)) + np.eye(4)


def compare(kind, members, *inputs, build=lambda *parameters: parameters, **options):
    """The last input is a value. `members` that are methods get it, if they take anything."""

    def call(p, *inputs):
        *parameters, value = inputs
        one, other = (
            getattr(p.distribution, kind)(*build(*[x * factor for x in parameters])) for factor in (1.0, 0.8)
        )
        results = [list(one.batch_shape), list(one.event_shape), one.sample([2]).shape, one.sample().dtype]
        for name in members.split():
            member = p.distribution.kl_divergence(one, other) if name == "kl" else getattr(one, name)
            results.append(member() if name == "entropy" else member(value) if callable(member) else member)
        return results

    case(call, *inputs, label=kind, **options)


DENSITY = "log_prob prob entropy "
USUAL = DENSITY + "mean variance kl "
compare("Beta", USUAL + "alpha beta", A, B, UNIT)
# Paddle crashes in the backward pass of Binomial.
compare("Binomial", USUAL + "total_count", UNIT, COUNTS, build=lambda probs: (6, probs), gradient=False)
compare("Cauchy", DENSITY + "cdf kl scale", X, B, Y)
compare("Chi2", USUAL + "df", A, UNIT)
compare("ContinuousBernoulli", USUAL + "cdf icdf", UNIT, SHARES, tolerance=2e-4)
compare("Dirichlet", USUAL, A, SHARES)
compare("Exponential", USUAL + "cdf icdf", A, UNIT)
compare("Gamma", USUAL, A, B, UNIT)
compare("Geometric", "pmf log_pmf cdf entropy mean", UNIT, COUNTS)
compare("Geometric", "variance stddev", UNIT, COUNTS, gradient=False)
compare("Geometric", "kl", UNIT, COUNTS, differs="`Geometric.kl_divergence`")
compare("Laplace", USUAL + "stddev cdf icdf", X, B, UNIT)
compare("LogNormal", USUAL + "probs", X, UNIT, A)
compare("Multinomial", DENSITY + "mean variance", A, COUNTS.array, build=lambda probs: (6, probs))
compare("MultivariateNormal", USUAL, X, FACTOR, Y, build=lambda loc, f: (loc, f @ f.T))
# Paddle's gradient for a precision matrix is garbage.
compare("MultivariateNormal", USUAL, X, FACTOR, Y, build=lambda loc, f: (loc, None, f @ f.T), gradient=False)
compare("MultivariateNormal", USUAL, X, FACTOR, Y, build=lambda loc, f: (loc, None, None, f.tril()))
compare("Poisson", USUAL, A, COUNTS)
compare("StudentT", DENSITY + "mean", A, X, B, Y)
compare("LKJCholesky", "log_prob", B, FACTOR, build=lambda concentration: (4, concentration))
for name in "Poisson ContinuousBernoulli Exponential Chi2 Geometric".split():  # noqa: SIM905
    case(lambda p, name=name: getattr(p.distribution, name)(0.3).sample([2]).shape, label=name)
case(lambda p, k: p.distribution.Poisson(2.0).prob(k), fixed([-1.0]), differs="Outside the support")
case(lambda p: p.distribution.Beta(p.ones([1]), p.ones([1])).sample([2]).shape, differs="Shapes of samples")
case(lambda p, x: p.standard_gamma(x).stop_gradient, A, differs="Gradients of distributions")


def lkj_spread(p):
    p.seed(0)
    factors = p.distribution.LKJCholesky(4).sample([20000])
    return round(20 * float((factors[:, 3, 0] ** 2).mean()))  # the variance is 1 / 5


case(lkj_spread, differs="`LKJCholesky`")


def family(p, rate):
    class Waits(p.distribution.ExponentialFamily):
        _mean_carrier_measure = 0
        _natural_parameters = property(lambda self: [-rate])

        def _log_normalizer(self, x):
            return -p.log(-x)

    return Waits(rate.shape).entropy()


case(family, A, gradient=False)
case(family, A, differs="`ExponentialFamily`")


def transforms(build, *inputs, **options):
    def call(p, x, *parameters):
        one = build(p.distribution, *parameters)
        y = one(x)
        results = [y, one.inverse(y), list(one.forward_shape(x.shape)), list(one.inverse_shape(y.shape))]
        if isinstance(one, p.distribution.Transform) and one._is_injective():
            results += [one.forward_log_det_jacobian(x), one.inverse_log_det_jacobian(y)]
        return results

    case(call, *inputs, label=build.__code__.co_names[0], **options)


transforms(lambda d: d.AbsTransform(), X)
transforms(lambda d, loc, scale: d.AffineTransform(loc, scale), X, Y, -B)
transforms(lambda d: d.ExpTransform(), X)
transforms(lambda d, power: d.PowerTransform(power), A, B)
transforms(lambda d: d.SigmoidTransform(), X)
transforms(lambda d: d.TanhTransform(), UNIT)
transforms(lambda d: d.SoftmaxTransform(), X)
transforms(lambda d: d.StickBreakingTransform(), X / 2)
transforms(lambda d: d.ReshapeTransform([4], [2, 2]), X)
transforms(lambda d: d.IndependentTransform(d.ExpTransform(), 1), X)
transforms(lambda d: d.StackTransform([d.ExpTransform(), d.TanhTransform(), d.SigmoidTransform()]), UNIT)
transforms(lambda d: d.ChainTransform([d.TanhTransform(), d.StickBreakingTransform()]), UNIT)
transforms(
    lambda d, scale: d.IndependentTransform(d.AffineTransform(scale, scale), 1),
    X,
    B[:1],
    differs="Jacobians of transforms",
)


def squashed(p, loc, scale, value):
    d = p.distribution
    one = d.TransformedDistribution(
        d.Normal(loc, scale), [d.TanhTransform(), d.AffineTransform(scale, scale)]
    )
    return one.log_prob(value * scale), one.rsample([2]).shape, list(one.batch_shape)


case(squashed, X, A, UNIT + 0.5)
case(lambda p, x: [(y.shape, y.dtype) for y in (p.standard_gamma(x), p.poisson(x))], A, dtype="float64")
case(lambda p, n, q: p.binomial(n, q), np.array([[3], [7]]), fixed([0.0, 1.0]))
