import numpy as np

from dygrad.kernels.ops import loss_grad as ops
from tests.ops.loss import label_samples, one_hot
from tests.ops.softmax import softmax
from tests.ops.table import cases, error, normal, sample, uniform


def cross_entropy_grad(g, x, label, axis, ignore_index, reduction):
    target = one_hot(np.where(label == ignore_index, -1, label), x.shape, axis)
    counted = target.sum(axis, keepdims=True)
    seed = [np.reshape(g, counted.shape) if reduction == 0 else None, g / max(counted.sum(), 1), g][reduction]
    return seed * (counted * softmax(x, axis) - target)


cases(
    ops.cross_entropy_grad,
    reference=cross_entropy_grad,
    samples=[sample(normal() if args[-1] else normal(*args[1].shape), *args) for args in label_samples()],
    errors=[
        error(IndexError, "out of range", normal(), normal(2, 3), np.array([0, 3]), 1, -100, 1),
        error(ValueError, "g must be", normal(), normal(2, 3), np.array([0, 1]), 1, -100, 0),
    ],
)
cases(
    ops.squared_error_grad,
    reference=lambda g, x, y: 2 * g * (x - y),
    samples=[sample(normal(67), normal(67), normal(67)), sample(normal(), normal(3, 4), normal(4))],
)
cases(
    ops.huber_grad,
    reference=lambda g, x, y, delta: g * np.clip(x - y, -delta, delta),
    samples=[sample(normal(67), normal(67), normal(67), 0.75)],
)
cases(
    ops.binary_cross_entropy_grad,
    reference=lambda g, x, y: g * ((1 - y) / (1 - x) - y / x),
    samples=[sample(normal(67), uniform(67, low=0.1, high=0.9), uniform(67))],
)
cases(
    ops.sigmoid_cross_entropy_grad,
    reference=lambda g, x, y: g * (1 / (1 + np.exp(-x)) - y),
    samples=[sample(normal(67), normal(67), uniform(67))],
)
cases(
    ops.soft_cross_entropy_grad,
    reference=lambda x, label, g, axis: g * (softmax(x, axis) * label.sum(axis, keepdims=True) - label),
    samples=[
        sample(normal(3, 67), uniform(3, 67), normal(3, 1), 1, only=("float32", "float64")),
        sample(normal(2, 3, 11), uniform(2, 3, 11), normal(2, 1, 11), 1, only=("float32", "float64")),
        sample(normal(3, 67), uniform(3, 67), np.ones((3, 1), "float32"), 1, only=("float16", "bfloat16")),
    ],
    errors=[error(ValueError, "g must be", normal(2, 3), uniform(2, 3), normal(2), 1)],
)
