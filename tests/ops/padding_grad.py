import math

import numpy as np

from dygrad.kernels.ops import padding_grad as ops
from tests.ops.padding import SETTINGS, pad
from tests.ops.table import cases, error, normal, sample


def pad_grad(g, shape, *settings):
    total = np.zeros(math.prod(shape), g.dtype)
    np.add.at(total, pad(np.arange(total.size).reshape(shape), *settings), g)
    return total.reshape(shape)


cases(
    ops.pad_grad,
    reference=pad_grad,
    samples=[sample(normal(*pad(np.zeros(shape), *rest).shape), shape, *rest) for shape, *rest in SETTINGS],
    errors=[error(ValueError, "g must be", normal(2, 4), (2, 3), (1,), (1, 1), 0)],
)
