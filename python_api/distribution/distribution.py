"""The base class, and the handling of parameters that distributions share."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeVar

import numpy as np

import dygrad
from dygrad._binding.api import api
from dygrad._binding.operands import floating, in_dtype
from dygrad.kernels.core.dtype import default_dtype, float64, promote
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError
from dygrad.kernels.core.layout import broadcast_shapes, parse_shape
from dygrad.kernels.core.modes import current_tracer
from dygrad.kernels.core.place import Place
from dygrad.kernels.core.tensor import Tensor

__all__ = ["Distribution"]

Parameter = Tensor | float | Sequence[Any] | np.ndarray[Any, Any]
Shape = Sequence[int]
Kind = TypeVar("Kind", bound="Distribution")


def _real_tensor(op: str, arg: str, value: Parameter, place: Place | None) -> Tensor:
    if not isinstance(value, (Tensor, int, float, list, tuple, np.ndarray, np.number)):
        raise InvalidTypeError(
            f"{op}: {arg} must be a tensor, array or number, not a {type(value).__name__}."
        )
    if type(value) is float:  # with no upload
        return dygrad.full([], value, "float64", device=place)
    tensor = value if isinstance(value, Tensor) else dygrad.to_tensor(value, place=place)
    if tensor.dtype.is_complex:
        raise InvalidTypeError(f"{op}: {arg} must be real, but it is {tensor.dtype.name}.")
    # Plain numbers keep all their digits until the dtype is known.
    is_typed = isinstance(value, (Tensor, np.ndarray))
    return floating(tensor, op) if is_typed else dygrad.to_tensor(value, "float64", place)


def parameters(op: str, **given: Parameter) -> tuple[list[Tensor], tuple[int, ...]]:
    """Real tensors of one dtype and device, and the shape to which they broadcast."""
    place = next((value.place for value in given.values() if isinstance(value, Tensor)), None)
    tensors = {arg: _real_tensor(op, arg, value, place) for arg, value in given.items()}
    typed = [x.dtype for arg, x in tensors.items() if isinstance(given[arg], (Tensor, np.ndarray))]
    dtype = reduce(promote, typed) if typed else default_dtype()
    shape = broadcast_shapes(op, *[x._shape for x in tensors.values()])
    return [in_dtype(x, dtype) for x in tensors.values()], shape


def as_value(value: Parameter, like: Tensor) -> Tensor:
    if isinstance(value, Tensor):
        return in_dtype(value, like.dtype)
    return dygrad.to_tensor(value, like.dtype, like.place)


def wide(x: Tensor) -> Tensor:
    """For a formula whose terms grow with the parameters, and then cancel."""
    return in_dtype(x, float64)


def sum_last(x: Tensor, count: int) -> Tensor:
    return dygrad.sum(x, list(range(-count, 0))) if count > 0 else x


def split_classes(shape: tuple[int, ...], op: str, arg: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The batch's shape, and that of the last axis."""
    if not shape or shape[-1] == 0:
        raise InvalidArgumentError(f"{op}: {arg} needs an axis of classes, but it is {list(shape)}.")
    return shape[:-1], shape[-1:]


def same_kind(other: object, kind: type[Kind]) -> Kind:
    if not isinstance(other, kind):
        raise InvalidTypeError(
            f"kl_divergence: other must be a {kind.__name__}, not a {type(other).__name__}."
        )
    return other


@api
class Distribution:
    """A batch of distributions. A sample has the shape asked for, then `batch_shape`, then `event_shape`."""

    def __init__(self, batch_shape: Shape = (), event_shape: Shape = ()) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The shape of the batch of distributions."""
        return self._batch_shape

    @property
    def event_shape(self) -> tuple[int, ...]:
        """The shape of one value of one distribution."""
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        """The mean."""
        raise self._lacks("mean")

    @property
    def variance(self) -> Tensor:
        """The variance."""
        raise self._lacks("variance")

    def sample(self, shape: Shape = ()) -> Tensor:
        """Random values."""
        with dygrad.no_grad():
            return self.rsample(shape).detach()  # no_grad() lets tangents through.

    def rsample(self, shape: Shape = ()) -> Tensor:
        """Random values that are differentiable in the parameters."""
        raise self._lacks("rsample")

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        raise self._lacks("entropy")

    def kl_divergence(self, other: "Distribution") -> Tensor:
        """The Kullback-Leibler divergence KL(self || other)."""
        raise self._lacks("kl_divergence")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density or the probability."""
        raise self._lacks("log_prob")

    def prob(self, value: Tensor) -> Tensor:
        """The density or the probability."""
        return dygrad.exp(self.log_prob(value))

    def probs(self, value: Tensor) -> Tensor:
        """The same as `prob`."""
        return self.prob(value)

    def _extend_shape(self, sample_shape: Shape) -> tuple[int, ...]:
        return (*parse_shape(sample_shape, "sample"), *self._batch_shape, *self._event_shape)

    def _for_each(self, value: Tensor) -> Tensor:
        """Broadcast a value, which may depend on only some parameters, to the batch's shape."""
        is_whole = current_tracer() is None and value._shape == self._batch_shape  # A trace would branch.
        return value if is_whole else dygrad.broadcast_to(value, self._batch_shape)

    def _as_event(self, value: Parameter, like: Tensor) -> Tensor:
        """A value whose last axes are whole events."""
        value, event = as_value(value, like), self._event_shape
        if value._shape[-len(event) :] != event:
            raise InvalidArgumentError(
                f"{type(self).__name__}: value's shape must end in {list(event)}, but it is {value.shape}."
            )
        return value

    def _same_events(self, other: object, kind: type[Kind]) -> Kind:
        other = same_kind(other, kind)
        if other.event_shape != self.event_shape:
            raise InvalidArgumentError(
                f"kl_divergence: the event shapes differ: {self.event_shape} and {other.event_shape}."
            )
        return other

    def _lacks(self, what: str) -> UnimplementedError:
        return UnimplementedError(f"{type(self).__name__} has no {what}.")
