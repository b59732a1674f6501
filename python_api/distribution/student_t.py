import math

from dygrad._binding.operands import in_dtype
from dygrad.distribution.distribution import (
    Distribution,
    Parameter,
    Shape,
    as_value,
    parameters,
    wide,
)
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.math import (
    exp,
    log,
    log1p,
    square,
)
from dygrad.kernels.ops.random import draw_normal
from dygrad.kernels.ops.sampling import draw_gamma, log_gamma_density
from dygrad.kernels.ops.special import digamma
from dygrad.tensor._algorithms.draws import within

__all__ = ["StudentT"]


class StudentT(Distribution):
    """Student's t distribution with `df` degrees of freedom, stretched by `scale` and moved to `loc`."""

    def __init__(self, df: Parameter, loc: Parameter, scale: Parameter, name: str | None = None) -> None:
        (df, loc, scale), shape = parameters("StudentT", df=df, loc=loc, scale=scale)
        super().__init__(shape)
        given = within(df, "StudentT", "df"), loc, within(scale, "StudentT", "scale")
        self.df, self.loc, self.scale = map(self._for_each, given)
        self.name = name or "StudentT"

    @property
    def mean(self) -> Tensor:
        return where(self.df > 1, self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        df = where(self.df > 2, self.df, 3)
        return where(self.df > 1, where(self.df > 2, square(self.scale) * df / (df - 2), math.inf), math.nan)

    def rsample(self, shape: Shape = ()) -> Tensor:
        whole, half = self._extend_shape(shape), self.df / 2
        noise = draw_normal(whole, 0.0, 1.0, half.dtype, half._device)
        stretch = exp((log(wide(half)) - draw_gamma(half, whole, logarithm=True)) / 2)
        return self.loc + self.scale * in_dtype(noise * stretch, half.dtype)

    def entropy(self) -> Tensor:
        half = wide(self.df) / 2
        spread = in_dtype((half + 0.5) * (digamma(half + 0.5) - digamma(half)), self.df.dtype)
        return spread - self._log_peak()

    def log_prob(self, value: Tensor) -> Tensor:
        z = (as_value(value, self.loc) - self.loc) / self.scale
        return self._log_peak() - (self.df + 1) / 2 * log1p(square(z) / self.df)

    def _log_peak(self) -> Tensor:
        half = self.df / 2
        ratio = log_gamma_density(half, half) - log_gamma_density(half + 0.5, half)
        return ratio - log(self.scale * math.sqrt(2 * math.pi))
