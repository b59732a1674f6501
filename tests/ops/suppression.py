import numpy as np

from dygrad.kernels.ops.suppression import unsuppressed
from tests.ops.table import cases, error, normal, sample


def reference(boxes, groups, limit):
    areas, stays = (boxes[:, 2:] - boxes[:, :2]).prod(1), np.zeros(len(boxes), bool)
    runs = np.cumsum(groups != np.roll(groups, 1))
    for i, box in enumerate(boxes):
        shared = np.maximum(np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2]), 0).prod(1)
        stays[i] = not (stays & (runs == runs[i]) & (shared / (areas + areas[i] - shared) > limit)).any()
    return stays


def boxes(count):
    corners = normal(count, 2) / 2
    return np.concatenate([corners, corners + 1 + abs(normal(count, 2))], 1)


cases(
    unsuppressed,
    reference=reference,
    samples=[sample(boxes(count), np.arange(count) // 7, np.array(0.3)) for count in (20, 1)],
    errors=[error(ValueError, "do not fit", boxes(3), np.arange(2), np.array(0.3))],
)
