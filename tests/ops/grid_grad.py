import numpy as np

from dygrad.kernels.ops import grid_grad as ops
from dygrad.kernels.ops.grid import PADDINGS
from tests.ops.table import cases, error, normal, sample
from tests.ops.vision import SAMPLINGS, pixel_point, sampled, value_at


def for_x(g, grid, *attrs):
    *settings, shape = attrs
    out = np.zeros(shape)
    for pixel in np.ndindex(shape[2:]):
        unit = np.zeros(shape)
        unit[(..., *pixel)] = 1
        out[(..., *pixel)] = (g * sampled(unit, grid, *settings)).sum(tuple(range(2, g.ndim)))
    return out


def for_grid(g, x, grid, is_nearest, padding, align_corners):
    out, geometry = np.zeros(grid.shape), (np.array(x.shape[2:]), PADDINGS[padding], align_corners)
    for n, *where in [] if is_nearest else np.ndindex(grid.shape[:-1]):
        at, further = (pixel_point(grid[(n, *where)] + step, *geometry) for step in (0, 2**-20))
        slopes = np.rint((further - at) * 2**21) / 2
        for axis, is_own in enumerate(np.eye(len(at), dtype=bool)):
            low, high = (value_at(x[n], np.where(is_own, np.floor(at) + step, at)) for step in (0, 1))
            out[(n, *where, -1 - axis)] = g[(n, slice(None), *where)] @ (high - low) * slopes[axis]
    return out


def gradient(x, grid):
    return normal(*x.shape[:2], *grid.shape[1:-1])


cases(
    ops.grid_sample_grad,
    reference=for_x,
    samples=[sample(gradient(x, grid), grid, *settings, x.shape) for x, grid, *settings in SAMPLINGS],
    errors=[error(ValueError, "g must be", normal(1), normal(1, 1, 1, 2), False, 0, True, (1, 1, 2, 2))],
)
cases(
    ops.grid_sample_point_grad,
    reference=for_grid,
    samples=[sample(gradient(*args[:2]), *args) for args in SAMPLINGS],
    errors=[error(ValueError, "g must be", normal(1), *SAMPLINGS[0])],
)
