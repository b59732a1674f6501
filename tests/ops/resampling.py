import numpy as np

from dygrad.kernels.core.dtype import FLOATS
from dygrad.kernels.ops.resampling import resample
from tests.ops.table import cases, error, normal, sample


def reference(x, axis, count, step, method):
    points = np.arange(count) * step + (step - 1) / 2 * method.endswith("centred")
    if method == "nearest":
        return np.take(x, points.astype(int), axis)
    return np.apply_along_axis(lambda line: np.interp(points, np.arange(len(line)), line), axis, x)


# The other methods are checked through interpolate.
cases(
    resample,
    reference=reference,
    dtypes=FLOATS,
    samples=[
        sample(normal(2, 4), 1, 8, 0.5, "nearest"),
        sample(normal(5, 2), 0, 3, 2.0, "linear"),
        sample(normal(2, 3, 2), 1, 6, 0.5, "linear_centred"),
    ],
    errors=[
        error(ValueError, "must lie within", normal(4), 0, 8, 2.0, "linear"),
        error(ValueError, "must lie within", normal(4), 0, 2, np.nan, "linear"),
        error(ValueError, "method", normal(4), 0, 2, 2.0, "lanczos"),
        error(ValueError, "axis", normal(4), 1, 2, 2.0, "linear"),
    ],
)
