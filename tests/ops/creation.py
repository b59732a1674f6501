import numpy as np

import dygrad
from dygrad.kernels.core.dtype import REALS
from dygrad.kernels.ops import creation
from dygrad.kernels.ops.triangle import triangle
from tests.ops.table import DEVICE, DTYPE, cases, error, normal, sample

cases(
    creation.arange,
    reference=lambda count, dtype, device: np.arange(count, dtype=dtype),
    samples=[sample(count, DTYPE, DEVICE) for count in (0, 1, 67)],
    errors=[error(ValueError, "count", -1, DTYPE, DEVICE)],
)
cases(
    creation.linspace,
    reference=lambda first, last, count, dtype, device: np.linspace(first, last, count).astype(dtype),
    samples=[sample(2.0, 2.0 + max(count - 1, 0) / 32, count, DTYPE, DEVICE) for count in (0, 1, 2, 1057)],
    errors=[error(ValueError, "num", 0.0, 1.0, -1, DTYPE, DEVICE)],
)
cases(
    creation.progression,
    reference=lambda first, step, count, dtype, device: (first + step * np.arange(count)).astype(dtype),
    samples=[sample(40.0, -1 / 32, count, DTYPE, DEVICE) for count in (0, 1, 1057)],
    errors=[error(ValueError, "count", 0.0, 1.0, -1, DTYPE, DEVICE)],
)
cases(
    triangle,
    reference=lambda x, diagonal, lower: (np.tril if lower else np.triu)(x, diagonal),
    samples=[
        sample(normal(*shape), diagonal, lower)
        for shape, diagonal in [((2, 3, 19), 1), ((5, 2), -2), ((2, 2), 9), ((2, 2), -9), ((2, 0), 0)]
        for lower in (False, True)
    ],
    errors=[error(ValueError, "out of range", normal(2, 2), 2**63 - 1, True)],
)

for function, reference in [(dygrad.tril, np.tril), (dygrad.triu, np.triu)]:
    cases(
        function,
        reference=reference,
        dtypes=REALS,
        samples=[
            sample(normal(3, 3)),
            sample(normal(2, 3, 4), 1),
            sample(normal(4, 2), -2),
            sample(normal(2, 2), 9),
        ],
        errors=[error(ValueError, "two axes", normal(3))],
    )


def diag(x, offset=0, padding_value=0):
    return (
        np.diag(x, offset)
        if x.ndim == 2
        else np.where(np.diag(np.ones_like(x), offset), np.diag(x, offset), padding_value)
    )


cases(
    dygrad.diag,
    reference=diag,
    samples=[
        sample(normal(3)),
        sample(normal(2), 1, 9),
        sample(normal(2), -2),
        sample(normal(3, 4), 1),
        sample(normal(3, 4), -5),
    ],
    errors=[error(ValueError, "vector or a matrix", normal(2, 2, 2))],
)
cases(dygrad.diagflat, reference=np.diagflat, samples=[sample(normal(2, 2), -1)])
cases(
    dygrad.meshgrid,
    reference=lambda *vectors, indexing="ij": np.meshgrid(*vectors, indexing=indexing),
    samples=[
        sample(normal(2), normal(3)),
        sample(normal(2), normal(3), normal(4), indexing="xy"),
        sample(normal(2), indexing="xy"),
    ],
    errors=[
        error(ValueError, "vector", normal(2, 2)),
        error(ValueError, "indexing", normal(2), indexing="yx"),
    ],
)
cases(dygrad.assign, reference=np.copy, dtypes=REALS, samples=[sample(normal(2, 3)), sample(normal())])
