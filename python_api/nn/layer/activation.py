"""Activations as layers."""

from __future__ import annotations

from collections.abc import Callable
from inspect import signature
from typing import Any

from dygrad._binding.numbers import choice
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.nn import functional as F
from dygrad.nn.functional import activation
from dygrad.nn.initializer import Constant
from dygrad.nn.layer.layers import Layer
from dygrad.nn.param_attr import ParamAttrLike

__all__ = [
    "CELU", "ELU", "GELU", "GLU", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh", "LeakyReLU",
    "LogSigmoid", "LogSoftmax", "Maxout", "Mish", "PReLU", "RReLU", "ReLU", "ReLU6", "SELU", "SiLU",
    "Sigmoid", "Silu", "Softmax", "Softmax2D", "Softplus", "Softshrink", "Softsign", "Swish", "Tanh",
    "Tanhshrink", "ThresholdedReLU",
]  # fmt: skip


def named_activation(name: str, op: str, arg: str) -> Callable[[Tensor], Tensor]:
    """The activation in nn.functional that a layer's argument names."""
    spelling = {"hard_swish": "hardswish", "hard_sigmoid": "hardsigmoid"}.get(str(name), name)
    return getattr(F, choice(spelling, op, arg, *activation.__all__, "softmax", "log_softmax"))


class _Activation(Layer):
    """Keeps each argument of its constructor under the same name, after an underscore."""

    _shown: tuple[str, ...] = ()  # What repr prints, if not the constructor's arguments.

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name

    def extra_repr(self) -> str:
        built_in: Any = next(kind for kind in type(self).__mro__ if kind.__module__ == __name__)
        keys = self._shown or list(signature(built_in.__init__).parameters)[1:]
        return ", ".join(f"{key}={getattr(self, '_' + key)}" for key in keys if key != "name" or self._name)


class ReLU(_Activation):
    """Applies `max(x, 0)` to each element.

    Args:
        name: Unused.

    Shape:
        The output is shaped like the input.

    Examples:
        >>> nn.ReLU()(dygrad.to_tensor([-1.0, 2.0])).tolist()
        [0.0, 2.0]
    """

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x)


class ReLU6(_Activation):
    """Applies `functional.relu6`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu6(x)


class Tanh(_Activation):
    """Applies the hyperbolic tangent to each element.

    Args:
        name: Unused.

    Shape:
        The output is shaped like the input.

    Examples:
        >>> nn.Tanh()(dygrad.to_tensor([-20.0, 0.0])).tolist()
        [-1.0, 0.0]
    """

    def forward(self, x: Tensor) -> Tensor:
        return F.tanh(x)


class Sigmoid(_Activation):
    """Applies `1 / (1 + exp(-x))` to each element.

    Args:
        name: Unused.

    Shape:
        The output is shaped like the input.

    Examples:
        >>> nn.Sigmoid()(dygrad.to_tensor([0.0, 30.0])).tolist()
        [0.5, 1.0]
    """

    def forward(self, x: Tensor) -> Tensor:
        return F.sigmoid(x)


class LogSigmoid(_Activation):
    """Applies `functional.log_sigmoid`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.log_sigmoid(x)


class Hardsigmoid(_Activation):
    """Applies `functional.hardsigmoid`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardsigmoid(x)


class Hardswish(_Activation):
    """Applies `functional.hardswish`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardswish(x)


class Swish(_Activation):
    """Applies `functional.swish`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.swish(x)


class Mish(_Activation):
    """Applies `functional.mish`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.mish(x)


class Softsign(_Activation):
    """Applies `functional.softsign`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.softsign(x)


class Tanhshrink(_Activation):
    """Applies `functional.tanhshrink`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.tanhshrink(x)


class LeakyReLU(_Activation):
    """Keeps positive elements, and multiplies the others by a slope.

    Args:
        negative_slope: The slope below zero.
        name: Unused.

    Shape:
        The output is shaped like the input.

    Examples:
        >>> nn.LeakyReLU(0.25)(dygrad.to_tensor([-2.0, 2.0])).tolist()
        [-0.5, 2.0]
    """

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__(name)
        self._negative_slope = negative_slope

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self._negative_slope)


class ThresholdedReLU(_Activation):
    """Applies `functional.thresholded_relu`."""

    def __init__(self, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> None:
        super().__init__(name)
        self._threshold = threshold
        self._value = value

    def forward(self, x: Tensor) -> Tensor:
        return F.thresholded_relu(x, self._threshold, self._value)


class RReLU(_Activation):
    """Applies `functional.rrelu`."""

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, name: str | None = None) -> None:
        super().__init__(name)
        self._lower = lower
        self._upper = upper

    def forward(self, x: Tensor) -> Tensor:
        return F.rrelu(x, self._lower, self._upper, self.training)


class ELU(_Activation):
    """Applies `functional.elu`."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(name)
        self._alpha = alpha

    def forward(self, x: Tensor) -> Tensor:
        return F.elu(x, self._alpha)


class CELU(_Activation):
    """Applies `functional.celu`."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(name)
        self._alpha = alpha

    def forward(self, x: Tensor) -> Tensor:
        return F.celu(x, self._alpha)


class SELU(_Activation):
    """Applies `functional.selu`."""

    def __init__(
        self, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, name: str | None = None
    ) -> None:
        super().__init__(name)
        self._scale = scale
        self._alpha = alpha

    def forward(self, x: Tensor) -> Tensor:
        return F.selu(x, self._scale, self._alpha)


class GELU(_Activation):
    """Multiplies each element by the standard normal distribution function at that element.

    Args:
        approximate: True or "tanh" uses the tanh approximation.
        name: Unused.

    Shape:
        The output is shaped like the input.

    Examples:
        >>> round(nn.GELU()(dygrad.to_tensor(1.0)).item(), 4)
        0.8413
    """

    def __init__(self, approximate: bool | str = False, name: str | None = None) -> None:
        super().__init__(name)
        self._approximate = approximate

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x, self._approximate)


class Silu(_Activation):
    """Applies `functional.silu`."""

    def __init__(self, inplace: bool = False, name: str | None = None) -> None:
        super().__init__(name)
        self._inplace = inplace

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x, self._inplace)


class Hardtanh(_Activation):
    """Applies `functional.hardtanh`."""

    def __init__(self, min: float = -1.0, max: float = 1.0, name: str | None = None) -> None:
        super().__init__(name)
        self._min = min
        self._max = max

    def forward(self, x: Tensor) -> Tensor:
        return F.hardtanh(x, self._min, self._max)


class Hardshrink(_Activation):
    """Applies `functional.hardshrink`."""

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(name)
        self._threshold = threshold

    def forward(self, x: Tensor) -> Tensor:
        return F.hardshrink(x, self._threshold)


class Softshrink(_Activation):
    """Applies `functional.softshrink`."""

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(name)
        self._threshold = threshold

    def forward(self, x: Tensor) -> Tensor:
        return F.softshrink(x, self._threshold)


class Softplus(_Activation):
    """Applies `functional.softplus`."""

    def __init__(self, beta: float = 1, threshold: float = 20, name: str | None = None) -> None:
        super().__init__(name)
        self._beta = beta
        self._threshold = threshold

    def forward(self, x: Tensor) -> Tensor:
        return F.softplus(x, self._beta, self._threshold)


class GLU(_Activation):
    """Applies `functional.glu`."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name)
        self._axis = axis

    def forward(self, x: Tensor) -> Tensor:
        return F.glu(x, self._axis)


class Maxout(_Activation):
    """Applies `functional.maxout`."""

    def __init__(self, groups: int, axis: int = 1, name: str | None = None) -> None:
        super().__init__(name)
        self._groups = groups
        self._axis = axis

    def forward(self, x: Tensor) -> Tensor:
        return F.maxout(x, self._groups, self._axis)


class Softmax(_Activation):
    """Turns scores into probabilities, `exp(x) / sum(exp(x))`, along an axis.

    Args:
        axis: The axis that sums to 1.
        name: Unused.

    Shape:
        The output is shaped like the input.

    Examples:
        >>> nn.Softmax()(dygrad.ones([1, 2])).tolist()
        [[0.5, 0.5]]
    """

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name)
        self._axis = axis

    def forward(self, x: Tensor) -> Tensor:
        return F.softmax(x, self._axis)


class LogSoftmax(_Activation):
    """Applies `functional.log_softmax`."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name)
        self._axis = axis

    def forward(self, x: Tensor) -> Tensor:
        return F.log_softmax(x, self._axis)


class Softmax2D(_Activation):
    """Softmax over the channels of images shaped [C, H, W] or [N, C, H, W]."""

    def forward(self, x: Tensor) -> Tensor:
        if require_tensor(x, "Softmax2D", "x").ndim not in (3, 4):
            raise InvalidArgumentError(f"Softmax2D: x must have 3 or 4 axes, but it is {x.shape}.")
        return F.softmax(x, -3)


class PReLU(_Activation):
    """Applies `functional.prelu`, with `num_parameters` learned slopes that start at `init`."""

    _shown = ("num_parameters", "data_format", "init", "dtype", "name")

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: ParamAttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self._num_parameters = num_parameters
        self._init = init
        self._data_format = data_format
        self._weight = self.create_parameter(
            [num_parameters], attr=weight_attr, default_initializer=Constant(init)
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self._data_format)


SiLU = Silu
