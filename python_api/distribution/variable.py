"""What a transform's `_domain` and `_codomain` return."""

from dygrad.distribution import constraint
from dygrad.distribution.constraint import Constraint
from dygrad.distribution.distribution import sum_last
from dygrad.kernels.core.errors import UnimplementedError
from dygrad.kernels.core.tensor import Tensor


class Variable:
    """Values whose last `event_rank` axes belong together."""

    def __init__(
        self, is_discrete: bool = False, event_rank: int = 0, constraint: Constraint | None = None
    ) -> None:
        self.is_discrete, self.event_rank, self._constraint = is_discrete, event_rank, constraint

    def constraint(self, value: Tensor) -> Tensor:
        """Whether each event is allowed."""
        if self._constraint is None:
            raise UnimplementedError("Variable: no constraint was given.")
        return self._constraint(value)


class Independent(Variable):
    """`base` with more axes in each event."""

    def __init__(self, base: Variable, reinterpreted_batch_rank: int) -> None:
        super().__init__(base.is_discrete, base.event_rank + reinterpreted_batch_rank)
        self._base = base

    def constraint(self, value: Tensor) -> Tensor:
        return sum_last(~self._base.constraint(value), self.event_rank - self._base.event_rank) == 0


real, positive = Variable(False, 0, constraint.real), Variable(False, 0, constraint.positive)
