import numpy as np

from dygrad.kernels.ops import sampling_grad as ops
from tests.ops.table import cases, error, normal, sample, uniform


def slope(a, logs):
    """The derivative of the upper tail's probability, over the density, by Gauss-Legendre quadrature."""
    nodes, weights = np.polynomial.legendre.leggauss(200)
    a, logs, s = a[..., None], logs[..., None], 3 * (nodes + 1)
    z = a + 199.5
    digamma = np.log(z) + 1 / (24 * z**2) - 7 / (960 * z**4) - (1 / (a + np.arange(200))).sum(-1)[..., None]
    return 3 * (weights * (logs + s - digamma) * np.exp(a * s - np.exp(logs) * np.expm1(s))).sum(-1)


SHAPES = np.array([0.5, 1, 3, 19, 21, 60])
cases(
    ops.gamma_slope,
    reference=lambda a, logs, table: slope(a, logs),
    samples=[sample(SHAPES, np.log(SHAPES) + uniform(6, low=-0.3, high=0.3), ops.expansion())],
    errors=[error(ValueError, "table", normal(2), normal(2), (1.0,))],
    tolerance=8,
    why="the kernel and the reference each add up a hundred terms, of both signs",
)
