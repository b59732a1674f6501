import numpy as np

from dygrad.kernels.ops.batch_norm_grad import batch_norm_grad
from dygrad.kernels.ops.group_norm_grad import group_norm_grad
from dygrad.kernels.ops.layer_norm_grad import layer_norm_grad
from tests.ops.normalization import LAYOUTS, WIDE, average, other_axes, per_channel, standardize
from tests.ops.table import cases, constant, error, normal, sample, uniform


def layer_reference(g, x, weight, axis, epsilon, centers, affine):
    axes, leading = range(axis, x.ndim), tuple(range(axis))
    rows, factor = standardize(x, axes, epsilon, centers)
    weighted = g if weight is None else g * weight.reshape(x.shape[axis:])
    x_grad = factor * (weighted - rows * average(weighted * rows, axes) - centers * average(weighted, axes))
    if not affine:
        return x_grad, np.zeros(0), np.zeros(0)
    return x_grad, (g * rows).sum(leading).ravel(), g.sum(leading).ravel()


cases(
    layer_norm_grad,
    reference=layer_reference,
    dtypes=WIDE,
    samples=[
        sample(normal(3, 35), normal(3, 35), normal(35), 1, 1e-5, True, True),
        sample(normal(2, 3, 2), normal(2, 3, 2), None, 1, 0.1, True, False),
        sample(normal(3, 11), normal(3, 11), normal(11), 1, 1e-5, False, True),
        sample(normal(0, 3), normal(0, 3), None, 1, 1e-5, False, True),
    ],
    errors=[error(ValueError, "shape", normal(2, 2), normal(2, 3), None, 1, 1e-5, True, True)],
)


def group_reference(g, x, weight, groups, epsilon):
    rows = (len(x), groups, int(np.prod(x.shape[1:])) // groups)
    weighted = g if weight is None else g * weight.reshape(per_channel(x, 1))
    x_grad = layer_reference(weighted.reshape(rows), x.reshape(rows), None, 2, epsilon, True, False)[0]
    standard = standardize(x.reshape(rows), [2], epsilon)[0].reshape(x.shape)
    return x_grad.reshape(x.shape), (g * standard).sum(other_axes(x, 1)), g.sum(other_axes(x, 1))


cases(
    group_norm_grad,
    reference=group_reference,
    dtypes=WIDE,
    samples=[
        sample(0.5 * normal(2, 4, 11), normal(2, 4, 11), normal(4), 2, 1e-5),
        sample(normal(3, 9), normal(3, 9), None, 3, 0.1),
        sample(normal(0, 2, 3), normal(0, 2, 3), None, 2, 0.1),
    ],
    errors=[error(ValueError, "shape", normal(2, 2), normal(2, 4), None, 2, 0.1)],
)


def batch_reference(g, x, mean, variance, weight, rectified, axis, epsilon, fixed):
    shape, axes = per_channel(x, axis), other_axes(x, axis)
    g = g if rectified is None else g * (rectified > 0)
    factor = 1 / np.sqrt(variance.reshape(shape) + epsilon)
    standard = (x - mean.reshape(shape)) * factor
    rest = g if fixed else g - average(g, axes) - standard * average(g * standard, axes)
    x_grad = rest * factor * (1 if weight is None else weight.reshape(shape))
    return x_grad, (g * standard).sum(axes), g.sum(axes), np.zeros(0) if rectified is None else g


cases(
    batch_norm_grad,
    reference=batch_reference,
    dtypes=WIDE,
    samples=[
        sample(
            0.25 * normal(*shape),
            normal(*shape),
            normal(shape[axis]),
            uniform(shape[axis], low=1, high=2),
            None if variant == 1 else normal(shape[axis]),
            None if variant % 2 else constant(np.maximum(normal(*shape), 0)),
            axis,
            0.01,
            variant == 3,
        )
        for variant, (shape, axis) in enumerate(LAYOUTS)
    ],
    errors=[
        error(
            ValueError, "shape", normal(2, 2), normal(2, 3), normal(3), normal(3), None, None, 1, 0.1, False
        )
    ],
)
