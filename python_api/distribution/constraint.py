"""The sets of values that a transform takes or gives."""

import math

from dygrad.kernels.core.errors import UnimplementedError
from dygrad.kernels.core.tensor import Tensor


class Constraint:
    """A subclass's `__call__` says where its argument is allowed."""

    def __call__(self, value: Tensor) -> Tensor:
        raise UnimplementedError(f"{type(self).__name__} has no __call__.")

    def check(self, value: Tensor) -> Tensor:
        return self(value)


class Range(Constraint):
    def __init__(self, lower: float | Tensor, upper: float | Tensor) -> None:
        self._lower, self._upper = lower, upper

    def __call__(self, value: Tensor) -> Tensor:
        return (value >= self._lower) & (value <= self._upper)


class Simplex(Constraint):
    def __call__(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (abs(value.sum(-1) - 1) < 1e-6)


real, positive, simplex = Range(-math.inf, math.inf), Range(0, math.inf), Simplex()
