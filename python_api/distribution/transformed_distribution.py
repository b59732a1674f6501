"""Transformed distributions, and the two classes of transform that make them and are made by them."""

from collections.abc import Callable, Sequence
from enum import Enum
from typing import cast, overload

from dygrad._binding.api import api
from dygrad.distribution import variable
from dygrad.distribution.distribution import Distribution, Shape, sum_last
from dygrad.distribution.variable import Variable
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError, UnimplementedError
from dygrad.kernels.core.layout import broadcast_shapes, parse_shape
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops.view import broadcast

__all__ = ["TransformedDistribution"]


class Type(Enum):
    """Whether a transform is one to one, and whether it reaches all of its codomain."""

    BIJECTION = "bijection"
    INJECTION = "injection"
    SURJECTION = "surjection"
    OTHER = "other"

    @classmethod
    def is_injective(cls, _type: "Type") -> bool:
        return _type in (cls.BIJECTION, cls.INJECTION)


@api
class Transform:
    """A differentiable function of random values.

    A subclass defines `_forward` and `_inverse`, and `_forward_log_det_jacobian` or its inverse. One that is
    not elementwise also gives `_domain` and `_codomain`, and `_forward_shape` and `_inverse_shape`.
    """

    _type = Type.INJECTION
    _domain: Variable = variable.real
    _codomain: Variable = variable.real

    @overload
    def __call__(self, input: Tensor) -> Tensor: ...
    @overload
    def __call__(self, input: Distribution) -> "TransformedDistribution": ...
    @overload
    def __call__(self, input: "Transform") -> "ChainTransform": ...
    def __call__(self, input: "Tensor | Distribution | Transform") -> "Tensor | Distribution | Transform":
        """Transform a tensor or a distribution. With a transform, make a chain in which that comes second."""
        if isinstance(input, Distribution):
            return TransformedDistribution(input, [self])
        return ChainTransform([self, input]) if isinstance(input, Transform) else self.forward(input)

    def forward(self, x: Tensor) -> Tensor:
        """The function's value at x."""
        return self._forward(self._events(x, "x", self._domain))

    def inverse(self, y: Tensor) -> Tensor:
        """The x whose value is y."""
        return self._inverse(self._events(y, "y", self._codomain))

    def forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        """The log of the absolute Jacobian determinant of `forward`, for each event in x."""
        x = self._events(x, "x", self._domain)
        if self._is_injective() and hasattr(self, "_forward_log_det_jacobian"):
            return cast(Tensor, self._forward_log_det_jacobian(x))
        if self._is_injective() and hasattr(self, "_inverse_log_det_jacobian"):
            return -cast(Tensor, self._inverse_log_det_jacobian(self._forward(x)))
        raise self._lacks("Jacobian determinant")

    def inverse_log_det_jacobian(self, y: Tensor) -> Tensor:
        """The log of the absolute Jacobian determinant of `inverse`, for each event in y."""
        y = self._events(y, "y", self._codomain)
        if hasattr(self, "_inverse_log_det_jacobian"):
            return cast(Tensor, self._inverse_log_det_jacobian(y))
        return -self.forward_log_det_jacobian(self._inverse(y))

    def forward_shape(self, shape: Shape) -> Shape:
        """The shape of `forward`'s result."""
        return self._forward_shape(self._with_events(shape, "shape", self._domain))

    def inverse_shape(self, shape: Shape) -> Shape:
        """The shape of `inverse`'s result."""
        return self._inverse_shape(self._with_events(shape, "shape", self._codomain))

    def _is_injective(self) -> bool:
        return Type.is_injective(self._type)

    def _forward(self, x: Tensor) -> Tensor:
        raise self._lacks("_forward")

    def _inverse(self, y: Tensor) -> Tensor:
        raise self._lacks("_inverse")

    def _forward_shape(self, shape: Shape) -> Shape:
        return shape

    def _inverse_shape(self, shape: Shape) -> Shape:
        return shape

    def _events(self, x: Tensor, arg: str, kind: Variable) -> Tensor:
        self._with_events(require_tensor(x, type(self).__name__, arg)._shape, arg, kind)
        return x

    def _with_events(self, shape: Shape, arg: str, kind: Variable) -> Shape:
        op = type(self).__name__
        if not isinstance(shape, Sequence):
            raise InvalidTypeError(f"{op}: shape must be a list of sizes, not a {type(shape).__name__}.")
        if len(shape) < kind.event_rank:
            raise InvalidArgumentError(
                f"{op}: {arg} needs {kind.event_rank} axes or more, but it is {list(shape)}."
            )
        return shape

    def _lacks(self, what: str) -> UnimplementedError:
        return UnimplementedError(f"{type(self).__name__} has no {what}.")


def log_growth(transform: Transform, x: Tensor, rank: int) -> Tensor:
    """`forward_log_det_jacobian` for events of `rank` axes. A constant one counts once for each element."""
    logs, own = transform.forward_log_det_jacobian(x), transform._domain.event_rank
    shape = broadcast_shapes(type(transform).__name__, logs._shape, x._shape[: x.ndim - own])
    return sum_last(broadcast(logs, shape), rank - own)


def transform_list(transforms: Sequence[Transform], op: str) -> Sequence[Transform]:
    if not isinstance(transforms, Sequence) or not all(isinstance(item, Transform) for item in transforms):
        raise InvalidTypeError(f"{op}: transforms must be a list of transforms.")
    return transforms


class ChainTransform(Transform):
    """Transforms applied one after another."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        self.transforms = transform_list(transforms, "ChainTransform")
        # An event has enough axes for every link. `change` is how many the links so far have added.
        rank = change = 0
        for link in transforms:
            rank = max(rank, link._domain.event_rank - change)
            change += link._codomain.event_rank - link._domain.event_rank
        if transforms:
            first, last = transforms[0]._domain, transforms[-1]._codomain
            self._domain = variable.Independent(first, rank - first.event_rank)
            self._codomain = variable.Independent(last, rank + change - last.event_rank)

    def _is_injective(self) -> bool:
        return all(link._is_injective() for link in self.transforms)

    def _forward(self, x: Tensor) -> Tensor:
        for link in self.transforms:
            x = link.forward(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for link in reversed(self.transforms):
            y = link.inverse(y)
        return y

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        rank = self._domain.event_rank
        total = x.new_zeros([])
        for link in self.transforms:
            y = link.forward(x)
            total = total + log_growth(link, x, rank)
            x, rank = y, rank + link._codomain.event_rank - link._domain.event_rank
        return total

    def _forward_shape(self, shape: Shape) -> Shape:
        for link in self.transforms:
            shape = link.forward_shape(shape)
        return shape

    def _inverse_shape(self, shape: Shape) -> Shape:
        for link in reversed(self.transforms):
            shape = link.inverse_shape(shape)
        return shape


class TransformedDistribution(Distribution):
    """The values of `base` after each of `transforms` in turn."""

    def __init__(self, base: Distribution, transforms: Sequence[Transform]) -> None:
        op = "TransformedDistribution"
        if not isinstance(base, Distribution):
            raise InvalidTypeError(f"{op}: base must be a Distribution, not a {type(base).__name__}.")
        self._base, self._transforms = base, transform_list(transforms, op)
        self._chain = chain = ChainTransform(transforms)
        shape = tuple(chain.forward_shape(base.batch_shape + base.event_shape))
        rank = chain._codomain.event_rank + max(len(base.event_shape) - chain._domain.event_rank, 0)
        super().__init__(shape[: len(shape) - rank], shape[len(shape) - rank :])

    def sample(self, shape: Shape = ()) -> Tensor:
        return self._transformed(self._base.sample, shape)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self._transformed(self._base.rsample, shape)

    def log_prob(self, value: Tensor) -> Tensor:
        rank, terms = len(self._event_shape), []
        for link in reversed(self._transforms):
            value = link.inverse(value)
            rank += link._domain.event_rank - link._codomain.event_rank
            terms.append(log_growth(link, value, rank))
        total = sum_last(self._base.log_prob(value), rank - len(self._base.event_shape))
        for term in terms:
            total = total - term
        return total

    def _transformed(self, draw: Callable[[Shape], Tensor], shape: Shape) -> Tensor:
        """Where a transform's parameters broadcast the base, each member still gets a draw of its own."""
        shape, chain, base = parse_shape(shape, "sample"), self._chain, self._base
        whole, own = self._batch_shape + self._event_shape, base.batch_shape + base.event_shape
        change = chain._codomain.event_rank - chain._domain.event_rank
        own = (1,) * (len(whole) - change - len(own)) + own
        free = len(own) - max(chain._domain.event_rank, len(base.event_shape))
        grown = [axis for axis, size in enumerate(whole[:free]) if own[axis] == 1 != size]
        if not grown:
            return chain.forward(draw(shape))
        sizes = [whole[axis] for axis in grown]
        x = draw([*shape, *sizes]).reshape([*shape, *sizes, *own])
        for axis in reversed(grown):
            position = len(shape) + grown.index(axis)
            x = x.swapdims(position, position + 1 + axis).squeeze(position)
        return chain.forward(x)
