"""Probability distributions whose densities, entropies and divergences have gradients."""

from dygrad._binding import lazy as _lazy
from dygrad.distribution.bernoulli import *
from dygrad.distribution.beta import *
from dygrad.distribution.binomial import *
from dygrad.distribution.categorical import *
from dygrad.distribution.cauchy import *
from dygrad.distribution.chi2 import *
from dygrad.distribution.continuous_bernoulli import *
from dygrad.distribution.dirichlet import *
from dygrad.distribution.distribution import *
from dygrad.distribution.exponential import *
from dygrad.distribution.exponential_family import *
from dygrad.distribution.gamma import *
from dygrad.distribution.geometric import *
from dygrad.distribution.gumbel import *
from dygrad.distribution.independent import *
from dygrad.distribution.kl import *
from dygrad.distribution.laplace import *
from dygrad.distribution.lkj_cholesky import *
from dygrad.distribution.lognormal import *
from dygrad.distribution.multinomial import *
from dygrad.distribution.multivariate_normal import *
from dygrad.distribution.normal import *
from dygrad.distribution.poisson import *
from dygrad.distribution.student_t import *
from dygrad.distribution.transform import *
from dygrad.distribution.transformed_distribution import *
from dygrad.distribution.uniform import *

_lazy.finish_module(__name__)
