from functools import partial

import numpy as np

import dygrad.nn.functional as F
from dygrad.kernels.core.dtype import float32, float64
from dygrad.kernels.ops import batch_norm as batch_ops, group_norm as group_ops, layer_norm as layer_ops
from tests.ops.table import cases, constant, error, normal, sample, uniform

# Beside a half type the statistics are float32, so the public functions cover the half types of such ops.
WIDE = (float32, float64)


def average(x, axes):
    axes = tuple(axes)
    return x.sum(axes, keepdims=True) / max(np.prod([x.shape[axis] for axis in axes]), 1)


def standardize(x, axes, epsilon, centers=True):
    deviations = x - average(x, axes) if centers else x
    factor = 1 / np.sqrt(average(deviations**2, axes) + epsilon)
    return deviations * factor, factor


def affine(x, weight, bias, shape):
    return x * (1 if weight is None else weight.reshape(shape)) + (0 if bias is None else bias.reshape(shape))


def layer_norm(x, weight, bias, axis, epsilon):
    return affine(standardize(x, range(axis, x.ndim), epsilon)[0], weight, bias, x.shape[axis:])


def rms_norm(x, weight, axis, epsilon):
    rows, factor = standardize(x, range(axis, x.ndim), epsilon, False)
    return affine(rows, weight, None, x.shape[axis:]), factor.reshape(x.shape[:axis])


def per_channel(x, axis):
    return (x.shape[axis],) + (1,) * (x.ndim - axis - 1)


def other_axes(x, axis):
    return tuple(other for other in range(x.ndim) if other != axis)


def fixed_batch_norm(x, mean, variance, weight, bias, residual, axis, epsilon, relu=False):
    shape = per_channel(x, axis)
    out = affine((x - mean.reshape(shape)) / np.sqrt(variance.reshape(shape) + epsilon), weight, bias, shape)
    out = out if residual is None else out + residual
    return np.maximum(out, 0) if relu else out


def batch_norm(x, weight, bias, residual, axis, epsilon, relu=False):
    mean = average(x, other_axes(x, axis))
    variance = average((x - mean) ** 2, other_axes(x, axis))
    out = fixed_batch_norm(x, mean, variance, weight, bias, residual, axis, epsilon, relu)
    return out, mean.ravel(), variance.ravel()


cases(
    layer_ops.layer_norm,
    reference=layer_norm,
    samples=[
        sample(normal(3, 67), normal(67), normal(67), 1, 1e-5),
        sample(normal(2, 3, 4), normal(12), None, 1, 0.1),
        sample(normal(2, 2, 5), None, normal(5), 2, 1e-5),
        sample(normal(7), None, None, 0, 0.0),
        sample(normal(3, 1), normal(1), normal(1), 1, 0.1),
        sample(normal(0, 3), normal(3), normal(3), 1, 1e-5),
    ],
    errors=[
        error(ValueError, r"weight must have shape \[3\]", normal(2, 3), normal(2), None, 1, 1e-5),
        error(TypeError, "bias must be float32", normal(2, 3), None, np.arange(3), 1, 1e-5),
        error(ValueError, "axis", normal(2, 3), None, None, 2, 1e-5),
        error(ValueError, "epsilon", normal(2, 3), None, None, 1, -1.0),
    ],
)
cases(
    layer_ops.rms_norm,
    reference=rms_norm,
    dtypes=WIDE,
    samples=[
        sample(normal(3, 67), normal(67), 1, 1e-5),
        sample(normal(2, 3, 4), None, 1, 0.1),
        sample(normal(5), normal(5), 0, 1e-5),
        sample(normal(0, 3), normal(3), 1, 1e-5),
    ],
    errors=[error(ValueError, "weight", normal(2, 3), normal(2), 1, 1e-5)],
)

# Long and short runs of one channel, channels last, a single value, and nothing.
LAYOUTS = [((2, 2, 35), 1), ((3, 2, 2, 2), 1), ((5, 11), 1), ((2, 3, 3), 2), ((1, 2), 1), ((0, 3, 2), 1)]


def operands(shape, axis, variant):
    """Weight, bias and residual. Each is left out in some variant."""
    given = [normal(shape[axis]), normal(shape[axis]), normal(*shape)]
    return [None if variant % 4 == place + 1 else operand for place, operand in enumerate(given)]


for op, relu in [(batch_ops.batch_norm, False), (batch_ops.batch_norm_relu, True)]:
    cases(
        op,
        reference=partial(batch_norm, relu=relu),
        dtypes=WIDE,
        samples=[
            sample(normal(*shape), *operands(shape, axis, variant), axis, 0.01)
            for variant, (shape, axis) in enumerate(LAYOUTS)
        ],
        errors=[
            error(ValueError, "weight", normal(2, 3), normal(2), None, None, 1, 1e-5),
            error(ValueError, "residual", normal(2, 3), None, None, normal(3), 1, 1e-5),
        ],
    )
for op, relu in [(batch_ops.fixed_batch_norm, False), (batch_ops.fixed_batch_norm_relu, True)]:
    cases(
        op,
        reference=partial(fixed_batch_norm, relu=relu),
        samples=[
            sample(
                normal(*shape),
                normal(shape[axis]),
                uniform(shape[axis], low=1, high=2),
                *operands(shape, axis, variant),
                axis,
                0.01,
            )
            for variant, (shape, axis) in enumerate(LAYOUTS)
        ],
        errors=[error(ValueError, "variance", normal(2, 3), normal(3), normal(2), None, None, None, 1, 0.1)],
    )


def public_layer_norm(x, shape, weight=None, bias=None, epsilon=1e-5):
    return layer_norm(x, weight, bias, x.ndim - np.size(shape), epsilon)


cases(
    F.layer_norm,
    reference=public_layer_norm,
    samples=[sample(normal(2, 5), 5), sample(normal(2, 3, 2), [3, 2], normal(3, 2), normal(6), epsilon=0.1)],
    errors=[
        error(ValueError, "normalized_shape", normal(2, 5), 2),
        error(ValueError, "normalized_shape", normal(5), [1, 5]),
        error(TypeError, "float dtype", np.arange(3), 3),
    ],
)
cases(
    lambda x, shape, weight: F.rms_norm(x, shape, weight, eps=0.1)[0],
    name="api.rms_norm",
    reference=lambda x, shape, weight: rms_norm(x, weight, x.ndim - len(shape), 0.1)[0],
    samples=[sample(normal(2, 5), [5], normal(5)), sample(normal(2, 3, 2), [3, 2], None)],
)
cases(
    lambda x, mean, variance, *args: F.batch_norm(x, mean.clone(), variance.clone(), *args, True),
    name="api.batch_norm",
    reference=lambda x, mean, variance, weight, bias: batch_norm(x, weight, bias, None, 1, 1e-5)[0],
    samples=[sample(normal(4, 3, 2), constant(np.zeros(3)), constant(np.ones(3)), normal(3), normal(3))],
    errors=[
        error(ValueError, "running_var", normal(4, 3), normal(3), normal(2), None, None),
        error(ValueError, "channel axis", normal(3), normal(3), normal(3), None, None),
    ],
)


def group_norm(x, groups, epsilon=1e-5, weight=None, bias=None, data_format="NCHW"):
    axis = 1 if data_format[1] == "C" else x.ndim - 1
    first = np.moveaxis(x, axis, 1)
    rows = standardize(first.reshape(len(x), groups, int(np.prod(first.shape[1:])) // groups), [2], epsilon)[
        0
    ]
    return affine(np.moveaxis(rows.reshape(first.shape), 1, axis), weight, bias, per_channel(x, axis))


cases(
    group_ops.group_norm,
    reference=lambda x, weight, bias, groups, epsilon: group_norm(x, groups, epsilon, weight, bias),
    samples=[
        sample(normal(2, 4, 11), normal(4), normal(4), 2, 1e-5),
        sample(normal(3, 2, 2, 2), None, normal(2), 1, 0.1),
        sample(normal(2, 9), normal(9), None, 3, 0.1),
        sample(normal(0, 2, 3), normal(2), normal(2), 2, 0.1),
    ],
    errors=[error(ValueError, "num_groups", normal(2, 4), None, None, 0, 0.1)],
)
cases(
    F.group_norm,
    reference=group_norm,
    samples=[
        sample(normal(2, 4, 3), 2, 0.1, normal(4), normal(4)),
        sample(normal(2, 2, 3, 4), 2, bias=normal(4), data_format="NHWC"),
        sample(normal(2, 8), 2, weight=normal(8)),
    ],
    errors=[
        error(ValueError, "num_groups", normal(2, 4, 3), 3),
        error(ValueError, "weight", normal(2, 4, 3), 2, weight=normal(2)),
        error(ValueError, "data_format", normal(2, 4, 3), 2, data_format="CHW"),
    ],
)
cases(
    F.instance_norm,
    reference=lambda x, weight, data_format: group_norm(x, len(weight), 1e-5, weight, None, data_format),
    samples=[
        sample(normal(2, 3, 5), weight=normal(3), data_format="NCL"),
        sample(normal(2, 2, 3, 2), weight=normal(2), data_format="NHWC"),
    ],
    errors=[error(TypeError, "running_mean", normal(2, 3, 5), use_input_stats=False)],
)


def local_response_norm(x, size, alpha, beta=0.75, k=1.0, data_format="NCHW"):
    axis = 1 if data_format[1] == "C" else x.ndim - 1
    offsets = np.arange(x.shape[axis])[:, None] - np.arange(x.shape[axis])
    near = (offsets >= -(size // 2)) & (offsets <= (size - 1) // 2)
    return x / (k + alpha / size * np.moveaxis(np.moveaxis(x * x, axis, -1) @ near, -1, axis)) ** beta


cases(
    F.local_response_norm,
    reference=local_response_norm,
    samples=[
        sample(normal(2, 5, 2), 3, 0.5),
        sample(normal(1, 2, 2, 5), 4, 0.5, 0.5, 2.0, "NHWC"),
        sample(normal(2, 2, 2), 9, 1.0),
    ],
    errors=[error(ValueError, "size", normal(2, 5, 2), 0)],
)
cases(
    F.normalize,
    reference=lambda x, p=2, axis=1, epsilon=1e-12: (
        x / np.maximum(np.linalg.norm(x, p, axis, keepdims=True), epsilon)
    ),
    samples=[
        sample(normal(3, 4)),
        sample(normal(2, 3, 2), 3, -1),
        sample(normal(3, 2), 1, 0, 10.0),
        sample(np.zeros((2, 3)), epsilon=0.5),
    ],
    errors=[error(ValueError, "normalize.*axis", normal(3))],
)


def cosine_similarity(a, b, axis=1, eps=1e-8):
    a, b = np.broadcast_arrays(a, b)
    return (a * b).sum(axis) / np.maximum(np.linalg.norm(a, axis=axis) * np.linalg.norm(b, axis=axis), eps)


cases(
    F.cosine_similarity,
    reference=cosine_similarity,
    samples=[
        sample(normal(3, 4), normal(3, 4)),
        sample(normal(2, 1, 4), normal(3, 4), -1),
        sample(normal(3, 4), normal(3, 1)),
        sample(normal(4), normal(4), 0, 100.0),
    ],
    errors=[error(ValueError, "cosine_similarity", normal(3, 4), normal(3, 2))],
)
