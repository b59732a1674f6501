import math

from dygrad.kernels.ops.matmul_grad import linear_grad
from tests.ops.table import cases, error, normal, sample


def weight_and_bias(x, g, transposed):
    x, g = (each.reshape(math.prod(each.shape[:-1]), each.shape[-1]) for each in (x, g))
    return g.T @ x if transposed else x.T @ g, g.sum(0)


cases(
    linear_grad,
    reference=weight_and_bias,
    samples=[
        sample(normal(5, 3), normal(5, 4), False),
        sample(normal(2, 3, 4), normal(2, 3, 2), True),
        sample(normal(3), normal(2), False),
        sample(normal(0, 3), normal(0, 2), False),
        sample(normal(4, 0), normal(4, 2), True),
    ],
    errors=[
        error(ValueError, r"g must be \w+ of shape \[2, 4\]", normal(2, 3), normal(3, 4), False),
        error(ValueError, "need an axis", normal(), normal(), False),
    ],
)
