"""Normalization of each instance's groups of channels. Channels come second, with a weight and bias each."""

import math

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.errors import InvalidArgumentError
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.dispatch.precision import FLOAT32_AT_O1
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._normalization import channel_shape, scaled_and_shifted
from dygrad.kernels.ops.batch_norm import check_channels
from dygrad.kernels.ops.layer_norm import layer_norm
from dygrad.kernels.ops.view import reshape


def check_groups(x: Tensor, weight: Tensor | None, bias: Tensor | None, groups: int, epsilon: float) -> Spec:
    """Returns the shape and dtype of a sum for each channel."""
    sums = check_channels("group_norm", x, 1, epsilon, weight=weight, bias=bias)
    if not 1 <= groups < 2**63 or x._shape[1] % groups:
        raise InvalidArgumentError(
            f"group_norm: num_groups must divide the {x._shape[1]} channels, but it is {groups}."
        )
    return sums


def by_group(x: Tensor, groups: int) -> Tensor:
    return reshape(x, (x._shape[0], groups, math.prod(x._shape[1:]) // groups))


def _infer(x: Tensor, weight: Tensor | None, bias: Tensor | None, groups: int, epsilon: float) -> Spec:
    check_groups(x, weight, bias, groups, epsilon)
    return x._shape, x.dtype


def _group_norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, groups: int, epsilon: float) -> Tensor:
    standard = reshape(layer_norm(by_group(x, groups), None, None, 2, epsilon), x._shape)
    return scaled_and_shifted(standard, weight, bias, channel_shape(x._shape, 1))


group_norm = general(
    "group_norm",
    "x, weight?, bias?",
    "groups, epsilon",
    FLOATS,
    infer=_infer,
    composite=_group_norm,
    precision=FLOAT32_AT_O1,
    data="x",
)
