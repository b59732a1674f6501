"""Probability distributions whose densities, entropies and divergences have gradients."""

from dygrad._binding import lazy as _lazy
from dygrad.distribution.bernoulli import Bernoulli
from dygrad.distribution.beta import Beta
from dygrad.distribution.binomial import Binomial
from dygrad.distribution.categorical import Categorical
from dygrad.distribution.cauchy import Cauchy
from dygrad.distribution.chi2 import Chi2
from dygrad.distribution.continuous_bernoulli import ContinuousBernoulli
from dygrad.distribution.dirichlet import Dirichlet
from dygrad.distribution.distribution import Distribution
from dygrad.distribution.exponential import Exponential
from dygrad.distribution.exponential_family import ExponentialFamily
from dygrad.distribution.gamma import Gamma
from dygrad.distribution.geometric import Geometric
from dygrad.distribution.gumbel import Gumbel
from dygrad.distribution.independent import Independent
from dygrad.distribution.kl import kl_divergence, register_kl
from dygrad.distribution.laplace import Laplace
from dygrad.distribution.lkj_cholesky import LKJCholesky
from dygrad.distribution.lognormal import LogNormal
from dygrad.distribution.multinomial import Multinomial
from dygrad.distribution.multivariate_normal import MultivariateNormal
from dygrad.distribution.normal import Normal
from dygrad.distribution.poisson import Poisson
from dygrad.distribution.student_t import StudentT
from dygrad.distribution.transform import (
    AbsTransform,
    AffineTransform,
    ChainTransform,
    ExpTransform,
    IndependentTransform,
    PowerTransform,
    ReshapeTransform,
    SigmoidTransform,
    SoftmaxTransform,
    StackTransform,
    StickBreakingTransform,
    TanhTransform,
    Transform,
)
from dygrad.distribution.transformed_distribution import TransformedDistribution
from dygrad.distribution.uniform import Uniform

__all__ = [
    "AbsTransform", "AffineTransform", "Bernoulli", "Beta", "Binomial", "Categorical", "Cauchy",
    "ChainTransform", "Chi2", "ContinuousBernoulli", "Dirichlet", "Distribution", "ExpTransform",
    "Exponential", "ExponentialFamily", "Gamma", "Geometric", "Gumbel", "Independent", "IndependentTransform",
    "LKJCholesky", "Laplace", "LogNormal", "Multinomial", "MultivariateNormal", "Normal", "Poisson",
    "PowerTransform", "ReshapeTransform", "SigmoidTransform", "SoftmaxTransform", "StackTransform",
    "StickBreakingTransform", "StudentT", "TanhTransform", "Transform", "TransformedDistribution", "Uniform",
    "kl_divergence", "register_kl",
]  # fmt: skip

_lazy.finish_module(__name__)
