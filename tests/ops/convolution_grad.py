from dygrad.kernels.ops import convolution_grad as ops
from tests.ops.convolution import PLAIN, PROBLEMS, conv_weight_grad, result_shape
from tests.ops.table import cases, error, normal, sample

cases(
    ops.conv_weight_grad,
    reference=conv_weight_grad,
    samples=[
        sample(normal(*x), normal(*result_shape(x, weight, *settings)), weight, *settings)
        for x, weight, *settings in PROBLEMS
    ],
    errors=[error(ValueError, r"g must be \[1, 2, 3\]", normal(1, 2, 4), normal(1, 2, 4), (2, 2, 2), *PLAIN)],
)
