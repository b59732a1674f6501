"""Gradients of sampling at points. Higher orders come from the composites of the gradient ops."""

from dygrad.eager.rule import rule
from dygrad.kernels.ops.grid import grid_sample
from dygrad.kernels.ops.grid_grad import grid_sample_grad, grid_sample_point_grad

rule(
    grid_sample,
    x=lambda g, grid, is_nearest, padding, align_corners, x_shape: grid_sample_grad(
        g, grid, is_nearest, padding, align_corners, x_shape
    ),
    grid=lambda g, x, grid, is_nearest, padding, align_corners: grid_sample_point_grad(
        g, x, grid, is_nearest, padding, align_corners
    ),
)
