import numpy as np

from dygrad.kernels.ops.lattice_grad import path_sum_grad
from tests.ops.lattice import OPEN, lattices, path_sum, paths
from tests.ops.table import cases, normal, sample


def shares(g, scores, *rest):
    result, totals = np.zeros_like(scores), path_sum(scores, *rest)
    for b, own in enumerate(zip(scores.transpose(1, 0, 2), *rest, strict=True)):
        for states, score in paths(*own):
            result[np.arange(len(states)), b, states] += g[b] * np.exp(score - totals[b])
    return result


cases(
    path_sum_grad,
    reference=shares,
    samples=[
        sample(normal(len(args[2])), *args)
        for args in [*lattices(), (normal(1, 1, 5), OPEN, np.array([1]), np.array([4]))]
    ],
)
