import dygrad
from dygrad.distribution.distribution import Distribution, Shape
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_int
from dygrad.kernels.core.tensor import Tensor

__all__ = ["Independent"]


class Independent(Distribution):
    """`base` with its last batch axes as part of the event, so that densities multiply over them."""

    def __init__(self, base: Distribution, reinterpreted_batch_rank: int) -> None:
        if not isinstance(base, Distribution):
            raise InvalidTypeError(f"Independent: base must be a Distribution, not a {type(base).__name__}.")
        count, shape = parse_int(reinterpreted_batch_rank, "Independent", "the rank"), base.batch_shape
        if not 1 <= count <= len(shape):
            raise InvalidArgumentError(
                f"Independent: the rank must be in [1, {len(shape)}], but it is {count}."
            )
        self._base, self._axes = base, list(range(-count, 0))
        super().__init__(shape[:-count], shape[-count:] + base.event_shape)

    @property
    def mean(self) -> Tensor:
        return self._base.mean

    @property
    def variance(self) -> Tensor:
        return self._base.variance

    def sample(self, shape: Shape = ()) -> Tensor:
        return self._base.sample(shape)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self._base.rsample(shape)

    def entropy(self) -> Tensor:
        return dygrad.sum(self._base.entropy(), self._axes)

    def log_prob(self, value: Tensor) -> Tensor:
        return dygrad.sum(self._base.log_prob(value), self._axes)
