import math
from typing import Literal

import dygrad
from dygrad._binding.numbers import choice, integer
from dygrad._binding.operands import in_dtype
from dygrad.distribution.distribution import (
    Distribution,
    Parameter,
    Shape,
    parameters,
    wide,
)
from dygrad.kernels.core.dtype import float64
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.checks import checked
from dygrad.kernels.ops.math import (
    log,
    sqrt,
    square,
)
from dygrad.kernels.ops.random import draw_normal
from dygrad.kernels.ops.sampling import draw_gamma
from dygrad.kernels.ops.special import lgamma
from dygrad.tensor._algorithms.draws import above_zero

__all__ = ["LKJCholesky"]


class LKJCholesky(Distribution):
    """Lower Cholesky factors of correlation matrices, with density proportional to det^(concentration - 1).

    Both values of `sample_method` give the same distribution, and use the same algorithm.
    """

    def __init__(
        self, dim: int = 2, concentration: Parameter = 1.0, sample_method: Literal["onion", "cvine"] = "onion"
    ) -> None:
        op = "LKJCholesky"
        (eta,), shape = parameters(op, concentration=concentration)
        self.concentration = checked(eta, eta <= 0, f"{op}: concentration must be positive.")
        self.dim, self.dtype = integer(dim, op, "dim", 2), eta.dtype.name
        self.sample_method = choice(sample_method, op, "sample_method", "onion", "cvine")
        super().__init__(shape, (self.dim, self.dim))

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return super().sample(sample_shape)

    def rsample(self, shape: Shape = ()) -> Tensor:
        """Random factors: the Bartlett factor of a Wishart matrix, with rows scaled to length 1."""
        whole, eta = self._extend_shape(shape), self.concentration
        diagonal = sqrt(2 * above_zero(draw_gamma(self._shapes(), whole[:-1]), eta.dtype))
        noise = draw_normal(whole, 0.0, 1.0, eta.dtype, eta._device)
        factor = dygrad.tril(noise, -1) + dygrad.diag_embed(diagonal)
        return factor / sqrt(square(factor).sum(-1, keepdim=True))

    def log_prob(self, value: Tensor) -> Tensor:
        diagonal = self._as_event(value, self.concentration).diagonal(0, -2, -1)[..., 1:]
        shapes = self._shapes()
        normalizer = (lgamma(shapes) - lgamma(shapes[..., :1])).sum(-1)
        normalizer = normalizer + self.dim * (self.dim - 1) / 4 * math.log(math.pi)
        return in_dtype(((2 * shapes[..., 1:] - 2) * log(diagonal)).sum(-1) - normalizer, diagonal.dtype)

    def _shapes(self) -> Tensor:
        """For each row, the shape parameter of the gamma value on its diagonal."""
        eta = wide(self.concentration)
        return eta.unsqueeze(-1) + dygrad.arange(self.dim - 1, -1, -1, float64, device=eta.place) / 2
