import dygrad
from dygrad.distribution.dirichlet import Dirichlet, inside_unit
from dygrad.distribution.distribution import Distribution, Parameter, Shape, as_value, parameters, same_kind
from dygrad.distribution.exponential_family import ExponentialFamily
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.activation import sigmoid
from dygrad.kernels.ops.math import log, maximum
from dygrad.kernels.ops.sampling import draw_gamma, log_gamma_density
from dygrad.tensor._algorithms.draws import within

__all__ = ["Beta"]


class Beta(ExponentialFamily):
    """The density in proportion to x^(alpha - 1) * (1 - x)^(beta - 1), between 0 and 1."""

    def __init__(self, alpha: Parameter, beta: Parameter) -> None:
        (alpha, beta), shape = parameters("Beta", alpha=alpha, beta=beta)
        super().__init__(shape)
        self.alpha = self._for_each(within(alpha, "Beta", "alpha"))
        self.beta = self._for_each(within(beta, "Beta", "beta"))

    @property
    def mean(self) -> Tensor:
        return self.alpha / (self.alpha + self.beta)

    @property
    def variance(self) -> Tensor:
        total = self.alpha + self.beta
        return self.mean * (self.beta / total) / (total + 1)

    def rsample(self, shape: Shape = ()) -> Tensor:
        first, second = (draw_gamma(a, self._extend_shape(shape), True) for a in (self.alpha, self.beta))
        return inside_unit(sigmoid(first - second), self.alpha)

    def entropy(self) -> Tensor:
        return self._as_dirichlet().entropy()

    def log_prob(self, value: Tensor) -> Tensor:
        value, total = as_value(value, self.alpha), self.alpha + self.beta
        size = maximum(total.detach(), 1)  # as in Dirichlet
        parts = log_gamma_density(self.alpha, size * value) + log_gamma_density(self.beta, size * (1 - value))
        return parts + (log(size) - log_gamma_density(total, size))

    def kl_divergence(self, other: Distribution) -> Tensor:
        return self._as_dirichlet().kl_divergence(same_kind(other, Beta)._as_dirichlet())

    def _as_dirichlet(self) -> Dirichlet:
        return Dirichlet(dygrad.stack([self.alpha, self.beta], -1))
