"""Probability distributions whose densities, entropies and divergences have gradients."""

from dygrad._binding import lazy as _lazy
from dygrad.distribution.bernoulli import Bernoulli
from dygrad.distribution.categorical import Categorical
from dygrad.distribution.distribution import Distribution
from dygrad.distribution.gumbel import Gumbel
from dygrad.distribution.independent import Independent
from dygrad.distribution.kl import kl_divergence, register_kl
from dygrad.distribution.normal import Normal
from dygrad.distribution.uniform import Uniform

__all__ = [
    "Bernoulli", "Categorical", "Distribution", "Gumbel", "Independent", "Normal", "Uniform", "kl_divergence",
    "register_kl",
]  # fmt: skip

_lazy.finish_module(__name__)
