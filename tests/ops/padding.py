import numpy as np

from dygrad.kernels.ops import padding as ops
from tests.ops.table import cases, error, normal, sample

NUMPY_MODES = {ops.REFLECT: "reflect", ops.REPLICATE: "edge", ops.CIRCULAR: "wrap"}
SETTINGS = [
    *[((2, 4, 5), (2, 1), (3, 1, 0, 2), mode) for mode in NUMPY_MODES],
    *[((3, 19, 2), (1, 0), (-2, 4, 1, -1), mode) for mode in NUMPY_MODES],
    ((3, 2, 3), (0, 1, 2), (1, 2, 1, 1, 2, 0), ops.REFLECT),
    ((3,), (0,), (7, 8), ops.CIRCULAR),
    ((2, 5), (1,), (2, -2), ops.CIRCULAR),
    ((0, 3), (1,), (1, 1), ops.REPLICATE),
    ((2, 3), (1,), (-1, -2), ops.REPLICATE),
]


def pad(x, axes, amounts, mode):
    for axis, before, after in zip(axes, amounts[::2], amounts[1::2], strict=True):
        shown = np.pad(np.arange(x.shape[axis]), (max(before, 0), max(after, 0)), NUMPY_MODES[mode])
        x = x.take(shown[max(-before, 0) : len(shown) + min(after, 0)], axis)
    return x


cases(
    ops.pad,
    reference=pad,
    samples=[sample(normal(*shape), *settings) for shape, *settings in SETTINGS],
    errors=[
        error(ValueError, "too short to reflect", normal(2, 3), (1,), (3, 0), ops.REFLECT),
        error(ValueError, "too short", normal(2, 0), (1,), (1, 0), ops.CIRCULAR),
        error(ValueError, "distinct axes", normal(2, 3), (1, 1), (1, 1, 1, 1), ops.CIRCULAR),
        error(ValueError, "out of range", normal(2, 3), (1,), (-2, -2), ops.CIRCULAR),
        error(ValueError, "out of range", normal(2, 3), (1,), (-(2**63), 2**63), ops.CIRCULAR),
    ],
)
