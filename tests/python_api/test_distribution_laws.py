"""Each distribution against SciPy's, and each transform against its Jacobian."""

import math

import numpy as np
import pytest
from scipy import stats

import dygrad
from dygrad import distribution as D
from tests.support import const, leaf


def wide(values):
    return const(values, "float64")


def continuous_bernoulli(p):
    rate = math.log((1 - p) / p)
    return stats.truncexpon(rate, scale=1 / rate)


# SciPy's form of each, and the parameters of two members.
LAWS = {
    D.Beta: (stats.beta, (0.6, 2.0), (3.0, 1.5)),
    D.Binomial: (stats.binom, (12, 0.3), (15, 0.4)),
    D.Cauchy: (stats.cauchy, (1.0, 0.5), (0.0, 2.0)),
    D.Chi2: (stats.chi2, (3.0,), (4.5,)),
    D.ContinuousBernoulli: (continuous_bernoulli, (0.1,), (0.4,)),
    D.Exponential: (lambda rate: stats.expon(scale=1 / rate), (2.0,), (0.5,)),
    D.Gamma: (lambda a, rate: stats.gamma(a, scale=1 / rate), (0.7, 2.0), (25.0, 9.0)),
    D.Geometric: (lambda p: stats.geom(p, loc=-1), (0.3,), (0.6,)),
    D.Laplace: (stats.laplace, (1.0, 0.5), (0.0, 2.0)),
    D.LogNormal: (lambda loc, scale: stats.lognorm(scale, scale=math.exp(loc)), (0.5, 0.4), (0.0, 1.0)),
    D.Poisson: (stats.poisson, (3.0,), (300.0,)),
    D.StudentT: (stats.t, (2.5, 1.0, 0.5), (60.0, 0.0, 2.0)),
}
COUNTS = D.Binomial, D.Geometric, D.Poisson


def assert_close(tensor, expected, rtol=1e-9):
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=rtol, atol=1e-12)


def log_density(law):
    return law.logpmf if hasattr(law, "pmf") else law.logpdf


@pytest.mark.parametrize("kind", LAWS)
def test_formulas_and_samples(kind):
    dygrad.seed(0)
    make, *members = LAWS[kind]
    batch, laws = kind(*map(wide, zip(*members))), [make(*member) for member in members]
    x = batch.sample([20000])
    assert (x.shape, x.dtype) == ([20000, 2], dygrad.float64)
    points = x.numpy()[:20] if kind is D.ContinuousBernoulli else np.r_[x.numpy()[:20], [[-1, -1]]]
    for i, law in enumerate(laws):
        assert_close(batch.log_prob(wide(points))[:, i], log_density(law)(points[:, i]))
        assert_close(batch.entropy()[i], law.entropy(), 1e-7)
        if kind is not D.Cauchy:
            assert_close(dygrad.stack([batch.mean[i], batch.variance[i]]), law.stats())
        if hasattr(batch, "cdf"):
            assert_close(batch.cdf(wide(points))[:, i], law.cdf(points[:, i]))
        if hasattr(batch, "icdf"):
            assert_close(batch.icdf(wide([[0.01], [0.5], [0.8]]))[:, i], law.ppf([0.01, 0.5, 0.8]))
        draws = x.numpy()[:, i]
        units = law.cdf(draws) - (law.pmf(draws) * dygrad.rand([20000]).numpy() if kind in COUNTS else 0)
        assert stats.kstest(units, "uniform").pvalue > 1e-4


@pytest.mark.parametrize("kind", [kind for kind in LAWS if kind is not D.StudentT])
def test_divergences(kind):
    make, *members = LAWS[kind]
    p, q = (make(*member) for member in members)
    ends = {"ub": 12 if kind is D.Binomial else 150} if kind in COUNTS else {}
    ends = {"lb": -100, "ub": 100, "points": [0, 1]} if kind is D.Laplace else ends
    expected = p.expect(lambda x: log_density(p)(x) - log_density(q)(x), **ends)
    assert_close(D.kl_divergence(*[kind(*map(wide, member)) for member in members]), expected, 1e-6)


@pytest.mark.training
@pytest.mark.parametrize("kind", LAWS)
def test_formulas_are_differentiable_twice(kind):
    _, first, second = LAWS[kind]
    fixed = [12] if kind is D.Binomial else []

    def formulas(*values):
        p, q = kind(*fixed, *values), kind(*fixed, *[wide(x) for x in second[len(fixed) :]])
        results = [p.log_prob(wide(2 if kind in COUNTS else 0.3)), p.entropy()]
        return results + ([] if kind is D.StudentT else [D.kl_divergence(p, q), D.kl_divergence(q, p)])

    for check in dygrad.testing.gradcheck, dygrad.testing.gradgradcheck:
        check(formulas, [leaf(x, "float64") for x in first[len(fixed) :]])


@pytest.mark.training
@pytest.mark.parametrize("kind", [kind for kind in LAWS if kind not in COUNTS])
def test_gradients_of_samples_are_unbiased(kind):
    dygrad.seed(0)
    make, member, _ = LAWS[kind]
    inputs = [leaf(np.full(40000, x), "float64") for x in member]
    for i, found in enumerate(dygrad.grad(dygrad.atan(kind(*inputs).rsample()), inputs)):
        low, high = (
            make(*member + step * np.eye(len(member))[i]).expect(np.arctan) for step in (-1e-3, 1e-3)
        )
        assert abs(found.mean().item() - (high - low) / 2e-3) < 4.5 * found.std().item() / 200


def test_large_parameters_keep_float32_accuracy():
    for ours, law, x in [
        (D.Poisson(const(1e7)), stats.poisson(1e7), 10_003_000),
        (D.Binomial(10**7, 0.25), stats.binom(10**7, 0.25), 2_501_000),
        (D.Gamma(1e7, 1.0), stats.gamma(1e7), 10_003_000),
        (D.Beta(2.0**20, 2.0**20), stats.beta(2.0**20, 2.0**20), 0.5 + 2**-11),
        (D.StudentT(1e8, 0.0, 1.0), stats.norm(), 1.5),
    ]:
        assert_close(ours.log_prob(const(x)), log_density(law)(x), 1e-4)
        assert_close(ours.entropy(), stats.norm(0, law.std()).entropy(), 1e-5)


@pytest.mark.training
def test_certain_outcomes_have_finite_results():
    rate, probs = leaf([0.0]), leaf([0.0, 1.0])
    cases = [(D.Poisson(rate), [0]), (D.Binomial(3, probs), [0, 3]), (D.Multinomial(3, probs), [0, 3])]
    for p, outcome in [*cases, (D.Geometric(probs[1:]), [0])]:
        assert p.sample().tolist() == outcome
        results = p.entropy() + p.log_prob(const(outcome))
        np.testing.assert_allclose(results.numpy(), 0, atol=1e-5)
        results.backward(retain_graph=True)
    assert rate.grad.isfinite().all() and probs.grad.isfinite().all()
    assert D.kl_divergence(D.Binomial(5, 0.5), D.Binomial(4, 0.5)) == math.inf


@pytest.mark.training
def test_dirichlet():
    dygrad.seed(0)
    a = leaf([0.5, 2.0, 30.0], "float64")
    p, law = D.Dirichlet(a), stats.dirichlet(a.numpy())
    x = p.rsample([40000])
    assert stats.kstest(x.numpy()[:, 0], stats.beta(0.5, 32).cdf).pvalue > 1e-4
    assert_close(p.log_prob(x[:9]), law.logpdf(x.numpy()[:9].T))
    assert_close(p.entropy(), law.entropy())
    assert_close(p.variance, law.var())
    assert_close(dygrad.grad(x[:, 1].mean(), a)[0], dygrad.grad(p.mean[1], a)[0].numpy(), 0.02)


def test_tiny_concentrations_give_corners():
    dygrad.seed(0)
    p = D.Dirichlet([1e-8, 3e-8])
    x = p.sample([20000])
    np.testing.assert_allclose(x.sum(-1).numpy(), 1, rtol=1e-6)
    assert p.log_prob(x).isfinite().all()
    for first in x[:, 0], D.Beta(1e-8, 3e-8).sample([20000]):
        assert first.mean().item() == pytest.approx(0.25, abs=0.015)


@pytest.mark.parametrize("n", [6, 10**9])
def test_multinomial_samples(n):
    dygrad.seed(0)
    p = D.Multinomial(n, wide([[1, 0, 2, 3, 4], [5, 1, 1, 0, 1]]))
    x = p.sample([20000])
    assert (x.sum(-1) == n).all()
    assert_close(x.mean(0), p.mean.numpy(), 0.04)
    assert_close(x.var(0), p.variance.numpy(), 0.06)
    assert_close(-p.log_prob(x).mean(0), p.entropy().numpy(), 0.01)


@pytest.mark.parametrize("form", ["covariance_matrix", "precision_matrix", "scale_tril"])
def test_multivariate_normal(form):
    dygrad.seed(0)
    factors = np.tril(np.random.default_rng(0).uniform(0.5, 1, (2, 1, 3, 3)))
    covariances, locs = factors @ factors.swapaxes(-1, -2), np.arange(12.0).reshape(4, 3)
    matrix = {"covariance_matrix": covariances, "precision_matrix": np.linalg.inv(covariances)}.get(
        form, factors
    )
    p = D.MultivariateNormal(wide(locs), **{form: wide(matrix)})
    x, law = (
        p.sample([100, 200]).reshape([-1, 2, 4, 3]),
        stats.multivariate_normal(locs[2], covariances[1, 0]),
    )
    np.testing.assert_allclose(np.cov(x.numpy()[:, 1, 2].T), law.cov, atol=0.06)
    assert_close(p.log_prob(x[:5])[:, 1, 2], law.logpdf(x.numpy()[:5, 1, 2]))
    assert_close(p.entropy()[1, 2], law.entropy())


@pytest.mark.training
def test_a_precision_matrix_gets_its_gradient():
    def formulas(f):
        p = D.MultivariateNormal(wide([0, 1]), precision_matrix=f @ f.T)
        return [p.log_prob(wide([[1, 2], [0, 3]])), p.rsample([2]), p.variance]

    dygrad.testing.gradcheck(formulas, [leaf([[1, 0.2], [-0.5, 2]], "float64")])


@pytest.mark.parametrize("method", ["onion", "cvine"])
def test_every_lkj_correlation_has_the_same_beta_law(method):
    dygrad.seed(0)
    factors = D.LKJCholesky(4, [0.5, 3.0], method).sample([10000])
    matrices = (factors @ factors.mT).numpy()
    np.testing.assert_allclose(matrices.diagonal(0, -2, -1), 1, rtol=1e-5)
    for member, a in enumerate([1.5, 4]):
        for i, j in zip(*np.tril_indices(4, -1)):
            assert stats.kstest(matrices[:, member, i, j], stats.beta(a, a, -1, 2).cdf).pvalue > 1e-4


@pytest.mark.parametrize("offset", [0, 1e-6, 1e-3, 4e-3, 0.2, 0.24])
def test_continuous_bernoulli_is_accurate_near_a_half(offset):
    p, x = D.ContinuousBernoulli(const(0.5 + offset)), (np.arange(10000) + 0.5) / 10000
    density = (0.5 + offset) ** x * (0.5 - offset) ** (1 - x)
    density /= density.sum()
    mean, below = density @ x, density[:3000].sum()
    found = [p.mean, p.variance, p.cdf(const(0.3)), p.icdf(const(below))]
    assert_close(dygrad.stack(found), [mean, density @ (x - mean) ** 2, below, 0.3], 5e-6)


@pytest.mark.training
def test_an_exponential_family_gets_differentiable_formulas():
    class Waits(D.ExponentialFamily):
        _mean_carrier_measure = 0
        _natural_parameters = property(lambda self: [-self.rate])

        def __init__(self, rate):
            super().__init__(rate.shape)
            self.rate = rate

        def _log_normalizer(self, x):
            return -dygrad.log(-x)

    def formulas(kind, p, q):
        return dygrad.stack([kind(p).entropy(), D.kl_divergence(kind(p), kind(q))])

    rates = leaf([0.5, 2.0], "float64"), leaf([1.5, 0.3], "float64")
    dygrad.testing.gradcheck(lambda p, q: formulas(Waits, p, q), list(rates))
    with dygrad.no_grad():
        assert_close(formulas(Waits, *rates), formulas(D.Exponential, *rates).numpy())


def affine():
    return D.AffineTransform(wide(1.0), wide(-2.0))


TRANSFORMS = {
    "affine": affine,
    "exp": D.ExpTransform,
    "power": lambda: D.PowerTransform(wide([2.0, 0.5, -1.0])),
    "sigmoid": D.SigmoidTransform,
    "tanh": D.TanhTransform,
    "stick": D.StickBreakingTransform,
    "stack": lambda: D.StackTransform([affine(), D.ExpTransform(), D.TanhTransform()], -1),
    "chain": lambda: D.ChainTransform(
        [
            affine(),
            D.StickBreakingTransform(),
            D.ReshapeTransform([4], [1, 4]),
            D.ReshapeTransform([4], [4, 1]),
        ]
    ),
}


@pytest.mark.training
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_agree_with_their_jacobians(name):
    transform, x = TRANSFORMS[name](), leaf([0.3, 0.9, 1.4], "float64")
    y = transform(x)
    assert_close(transform.inverse(y), x.numpy())
    assert list(transform.forward_shape([3])) == y.shape and list(transform.inverse_shape(y.shape)) == [3]
    rows = [dygrad.grad(y.flatten()[i], x, retain_graph=True)[0].numpy() for i in range(3)]
    growth, base = np.linalg.slogdet(rows)[1], D.Independent(D.Normal(wide([0, 0, 0]), 1), 1)
    assert_close(transform(base).log_prob(y), base.log_prob(x).item() - growth)
    whole = D.IndependentTransform(transform, 1)
    assert_close(whole.inverse_log_det_jacobian(dygrad.stack([y, y])).sum(), -2 * growth)


def test_each_member_of_a_transformed_batch_has_its_own_draw():
    dygrad.seed(0)
    p = D.AffineTransform(dygrad.zeros([2, 1, 4]), 1.0)(D.Normal([[0.0], [10.0], [20.0]], 1))
    x = p.sample([5000])
    assert x.shape == [5000, 2, 3, 4]
    np.testing.assert_allclose(x.mean([0, 1, 3]).numpy(), [0, 10, 20], atol=0.05)
    np.testing.assert_allclose(np.cov(x.numpy().reshape(5000, -1).T), np.eye(24), atol=0.08)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: D.Gamma(-1, 1), "concentration"),
        (lambda: D.Binomial(2.5, 0.5), "whole"),
        (lambda: D.Multinomial(2, [0, 0]), "positive weight"),
        (lambda: D.Dirichlet([1, 2]).log_prob(const([1.0])), "must end in"),
        (lambda: D.kl_divergence(D.Dirichlet([1]), D.Dirichlet([1, 2])), "event shapes"),
        (lambda: D.MultivariateNormal([0, 0], dygrad.eye(3)), "fit loc"),
        (lambda: D.StickBreakingTransform().forward(const(1.0)), "axes"),
        (lambda: D.ReshapeTransform([2, 3], [6]).forward(dygrad.ones([3, 2])), "must end in"),
    ],
)
def test_bad_arguments_are_refused(call, words):
    with pytest.raises(ValueError, match=words):
        call()
