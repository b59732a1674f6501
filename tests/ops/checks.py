import numpy as np

from dygrad.kernels.ops.checks import vet
from tests.ops.table import cases, error, normal, sample

cases(
    vet,
    reference=lambda x, faults, message: x,
    samples=[sample(normal(2, 3), np.zeros(4, bool), "unused")],
    errors=[
        error(ValueError, "too large", normal(2), np.array([False, True]), "f: too large"),
        error(TypeError, "bool", normal(2), normal(2), "unused"),
    ],
)
