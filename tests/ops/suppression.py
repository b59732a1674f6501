import numpy as np

from dygrad.kernels.ops.suppression import score_decays, unsuppressed
from tests.ops.table import cases, error, normal, sample


def overlaps(boxes, groups, border):
    """Of each box with the earlier ones of its run."""
    areas, runs = (boxes[:, 2:] - boxes[:, :2] + border).prod(1), np.cumsum(groups != np.roll(groups, 1))
    sides = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    shared = np.where(sides < 0, 0, sides + border).prod(2)
    return np.tril(shared / (areas[:, None] + areas - shared) * (runs[:, None] == runs), -1)


def staying(boxes, groups, limit, border, eta):
    stays = np.zeros(len(boxes), bool)
    for i, row in enumerate(overlaps(boxes, groups, border)):
        own = limit
        for _ in range((stays & (groups == groups[i])).sum()):
            own = own * eta if own > 0.5 else own
        stays[i] = not (stays & (row > own)).any()
    return stays


def decays(boxes, groups, border, gaussian, sigma):
    found = overlaps(boxes, groups, border)
    worst = found.max(1)
    factors = np.exp((worst**2 - found**2) * sigma) if gaussian else (1 - found) / (1 - worst)
    return factors.min(1).clip(0, 1)


def runs(count):
    corners = normal(count, 2) / 2
    return np.concatenate([corners, corners + 1 + abs(normal(count, 2))], 1), np.arange(count) // 7


cases(
    unsuppressed,
    reference=staying,
    samples=[
        *[sample(*runs(count), np.array(0.3), 0.0, 1.0) for count in (20, 1)],
        sample(*runs(20), np.array(0.7), 1.0, 0.8),
    ],
    errors=[error(ValueError, "do not fit", runs(3)[0], np.arange(2), np.array(0.3), 0.0, 1.0)],
)
cases(
    score_decays,
    reference=decays,
    samples=[sample(*runs(20), 0.0, False, 2.0), sample(*runs(9), 1.0, True, 2.0)],
    errors=[error(ValueError, "do not fit", runs(3)[0], np.arange(2), 0.0, False, 2.0)],
)
