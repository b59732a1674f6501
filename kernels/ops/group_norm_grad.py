"""The gradient of group normalization."""

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.dispatch.declare import general
from dygrad.kernels.ops._axes import Spec
from dygrad.kernels.ops._gradients import check_gradient
from dygrad.kernels.ops._normalization import by_channel, channel_shape, scaled_and_shifted
from dygrad.kernels.ops.group_norm import by_group, check_groups, group_norm
from dygrad.kernels.ops.layer_norm_grad import layer_norm_grad
from dygrad.kernels.ops.reduction import sum
from dygrad.kernels.ops.view import reshape


def _infer(g: Tensor, x: Tensor, weight: Tensor | None, groups: int, epsilon: float) -> list[Spec]:
    sums = check_groups(x, weight, None, groups, epsilon)
    check_gradient("group_norm_grad", g, x._shape, x.dtype)
    return [(x._shape, x.dtype), sums, sums]


def _group_norm_grad(
    g: Tensor, x: Tensor, weight: Tensor | None, groups: int, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    weighted = by_group(scaled_and_shifted(g, weight, None, channel_shape(x._shape, 1)), groups)
    x_grad = layer_norm_grad(weighted, by_group(x, groups), None, 2, epsilon, True, False)[0]
    products = by_channel(g * group_norm(x, None, None, groups, epsilon), 1)
    return reshape(x_grad, x._shape), sum(products, (0, 2), False), sum(by_channel(g, 1), (0, 2), False)


group_norm_grad = general(
    "group_norm_grad",
    "g, x, weight?",
    "groups, epsilon",
    FLOATS,
    infer=_infer,
    composite=_group_norm_grad,
    outputs="x_grad, weight_grad, bias_grad",
    training=True,
)
