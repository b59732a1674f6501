import numpy as np

from dygrad.kernels.ops.distances_grad import distances_grad
from tests.ops.table import cases, error, normal, sample


def reference(g, x, y, p, by_products):
    gaps = x[..., None, :] - y[..., None, :, :]
    return (g[..., None] * (np.sign(gaps) if p == 1 else gaps)).sum(-2)


cases(
    distances_grad,
    reference=reference,
    samples=[
        *[
            sample(normal(2, 3, 2), normal(3, 4), normal(2, 2, 4), *how)
            for how in [(2, False), (2, True), (1, False)]
        ],
        *[
            sample(normal(11, 70) / 8, normal(11, 19), normal(70, 19), p, False, gradient=False)
            for p in (1, 2)
        ],
    ],
    errors=[error(ValueError, "g must", normal(2, 3), normal(2, 3), normal(2, 3), 2, False)],
)
