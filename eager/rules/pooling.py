"""Gradients of pooling. Higher orders come from the composites of the gradient ops."""

from dygrad.eager.rule import rule
from dygrad.kernels.ops.pooling import avg_pool, max_pool, tap_maxima
from dygrad.kernels.ops.pooling_grad import avg_pool_grad, max_pool_grad

for _op in (max_pool, tap_maxima):
    rule(_op, x=lambda g, positions, x_shape: max_pool_grad(g[0], positions, x_shape))
rule(
    avg_pool,
    x=lambda g, x_shape, window, stride, padding, dilation, ceil_mode, exclusive, divisor: avg_pool_grad(
        g, x_shape, window, stride, padding, dilation, ceil_mode, exclusive, divisor
    ),
)
