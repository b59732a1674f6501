import numpy as np

from dygrad.kernels.ops.along_axis_grad import put_along_grad
from tests.ops.along_axis import SELECTIONS
from tests.ops.search import along
from tests.ops.table import cases, error, normal, sample


def gradients(g, index, axis):
    key, left = along(g, index, axis, True), g.copy()
    claimed = np.zeros(key[0].shape, g.dtype)
    for element in reversed(list(np.ndindex(claimed.shape))):
        place = tuple(coordinate[element] for coordinate in key)
        claimed[element], left[place] = left[place], 0
    return left, claimed


cases(
    put_along_grad,
    reference=gradients,
    samples=[sample(normal(*shape), index, axis) for shape, _, index, axis in SELECTIONS],
    errors=[error(IndexError, "out of range", normal(3), np.array([3]), 0)],
)
