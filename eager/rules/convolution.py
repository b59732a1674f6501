"""conv, conv_transpose and conv_weight_grad differentiate into each other."""

from dygrad.eager.rule import rule
from dygrad.kernels.core.tensor import Tensor
from dygrad.kernels.ops import reduction
from dygrad.kernels.ops._axes import Shape
from dygrad.kernels.ops._windows import tight_padding
from dygrad.kernels.ops.convolution import conv, conv_transpose
from dygrad.kernels.ops.convolution_grad import conv_weight_grad


def _for_x(
    g: Tensor, weight: Tensor, x_shape: Shape, stride: Shape, padding: Shape, dilation: Shape, groups: int
) -> Tensor:
    padding = tight_padding(x_shape[2:], g._shape[2:], weight._shape[2:], stride, padding, dilation)
    return conv_transpose(g, weight, None, stride, padding, dilation, groups)


def _for_bias(g: Tensor) -> Tensor:
    return reduction.sum(g, (0, *range(2, g.ndim)), False)


rule(
    conv,
    x=_for_x,
    weight=lambda g, x, weight_shape, stride, padding, dilation, groups: conv_weight_grad(
        x, g, weight_shape, stride, padding, dilation, groups
    ),
    bias=_for_bias,
)
rule(
    conv_transpose,
    x=lambda g, weight, stride, padding, dilation, groups: conv(
        g, weight, None, stride, padding, dilation, groups
    ),
    weight=lambda g, x, weight_shape, stride, padding, dilation, groups: conv_weight_grad(
        g, x, weight_shape, stride, padding, dilation, groups
    ),
    bias=_for_bias,
)
rule(
    conv_weight_grad,
    x=lambda gg, g, x_shape, stride, padding, dilation, groups: _for_x(
        g, gg, x_shape, stride, padding, dilation, groups
    ),
    g=lambda gg, x, stride, padding, dilation, groups: conv(x, gg, None, stride, padding, dilation, groups),
)
