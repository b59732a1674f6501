"""Functions of random values, with their inverses and the determinants of their Jacobians."""

import math
from collections.abc import Callable, Sequence

import dygrad
from dygrad._binding.arguments import existing_axis
from dygrad._binding.numbers import integer
from dygrad._binding.operands import floating
from dygrad.distribution import constraint, variable
from dygrad.distribution.distribution import (
    Parameter,
    Shape,
    parameters,
)
from dygrad.distribution.transformed_distribution import (
    ChainTransform,
    Transform,
    Type,
    log_growth,
    transform_list,
)
from dygrad.distribution.variable import Variable
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.kernels.core.layout import parse_int, parse_shape
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops.activation import log_sigmoid, sigmoid, tanh
from dygrad.kernels.ops.math import (
    atanh,
    exp,
    log,
    log1p,
)
from dygrad.kernels.ops.softmax import softmax

__all__ = [
    "AbsTransform", "AffineTransform", "ChainTransform", "ExpTransform", "IndependentTransform",
    "PowerTransform", "ReshapeTransform", "SigmoidTransform", "SoftmaxTransform", "StackTransform",
    "StickBreakingTransform", "TanhTransform", "Transform",
]  # fmt: skip

_VECTORS = variable.Independent(variable.real, 1)
_SIMPLEX = Variable(False, 1, constraint.simplex)


class AbsTransform(Transform):
    """`abs(x)`. The inverse and its Jacobian are pairs, with the negative solution first."""

    _type, _codomain = Type.SURJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return abs(x)

    def _inverse(self, y: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        return -y, y

    def _inverse_log_det_jacobian(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return y.new_zeros([]), y.new_zeros([])


class AffineTransform(Transform):
    """loc + scale * x. As in Paddle, its Jacobians have the shape of `scale`."""

    _type = Type.BIJECTION

    def __init__(self, loc: Parameter, scale: Parameter) -> None:
        (self.loc, self.scale), _ = parameters("AffineTransform", loc=loc, scale=scale)

    def _forward(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return log(abs(self.scale))

    def _forward_shape(self, shape: Shape) -> Shape:
        return tuple(dygrad.broadcast_shape(dygrad.broadcast_shape(shape, self.loc.shape), self.scale.shape))

    _inverse_shape = _forward_shape


class ExpTransform(Transform):
    """exp(x)."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return exp(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return log(y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


class PowerTransform(Transform):
    """x to the `power`."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def __init__(self, power: Parameter) -> None:
        (self.power,), _ = parameters("PowerTransform", power=power)

    def _forward(self, x: Tensor) -> Tensor:
        return x**self.power

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.power)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return log(abs(self.power * x ** (self.power - 1)))

    def _forward_shape(self, shape: Shape) -> Shape:
        return tuple(dygrad.broadcast_shape(shape, self.power.shape))

    _inverse_shape = _forward_shape


class SigmoidTransform(Transform):
    """1 / (1 + exp(-x))."""

    _codomain = Variable(False, 0, constraint.Range(0, 1))

    def _forward(self, x: Tensor) -> Tensor:
        return sigmoid(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return log(y) - log1p(-y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return log_sigmoid(x) + log_sigmoid(-x)


class TanhTransform(Transform):
    """tanh(x)."""

    _type, _codomain = Type.BIJECTION, Variable(False, 0, constraint.Range(-1, 1))

    def _forward(self, x: Tensor) -> Tensor:
        return tanh(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return atanh(y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return log_sigmoid(2 * x) + log_sigmoid(-2 * x) + math.log(4)


class SoftmaxTransform(Transform):
    """The softmax of the last axis. It is not one to one, so it has no Jacobian determinant."""

    _type, _domain, _codomain = Type.OTHER, _VECTORS, _SIMPLEX

    def _forward(self, x: Tensor) -> Tensor:
        return softmax(floating(x, "SoftmaxTransform"), -1)

    def _inverse(self, y: Tensor) -> Tensor:
        return log(y)


class StickBreakingTransform(Transform):
    """Maps n numbers to n + 1 probabilities that sum to 1. Zeros give equal probabilities."""

    _type, _domain, _codomain = Type.BIJECTION, _VECTORS, _SIMPLEX

    def _forward(self, x: Tensor) -> Tensor:
        taken, left = self._log_fractions(x)
        none = taken.new_zeros([*x._shape[:-1], 1])
        return exp(dygrad.concat([taken, none], -1) + dygrad.concat([none, left], -1))

    def _inverse(self, y: Tensor) -> Tensor:
        pieces = floating(y, "StickBreakingTransform")[..., :-1]
        return log(pieces) - log1p(-pieces.cumsum(-1)) + self._offsets(pieces)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        taken, left = self._log_fractions(x)
        return (taken + left).sum(-1)

    def _forward_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], shape[-1] + 1)

    def _inverse_shape(self, shape: Shape) -> Shape:
        return (*shape[:-1], shape[-1] - 1)

    def _offsets(self, x: Tensor) -> Tensor:
        return log(dygrad.arange(x._shape[-1], 0, -1, x.dtype, device=x.place))

    def _log_fractions(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The fraction of the rest that each break takes, and the length that it leaves."""
        x = floating(x, "StickBreakingTransform")
        logits = x - self._offsets(x)
        return log_sigmoid(logits), log_sigmoid(-logits).cumsum(-1)


class ReshapeTransform(Transform):
    """Gives the last axes, of `in_event_shape`, the shape `out_event_shape`."""

    _type = Type.BIJECTION

    def __init__(self, in_event_shape: Shape, out_event_shape: Shape) -> None:
        op = "ReshapeTransform"
        self.in_event_shape = before = parse_shape(in_event_shape, op, "in_event_shape")
        self.out_event_shape = after = parse_shape(out_event_shape, op, "out_event_shape")
        if math.prod(before) != math.prod(after):
            raise InvalidArgumentError(
                f"{op}: {list(before)} and {list(after)} must have equally many elements."
            )
        self._domain = variable.Independent(variable.real, len(before))
        self._codomain = variable.Independent(variable.real, len(after))

    def _forward(self, x: Tensor) -> Tensor:
        return x.reshape(self._forward_shape(x._shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self._inverse_shape(y._shape))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x.new_zeros(self._batch(x._shape, self.in_event_shape))

    def _forward_shape(self, shape: Shape) -> Shape:
        return self._batch(shape, self.in_event_shape) + self.out_event_shape

    def _inverse_shape(self, shape: Shape) -> Shape:
        return self._batch(shape, self.out_event_shape) + self.in_event_shape

    def _batch(self, shape: Shape, event: tuple[int, ...]) -> tuple[int, ...]:
        count = len(shape) - len(event)
        if tuple(shape[count:]) != event:
            raise InvalidArgumentError(
                f"ReshapeTransform: the shape must end in {list(event)}, but it is {list(shape)}."
            )
        return tuple(shape[:count])


class IndependentTransform(Transform):
    """`base` with more axes in each event, so that its Jacobians add up over them."""

    def __init__(self, base: Transform, reinterpreted_batch_rank: int) -> None:
        op = "IndependentTransform"
        if not isinstance(base, Transform):
            raise InvalidTypeError(f"{op}: base must be a Transform, not a {type(base).__name__}.")
        self._base, count = base, integer(reinterpreted_batch_rank, op, "reinterpreted_batch_rank", 1)
        self._domain = variable.Independent(base._domain, count)
        self._codomain = variable.Independent(base._codomain, count)

    def _is_injective(self) -> bool:
        return self._base._is_injective()

    def _forward(self, x: Tensor) -> Tensor:
        return self._base.forward(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._base.inverse(y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return log_growth(self._base, x, self._domain.event_rank)

    def _forward_shape(self, shape: Shape) -> Shape:
        return self._base.forward_shape(shape)

    def _inverse_shape(self, shape: Shape) -> Shape:
        return self._base.inverse_shape(shape)


class StackTransform(Transform):
    """Applies each of `transforms` to one slice along `axis`."""

    def __init__(self, transforms: Sequence[Transform], axis: int = 0) -> None:
        if not transform_list(transforms, "StackTransform"):
            raise InvalidTypeError("StackTransform: transforms must not be empty.")
        self.transforms, self.axis = transforms, parse_int(axis, "StackTransform", "axis")
        self._domain = Variable(False, max(part._domain.event_rank for part in transforms))
        self._codomain = Variable(False, max(part._codomain.event_rank for part in transforms))

    def _is_injective(self) -> bool:
        return all(part._is_injective() for part in self.transforms)

    def _forward(self, x: Tensor) -> Tensor:
        return self._each(lambda part, piece: part.forward(piece), x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._each(lambda part, piece: part.inverse(piece), y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return self._each(lambda part, piece: log_growth(part, piece, self._domain.event_rank), x)

    def _each(self, function: Callable[[Transform, Tensor], Tensor], x: Tensor) -> Tensor:
        axis = existing_axis(x, self.axis, "StackTransform")
        if x._shape[axis] != len(self.transforms):
            raise InvalidArgumentError(
                f"StackTransform: axis {self.axis} of {x.shape} must have size {len(self.transforms)}."
            )
        return dygrad.stack(list(map(function, self.transforms, x.unbind(axis))), axis)
