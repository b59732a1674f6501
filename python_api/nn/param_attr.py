"""How one parameter is named, initialized and trained."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from dygrad._binding.api import api
from dygrad._binding.numbers import real
from dygrad.kernels.core.errors import InvalidArgumentError, InvalidTypeError
from dygrad.regularizer import WeightDecayRegularizer

__all__ = ["ParamAttr"]


@api
class ParamAttr:
    """Settings for one parameter, given to a layer as `weight_attr` or `bias_attr`.

    Args:
        name: The parameter's name, in place of a generated one.
        initializer: What fills it at the start. An initializer's class stands for its defaults.
        learning_rate: A factor for the optimizer's rate.
        regularizer: An `L1Decay` or `L2Decay` to use in place of the optimizer's. With `AdamW` it is in
            addition.
        trainable: False freezes it.
        do_model_average: Kept on the parameter, and has no effect.
        need_clip: False keeps its gradient out of the optimizer's `grad_clip`.

    Examples:
        >>> attr = dygrad.ParamAttr(initializer=nn.initializer.Constant(2), trainable=False)
        >>> weight = nn.Linear(1, 2, weight_attr=attr).weight
        >>> weight.tolist(), weight.trainable
        ([[2.0, 2.0]], False)
    """

    def __init__(
        self,
        name: str | None = None,
        initializer: Callable[..., Any] | None = None,
        learning_rate: float = 1.0,
        regularizer: WeightDecayRegularizer | None = None,
        trainable: bool = True,
        do_model_average: bool = True,
        need_clip: bool = True,
    ) -> None:
        if name is not None and not isinstance(name, str):
            raise InvalidTypeError(f"ParamAttr: name must be a str, but is {name!r}.")
        if name == "":
            raise InvalidArgumentError("ParamAttr: name must not be empty.")
        if initializer is not None and not callable(initializer):
            raise InvalidTypeError(
                f"ParamAttr: initializer must be an object such as Constant(0.0), but is {initializer!r}."
            )
        if regularizer is not None and not isinstance(regularizer, WeightDecayRegularizer):
            raise InvalidTypeError(
                f"ParamAttr: regularizer must be an L1Decay or an L2Decay, but is {regularizer!r}."
            )
        self.name = name
        self.initializer = initializer() if isinstance(initializer, type) else initializer
        self.learning_rate = real(learning_rate, "ParamAttr", "learning_rate")
        self.regularizer = regularizer
        self.trainable = bool(trainable)
        self.do_model_average = do_model_average
        self.need_clip = bool(need_clip)


ParamAttrLike: TypeAlias = ParamAttr | WeightDecayRegularizer | Callable[..., Any] | str | bool | None


def require_weight(weight_attr: ParamAttrLike, op: str) -> None:
    if weight_attr is False:
        raise InvalidArgumentError(f"{op}: weight_attr must not be False.")


def as_param_attr(attr: ParamAttrLike) -> ParamAttr | None:
    """The ParamAttr that a `weight_attr` or `bias_attr` stands for. False means no parameter."""
    if attr is False:
        return None
    if attr is None or attr is True:
        return ParamAttr()
    if isinstance(attr, ParamAttr):
        return attr
    if isinstance(attr, str):
        return ParamAttr(name=attr)
    if isinstance(attr, WeightDecayRegularizer):
        return ParamAttr(regularizer=attr)
    if callable(attr):
        return ParamAttr(initializer=attr)
    raise InvalidTypeError(
        "create_parameter: attr must be a ParamAttr, an initializer, a regularizer, a name or a bool, "
        f"but is {attr!r}."
    )
