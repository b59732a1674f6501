import math
from collections.abc import Callable

import dygrad
from dygrad._binding.operands import in_dtype
from dygrad.distribution.distribution import (
    Distribution,
    Parameter,
    Shape,
    as_value,
    parameters,
)
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import broadcast_shapes
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.math import (
    log,
    square,
)
from dygrad.kernels.ops.random import draw_normal
from dygrad.kernels.ops.view import broadcast

__all__ = ["MultivariateNormal"]


def _half_log_det(factor: Tensor) -> Tensor:
    return log(abs(factor.diagonal(0, -2, -1))).sum(-1)


def _solved(factor: Tensor, columns: Tensor) -> Tensor:
    return dygrad.linalg.triangular_solve(factor, columns, upper=False)


def _applied(function: Callable[[Tensor, Tensor], Tensor], factor: Tensor, x: Tensor) -> Tensor:
    """`function(factor, columns)` for the vectors in x. Those that share a factor make one matrix."""
    shared = max(x.ndim - factor.ndim + 1, 0)
    columns = x.reshape([math.prod(x._shape[:shared]), *x._shape[shared:]]).moveaxis(0, -1)
    result = function(factor, columns).moveaxis(-1, 0)
    return result.reshape([*x._shape[:shared], *result._shape[1:]])


class MultivariateNormal(Distribution):
    """Normal vectors of mean `loc`. Give one of the covariance, its inverse, or its lower Cholesky factor."""

    covariance_matrix: Tensor | None = None
    precision_matrix: Tensor | None = None
    scale_tril: Tensor | None = None

    def __init__(
        self,
        loc: Parameter,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
    ) -> None:
        op = "MultivariateNormal"
        forms = {
            "covariance_matrix": covariance_matrix,
            "precision_matrix": precision_matrix,
            "scale_tril": scale_tril,
        }
        given = [(arg, matrix) for arg, matrix in forms.items() if matrix is not None]
        if len(given) != 1:
            raise InvalidArgumentError(f"{op}: exactly one of {', '.join(forms)} must be given.")
        arg, matrix = given[0]
        (matrix,), shape = parameters(op, **{arg: matrix})
        (loc,), _ = parameters(op, loc=loc if isinstance(loc, Tensor) else as_value(loc, matrix))
        loc, matrix = dygrad.atleast_1d(loc), in_dtype(matrix, loc.dtype)
        if shape[-2:] != loc._shape[-1:] * 2:
            raise InvalidArgumentError(
                f"{op}: {arg} must hold square matrices that fit loc, but it is {list(shape)} and loc is "
                f"{loc.shape}."
            )
        super().__init__(broadcast_shapes(op, shape[:-2], loc._shape[:-1]), shape[-1:])
        self.loc, self.dtype = broadcast(loc, self._extend_shape(())), loc.dtype.name
        setattr(self, arg, broadcast(matrix, (*self._batch_shape, *shape[-2:])))
        if scale_tril is not None:
            self._factor = dygrad.tril(matrix)
        elif covariance_matrix is not None:
            self._factor = dygrad.linalg.cholesky(matrix)
        else:  # Reversed, the precision's factor is upper triangular, and its inverse is the covariance's.
            upper = dygrad.linalg.cholesky(matrix.flip([-2, -1])).flip([-2, -1])
            self._factor = _solved(upper.mT, dygrad.eye(shape[-1], dtype=loc.dtype, device=loc.place))

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return square(self._factor).sum(-1).expand(self.loc._shape)

    def rsample(self, shape: Shape = ()) -> Tensor:
        noise = draw_normal(self._extend_shape(shape), 0.0, 1.0, self.loc.dtype, self.loc._device)
        return self.loc + _applied(dygrad.matmul, self._factor, noise)

    def entropy(self) -> Tensor:
        return self._for_each(
            _half_log_det(self._factor) + self._event_shape[0] * (1 + math.log(2 * math.pi)) / 2
        )

    def log_prob(self, value: Tensor) -> Tensor:
        distance = self._squared_distance(as_value(value, self.loc))
        return -0.5 * (distance + self._event_shape[0] * math.log(2 * math.pi)) - _half_log_det(self._factor)

    def kl_divergence(self, other: Distribution) -> Tensor:
        other = self._same_events(other, MultivariateNormal)
        trace = square(_solved(other._factor, self._factor)).sum([-2, -1])
        volume = _half_log_det(other._factor) - _half_log_det(self._factor)
        return volume + 0.5 * (trace + other._squared_distance(self.loc) - self._event_shape[0])

    def _squared_distance(self, value: Tensor) -> Tensor:
        return square(_applied(_solved, self._factor, value - self.loc)).sum(-1)
