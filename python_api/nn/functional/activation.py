"""Activation functions. Integer inputs become floats, except in relu."""

from __future__ import annotations

from dygrad._binding.api import api, inplace
from dygrad._binding.numbers import choice
from dygrad._binding.operands import floating, number, require_ordered
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.layout import parse_axis, parse_int
from dygrad.kernels.core.tensor import Tensor, require_tensor
from dygrad.kernels.ops import activation as ops, reduction
from dygrad.kernels.ops.copy import full
from dygrad.kernels.ops.logic import where
from dygrad.kernels.ops.random import draw_uniform
from dygrad.kernels.ops.view import reshape, unbind
from dygrad.nn.functional._windows import CHANNELS_FIRST, CHANNELS_LAST
from dygrad.tensor import take_along_axis
from dygrad.tensor.ops import sigmoid, tanh, tanh_

__all__ = ["logsigmoid",
    "celu", "elu", "elu_", "gelu", "glu", "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "hardtanh_",
    "leaky_relu", "leaky_relu_", "log_sigmoid", "maxout", "mish", "prelu", "relu", "relu6", "relu_", "rrelu",
    "selu", "sigmoid", "silu", "softplus", "softshrink", "softsign", "swiglu", "swish", "tanh", "tanh_",
    "tanhshrink", "thresholded_relu", "thresholded_relu_",
]  # fmt: skip


@api(op=ops.relu)
def relu(x: Tensor, name: str | None = None) -> Tensor:
    """`max(x, 0)`, for each element. NaN stays NaN.

    Args:
        x: The input.
        name: Unused.

    Returns:
        A tensor shaped like `x`.

    Examples:
        >>> F.relu(dygrad.to_tensor([-1.0, 2.0])).tolist()
        [0.0, 2.0]
    """
    return ops.relu(x)


@api
def relu6(x: Tensor, name: str | None = None) -> Tensor:
    """x, limited to [0, 6]."""
    return ops.hardtanh(require_tensor(x, "relu6", "x"), 0, 6)


@api
def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """x, times `negative_slope` where it is negative."""
    return ops.leaky_relu(x, number(negative_slope, "leaky_relu", "negative_slope"))


@api
def prelu(x: Tensor, weight: Tensor, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """`leaky_relu` with learned slopes. `weight` holds a single slope, or one for each channel."""
    rank = require_tensor(x, "prelu", "x").ndim
    choice(data_format, "prelu", "data_format", *CHANNELS_FIRST, *CHANNELS_LAST)
    if require_tensor(weight, "prelu", "weight")._shape in ((), (1,)):
        return ops.leaky_relu(x, reshape(weight, ()))
    axis = 1 if data_format in CHANNELS_FIRST else rank - 1
    if rank < 2 or weight._shape != (x._shape[axis],):
        raise InvalidArgumentError(
            f"prelu: weight must have one element, or one for each channel, but weight is {weight.shape} "
            f"and x is {x.shape} in the format {data_format}."
        )
    return ops.leaky_relu(x, reshape(weight, weight._shape + (1,) * (rank - 1 - axis)))


@api
def rrelu(
    x: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = True, name: str | None = None
) -> Tensor:
    """leaky_relu with slopes drawn uniformly from [lower, upper], or their mean when not training."""
    if not 0 <= number(lower, "rrelu", "lower") <= number(upper, "rrelu", "upper") <= 1:
        raise InvalidArgumentError(
            f"rrelu: 0 <= lower <= upper <= 1 must hold, but lower is {lower} and upper is {upper}."
        )
    x = floating(x, "rrelu")
    if not training or lower == upper:
        return ops.leaky_relu(x, (lower + upper) / 2)
    slopes = draw_uniform(x._shape, float(lower), float(upper), x.dtype, x._device)
    return x * where(x < 0, slopes, 1)


def _as_stored(threshold: float, x: Tensor) -> Tensor | float:
    """Rounded to a half type, so that a tensor that was filled with the threshold equals it."""
    return full((), threshold, x.dtype, x._device) if x.dtype.itemsize == 2 else threshold


@api
def thresholded_relu(
    x: Tensor, threshold: float = 1.0, value: float = 0.0, name: str | None = None
) -> Tensor:
    """x where it exceeds `threshold`, else `value`."""
    x = floating(x, "thresholded_relu")
    bound = _as_stored(number(threshold, "thresholded_relu", "threshold"), x)
    return ops.thresholded_relu(x, bound, number(value, "thresholded_relu", "value"))


@api
def elu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """x where it is positive, else alpha * (exp(x) - 1)."""
    return ops.elu(x, 1, number(alpha, "elu", "alpha"), 1)


@api
def celu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """x where it is positive, else alpha * (exp(x / alpha) - 1)."""
    if number(alpha, "celu", "alpha") == 0:
        raise InvalidArgumentError("celu: alpha must not be 0.")
    return ops.elu(require_tensor(x, "celu", "x"), 1, alpha, 1 / alpha)


@api
def selu(
    x: Tensor, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, name: str | None = None
) -> Tensor:
    """scale * elu(x, alpha)."""
    if not (number(scale, "selu", "scale") > 1 and number(alpha, "selu", "alpha") >= 0):
        raise InvalidArgumentError(
            f"selu: scale must exceed 1 and alpha must not be negative, but they are {scale} and {alpha}."
        )
    return ops.elu(require_tensor(x, "selu", "x"), scale, scale * alpha, 1)


@api(op=ops.gelu)
def gelu(x: Tensor, approximate: bool | str = False, name: str | None = None) -> Tensor:
    """x times the normal distribution function at x. True or "tanh" uses the tanh approximation."""
    if not isinstance(approximate, int | str) or approximate not in (False, True, "none", "tanh"):
        raise InvalidArgumentError(
            f"gelu: approximate must be a bool, 'none' or 'tanh', but got {approximate!r}."
        )
    return ops.gelu_tanh(x) if approximate in (True, "tanh") else ops.gelu(x)


@api(op=ops.silu)
def silu(x: Tensor, inplace: bool = False, name: str | None = None) -> Tensor:
    """x * sigmoid(x)."""
    return ops.silu.inplace(x) if inplace else ops.silu(x)


@api(op=ops.silu)
def swish(x: Tensor, name: str | None = None) -> Tensor:
    """x * sigmoid(x)."""
    return ops.silu(x)


@api(op=ops.mish)
def mish(x: Tensor, name: str | None = None) -> Tensor:
    """x * tanh(softplus(x))."""
    return ops.mish(x)


@api(op=ops.hardswish)
def hardswish(x: Tensor, name: str | None = None) -> Tensor:
    """x * relu6(x + 3) / 6."""
    return ops.hardswish(x)


@api
def hardsigmoid(x: Tensor, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None) -> Tensor:
    """slope * x + offset, limited to [0, 1]."""
    return ops.hardsigmoid(x, number(slope, "hardsigmoid", "slope"), number(offset, "hardsigmoid", "offset"))


@api
def hardtanh(x: Tensor, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Tensor:
    """x, limited to [min, max]."""
    require_ordered(number(min, "hardtanh", "min"), number(max, "hardtanh", "max"), "hardtanh")
    return ops.hardtanh(x, min, max)


@api
def hardshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """0 where |x| is less than `threshold`, else x."""
    x = floating(x, "hardshrink")
    return ops.hardshrink(x, _as_stored(number(threshold, "hardshrink", "threshold"), x))


@api
def softshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """x, moved toward 0 by `threshold` and no further than 0."""
    if not number(threshold, "softshrink", "threshold") >= 0:
        raise InvalidArgumentError(f"softshrink: threshold must not be negative, but got {threshold}.")
    return ops.softshrink(floating(x, "softshrink"), threshold)


@api(op=ops.tanhshrink)
def tanhshrink(x: Tensor, name: str | None = None) -> Tensor:
    """x - tanh(x)."""
    return ops.tanhshrink(x)


@api(op=ops.softsign)
def softsign(x: Tensor, name: str | None = None) -> Tensor:
    """x / (1 + |x|)."""
    return ops.softsign(x)


@api(op=ops.log_sigmoid)
def log_sigmoid(x: Tensor, name: str | None = None) -> Tensor:
    """log(sigmoid(x)), accurate at both ends."""
    return ops.log_sigmoid(x)


@api
def softplus(x: Tensor, beta: float = 1, threshold: float = 20, name: str | None = None) -> Tensor:
    """log(1 + exp(beta * x)) / beta, or x where beta * x exceeds `threshold`."""
    if number(beta, "softplus", "beta") == 0:
        raise InvalidArgumentError("softplus: beta must not be 0.")
    return ops.softplus(x, beta, number(threshold, "softplus", "threshold"))


def _halves(x: Tensor, axis: int, op: str) -> tuple[Tensor, Tensor]:
    axis = parse_axis(axis, require_tensor(x, op, "x").ndim, op)
    if x.ndim == 0 or x._shape[axis] % 2:
        raise InvalidArgumentError(f"{op}: axis {axis} of x must have an even size, but x is {x.shape}.")
    # Unbinding has one node for both halves, whose gradient is a single concat.
    first, second = unbind(
        reshape(x, (*x._shape[:axis], 2, x._shape[axis] // 2, *x._shape[axis + 1 :])), axis
    )
    return first, second


@api
def glu(x: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The first half of x along `axis`, times the sigmoid of the second."""
    values, gates = _halves(x, axis, "glu")
    return values * ops.sigmoid(gates)


@api
def swiglu(x: Tensor, y: Tensor | None = None, name: str | None = None) -> Tensor:
    """silu(x) * y. Without y, the two are the halves of x's last axis."""
    gates, values = _halves(x, -1, "swiglu") if y is None else (x, require_tensor(y, "swiglu", "y"))
    return ops.swiglu(gates, values)


@api
def maxout(x: Tensor, groups: int, axis: int = 1, name: str | None = None) -> Tensor:
    """The largest of each run of `groups` channels along `axis`."""
    axis = parse_axis(axis, require_tensor(x, "maxout", "x").ndim, "maxout")
    groups, shape = parse_int(groups, "maxout", "groups"), x._shape
    if groups < 1 or not shape or shape[axis] % groups:
        raise InvalidArgumentError(
            f"maxout: groups must divide the size of axis {axis}, but groups is {groups} and x is {x.shape}."
        )
    grouped = reshape(x, (*shape[:axis], shape[axis] // groups, groups, *shape[axis + 1 :]))
    # As in max_pool, the first of equal values gets the gradient.
    return take_along_axis(grouped, reduction.argmax(grouped, axis + 1, True), axis + 1).squeeze(axis + 1)


relu_ = inplace(relu, method=False)
leaky_relu_ = inplace(leaky_relu, method=False)
thresholded_relu_ = inplace(thresholded_relu, method=False)
elu_ = inplace(elu, method=False)
hardtanh_ = inplace(hardtanh, method=False)


logsigmoid = log_sigmoid
