import math

from dygrad.distribution.distribution import (
    Distribution,
    Parameter,
    as_value,
    parameters,
    same_kind,
)
from dygrad.distribution.normal import Normal
from dygrad.distribution.transform import ExpTransform
from dygrad.distribution.transformed_distribution import TransformedDistribution
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import (
    exp,
    expm1,
    log,
    square,
)

__all__ = ["LogNormal"]


class LogNormal(TransformedDistribution):
    """The exponential of a normal value with mean `loc` and standard deviation `scale`."""

    _base: Normal

    def __init__(self, loc: Parameter, scale: Parameter) -> None:
        (self.loc, self.scale), _ = parameters("LogNormal", loc=loc, scale=scale)
        super().__init__(Normal(self.loc, self.scale), [ExpTransform()])

    @property
    def mean(self) -> Tensor:
        return exp(self.loc + square(self.scale) / 2)

    @property
    def variance(self) -> Tensor:
        return expm1(square(self.scale)) * square(self.mean)

    def entropy(self) -> Tensor:
        return self._base.entropy() + self.loc

    def log_prob(self, value: Tensor) -> Tensor:
        value = as_value(value, self.loc)
        logs = log(where(value <= 0, 1, value))
        return where(value <= 0, -math.inf, self._base.log_prob(logs) - logs)

    def kl_divergence(self, other: Distribution) -> Tensor:
        return self._base.kl_divergence(same_kind(other, LogNormal)._base)
